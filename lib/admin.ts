/**
 * Functions for an operator's tools: backup, restore, recovery and diagnosis. The dashboard and the
 * command line are built on them.
 *
 * @module
 */
export type { BackupSummary } from "./retention/backup.ts";
export { importLog } from "./retention/import_keys.ts";
export { restore } from "./retention/restore.ts";
export { type Parsed, parseLine, type Unreadable } from "./audit/line.ts";
export { isChainName, toChainName } from "./audit/chain_name.ts";
export {
  accessLog,
  allChains,
  homeChain,
  type ListedChain,
  ownChains,
} from "./audit/database_log.ts";
export { chainSetting, hmacKeySetting } from "./audit/settings.ts";
export { changed, START } from "./audit/verifier.ts";
export {
  backUp,
  databaseLocation,
  denylist,
  derivedState,
  hasAppKey,
  hasLocalLog,
  pingStore,
  type TenantChains,
  tenantChains,
} from "./core/operator/operator.ts";
export type { DerivedState } from "./audit/derived.ts";
export type { Denylist } from "./identity/denylist.ts";
export { recoverChain, type RecoverOptions } from "./core/operator/recover.ts";
export { latestCheckpoint, parseCheckpoint } from "./proof/checkpoint.ts";
export { wireView } from "./redaction/wire.ts";
export { clearDamaged, type DamagedRecord, listDamaged } from "./core/operator/repair.ts";
export { DatabaseReplacedError } from "./errors.ts";
export { entryTenant, isOperatorEntry, isUpkeep, type OwnedEntry } from "./audit/ownership.ts";
export { parseConversationLabel } from "./identity/context.ts";
export {
  type BudgetInUse,
  type BudgetQuery,
  budgetsInUse,
  findGates,
  type PublishedTools,
  publishedTools,
} from "./core/tools/published.ts";
export { diagnose, type DiagnoseOptions } from "./core/operator/doctor.ts";
export type { Finding } from "./core/operator/finding.ts";
export {
  type RecordedRestore,
  recordRestore,
  type RestoreOptions,
} from "./core/operator/record_restore.ts";
export {
  eraseAgain,
  type EraseAgainOptions,
  type EraseAgainReport,
  type LostErasure,
} from "./core/operator/erase_again.ts";
export { describeSwitchFacts } from "./limits/switches.ts";
