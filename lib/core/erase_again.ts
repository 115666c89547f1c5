// Repeats the erasures that a restore has undone. An erasure record names nobody, but it lists the seqs
// that it erased, and the restored entries at those seqs say whose they were.
import { type AuditEntry, GENESIS_HASH } from "../audit/entry.ts";
import type { AuditLog } from "../audit/log.ts";
import { isDampersOwn } from "../audit/ownership.ts";
import { ERASE_TOOL } from "../audit/removal_records.ts";
import { GovernanceConfigError } from "../errors.ts";
import { requireAdmin } from "../identity/acts.ts";
import { restoreMark } from "../proof/restore_mark.ts";
import type { EraseReport } from "../retention/erase_report.ts";
import type { RemovalOptions } from "../retention/removal.ts";
import type { EraseSelector } from "../retention/selection.ts";
import { OPERATOR } from "../store/table.ts";
import { appLogs } from "./app_logs.ts";
import { coreOf } from "./core.ts";

/** An erasure that could not be repeated in full. */
export interface LostErasure {
  /** When it was made. */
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
  /** How many people it recognized. Their bindings, budgets and other state are erased too. */
  people: number;
  /** The erasures that an operator must repeat with their first selectors. */
  unresolved: LostErasure[];
}

interface Eraser {
  erase(selector: EraseSelector, options: RemovalOptions): Promise<EraseReport>;
}

/** A chain that was restored with `count` entries. */
interface Restored {
  log: AuditLog;
  count: number;
}

/**
 * Erases again what was erased between a backup and its restore. It can be run again.
 *
 * @param later The entries of the lost database, in order within each chain. Only those that link to
 * the restored chains are believed, so another database's log erases nothing.
 * @throws {GovernanceConfigError} If `later` does not reach the end of any restored chain.
 */
export async function eraseAgain(
  gov: Eraser,
  later: AsyncIterable<AuditEntry> | Iterable<AuditEntry>,
  options: RemovalOptions,
): Promise<EraseAgainReport> {
  requireAdmin(options.by, OPERATOR);
  const { chains } = coreOf(gov);
  const { linked, unlinked } = await findErasures(appLogs(chains), later);
  const unresolved: LostErasure[] = [];
  const leave = ({ ts, detail }: AuditEntry, problem: string): unknown =>
    unresolved.push({ ts, reason: detail, problem });
  for (const record of unlinked) leave(record, "the later log has a gap before it");
  for (const record of withoutRestoredEntries(linked)) {
    leave(record, "the backup has none of its entries, but may have state such as a binding");
  }

  const people = new Map<string, EraseSelector>();
  const seqsByLog = new Map<AuditLog, Set<number>>();
  const inAccessChain: AuditEntry[] = [];
  for (const [record, restored] of linked) {
    const { log } = restored;
    const found = await readErased(record, restored);
    if (!found.length) continue;
    const selectors = recognize(record, found);
    for (const selector of selectors ?? []) people.set(JSON.stringify(selector), selector);
    if (log !== chains.home.log && !await chains.has(log.chain!)) {
      if (!selectors?.length) inAccessChain.push(record);
      continue;
    }
    if (!selectors) {
      leave(record, "its entries and their calls' state go, but other state may stay");
    }
    if (!seqsByLog.has(log)) seqsByLog.set(log, new Set());
    for (const { seq } of found) seqsByLog.get(log)!.add(seq);
  }
  for (const record of inAccessChain) leave(record, "it also erased entries of the access chain");

  // People go first, since their entries are the only way to recognize them after a crash.
  const bySeqs = [...seqsByLog].map(([{ chain }, seqs]) => ({ chain, seqs: [...seqs] }));
  for (const selector of [...people.values(), ...bySeqs]) await gov.erase(selector, options);
  const entries = bySeqs.reduce((sum, { seqs }) => sum + seqs.length, 0);
  return { entries, people: people.size, unresolved };
}

