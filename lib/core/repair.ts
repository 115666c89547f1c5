// Records that cannot be read. Whatever needs one fails, until an operator clears it.
import { Buffer } from "node:buffer";
import { GovernanceConfigError } from "../errors.ts";
import { actEntry, attempt, requireAdmin } from "../identity/acts.ts";
import { freezeContext, type TrustedContext } from "../identity/context.ts";
import { isPart, rangeUnder, rawAddress, splitAddress } from "../store/address.ts";
import { OPERATOR, tableOf } from "../store/table.ts";
import { coreOf } from "./core.ts";
import { TABLES } from "./tables.ts";

const TOOL = "damper.clear";

/** A stored record that cannot be read. */
export interface DamagedRecord {
  /** Names it for {@linkcode clearDamaged}. */
  id: string;
  /** Its table, such as `limit`, `binding` or `done`. */
  table: string;
  /** The rest of its address, such as its tenant, tool and key. */
  parts: string[];
}

/**
 * Reads all of a chain's state, and gives the records that are damaged.
 * @throws {GovernanceConfigError} If they need another key.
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
 * Removes a damaged record, on the record. A budget starts afresh, and a binding must be made again.
 * An idempotency key stays spent and a switch stays off, so clearing never allows what was refused.
 *
 * @param act `by` needs the role `admin`, in the tenant that the record's key names or in all tenants.
 * @throws {GovernanceConfigError} If `id` names no damaged record.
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
    // A damaged record says nothing, so unless its key names a tenant, it is the operator's.
    const isOwn = isPart(key?.tenantId, by.tenantId);
    requireAdmin(by, isOwn ? by.tenantId : OPERATOR);
    const snapshot = await ledger.records.snapshot(at);
    if (await ledger.classify(snapshot) !== "damaged") throw gone();
    const replacement = declared?.repair?.(key!);
    if (replacement instanceof Error) throw replacement;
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
