// What an operator's tools can do with a governor, beyond its own methods.
import { appKeys } from "../audit/app_key.ts";
import { databaseLog } from "../audit/database_log.ts";
import { type DerivedState, derivedStateOf } from "../audit/derived.ts";
import type { AuditLog } from "../audit/log.ts";
import { GovernanceConfigError } from "../errors.ts";
import { type Denylist, denylistOf } from "../identity/denylist.ts";
import { type BackupSummary, writeBackup } from "../retention/backup.ts";
import type { KvSource } from "../runtime/kv.ts";
import { coreOf } from "./core.ts";
import { TABLES } from "./tables.ts";

/** The chains that share a governor's state, by their names in the database. */
export interface TenantChains {
  /** All but the default, or only those that have entries of one tenant. */
  names(tenantId?: string): AsyncIterable<string>;
  /** Whether there is one of this name. */
  has(name: string): Promise<boolean>;
  /** One of them. */
  log(name: string): AuditLog;
}

/** A governor's other chains. It needs neither the function that chose them nor their key. */
export function tenantChains(gov: object): TenantChains {
  const { chains } = coreOf(gov);
  return {
    names: (tenantId) => chains.names(tenantId),
    has: (name) => chains.has(name),
    log: (name) => chains.named(name).log,
  };
}

/** A place for values that are derived from a chain. With an HMAC key they are encrypted, so they cannot be forged. */
export function derivedState(gov: object, chain?: string): DerivedState {
  return derivedStateOf(coreOf(gov).chains.named(chain));
}

/** Whether a governor's log is known to be on this machine, where a read costs nothing. */
export function hasLocalLog(gov: object): boolean {
  const { log, database } = coreOf(gov).chains.home;
  return log.chain === undefined || database.isLocal;
}

/** The path or URL of a governor's database, if it was opened by one. It may hold a password. */
export function databaseLocation(gov: object): string | undefined {
  return coreOf(gov).chains.home.database.location();
}

/** Whether a governor has the HMAC key of its app's log, or that log needs none. Without it, it can only read. */
export async function hasAppKey(gov: object): Promise<boolean> {
  const { log } = coreOf(gov).chains.home;
  const { count, keyId } = await log.status();
  if (count || log.chain === undefined) return log.hasKey(keyId);
  return await databaseLog(log).appKey.require().then(() => true, (error) => {
    if (error instanceof GovernanceConfigError) return false;
    throw error;
  });
}

/** Resolves if a governor's database answers one small read, and otherwise throws. It does not retry. */
export async function pingStore(gov: object): Promise<void> {
  const { connection } = coreOf(gov).chains.home.database;
  await connection.attempt((store) => store.list(appKeys.range(), 1));
}

/** A denylist in a governor's database. It needs no HMAC key. */
export function denylist(gov: object): Denylist {
  return denylistOf(coreOf(gov).chains.home.database);
}

/**
 * Writes all chains and all state of a database, which may be in use, to a new file.
 * @throws {GovernanceConfigError} If the file exists, or the database holds nothing.
 */
export function backUp(
  kv: KvSource | undefined,
  path: string,
  onProgress?: (keys: number) => void,
): Promise<BackupSummary> {
  return writeBackup(TABLES, kv, path, onProgress);
}
