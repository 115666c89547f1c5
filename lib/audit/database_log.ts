// What operators' tools can do with a log that is in a database, beyond reading and appending.
import { GovernanceConfigError } from "../errors.ts";
import type { MaintenanceLock } from "../store/maintenance_lock.ts";
import type { AppKey } from "./app_key.ts";
import { findHomes, listTenantChains } from "./directory.ts";
import type { AuditEntry, AuditInput } from "./entry.ts";
import { FileDriver } from "./file_driver.ts";
import { KvDriver } from "./kv_driver.ts";
import { KvLayout, listChains } from "./kv_layout.ts";
import { AuditLog, driverOf } from "./log.ts";

/** A chain in a database: its KV layout, its HMAC keys, and its erasure and prune records. */
export type DatabaseLog = Pick<
  KvDriver,
  "chain" | "database" | "layout" | "keyring" | "appKey" | "removals" | "cache"
>;

/** @throws {GovernanceConfigError} If the log is a file, is in memory, or is the app's own. */
export function databaseLog(log: AuditLog): DatabaseLog {
  const driver = driverOf(log);
  if (driver.chain === undefined) throw new GovernanceConfigError("The log is not in a database.");
  return driver as KvDriver;
}

/** Appends an entry only while `lock` is held, and gives its seq. */
export async function appendUnderLock(
  log: AuditLog,
  lock: MaintenanceLock,
  entry: Partial<AuditEntry> | AuditInput,
): Promise<number> {
  return JSON.parse(await driverOf(log).append(entry as AuditInput, { plan: lock.fence })).seq;
}

/**
 * Opens another chain in the database of `log`, with the same HMAC key. With `appKey`, the chain
 * belongs to that app.
 */
export function siblingLog(log: AuditLog, chain: string, appKey?: AppKey): AuditLog {
  const { database, keyring } = databaseLog(log);
  return new AuditLog(new KvDriver(database, keyring, chain, { appKey }));
}

/**
 * The log that records who was shown the payloads of `log`. It works while `log` is broken.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { accessLog } from "@damper/damper/admin";
 * import { KvAuditLog } from "@damper/damper/audit";
 *
 * await using log = new KvAuditLog({ kv: ":memory:" });
 * assertEquals(accessLog(log).chain, "default.access");
 * ```
 */
export function accessLog(log: AuditLog): AuditLog {
  const beside = (name: string): string => name.replace(/(?:\.jsonl)?$/, ".access$&");
  return log.chain === undefined
    ? new AuditLog(new FileDriver(driverOf(log).keyring, beside(log.path!)))
    : siblingLog(log, beside(log.chain), databaseLog(log).appKey);
}

/** One of a database's chains. */
export interface ListedChain {
  /** Its log. */
  log: AuditLog;
  /** For a tenant's chain, the name of the default chain whose state it shares. */
  home?: string;
}

/**
 * Lists every chain in the database of `log`. A chain whose entries are all gone is included,
 * unless it is archived.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { allChains } from "@damper/damper/admin";
 * import { KvAuditLog } from "@damper/damper/audit";
 *
 * await using log = new KvAuditLog({ kv: ":memory:" });
 * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
 * await log.append({ ...call, decision: "allow", outcome: "success" });
 *
 * assertEquals(await Array.fromAsync(allChains(log), (found) => found.log.chain), ["default"]);
 * ```
 */
export async function* allChains(log: AuditLog): AsyncGenerator<ListedChain> {
  const { connection } = databaseLog(log).database;
  const homes = await findHomes(connection);
  const names = new Set([...homes.keys(), ...await Array.fromAsync(listChains(connection))]);
  for (const chain of [...names].sort()) {
    if (!homes.has(chain) && await new KvLayout(connection, chain).isArchived()) continue;
    yield { log: siblingLog(log, chain), home: homes.get(chain) };
  }
}

/**
 * The tenants' chains that share the state of the default chain `log`.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { ownChains } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:", chain: (ctx) => ctx.tenantId });
 * const admin = { actor: { id: "u-1", roles: ["admin"] }, tenantId: "acme" };
 * await gov.disable({ tool: "refund" }, { by: admin }); // Writes to the tenant's chain.
 *
 * assertEquals(await Array.fromAsync(ownChains(gov.audit), ({ log }) => log.chain), ["acme"]);
 * ```
 */
export async function* ownChains(log: AuditLog): AsyncGenerator<ListedChain> {
  if (log.chain === undefined) return;
  for await (const chain of listTenantChains(databaseLog(log).database.connection, log.chain)) {
    yield { log: siblingLog(log, chain), home: log.chain };
  }
}

/**
 * If `log` is a tenant's chain, the default chain whose state it shares.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { homeChain, tenantChains } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:", chain: (ctx) => ctx.tenantId });
 * const admin = { actor: { id: "u-1", roles: ["admin"] }, tenantId: "acme" };
 * await gov.disable({ tool: "refund" }, { by: admin }); // Writes to the tenant's chain.
 *
 * assertEquals(await homeChain(tenantChains(gov).log("acme")), "default");
 * ```
 */
export async function homeChain(log: AuditLog): Promise<string | undefined> {
  const { database, chain } = databaseLog(log);
  return (await findHomes(database.connection, chain)).get(chain);
}
