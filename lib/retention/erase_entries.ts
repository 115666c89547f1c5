// Erases the bodies of a KV log's entries. The record goes first, so a crash leaves nothing unvouched.
import { Buffer } from "node:buffer";
import type { AuditInput } from "../audit/entry.ts";
import type { KvDriver } from "../audit/kv_driver.ts";
import { formatLine, type Parsed, parseLine } from "../audit/line.ts";
import { type AuditLog, internals } from "../audit/log.ts";
import { ERASE_TOOL, PRUNE_TOOL } from "../audit/vouchers.ts";
import { chunkKeys } from "../store/chunks.ts";
import type { Commit } from "../store/store.ts";
import type { Selection } from "./selection.ts";

/** How many entries one record vouches for. Their ranges then fit in one value. */
const PER_RECORD = 1000;
const COMMIT = { writes: 400, bytes: 500_000 };

/** What a scan of a log has found. */
export class Findings {
  /** The entries that can be erased, in order. */
  readonly seqs: number[] = [];
  /** Those that match, and whose hash covers their body. */
  readonly format1: number[] = [];
  /** Those that match, and fail their hash. Erasing one would hide that. */
  readonly broken: number[] = [];
  /** The ids of the calls, requests and conversations that they belong to. */
  readonly ids: Set<string>;
  /** Where the scan has come to. */
  count = 0;

  constructor(ids: Set<string> = new Set()) {
    this.ids = ids;
  }

  /** Scans on to the log's end. Entries of the requests in `refs` are taken too. */
  async scan(
    log: AuditLog,
    selection: Selection,
    refs?: Set<string>,
    onProgress?: (count: number) => void,
  ): Promise<void> {
    const { seqs, contains } = selection.selector;
    const range = seqs?.length && !refs
      ? [seqs.reduce((a, b) => Math.min(a, b)), seqs.reduce((a, b) => Math.max(a, b)) + 1]
      : [];
    const { count: end } = await log.status();
    for await (const page of log.rows(range[0] ?? this.count, Math.min(range[1] ?? end, end))) {
      for (const { position: seq, text = "" } of page) {
        const isCandidate = selection.mayMatch(seq, text);
        const parsed = (isCandidate || refs) && parseLine(text);
        if (!parsed || !parsed.header || parsed.body === "erased") continue;
        const { entry } = parsed;
        // The record of an erasure is kept, unless it is named, or holds the very text.
        if ([ERASE_TOOL, PRUNE_TOOL].includes(entry.tool) && !seqs && !contains) continue;
        if (refs?.has(entry.approvalRef!) || (isCandidate && selection.matchesEntry(entry))) {
          this.#add(seq, parsed);
        }
      }
      if (page.length) onProgress?.(page.at(-1)!.position + 1);
    }
    this.count = end;
  }

  #add(seq: number, { entry, body }: Parsed): void {
    (body !== "intact" ? this.broken : entry.bodyHash ? this.seqs : this.format1).push(seq);
    const { callId, approvalRef, conversation, outcome, origin } = entry;
    // A replay shows the stored result of the call that it repeats.
    for (const id of [callId, approvalRef, conversation, outcome === "replayed" && origin]) {
      if (id) this.ids.add(id);
    }
  }
}

/** Ascending seqs as `[first, last]` ranges. */
export function toRanges(seqs: readonly number[]): [number, number][] {
  const ranges: [number, number][] = [];
  for (const seq of seqs) {
    if (ranges.at(-1)?.[1] === seq - 1) ranges.at(-1)![1] = seq;
    else ranges.push([seq, seq]);
  }
  return ranges;
}

/** Erases entries, each thousand under a copy of `record`, and gives the seqs of those records. */
export async function eraseEntries(
  log: AuditLog,
  seqs: readonly number[],
  record: () => AuditInput,
  onProgress?: (count: number) => void,
): Promise<number[]> {
  const { layout } = internals(log).driver as KvDriver;
  const records: number[] = [];
  for (let done = 0; done < seqs.length; done += PER_RECORD) {
    const erases = toRanges(seqs.slice(done, done + PER_RECORD));
    const { seq: erased } = await log.append({ ...record(), erases } as AuditInput);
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
          // An entry and its chunks go in one commit, so that no chunk is left that nothing refers to.
          const own = [
            { key: layout.key("entry", position), value },
            ...chunks ? chunkKeys(chunks).map((key) => ({ key })) : [],
          ];
          if (writes.length + own.length > COMMIT.writes || bytes > COMMIT.bytes) {
            await layout.connection.write(writes.splice(0));
            bytes = 0;
          }
          writes.push(...own);
          bytes += value.length;
        }
      }
    }
    await layout.connection.write(writes);
    onProgress?.(Math.min(seqs.length, done + PER_RECORD));
  }
  return records;
}
