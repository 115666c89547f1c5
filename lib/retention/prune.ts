// Drops the start of a KV log. The archive is durable first, then the record, and only then is anything deleted.
import { Buffer } from "node:buffer";
import type { AuditInput, Pruned } from "../audit/entry.ts";
import { voucherLine } from "../audit/file_lines.ts";
import type { KvDriver } from "../audit/kv_driver.ts";
import type { Parsed } from "../audit/line.ts";
import { type AuditLog, internals } from "../audit/log.ts";
import { START } from "../audit/verifier.ts";
import { PRUNE_HINT, PRUNE_TOOL } from "../audit/vouchers.ts";
import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { freezeContext, isNobodys, type TrustedContext } from "../identity/context.ts";
import { type Operations, requireAdmin } from "../identity/operations.ts";
import { LogTree } from "../proof/log_tree.ts";
import { writeNewFile } from "../runtime/files.ts";
import * as is from "../values/options.ts";
import { dropDerived, REMOVAL, type RemovalOptions, requireChain, requireKvLog } from "./erase.ts";
import { DATE } from "./selection.ts";

/** Options of `gov.prune`. */
export interface PruneOptions extends RemovalOptions {
  /** A new JSONL file that gets the entries first. */
  archive?: string;
}

/** What a prune dropped, or would. */
export interface PruneReport {
  /** How many entries. */
  count: number;
  /** The seq that the log then starts with. */
  first: number;
  /** Set if it only finished an earlier prune that was cut off, whose archive has these entries. */
  isResumed?: true;
  /** The entry that records it. */
  recordedAt?: number;
}

const SELECTOR = is.fields({ chain: is.text }, { before: DATE });

/** The position of the first entry from `from` on that is not older than `before`. */
async function findCut(
  log: AuditLog,
  from: number,
  before: Date,
  by: TrustedContext,
): Promise<number> {
  for await (const { seq, ts, tenantId } of log.stream({ from })) {
    if (!(Date.parse(ts) < +before)) break;
    if (!isNobodys(tenantId)) requireAdmin(by, tenantId);
    from = seq + 1;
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

/** Deletes the entries before the prune that is recorded at `seq`, in order. */
async function dropEntries(
  log: AuditLog,
  seq: number,
  count: number,
  onProgress?: (count: number) => void,
): Promise<void> {
  const { driver, vouchers } = internals(log);
  const { layout, database } = driver as KvDriver;
  // Of two prunes at once, the hint must end up naming the one that goes further.
  const key = layout.key("proof", PRUNE_HINT);
  for (let isSet = false; !isSet;) {
    const [{ version }] = await layout.connection.retry((store) => store.get([key]));
    const hint = { checks: [{ key, version }], writes: [{ key, value: Buffer.from(`${seq}`) }] };
    isSet = !!await vouchers.lastPrune(count) ||
      !!await layout.connection.retry((store) => store.commit(hint));
  }
  for await (const page of layout.connection.pages(layout.range(0, count), 500)) {
    await database.deleteItems(page);
    if (page.length) onProgress?.(Number(page.at(-1)!.key[3]) + 1);
  }
}

/** Drops the entries from before a time, on the record. */
export async function prune(
  operations: Operations,
  selector: { before: Date; chain?: string },
  options: PruneOptions,
): Promise<PruneReport> {
  const { before, chain } = is.parseOptions("prune", SELECTOR, selector);
  const { reason, dryRun, archive, onProgress } = is.parseOptions(
    "prune",
    is.fields({ ...REMOVAL, archive: is.text }, { by: is.object }),
    options,
  );
  const by = freezeContext(options.by);
  requireKvLog(operations.ledger, "pruned");
  await operations.attempt(PRUNE_TOOL, by, {}, () => Promise.resolve(requireAdmin(by)));
  const ledger = await requireChain(operations.chains, chain);
  const { log } = ledger;

  const { vouchers, driver } = internals(log);
  const earlier = await vouchers.lastPrune();
  const from = earlier?.header.prunes?.count ?? 0;
  // One that was cut off has its archive and its record, and only the deleting is left.
  for await (const { seq } of log.stream({ to: from })) {
    if (!dryRun) await dropEntries(log, earlier!.header.seq, from);
    return { count: from - seq, first: from, isResumed: true, recordedAt: earlier!.header.seq };
  }
  const count = await operations.attempt(PRUNE_TOOL, by, {}, () => findCut(log, from, before, by));
  if (dryRun || count === from) return { count: count - from, first: count };

  // The tiles stay, so that later checkpoints can be proved to extend earlier ones.
  const tree = new LogTree(log, driver.cache);
  const needed = new Set(earlier && [earlier.header.seq]);
  const hash = await readVerified(log, count, async (page) => {
    await tree.add(page);
    for (const { erased } of page) if (erased !== undefined) needed.add(erased);
    if (page.length) onProgress?.("read", tree.size - from, count - from);
  });
  await tree.tree.save({ edge: true });
  if (archive) {
    await writeNewFile(archive, async (write) => {
      for (const seq of needed) {
        if (seq >= count) write(voucherLine((await vouchers.find(seq))!.withheldLine));
      }
      await readVerified(log, count, (page) => write(page.map(({ line }) => `${line}\n`).join("")));
    });
  }

  const prunes: Pruned = { count, hash, edge: tree.tree.edge() };
  const record = operations.entry(PRUNE_TOOL, by, {
    args: { from, before: before.toISOString(), archived: !!archive },
    detail: reason,
  });
  const { seq } = await log.append({ ...record, prunes } as AuditInput);
  await dropEntries(log, seq, count, (done) => onProgress?.("removed", done - from, count - from));
  await dropDerived(ledger);
  return { count: count - from, first: count, recordedAt: seq };
}
