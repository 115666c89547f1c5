// Repeats the erasures that a restore has undone. An erasure record names nobody, but it lists the
// seqs that were erased, and the restored entries at those seqs identify the person.
import type { AuditEntry } from "../../audit/entry.ts";
import { requireAdmin } from "../../identity/acts.ts";
import type { Chains } from "../../identity/chains.ts";
import type { EraseReport } from "../../retention/erase_report.ts";
import type { RemovalOptions } from "../../retention/removal.ts";
import { type EraseSelector, namesIn } from "../../retention/selection.ts";
import { OPERATOR } from "../../store/table.ts";
import { coreOf } from "../core.ts";
import { findLaterErasures, type LaterRecord } from "./later_erasures.ts";

/** An erasure that could not be repeated in full. */
export interface LostErasure {
  /** When the original erasure was made. */
  ts: string;
  /** Its reason, such as a ticket's number. */
  reason?: string;
  /** Why it could not be repeated. */
  problem: string;
}

/** What {@linkcode eraseAgain} did. */
export interface EraseAgainReport {
  /** How many restored entries it erased. */
  entries: number;
  /** How many people it identified. Their bindings, budgets and other state are erased too. */
  people: number;
  /** The erasures that an operator must repeat by hand, with the original selectors. */
  unresolved: LostErasure[];
}

/**
 * Repeats the erasures that were made after a backup, once that backup is restored. It is safe to
 * run twice.
 *
 * @param gov A governor on the restored database.
 * @param later The entries of the lost database, in order within each chain. Only entries whose
 *   hashes link to a restored chain are used, so another database's log erases nothing.
 * @param options `by` must be an admin of all tenants.
 * @throws {GovernanceConfigError} If `later` does not continue any restored chain.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { backUp, eraseAgain, restore } from "@damper/damper/admin";
 *
 * const dir = await Deno.makeTempDir();
 * const by = { actor: { id: "ops-1", roles: ["admin"] }, tenantId: "*" };
 * const lost = govern({ kv: `${dir}/lost.db` });
 * await lost.audit.append({
 *   actorId: "u-1",
 *   tenantId: "acme",
 *   tool: "login",
 *   decision: "allow",
 *   outcome: "success",
 *   requestedScopes: [],
 * });
 * await backUp(`${dir}/lost.db`, `${dir}/backup`);
 * await lost.erase({ tenantId: "acme", actorId: "u-1" }, { by, reason: "GDPR-17" });
 *
 * await restore(`${dir}/backup`, `${dir}/new.db`);
 * const gov = govern({ kv: `${dir}/new.db` });
 * const report = await eraseAgain(gov, lost.audit.stream(), { by, reason: "Restore" });
 * assertEquals(report, { entries: 1, people: 1, unresolved: [] });
 *
 * await Promise.all([lost.close(), gov.close()]);
 * await Deno.remove(dir, { recursive: true });
 * ```
 */
export async function eraseAgain(
  gov: { erase(selector: EraseSelector, options: RemovalOptions): Promise<EraseReport> },
  later: AsyncIterable<AuditEntry> | Iterable<AuditEntry>,
  options: RemovalOptions,
): Promise<EraseAgainReport> {
  requireAdmin(options.by, OPERATOR);
  const { chains } = coreOf(gov);
  const people = new Map<string, EraseSelector>();
  const bySeqs: EraseSelector[] = [];
  const unresolved: LostErasure[] = [];
  let entries = 0;
  for (const records of await findLaterErasures(chains, later)) {
    const { found, person, problem } = await examine(chains, records);
    for (const selector of person) people.set(JSON.stringify(selector), selector);
    bySeqs.push(...selectEntries(found));
    entries += found.length;
    if (!problem) continue;
    // A tenant's copy of an operator's erasure has no reason.
    const reason = records.find(({ entry }) => entry.detail)?.entry.detail;
    unresolved.push({ ts: records[0].entry.ts, reason, problem });
  }
  // Erase by person first. After a crash, the unerased entries are the only way to identify each
  // person.
  for (const selector of [...people.values(), ...bySeqs]) await gov.erase(selector, options);
  return { entries, people: people.size, unresolved };
}

