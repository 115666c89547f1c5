// The tree is kept in tiles of up to 256 nodes: level 0 holds the leaves' hashes, and each node of
// the next level is the root of one full tile. Tiles are a cache. Whatever is made from them is
// checked against a signed root before it is used.
import { Buffer } from "node:buffer";
import type { BlobCache } from "../audit/rows.ts";
import {
  consistencyPath,
  EMPTY_ROOT,
  HASH_BYTES,
  type Leaves,
  merkleRoot,
  nodeHash,
  provesConsistency,
  sameNode,
  split,
  type TreeHead,
} from "./merkle.ts";

const WIDTH = 256;

const tileName = (level: number, index: number): string => `tile-${level}-${index}`;

/** Reads subtree roots from the tiles. A missing node reads as zeros, which no check will pass. */
export class TileReader {
  readonly #cache: BlobCache;
  readonly #tiles = new Map<string, Promise<Uint8Array | undefined>>();

  constructor(cache: BlobCache) {
    this.#cache = cache;
  }

  /** The roots of the subtrees on a proof's path. */
  roots(path: readonly Leaves[]): Promise<Buffer[]> {
    return Promise.all(path.map((leaves) => this.#root(leaves)));
  }

  /** `count` nodes of one tile, from the level's node number `first`. */
  async nodes(level: number, first: number, count: number): Promise<Buffer[]> {
    const name = tileName(level, Math.floor(first / WIDTH));
    if (!this.#tiles.has(name)) this.#tiles.set(name, this.#cache.get(name));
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
      return merkleRoot(await this.nodes(level, start / span, (end - start) / span));
    }
    const middle = start + split(end - start);
    const [left, right] = await this.roots([[start, middle], [middle, end]]);
    return nodeHash(left, right);
  }
}

/** A tree that grows, in constant memory. With a cache, it keeps its tiles there. */
export class GrowingTree {
  size = 0;
  readonly #cache?: BlobCache;
  /** The unfinished tile of each level. */
  readonly #edge: Buffer[][] = [];
  #unsaved: [name: string, nodes: Buffer[]][] = [];

  constructor(cache?: BlobCache) {
    this.#cache = cache;
  }

  /** Loads the tree of `size` leaves from the cached tiles. The caller must check its root. */
  static async resume(cache: BlobCache, size: number): Promise<GrowingTree> {
    const tree = new GrowingTree(cache);
    const reader = new TileReader(cache);
    for (let level = 0, count = size; count; level++, count = Math.floor(count / WIDTH)) {
      tree.#edge.push(await reader.nodes(level, count - count % WIDTH, count % WIDTH));
    }
    tree.size = size;
    return tree;
  }

  /** Rebuilds the tree of `size` leaves from the result of {@linkcode edge}. */
  static fromEdge(size: number, edge: string[], cache?: BlobCache): GrowingTree {
    const tree = new GrowingTree(cache);
    for (const bytes of edge.map((tile) => Buffer.from(String(tile), "base64"))) {
      const length = Math.floor(bytes.length / HASH_BYTES);
      tree.#edge.push(
        Array.from({ length }, (_, i) => bytes.subarray(i * HASH_BYTES, (i + 1) * HASH_BYTES)),
      );
    }
    tree.size = size;
    return tree;
  }

  /** All that it needs in order to grow: each level's unfinished tile, in base64. */
  edge(): string[] {
    return this.#edge.map((tile) => Buffer.concat(tile).toString("base64"));
  }

  add(leaf: Buffer): void {
    for (let level = 0, node = leaf;; level++) {
      const tile = this.#edge[level] ??= [];
      if (tile.push(node) < WIDTH) break;
      if (this.#cache) this.#unsaved.push([this.#edgeName(level), tile]);
      this.#edge[level] = [];
      node = merkleRoot(tile);
    }
    this.size++;
  }

  root(): Buffer {
    // The root of a level's unfinished tile is the last child of the level above.
    const rest = this.#edge.reduce<Buffer[]>(
      (below, tile) => tile.length ? [merkleRoot([...tile, ...below])] : below,
      [],
    );
    return rest[0] ?? EMPTY_ROOT;
  }

  /** Stores the tiles that have filled up, and with `edge` also the unfinished ones. */
  async save({ edge = false } = {}): Promise<void> {
    const tiles = this.#unsaved.splice(0);
    if (edge) this.#edge.forEach((tile, level) => tiles.push([this.#edgeName(level), tile]));
    for (const [name, nodes] of this.#cache ? tiles : []) {
      const bytes = Buffer.concat(nodes);
      const stored = await this.#cache!.get(name) ?? new Uint8Array();
      // Keep a longer stored tile that starts with these bytes, because it serves both this tree
      // and a larger tree.
      if (!sameNode(stored.subarray(0, bytes.length), bytes)) await this.#cache!.set(name, bytes);
    }
  }

  #edgeName(level: number): string {
    return tileName(level, Math.floor(this.size / WIDTH ** (level + 1)));
  }
}

/**
 * Uses the cached tiles to tell whether the tree `newer` starts with the tree `older`. It returns
 * `undefined` if the tiles do not match the root of `newer`.
 */
export async function extendsByTiles(
  cache: BlobCache,
  older: TreeHead,
  newer: TreeHead,
): Promise<boolean | undefined> {
  if (!older.size || older.size === newer.size) {
    return sameNode(older.root, older.size ? newer.root : EMPTY_ROOT);
  }
  const reader = new TileReader(cache);
  const path = await reader.roots(consistencyPath(older.size, newer.size));
  if (provesConsistency(older, newer, path)) return true;
  const [root] = await reader.roots([[0, older.size]]);
  return provesConsistency({ size: older.size, root }, newer, path) ? false : undefined;
}
