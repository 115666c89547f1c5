// Repeats the erasures that a restore has undone. An erasure record names nobody, but it lists the
// seqs that were erased, and the restored entries at those seqs identify the person.
import { type AuditEntry, GENESIS_HASH } from "../../audit/entry.ts";
import type { AuditLog } from "../../audit/log.ts";
import { isDampersOwn } from "../../audit/ownership.ts";
import { ERASE_TOOL } from "../../audit/removal_records.ts";
import { GovernanceConfigError } from "../../errors.ts";
import { requireAdmin } from "../../identity/acts.ts";
import { restoreMark } from "../../proof/restore_mark.ts";
import type { EraseReport } from "../../retention/erase_report.ts";
import type { RemovalOptions } from "../../retention/removal.ts";
import type { EraseSelector } from "../../retention/selection.ts";
import { OPERATOR } from "../../store/table.ts";
import { coreOf } from "../core.ts";
import { appLogs } from "./app_logs.ts";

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

/** A chain that was restored with `count` entries. */
interface Restored {
  log: AuditLog;
  count: number;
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
    const selectors = inferSelectors(record, found);
    for (const selector of selectors ?? []) people.set(JSON.stringify(selector), selector);
    if (log !== chains.home.log && !await chains.has(log.chain!)) {
      if (!selectors?.length) inAccessChain.push(record);
      continue;
    }
    if (!selectors) {
      leave(record, "its entries and their calls' state are erased, but other state may remain");
    }
    if (!seqsByLog.has(log)) seqsByLog.set(log, new Set());
    for (const { seq } of found) seqsByLog.get(log)!.add(seq);
  }
  for (const record of inAccessChain) leave(record, "it also erased entries of the access chain");

  // Erase by person first. After a crash, the unerased entries are the only way to identify each
  // person.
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
  /**
   * Maps the latest hash seen in each chain to its restored chain, or to `null` if it leads to no
   * restored entry.
   */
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
 * Finds the erasures that removed state but no restored entry. Erasures run one at a time, and each
 * writes an erasure record for its state, which lists no seqs, before the erasure records for its
 * entries.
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

/** Reads the restored entries that an erasure record lists, unless they are already erased. */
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
 * Works out the selectors that erase the rest of a person's state, or returns `undefined` if they
 * cannot be known. After an erasure by actor, the person is the one id that every erased entry
 * names.
 */
function inferSelectors(record: AuditEntry, found: AuditEntry[]): EraseSelector[] | undefined {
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
