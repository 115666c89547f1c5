// Damaged records of state. Any operation that needs a damaged record fails until an operator
// clears the record.
import { Buffer } from "node:buffer";
import type { Ledger } from "../../audit/ledger.ts";
import { GovernanceConfigError } from "../../errors.ts";
import { actEntry, attempt, requireAdmin } from "../../identity/acts.ts";
import { freezeContext, type TrustedContext } from "../../identity/context.ts";
import { isPart, type Part, rangeUnder, rawAddress, splitAddress } from "../../store/address.ts";
import { updateEach } from "../../store/bulk.ts";
import { OPERATOR, tableOf } from "../../store/table.ts";
import { coreOf } from "../core.ts";
import { TABLES } from "../tables.ts";

const TOOL = "damper.clear";

/** A stored record that cannot be read. */
export interface DamagedRecord {
  /** The id to pass to {@linkcode clearDamaged}. */
  id: string;
  /** Its table, such as `limit`, `binding` or `done`. */
  table: string;
  /** The rest of its KV key, such as the tenant, the tool and the idempotency key. */
  parts: string[];
}

/**
 * Reads all of an app's state, and lists the damaged records.
 *
 * @param gov A governor on the app's default chain.
 * @throws {GovernanceConfigError} If the records need another HMAC key.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { listDamaged } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * assertEquals(await listDamaged(gov), []);
 * ```
 */
export async function listDamaged(gov: object): Promise<DamagedRecord[]> {
  const ledger = coreOf(gov).chains.home;
  const found: DamagedRecord[] = [];
  for await (const [at, snapshot] of ledger.records.scan(rangeUnder())) {
    if (await ledger.classify(snapshot) !== "damaged") continue;
    const [table, ...parts] = splitAddress(at);
    found.push({ id: Buffer.from(at.id).toString("base64url"), table, parts });
  }
  return found;
}

/**
 * Removes a damaged record, and records that in the audit log. A budget starts again from zero, and
 * a conversation must be bound again. An idempotency key stays spent, and a switch stays off.
 *
 * @param gov A governor on the app's default chain.
 * @param id The record's id, from {@linkcode listDamaged}.
 * @param act `by` needs the role `admin`, in the tenant that the record's KV key names or in all
 *   tenants.
 * @throws {GovernanceConfigError} If `id` names no damaged record.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { clearDamaged, listDamaged } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const by = { actor: { id: "ops-1", roles: ["admin"] }, tenantId: "*" };
 *
 * for (const { id } of await listDamaged(gov)) await clearDamaged(gov, id, { by });
 * assertEquals(await listDamaged(gov), []);
 * ```
 */
export async function clearDamaged(
  gov: object,
  id: string,
  act: { by: TrustedContext; reason?: string },
): Promise<void> {
  const { chains, chains: { home: ledger } } = coreOf(gov);
  const by = freezeContext(act.by);
  const at = rawAddress(Buffer.from(id, "base64url").toString().slice(0, 1000));
  const [table, ...parts] = splitAddress(at);
  const gone = (): GovernanceConfigError =>
    new GovernanceConfigError("No damaged record has that id.");
  await attempt(chains, TOOL, by, {}, async () => {
    const declared = tableOf(TABLES, at);
    const key = declared?.keyOf(at);
    // A damaged record cannot be read, so it belongs to the operator unless its KV key names a
    // tenant.
    const isOwn = isPart(key?.tenantId, by.tenantId);
    requireAdmin(by, isOwn ? by.tenantId : OPERATOR);
    const snapshot = await ledger.records.snapshot(at);
    if (await ledger.classify(snapshot) !== "damaged") throw gone();
    const replacement = declared?.repair?.(key!);
    if (replacement instanceof Error) throw replacement;
    if (!replacement && key?.ref && !declared!.partOf) await deletePartsOf(ledger, key.ref);
    const entry = actEntry(chains, TOOL, by, { args: { table, parts }, detail: act.reason });
    const veto = await (await chains.find(by)).commit(entry, {
      plan(tx) {
        if (tx.snapshot(at).version !== snapshot.version) return gone();
        if (replacement) tx.set(at, replacement);
        else tx.delete(at);
      },
    });
    if (veto) throw veto;
  });
}

/**
 * Deletes the records that are part of a request, such as its arguments. Without the request, no
 * erasure could tell whose they are.
 */
async function deletePartsOf({ database, chain }: Ledger, ref: Part): Promise<void> {
  for (const table of TABLES.filter(({ partOf }) => partOf)) {
    await updateEach(
      database,
      chain,
      table.range(),
      (at, { value }) =>
        value && table.partOf!(table.keyOf(at), value) === ref ? (tx) => tx.delete(at) : undefined,
    );
  }
}
