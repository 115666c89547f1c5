// Deletes the start of a KV log. It writes the archive first, then the prune record, and only then
// deletes anything.
import { Buffer } from "node:buffer";
import { rmSync } from "node:fs";
import { appendUnderLock, databaseLog } from "../audit/database_log.ts";
import { dropDerived } from "../audit/derived.ts";
import type { AuditInput, Pruned } from "../audit/entry.ts";
import { copiedRecordLine } from "../audit/file_lines.ts";
import type { Ledger } from "../audit/ledger.ts";
import type { Parsed } from "../audit/line.ts";
import type { AuditLog } from "../audit/log.ts";
import { copyForTenant, isOperatorEntry, isUpkeep } from "../audit/ownership.ts";
import { PRUNE_HINT, PRUNE_TOOL } from "../audit/removal_records.ts";
import { START } from "../audit/verifier.ts";
import { AccessDeniedError, AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { actEntry, attempt, requireAdmin } from "../identity/acts.ts";
import type { Chains } from "../identity/chains.ts";
import { freezeContext, type TrustedContext } from "../identity/context.ts";
import { LogTree } from "../proof/log_tree.ts";
import { writeNewFile } from "../runtime/files.ts";
import { deleteItems } from "../store/bulk.ts";
import { type MaintenanceLock, withMaintenanceLock } from "../store/maintenance_lock.ts";
import { OPERATOR } from "../store/table.ts";
import * as is from "../values/options.ts";
import { REMOVAL, type RemovalOptions, requireKvLog } from "./removal.ts";
import { DATE } from "./selection.ts";

/** Options of `gov.prune`. */
export interface PruneOptions extends RemovalOptions {
  /** The path of a new JSONL file, to which the entries are copied before they are deleted. */
  archive?: string;
}

/** What a prune deleted, or would delete in a dry run. */
export interface PruneReport {
  /** The number of entries. */
  count: number;
  /** The seq of the first entry that remains. */
  first: number;
  /**
   * Set if this only finished an interrupted prune. These entries are in that earlier prune's
   * archive.
   */
  isResumed?: true;
  /** The seq of the entry that records the prune. */
  recordedAt?: number;
}

const SELECTOR = is.fields({ chain: is.text }, { before: DATE });

/** The position of the first entry from `from` on that is not older than `before`. */
async function findCut(
  { log, tenantChain }: Ledger,
  from: number,
  before: Date,
  by: TrustedContext,
): Promise<number> {
  for await (const entry of log.stream({ from })) {
    if (!(Date.parse(entry.ts) < +before)) break;
    // A tenant's admin may prune the HMAC key rotations in their chain. They concern nobody else.
    const isOwn = isOperatorEntry(entry)
      ? tenantChain && isUpkeep(entry)
      : entry.tenantId === by.tenantId;
    if (!isOwn && by.tenantId !== OPERATOR) {
      throw new AccessDeniedError(
        `Some of these entries are not this tenant's. Only an admin whose tenantId is "${OPERATOR}" can prune them.`,
      );
    }
    from = entry.seq + 1;
  }
  return from;
}

/** Verifies the entries before `until`, or throws. */
async function readVerified(
  log: AuditLog,
  until: number,
  onPage: (page: Parsed[]) => void | Promise<void>,
): Promise<string> {
  const cursor = { ...START };
  const fault = await log.check(cursor, { until, onPage });
  if (!fault) return cursor.hash;
  throw new (fault.needsKey ? GovernanceConfigError : AuditUnavailableError)(
    `Nothing was pruned: ${fault.reason}.`,
  );
}

/** Deletes the entries before `count`, in order. */
async function dropEntries(
  log: AuditLog,
  lock: MaintenanceLock,
  count: number,
  onProgress?: (count: number) => void,
): Promise<void> {
  const { layout } = databaseLog(log);
  for await (const page of layout.connection.pages(layout.range(0, count), 500)) {
    await deleteItems(lock, page);
    if (page.length) onProgress?.(Number(page.at(-1)!.key[3]) + 1);
  }
}

/** Deletes the entries from before a time, and records the prune in the audit log. */
export async function prune(
  chains: Chains,
  selector: { before: Date; chain?: string },
  options: PruneOptions,
): Promise<PruneReport> {
  const { before, chain } = is.parseOptions("prune", SELECTOR, selector);
  is.parseOptions("prune", is.fields({ ...REMOVAL, archive: is.text }, { by: is.object }), options);
  const by = freezeContext(options.by);
  requireKvLog(chains.home, "pruned");
  const ledger = await attempt(chains, PRUNE_TOOL, by, {}, async () => {
    requireAdmin(by);
    if (by.tenantId === OPERATOR || chain === undefined || chain === chains.home.chain) {
      return await chains.require(chain);
    }
    for await (const name of chains.names(by.tenantId)) {
      if (name === chain) return chains.named(name);
    }
    throw new AccessDeniedError(`The tenant has no entries in a chain "${chain}".`);
  });
  const run = (lock?: MaintenanceLock): Promise<PruneReport> =>
    pruneChain(chains, ledger, before, { ...options, by }, lock);
  return await (options.dryRun ? run() : withMaintenanceLock(ledger.database.connection, run));
}

/** Prunes one chain. Without `lock`, it is a dry run. */
async function pruneChain(
  chains: Chains,
  ledger: Ledger,
  before: Date,
  { by, reason, archive, onProgress }: PruneOptions,
  lock?: MaintenanceLock,
): Promise<PruneReport> {
  const { log, tenantChain } = ledger;
  const { removals, cache, layout } = databaseLog(log);
  const earlier = await removals.lastPrune();
  const from = earlier?.header.prunes?.count ?? 0;
  // An interrupted prune has written its archive and its record, but has entries left to delete.
  let resumed: PruneReport | undefined;
  for await (const { seq } of log.stream({ to: from })) {
    resumed = { count: from - seq, first: from, isResumed: true, recordedAt: earlier!.header.seq };
    break;
  }
  const count = await attempt(chains, PRUNE_TOOL, by, {}, () => findCut(ledger, from, before, by));
  if (lock && resumed) {
    await dropEntries(log, lock, from);
    await dropDerived(ledger, lock);
  }
  if (count === from) return resumed ?? { count: 0, first: from };
  if (!lock) return { count: count - from, first: count };

  // Keep the Merkle tiles, which are needed to prove that later checkpoints extend earlier ones.
  const tree = new LogTree(log, cache);
  const needed = new Set(earlier && [earlier.header.seq]);
  const hash = await readVerified(log, count, async (page) => {
    await tree.add(page);
    for (const { erased } of page) if (erased !== undefined) needed.add(erased);
    if (page.length) onProgress?.("read", tree.size - from, count - from);
  });
  await tree.tree.save({ edge: true });
  if (archive) await writeArchive(log, archive, count, needed);

  const prunes: Pruned = { count, hash, edge: tree.tree.edge() };
  const args = { from, before: before.toISOString(), archived: !!archive };
  const record = actEntry(chains, PRUNE_TOOL, by, { args, detail: reason });
  const isCopy = tenantChain && by.tenantId === OPERATOR;
  let seq;
  try {
    if (isCopy) {
      const original = { ...record, args: { ...args, chain: tenantChain } };
      await appendUnderLock(chains.home.log, lock, original);
    }
    const entry = isCopy ? copyForTenant(record, OPERATOR) : record;
    seq = await appendUnderLock(log, lock, { ...entry, prunes } as AuditInput);
    // Once this hint is stored, a later prune finishes this one and does not archive it again.
    await lock.write([{ key: layout.key("proof", PRUNE_HINT), value: Buffer.from(`${seq}`) }]);
  } catch (error) {
    // The next prune will archive these entries again, and overlapping archives cannot be joined.
    const hasFailed = seq === undefined ||
      await lock.isLost() && !await tookEffect(log, seq, count);
    if (archive && hasFailed) rmSync(archive);
    throw error;
  }
  await dropEntries(log, lock, count, (done) => onProgress?.("removed", done - from, count - from));
  await dropDerived(ledger, lock);
  return { count: count - from, first: count, recordedAt: seq };
}

/** Whether the prune recorded at `seq` stored its hint, although that write reported failure. */
async function tookEffect(log: AuditLog, seq: number, count: number): Promise<boolean> {
  const last = await databaseLog(log).removals.lastPrune();
  if (!last || last.header.seq <= seq) return last?.header.seq === seq;
  // A later prune has replaced the hint. If it started before `count`, this prune had not taken
  // effect.
  return !(Object(last.entry.args).from < count);
}

/** Writes the entries before `count`, after a copy of each later removal record that they need. */
function writeArchive(
  log: AuditLog,
  path: string,
  count: number,
  needed: Set<number>,
): Promise<void> {
  return writeNewFile(path, async (write) => {
    for (const seq of needed) {
      if (seq >= count) {
        write(copiedRecordLine((await databaseLog(log).removals.find(seq))!.withheldLine));
      }
    }
    await readVerified(log, count, (page) => write(page.map(({ line }) => `${line}\n`).join("")));
  });
}
