// Reads one chain from a shipper's position on. It compares the links between entries, and does not
// recompute their hashes, so a shipper needs no HMAC key.
import { databaseLog } from "../database_log.ts";
import type { AuditEntry } from "../entry.ts";
import { parseLine } from "../line.ts";
import type { AuditLog } from "../log.ts";
import type { Row } from "../rows.ts";
import type { Position } from "./cursor_file.ts";

/** Says that what was shipped of a chain is not one unbroken history. */
export interface ShippingNotice {
  /**
   * - `pruned`: entries were pruned before they were shipped.
   * - `missing`: entries are gone, and no prune records that.
   * - `rewritten`: the chain was rolled back, replaced or deleted. It is shipped again from its start.
   * - `broken`: an entry cannot be read, or does not link to the entry before it.
   * - `archived`: the chain was moved to a file.
   */
  kind: "pruned" | "missing" | "rewritten" | "broken" | "archived";
  /** The first seq that the notice is about. */
  seq: number;
  /** For `pruned` and `missing`, how many entries were not shipped. */
  count?: number;
  /** The same, as a sentence. */
  message: string;
}

/** An entry or a notice, with the name of its chain. */
export type Shipped =
  | { chain: string; entry: AuditEntry; notice?: undefined }
  | { chain: string; notice: ShippingNotice; entry?: undefined };

/** The next records of one chain. */
export interface Stretch {
  chain: string;
  records: Shipped[];
  /** About how many characters they have. */
  size: number;
  /** The position after them. */
  position: Position;
  /** Whether the chain is to be read again at once. */
  hasMore: boolean;
}

/** The size at which a stretch ends, so that memory stays flat and other chains get their turn. */
export const STRETCH_SIZE = 2_000_000;

/** The rows from `from` on. A key that is no seq holds no entry, and is for `verify` to report. */
async function* numberedRows(log: AuditLog, from: number, to = Infinity): AsyncGenerator<Row> {
  for await (const page of log.rows(from, to)) {
    yield* page.filter(({ position }) => Number.isSafeInteger(position) && position >= 0);
  }
}

async function firstRow(log: AuditLog, from: number, to?: number): Promise<Row | undefined> {
  for await (const row of numberedRows(log, from, to)) return row;
}

/** Whether `row` shows that the chain has the last entry shipped. A later row does not tell. */
function continues(row: Row, { count, hash }: Position): boolean | undefined {
  if (row.position > count || hash === undefined) return undefined;
  const { header } = parseLine(row.text);
  return header && (row.position < count ? header.hash : header.prevHash) === hash;
}

/** Whether `position` was made from this chain, or `undefined` if what would tell has been removed. */
export async function isPositionOf(
  log: AuditLog,
  position: Position,
): Promise<boolean | undefined> {
  if (position.firstHash === undefined) return undefined;
  const next = await firstRow(log, position.count - 1);
  const isSame = next && continues(next, position);
  if (next && isSame !== false) return isSame;
  const first = await firstRow(log, 0);
  if (first) return parseLine(first.text).header?.hash === position.firstHash;
  return await databaseLog(log).layout.isArchived() ? undefined : false;
}

/** The notices for the entries from `from` up to `to`, which are not there. */
async function explainGap(log: AuditLog, from: number, to: number): Promise<ShippingNotice[]> {
  const pruned = Math.max(from, Math.min(to, await log.prunedCount()));
  const gaps = [
    ["pruned", from, pruned, "were pruned before they were shipped"],
    ["missing", pruned, to, "are gone, and no prune records that"],
  ] as const;
  return gaps.filter(([, seq, end]) => seq < end).map(([kind, seq, end, fate]) => (
    { kind, seq, count: end - seq, message: `The entries from seq ${seq} to ${end - 1} ${fate}.` }
  ));
}

/** Reads what comes after `from`. It starts one entry early, to see that the chain still has it. */
export async function readStretch(log: AuditLog, from: Position): Promise<Stretch> {
  const { chain, layout } = databaseLog(log);
  const stretch: Stretch = { chain, records: [], size: 0, position: from, hasMore: false };
  const report = (notice: ShippingNotice): void => void stretch.records.push({ chain, notice });
  function startAgain(): Stretch {
    const seq = from.count - 1;
    const message = `Seq ${seq}, which was shipped, is gone or changed: the chain was rolled ` +
      "back, replaced or deleted. What it now holds is shipped from its start.";
    report({ kind: "rewritten", seq, message });
    return { ...stretch, position: { count: 0 }, hasMore: true };
  }

  let isEmpty = true;
  for await (const row of numberedRows(log, Math.max(0, from.count - 1))) {
    if (isEmpty && continues(row, from) === false) return startAgain();
    isEmpty = false;
    const { position: seq } = row, { position } = stretch;
    if (seq < position.count) continue;
    if (stretch.size >= STRETCH_SIZE) return { ...stretch, hasMore: true };
    // An erasure or a prune may delete a large entry's chunks between the two reads that it takes.
    const current = row.text === undefined ? await firstRow(log, seq, seq + 1) : row;
    if (!current) continue;
    if (seq > position.count) (await explainGap(log, position.count, seq)).forEach(report);
    const parsed = parseLine(current.text);
    if (!parsed.header) {
      report({ kind: "broken", seq, message: `The entry at seq ${seq} ${parsed.problem}.` });
    } else {
      if (
        seq === position.count &&
        parsed.header.prevHash !== (position.hash ?? parsed.header.prevHash)
      ) {
        report({
          kind: "broken",
          seq,
          message: `Seq ${seq} does not link to the entry before it.`,
        });
      }
      stretch.records.push({ chain, entry: parsed.entry });
    }
    const hash = typeof parsed.header?.hash === "string" ? parsed.header.hash : undefined;
    stretch.position = { count: seq + 1, hash, firstHash: position.firstHash ?? hash };
    stretch.size += current.text?.length ?? 0;
  }
  if (!isEmpty) return stretch;
  if (!await layout.isArchived()) return from.count ? startAgain() : stretch;
  if (from.isArchived) return stretch;
  const message =
    `The chain was archived. Any entries from seq ${from.count} on are only in that file.`;
  report({ kind: "archived", seq: from.count, message });
  return { ...stretch, position: { ...from, isArchived: true } };
}
