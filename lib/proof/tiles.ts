// The tree is kept in tiles of up to 256 nodes: level 0 holds the leaves' hashes, and each node of
// the next level is the root of one full tile. Tiles are a cache. Whatever is made from them is
// checked against a signed root before it is used.
import { Buffer } from "node:buffer";
import type { Shelf } from "../audit/log.ts";
import {
  EMPTY_ROOT,
  HASH_BYTES,
  type Leaves,
  nodeHash,
  rootOf,
  sameNode,
  split,
} from "./merkle.ts";

const WIDTH = 256;

const nameOf = (level: number, index: number): string => `tile-${level}-${index}`;

/** Reads subtree roots from the tiles. A missing node reads as zeros, which no check will pass. */
export class TileReader {
  readonly #shelf: Shelf;
  readonly #tiles = new Map<string, Promise<Uint8Array | undefined>>();

  constructor(shelf: Shelf) {
    this.#shelf = shelf;
  }

  /** The roots of the subtrees on a proof's path. */
  roots(path: readonly Leaves[]): Promise<Buffer[]> {
    return Promise.all(path.map((leaves) => this.#root(leaves)));
  }

  /** `count` nodes of one tile, from the level's node number `first`. */
  async nodes(level: number, first: number, count: number): Promise<Buffer[]> {
    const name = nameOf(level, Math.floor(first / WIDTH));
    if (!this.#tiles.has(name)) this.#tiles.set(name, this.#shelf.get(name));
    const tile = Buffer.alloc(WIDTH * HASH_BYTES);
    tile.set((await this.#tiles.get(name))?.subarray(0, tile.length) ?? []);
    return Array.from({ length: count }, (_, i) => {
      const offset = (first % WIDTH + i) * HASH_BYTES;
      return tile.subarray(offset, offset + HASH_BYTES);
    });
  }

  async #root([start, end]: Leaves): Promise<Buffer> {
    let level = 0;
    while (WIDTH ** (level + 1) <= end - start) level++;
    const span = WIDTH ** level;
    if ((end - start) % span === 0) {
      return rootOf(await this.nodes(level, start / span, (end - start) / span));
    }
    const middle = start + split(end - start);
    const [left, right] = await this.roots([[start, middle], [middle, end]]);
    return nodeHash(left, right);
  }
}

/** A tree that grows, in constant memory. With a shelf, it keeps its tiles there. */
export class GrowingTree {
  size = 0;
  readonly #shelf?: Shelf;
  /** The unfinished tile of each level. */
  readonly #edge: Buffer[][] = [];
  #unsaved: [name: string, nodes: Buffer[]][] = [];

  constructor(shelf?: Shelf) {
    this.#shelf = shelf;
  }

  /** The tree of `size` leaves, as the tiles have it. Its root must be checked. */
  static async resume(shelf: Shelf, size: number): Promise<GrowingTree> {
    const tree = new GrowingTree(shelf);
    const reader = new TileReader(shelf);
    for (let level = 0, count = size; count; level++, count = Math.floor(count / WIDTH)) {
      tree.#edge.push(await reader.nodes(level, count - count % WIDTH, count % WIDTH));
    }
    tree.size = size;
    return tree;
  }

  add(leaf: Buffer): void {
    for (let level = 0, node = leaf;; level++) {
      const tile = this.#edge[level] ??= [];
      if (tile.push(node) < WIDTH) break;
      if (this.#shelf) this.#unsaved.push([this.#edgeName(level), tile]);
      this.#edge[level] = [];
      node = rootOf(tile);
    }
    this.size++;
  }

  root(): Buffer {
    // A lower level's rest is the last, short child of the level above.
    const rest = this.#edge.reduce<Buffer[]>(
      (below, tile) => tile.length ? [rootOf([...tile, ...below])] : below,
      [],
    );
    return rest[0] ?? EMPTY_ROOT;
  }

  /** Stores the tiles that have filled up, and with `edge` also the unfinished ones. */
  async save({ edge = false } = {}): Promise<void> {
    const tiles = this.#unsaved.splice(0);
    if (edge) this.#edge.forEach((tile, level) => tiles.push([this.#edgeName(level), tile]));
    for (const [name, nodes] of this.#shelf ? tiles : []) {
      const bytes = Buffer.concat(nodes);
      const stored = await this.#shelf!.get(name) ?? new Uint8Array();
      // A longer tile with the same start serves this tree too, and a later one as well.
      if (!sameNode(stored.subarray(0, bytes.length), bytes)) await this.#shelf!.set(name, bytes);
    }
  }

  #edgeName(level: number): string {
    return nameOf(level, Math.floor(this.size / WIDTH ** (level + 1)));
  }
}