/** Follows the hash links from the end of each restored chain, and collects the erasure records. */
async function findErasures(
  logs: AsyncIterable<AuditLog>,
  later: AsyncIterable<AuditEntry> | Iterable<AuditEntry>,
): Promise<{ linked: [AuditEntry, Restored][]; unlinked: AuditEntry[] }> {
  /** By the hash that each chain has come to. `null` is a history that leads to no restored entry. */
  const ends = new Map<string, Restored | null>();
  let backedUpAt = "";
  for await (const log of logs) {
    const { count = 0 } = await restoreMark(log) ?? {};
    for await (const { hash, ts } of count ? log.stream({ from: count - 1, to: count }) : []) {
      ends.set(hash, { log, count });
      if (ts > backedUpAt) backedUpAt = ts;
    }
  }
  if (!ends.size) throw new GovernanceConfigError("None of this app's chains was restored.");

  const linked: [AuditEntry, Restored][] = [];
  const [followed, strays] = [new Set<string>(), new Map<string, AuditEntry>()];
  let isReached = false;
  for await (const entry of later) {
    const { hash, prevHash, tool, ts } = entry;
    const from = prevHash === GENESIS_HASH ? null : ends.get(prevHash);
    const isLinked = from === null || from?.log.matchesHash(entry, true);
    isReached ||= !!(isLinked && from) || !!ends.get(hash);
    if (isLinked) ends.delete(prevHash);
    if (isLinked && !ends.get(hash)) ends.set(hash, from!);
    if (tool !== ERASE_TOOL || followed.has(hash)) continue;
    if (isLinked) {
      followed.add(hash);
      strays.delete(hash);
      if (from) linked.push([entry, from]);
    } else if (ts > backedUpAt) strays.set(hash, entry);
  }
  if (isReached) return { linked, unlinked: [...strays.values()] };
  throw new GovernanceConfigError(
    "Nothing was erased: that log does not go on from the backup. It must be of the same database, " +
      "and hold every entry since the backup.",
  );
}

/**
 * The erasures of state that lead to no restored entry. Erasures run one at a time, and each writes
 * the record of its state, which lists no seqs, before those of its entries.
 */
function withoutRestoredEntries(linked: [AuditEntry, Restored][]): AuditEntry[] {
  const order = ([{ ts, erases }]: [AuditEntry, Restored]): string => `${ts}${erases ? 1 : 0}`;
  const kind = ({ args }: AuditEntry): string => String(Object(args).selectedBy);
  const left = new Set<AuditEntry>();
  let ofState: AuditEntry | undefined;
  for (const [record, { count }] of linked.toSorted((a, b) => order(a) < order(b) ? -1 : 1)) {
    if (!record.erases) left.add(ofState = record);
    else if (ofState && kind(ofState) === kind(record) && record.erases[0][0] < count) {
      left.delete(ofState);
    }
  }
  return [...left].filter(({ args }) => Object(args).records);
}

/** The restored entries that a record erased, and that have their bodies. */
async function readErased(
  { erases = [] }: AuditEntry,
  { log, count }: Restored,
): Promise<AuditEntry[]> {
  const found: AuditEntry[] = [];
  for (const [from, last] of erases) {
    for await (const entry of log.stream({ from, to: Math.min(last + 1, count) })) {
      if (entry.erased !== undefined) continue;
      // Only the names are kept, so memory does not grow with the payloads.
      const { requester, actorId } = isDampersOwn(entry) ? Object(entry.args) : {};
      found.push({ ...entry, result: undefined, args: [requester, actorId] });
    }
  }
  return found;
}

/**
 * The selectors that erase the state which `found` does not lead to, or `undefined` if they cannot be
 * known. The person of an erasure by actor is named by every entry that it erased.
 */
function recognize(record: AuditEntry, found: AuditEntry[]): EraseSelector[] | undefined {
  const { selectedBy = [] }: { selectedBy?: string[] } = Object(record.args);
  if (selectedBy.includes("seqs") || selectedBy.includes("before")) return [];
  if (selectedBy.filter((name) => name !== "tenantId").join() !== "actorId") return undefined;
  const [actorId, other] = found
    .map((
      { actorId, approver, args },
    ) => [actorId, ...approver?.split(", ") ?? [], ...args as string[]])
    .reduce((common, names) => common.filter((name) => names.includes(name)))
    .filter((name, i, all) => name && all.indexOf(name) === i);
  const tenants = new Set(found.map(({ tenantId }) => tenantId).filter((id) => id !== OPERATOR));
  if (!actorId || other || !tenants.size) return undefined;
  return [...tenants].map((tenantId) => ({ tenantId, actorId }));
}