/** A restored entry that an erasure had erased. It has no payload, so memory stays small. */
interface Erased {
  chain: string;
  seq: number;
  tenantId: string;
  /** The ids in the entry that an erasure by actor can have selected it for. */
  names: string[];
  /** The entry is of someone else's call, whose state must stay. */
  isOthers: boolean;
}

/** Works out how to repeat one erasure, and why that is not all of it, if it is not. */
async function examine(
  chains: Chains,
  records: LaterRecord[],
): Promise<{ found: Erased[]; person: EraseSelector[]; problem?: string }> {
  const { selectedBy = [], erasureId }: { selectedBy?: string[]; erasureId?: string } = Object(
    records[0].entry.args,
  );
  if (!erasureId) return { found: [], person: [], problem: "its record does not say enough" };
  const found: Erased[] = [], inAccessChain: Erased[] = [];
  for (const record of records) {
    const log = record.restored?.log;
    if (!log) continue;
    const isAppChain = log === chains.home.log || await chains.has(log.chain!);
    for await (const entry of readErased(record)) (isAppChain ? found : inAccessChain).push(entry);
  }
  const isByActor = selectedBy.filter((name) => name !== "tenantId").join() === "actorId";
  const person = isByActor ? selectPerson([...found, ...inAccessChain]) : [];
  const hasOnlyEntries = selectedBy.includes("seqs") || selectedBy.includes("before");

  function findProblem(): string | undefined {
    if (records.some(({ isAfterGap }) => isAfterGap)) return "the later log has a gap before it";
    if (person.length) return;
    if (!records.some(({ entry, restored }) => entry.erases?.[0][0]! < restored?.count!)) {
      return "the backup has none of the entries that it erased, but may have older ones, or state";
    }
    if (inAccessChain.length) return "it also erased entries of the access chain";
    if (found.length && !hasOnlyEntries) {
      return "its entries and their calls' state are erased, but other state may remain";
    }
  }
  return { found, person, problem: findProblem() };
}

/** Reads the restored entries that an erasure record lists, unless they are already erased. */
async function* readErased(
  { entry: { erases = [], args }, restored }: LaterRecord,
): AsyncGenerator<Erased> {
  const { log, count } = restored!;
  const isOthers = Object(args).match === "participant";
  for (const [from, last] of erases) {
    for await (const entry of log.stream({ from, to: Math.min(last + 1, count) })) {
      if (entry.erased !== undefined) continue;
      const { people, participants } = namesIn(entry);
      const names = isOthers ? participants.filter((name) => !people.includes(name)) : people;
      yield { chain: log.chain!, seq: entry.seq, tenantId: entry.tenantId, names, isOthers };
    }
  }
}

/** Selects the one person whom every erased entry names, in each of the entries' tenants. */
function selectPerson(found: Erased[]): EraseSelector[] {
  const [actorId, other] = new Set(
    found[0]?.names.filter((name) => found.every(({ names }) => names.includes(name))),
  );
  if (!actorId || other) return [];
  const tenants = new Set(found.map(({ tenantId }) => tenantId).filter((id) => id !== OPERATOR));
  return [...tenants].map((tenantId) => ({ tenantId, actorId }));
}

/** Selects the entries by seq. Naming an approver keeps the state of the calls that they approved. */
function selectEntries(found: Erased[]): EraseSelector[] {
  const groups = Map.groupBy(
    found,
    (one) => JSON.stringify([one.chain, one.isOthers && one.names[0]]),
  );
  return [...groups.values()].map((group) => {
    const [{ chain, isOthers, names }] = group;
    return { chain, seqs: group.map(({ seq }) => seq), ...isOthers && { actorId: names[0] } };
  });
}
