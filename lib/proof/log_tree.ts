import type { Buffer } from "node:buffer";
import type { Parsed } from "../audit/line.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import type { RemovalRecords } from "../audit/removal_records.ts";
import type { BlobCache } from "../audit/rows.ts";
import { leafHash, type TreeHead } from "./merkle.ts";
import { GrowingTree } from "./tiles.ts";

/** An entry's leaf: its canonical line without its body, so that re-spacing and erasing change no root. */
export function entryLeaf({ headerLine }: Parsed): Buffer {
  return leafHash(headerLine);
}

/**
 * The Merkle tree over a log's entries. After a prune, it continues from the tree's edge, which the
 * prune record holds.
 */
export class LogTree {
  tree: GrowingTree;
  /** The tree's size and root at the end of the pruned entries, if it has skipped any. */
  resumed?: TreeHead;
  readonly #log: AuditLog;
  readonly #cache?: BlobCache;

  constructor(log: AuditLog, cache?: BlobCache, tree: GrowingTree = new GrowingTree(cache)) {
    this.#log = log;
    this.#cache = cache;
    this.tree = tree;
  }

  get size(): number {
    return this.tree.size;
  }

  /** Moves past a prune that covers the entries before `seq`, if there is one, and gives its record. */
  async skipTo(
    seq: number,
    records: RemovalRecords = driverOf(this.#log).removals,
  ): Promise<Parsed | undefined> {
    const record = await records.lastPrune(seq);
    if (!record) return undefined;
    const prunes = record.header.prunes!;
    this.tree = GrowingTree.fromEdge(prunes.count, prunes.edge, this.#cache);
    this.resumed = { size: prunes.count, root: this.tree.root() };
    return record;
  }

  /** Adds entries that are in order. `onGrowth` is called at each new size. */
  async add(page: Parsed[], onGrowth?: () => void): Promise<void> {
    for (const parsed of page) {
      const { seq } = parsed.header;
      if (seq > this.size && await this.skipTo(seq)) onGrowth?.();
      if (seq !== this.size) continue;
      this.tree.add(entryLeaf(parsed));
      onGrowth?.();
    }
    await this.tree.save();
  }
}
