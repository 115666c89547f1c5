/**
 * For an operator's tools. The dashboard and the command line use nothing else of Damper's data.
 *
 * @module
 */
export { backUp, type BackupSummary } from "./retention/backup.ts";
export { importLog } from "./retention/import_keys.ts";
export { restore } from "./retention/restore.ts";
export { type Parsed, parseLine, type Unreadable } from "./audit/line.ts";
export { isChainName, toChainName } from "./audit/chain_name.ts";
export { accessLog, allChains, homeChain, type ListedChain, ownChains } from "./audit/logs.ts";
export { chainSetting, hmacKeySetting } from "./audit/settings.ts";
export { changed, START } from "./audit/verifier.ts";
export {
  type Denylist,
  denylist,
  type DerivedState,
  derivedState,
  hasLocalLog,
  type TenantChains,
  tenantChains,
} from "./core/operator.ts";
export { recoverChain, type RecoverOptions } from "./core/recover.ts";
export {
  compareWithCheckpoint,
  latestCheckpoint,
  openCheckpoint,
  parseCheckpoint,
} from "./proof/checkpoint.ts";
export { wireView } from "./redaction/wire.ts";
export { clearDamaged, type DamagedRecord, listDamaged } from "./core/repair.ts";
export { DatabaseReplacedError } from "./errors.ts";
export { isNobodys, parseConversationLabel } from "./identity/context.ts";
export {
  type BudgetInUse,
  budgetsInUse,
  findGates,
  type PublishedTools,
  publishedTools,
} from "./core/published.ts";
