// Repeats the erasures that a restore has undone. An erasure record names nobody, but it lists the
// seqs that were erased, and the restored entries at those seqs identify the person.
import type { AuditEntry } from "../../audit/entry.ts";
import { requireAdmin } from "../../identity/acts.ts";
import type { Chains } from "../../identity/chains.ts";
import type { EraseReport } from "../../retention/erase_report.ts";
import type { RemovalOptions } from "../../retention/removal.ts";
import { type EraseSelector, type Match, namesIn } from "../../retention/selection.ts";
import { OPERATOR } from "../../store/table.ts";
import { coreOf } from "../core.ts";
import { findLaterErasures, type LaterRecord } from "./later_erasures.ts";

/** Options of {@linkcode eraseAgain}. */
export interface EraseAgainOptions extends RemovalOptions {
  /** The latest checkpoint of each chain, by the chain's name. It shows if `later` ends too early. */
  previous?: ReadonlyMap<string, string>;
}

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
  /** The restored chains whose later entries are missing, if any. Their erasures are unknown. */
  missingChains?: string[];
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
  { previous = new Map(), ...options }: EraseAgainOptions,
): Promise<EraseAgainReport> {
  requireAdmin(options.by, OPERATOR);
  const { chains } = coreOf(gov);
  const people = new Map<string, EraseSelector>();
  const bySeqs: EraseSelector[] = [];
  const unresolved: LostErasure[] = [];
  let entries = 0;
  const { erasures, missingChains } = await findLaterErasures(chains, later, previous);
  for (const records of erasures) {
    const { found, person, problem } = await examine(chains, records);
    if (person) people.set(JSON.stringify(person), person);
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
  return {
    entries,
    people: people.size,
    unresolved,
    ...missingChains.length > 0 && { missingChains },
  };
}

/** A restored entry that an erasure had erased. It has no payload, so memory stays small. */
interface Erased {
  chain: string;
  seq: number;
  /** The ids in the entry that an erasure by actor can have selected it for. */
  names: string[];
  /** The entry is of someone else's call, whose state must stay. */
  isOthers: boolean;
}

/** What an erasure record says of its erasure. A record of format 2 has only `selectedBy`. */
interface Facts {
  selectedBy?: string[];
  inTenant?: string;
  match?: Match;
}

const factsOf = (record?: AuditEntry): Facts => Object(record?.args);

/** Whether an erasure took everything of one person. */
const isByActor = ({ selectedBy = [] }: Facts): boolean =>
  selectedBy.filter((name) => name !== "tenantId").join() === "actorId";

/** Works out how to repeat one erasure, and why that is not all of it, if it is not. */
async function examine(
  chains: Chains,
  records: LaterRecord[],
): Promise<{ found: Erased[]; person?: EraseSelector; problem?: string }> {
  const facts = factsOf(records[0].entry);
  const { selectedBy = [], inTenant: tenantId } = facts;
  if (!tenantId) return { found: [], problem: "its record does not say enough" };
  const found: Erased[] = [], inAccessChain: Erased[] = [];
  /** For the listed entries that are erased already, whether that was done by person. */
  const earlier: boolean[] = [];
  for (const record of records) {
    const log = record.restored?.log;
    if (!log) continue;
    const isAppChain = log === chains.home.log || await chains.has(log.chain!);
    const erasedBy = new Set<number>();
    for await (const entry of readErased(record, erasedBy)) {
      (isAppChain ? found : inAccessChain).push(entry);
    }
    for (const seq of erasedBy) {
      const [entry] = await Array.fromAsync(log.stream({ from: seq, to: seq + 1 }));
      earlier.push(isByActor(factsOf(entry)));
    }
  }
  const left = [...found, ...inAccessChain];
  const actorId = isByActor(facts) ? commonName(left) : undefined;

  function findProblem(): string | undefined {
    if (records.some(({ isAfterGap }) => isAfterGap)) return "the later log has a gap before it";
    if (actorId) return;
    if (!left.length && !earlier.length) {
      return "no restored entry shows whom it was for";
    }
    if (inAccessChain.length) return "it also erased entries of the access chain";
    const isDone = isByActor(facts)
      ? !left.length && earlier.every(Boolean)
      : selectedBy.includes("seqs") || selectedBy.includes("before");
    if (!isDone) return "its entries and their calls' state are erased, but other state may remain";
  }
  return { found, person: actorId ? { tenantId, actorId } : undefined, problem: findProblem() };
}

/**
 * Reads the restored entries that an erasure record lists. For an entry that is erased already, it
 * adds the seq of its erasure record to `erasedBy`.
 */
async function* readErased(
  { entry: record, restored }: LaterRecord,
  erasedBy: Set<number>,
): AsyncGenerator<Erased> {
  const { log, count } = restored!;
  const isOthers = factsOf(record).match === "participant";
  for (const [from, last] of record.erases ?? []) {
    for await (const entry of log.stream({ from, to: Math.min(last + 1, count) })) {
      if (entry.erased !== undefined) {
        erasedBy.add(entry.erased);
        continue;
      }
      const { people, participants } = namesIn(entry);
      const names = isOthers ? participants.filter((name) => !people.includes(name)) : people;
      yield { chain: log.chain!, seq: entry.seq, names, isOthers };
    }
  }
}

/** The person whom every entry names, if there is exactly one. */
function commonName(found: Erased[]): string | undefined {
  const [name, other] = new Set(
    found[0]?.names.filter((name) => found.every(({ names }) => names.includes(name))),
  );
  return other ? undefined : name;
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
