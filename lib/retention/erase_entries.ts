// Erases the bodies of a KV log's entries. The erasure record is written first, so a crash never
// leaves an erased body without one.
import { Buffer } from "node:buffer";
import { appendUnderLock, databaseLog } from "../audit/database_log.ts";
import type { AuditInput } from "../audit/entry.ts";
import { formatLine, parseLine } from "../audit/line.ts";
import type { AuditLog } from "../audit/log.ts";
import { chunkKeys } from "../store/chunks.ts";
import type { MaintenanceLock } from "../store/maintenance_lock.ts";
import type { Commit } from "../store/store.ts";

/** How many entries one erasure record covers. Their ranges then fit in one value. */
const PER_RECORD = 1000;
const COMMIT = { writes: 400, bytes: 500_000 };

/** Ascending seqs as `[first, last]` ranges. */
export function toRanges(seqs: readonly number[]): [number, number][] {
  const ranges: [number, number][] = [];
  for (const seq of seqs) {
    if (ranges.at(-1)?.[1] === seq - 1) ranges.at(-1)![1] = seq;
    else ranges.push([seq, seq]);
  }
  return ranges;
}

/** Erases entries, with one erasure record for each thousand, and returns the records' seqs. */
export async function eraseEntries(
  log: AuditLog,
  lock: MaintenanceLock,
  seqs: readonly number[],
  record: () => AuditInput,
  onProgress?: (count: number) => void,
): Promise<number[]> {
  const { layout } = databaseLog(log);
  const records: number[] = [];
  for (let done = 0; done < seqs.length; done += PER_RECORD) {
    const erases = toRanges(seqs.slice(done, done + PER_RECORD));
    const erased = await appendUnderLock(log, lock, { ...record(), erases } as AuditInput);
    records.push(erased);
    const writes: Commit["writes"] = [];
    let bytes = 0;
    for (const [first, last] of erases) {
      for await (const page of log.rows(first, last + 1)) {
        for (const { position, text, chunks } of page) {
          const parsed = parseLine(text);
          if (!parsed.header || parsed.body !== "intact") continue;
          const value = Buffer.from(
            formatLine(parsed.hashed, parsed.header.hash, JSON.stringify({ erased })),
          );
          // Replace an entry and delete its chunks in one commit, so that a crash leaves no
          // orphaned chunk.
          const own = [
            { key: layout.key("entry", position), value },
            ...chunks ? chunkKeys(chunks).map((key) => ({ key })) : [],
          ];
          if (writes.length + own.length > COMMIT.writes || bytes > COMMIT.bytes) {
            await lock.write(writes.splice(0));
            bytes = 0;
          }
          writes.push(...own);
          bytes += value.length;
        }
      }
    }
    await lock.write(writes);
    onProgress?.(Math.min(seqs.length, done + PER_RECORD));
  }
  return records;
}
