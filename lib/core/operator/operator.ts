// What an operator's tools can do with a governor, beyond its own methods.
import { appKeys } from "../../audit/app_key.ts";
import { databaseLog } from "../../audit/database_log.ts";
import { type DerivedState, derivedStateOf } from "../../audit/derived.ts";
import type { AuditLog } from "../../audit/log.ts";
import { GovernanceConfigError } from "../../errors.ts";
import { type Denylist, denylistOf } from "../../identity/denylist.ts";
import { type BackupSummary, writeBackup } from "../../retention/backup.ts";
import type { KvSource } from "../../runtime/kv.ts";
import { coreOf } from "../core.ts";
import { TABLES } from "../tables.ts";

/** The tenants' chains of a governor, by their names in the database. */
export interface TenantChains {
  /**
   * Lists every chain except the default, or only the chains that have entries of one tenant.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { govern } from "@damper/damper";
   * import { tenantChains } from "@damper/damper/admin";
   *
   * await using gov = govern({ kv: ":memory:", chain: (ctx) => ctx.tenantId });
   * const admin = { actor: { id: "u-1", roles: ["admin"] }, tenantId: "acme" };
   * await gov.disable({ tool: "refund" }, { by: admin }); // Writes to the tenant's chain.
   *
   * assertEquals(await Array.fromAsync(tenantChains(gov).names("acme")), ["acme"]);
   * ```
   */
  names(tenantId?: string): AsyncIterable<string>;
  /**
   * Whether a chain with this name exists.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { govern } from "@damper/damper";
   * import { tenantChains } from "@damper/damper/admin";
   *
   * await using gov = govern({ kv: ":memory:" });
   * assertEquals(await tenantChains(gov).has("acme"), false);
   * ```
   */
  has(name: string): Promise<boolean>;
  /**
   * The audit log of the chain with this name.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { govern } from "@damper/damper";
   * import { tenantChains } from "@damper/damper/admin";
   *
   * await using gov = govern({ kv: ":memory:", chain: (ctx) => ctx.tenantId });
   * const admin = { actor: { id: "u-1", roles: ["admin"] }, tenantId: "acme" };
   * await gov.disable({ tool: "refund" }, { by: admin }); // Writes to the tenant's chain.
   *
   * assertEquals((await tenantChains(gov).log("acme").status()).count, 1);
   * ```
   */
  log(name: string): AuditLog;
}

/**
 * Opens the tenants' chains of a governor. It needs neither the app's `chain` function nor the HMAC
 * key.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { tenantChains } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:", chain: (ctx) => ctx.tenantId });
 * const admin = { actor: { id: "u-1", roles: ["admin"] }, tenantId: "acme" };
 * await gov.disable({ tool: "refund" }, { by: admin }); // Writes to the tenant's chain.
 *
 * assertEquals(await tenantChains(gov).has("acme"), true);
 * ```
 */
export function tenantChains(gov: object): TenantChains {
  const { chains } = coreOf(gov);
  return {
    names: (tenantId) => chains.names(tenantId),
    has: (name) => chains.has(name),
    log: (name) => chains.named(name).log,
  };
}

/**
 * A place for values that are derived from a chain. With an HMAC key they are encrypted, so they
 * cannot be forged.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { derivedState } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const state = derivedState(gov);
 * await state.save("totals", { calls: 3 }, () => true);
 * assertEquals((await state.load<{ calls: number }>("totals"))?.calls, 3);
 * ```
 */
export function derivedState(gov: object, chain?: string): DerivedState {
  return derivedStateOf(coreOf(gov).chains.named(chain));
}

/**
 * Whether a governor's log is known to be on this machine, where a read costs nothing.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { hasLocalLog } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * assertEquals(hasLocalLog(gov), true);
 * ```
 */
export function hasLocalLog(gov: object): boolean {
  const { log, database } = coreOf(gov).chains.home;
  return log.chain === undefined || database.isLocal;
}

/**
 * The path or URL of a governor's database, if it was opened by one. It may hold a password.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { databaseLocation } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * assertEquals(databaseLocation(gov), ":memory:");
 * ```
 */
export function databaseLocation(gov: object): string | undefined {
  return coreOf(gov).chains.home.database.location();
}

/**
 * Whether a governor has its app's HMAC key, or the log needs none. Without the HMAC key, a
 * governor can only read.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { hasAppKey } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:", hmacKey: "a long random secret" });
 * assertEquals(await hasAppKey(gov), true);
 * ```
 */
export async function hasAppKey(gov: object): Promise<boolean> {
  const { log } = coreOf(gov).chains.home;
  const { count, keyId } = await log.status();
  if (count || log.chain === undefined) return log.hasKey(keyId);
  return await databaseLog(log).appKey.require().then(() => true, (error) => {
    if (error instanceof GovernanceConfigError) return false;
    throw error;
  });
}

/**
 * Resolves if a governor's database answers one small read, and otherwise throws. It does not
 * retry.
 *
 * @example
 * ```ts
 * import { assertRejects } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { pingStore } from "@damper/damper/admin";
 *
 * const gov = govern({ kv: ":memory:" });
 * await pingStore(gov);
 * await gov.close();
 * await assertRejects(() => pingStore(gov));
 * ```
 */
export async function pingStore(gov: object): Promise<void> {
  const { connection } = coreOf(gov).chains.home.database;
  await connection.attempt((store) => store.list(appKeys.range(), 1));
}

/**
 * A denylist in a governor's database. It needs no HMAC key.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { denylist } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * await denylist(gov).add("session-1", Date.now() + 60_000);
 * assertEquals(await denylist(gov).has("session-1"), true);
 * ```
 */
export function denylist(gov: object): Denylist {
  return denylistOf(coreOf(gov).chains.home.database);
}

/**
 * Writes all chains and all state of a database to a new file. The database may be in use.
 *
 * @param kv The database. By default, the one that `govern()` would open.
 * @param path The file to create.
 * @param onProgress Gets the number of KV keys written so far.
 * @throws {GovernanceConfigError} If the file exists, or the database is empty.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { backUp } from "@damper/damper/admin";
 *
 * const dir = await Deno.makeTempDir();
 * const gov = govern({ kv: `${dir}/app.db` });
 * await gov.audit.append({
 *   actorId: "u-1",
 *   tenantId: "acme",
 *   tool: "login",
 *   decision: "allow",
 *   outcome: "success",
 *   requestedScopes: [],
 * });
 *
 * const summary = await backUp(`${dir}/app.db`, `${dir}/backup`);
 * assertEquals(summary.chains.default, 1);
 *
 * await gov.close();
 * await Deno.remove(dir, { recursive: true });
 * ```
 */
export function backUp(
  kv: KvSource | undefined,
  path: string,
  onProgress?: (keys: number) => void,
): Promise<BackupSummary> {
  return writeBackup(TABLES, kv, path, onProgress);
}
