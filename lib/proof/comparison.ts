// Compares a log's lines with signed roots. No HMAC key is used.
import { Keyring } from "../audit/keyring.ts";
import { type Parsed, parseLine } from "../audit/line.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import { RemovalRecords } from "../audit/removal_records.ts";
import type { BlobCache } from "../audit/rows.ts";
import { changed, type Fault, misplaced, unrecordedErasure } from "../audit/verifier.ts";
import { isPrunedPart } from "./checkpoint.ts";
import { LogTree } from "./log_tree.ts";
import { sameNode, type TreeHead } from "./merkle.ts";

/**
 * Entries of a checkpoint that are gone, and the erasure record or prune record that claims to
 * explain that.
 */
export interface Removal {
  record: Parsed;
  /** The seq of the first of these entries. */
  at: number;
  count: number;
}

/** One pass over a log: first as far as a checkpoint, and then on to newer ones. */
export class Comparison {
  /** The removals whose records are not yet authenticated, by the record's line without its body. */
  readonly unauthenticated: Map<string, Removal> = new Map();
  /** The checkpoint's last entry, unless it was pruned. */
  last?: Parsed;
  readonly #log: AuditLog;
  readonly #grown: LogTree;
  /** Finds erasure and prune records without authenticating them, so it needs no HMAC key. */
  readonly #claimed: RemovalRecords;
  /** The records that are in the tree. They are authenticated once its root matches a signed one. */
  readonly #inTree: string[] = [];

  /** With a `cache`, the tree's tiles are stored there. */
  constructor(log: AuditLog, cache?: BlobCache) {
    this.#log = log;
    this.#grown = new LogTree(log, cache);
    this.#claimed = new RemovalRecords(driverOf(log), new Keyring());
  }

  /**
   * Compares the log with a checkpoint, and returns the first fault. If there is none, the caller
   * must still check `unauthenticated`.
   */
  async compare(
    checkpoint: TreeHead,
    onProgress?: (count: number) => void,
  ): Promise<Omit<Fault, "kind"> | undefined> {
    const [log, grown, { size }] = [this.#log, this.#grown, checkpoint];
    const differs = { at: 0, reason: `the first ${size} entries are not those of the checkpoint` };
    const bodies = new Set<string>();
    for await (const page of log.rows(0, size)) {
      const passed: Parsed[] = [];
      for (const { text, position } of page) {
        if (!passed.length && position > grown.size) await this.#skipPruned(position, size);
        if (position < grown.size) continue;
        const [parsed, at] = [parseLine(text), grown.size + passed.length];
        if (!parsed.header) return { at, reason: `the entry at seq ${at} ${parsed.problem}` };
        if (parsed.header.seq !== at) return misplaced(at);
        if (parsed.body === "changed") return changed(at);
        if (parsed.body === "erased") {
          const record = await this.#claimed.erasureOf(parsed);
          if (!record) return unrecordedErasure(at);
          this.#noteRemoval(record, at, 1);
        } else if (bodies.add(parsed.body).size > 1 || (parsed.body === "withheld" && !log.path)) {
          return unrecordedErasure(at);
        }
        passed.push(this.last = parsed);
      }
      await this.#grow(passed);
      onProgress?.(grown.size);
    }
    if (!grown.size && size) await this.#skipPruned(size, size);
    if (grown.size > size) {
      return await isPrunedPart(log, checkpoint, grown.resumed!) ? undefined : differs;
    }
    if (grown.size < size) {
      const reason = `the checkpoint covers ${size} entries, and the log has only ${grown.size}`;
      return { at: grown.size, reason };
    }
    if (!this.#confirm(checkpoint)) return differs;
    await grown.tree.save({ edge: true });
  }

  /**
   * Continues to a newer checkpoint. If that extends the first checkpoint, the removal records that
   * it covers are authenticated.
   */
  async extendTo(newer: TreeHead): Promise<void> {
    const grown = this.#grown;
    for await (const page of this.#log.rows(grown.size, newer.size, { cutLarge: true })) {
      // If all entries of the first checkpoint were pruned, the prune record links the two trees.
      if (!this.last && page[0]?.position > grown.size) {
        await grown.skipTo(page[0].position, this.#claimed);
        this.#inTree.length = 0;
      }
      const rows = page.filter(({ position }) => position >= grown.size);
      const entries = rows.map(({ text }) => parseLine(text));
      if (entries.some(({ header }, i) => header?.seq !== grown.size + i)) return;
      await this.#grow(entries as Parsed[]);
    }
    this.#confirm(newer);
  }

  /** Returns the header lines of those entries that are in `unauthenticated`. */
  recordsAmong(entries: Parsed[]): string[] {
    return entries.filter(({ header }) => header.erases || header.prunes)
      .map(({ headerLine }) => headerLine).filter((line) => this.unauthenticated.has(line));
  }

  async #grow(entries: Parsed[]): Promise<void> {
    this.#inTree.push(...this.recordsAmong(entries));
    await this.#grown.add(entries);
  }

  #confirm({ size, root }: TreeHead): boolean {
    if (this.#grown.size !== size || !sameNode(this.#grown.tree.root(), root)) return false;
    for (const line of this.#inTree.splice(0)) this.unauthenticated.delete(line);
    return true;
  }

  /** Restarts the tree from the prune record, so entries that were read before count as pruned. */
  async #skipPruned(seq: number, size: number): Promise<void> {
    const record = await this.#grown.skipTo(seq, this.#claimed);
    if (!record) return;
    this.unauthenticated.clear();
    this.#inTree.length = 0;
    this.last = undefined;
    this.#noteRemoval(record, 0, Math.min(this.#grown.size, size));
  }

  #noteRemoval(record: Parsed, at: number, count: number): void {
    const line = record.headerLine;
    const known = this.unauthenticated.get(line);
    if (known) known.count += count;
    else this.unauthenticated.set(line, { record, at, count });
  }
}
