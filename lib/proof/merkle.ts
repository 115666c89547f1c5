// The Merkle tree of RFC 6962, with the verification steps of RFC 9162, section 2.1.
import { Buffer } from "node:buffer";
import { hash } from "node:crypto";

/** The size of a node. */
export const HASH_BYTES = 32;

/** The leaves from `start` up to `end`. */
export type Leaves = readonly [start: number, end: number];

/** The root of a tree without leaves. */
export const EMPTY_ROOT: Buffer = hash("sha256", "", "buffer");

export function leafHash(line: string): Buffer {
  return hash("sha256", `\0${line}`, "buffer");
}

const pair = Buffer.alloc(1 + 2 * HASH_BYTES, 1);

export function nodeHash(left: Uint8Array, right: Uint8Array): Buffer {
  pair.set(left, 1);
  pair.set(right, 1 + HASH_BYTES);
  return hash("sha256", pair, "buffer");
}

/** The size of a tree's left half: the largest power of two below `size`. */
export function split(size: number): number {
  let half = 1;
  while (half * 2 < size) half *= 2;
  return half;
}

/** The root over a run of nodes of one height. */
export function merkleRoot(
  nodes: readonly Buffer[],
  start = 0,
  end: number = nodes.length,
): Buffer {
  if (end - start === 1) return nodes[start];
  const middle = start + split(end - start);
  return nodeHash(merkleRoot(nodes, start, middle), merkleRoot(nodes, middle, end));
}

/** The subtrees whose roots prove leaf `index` in a tree of `size`, from the leaf up. */
export function inclusionPath(index: number, size: number): Leaves[] {
  const path: Leaves[] = [];
  for (let start = 0, end = size; end - start > 1;) {
    const middle = start + split(end - start);
    path.unshift(index < middle ? [middle, end] : [start, middle]);
    if (index < middle) end = middle;
    else start = middle;
  }
  return path;
}

/** The subtrees whose roots prove that a tree of `size` extends one of `oldSize`. */
export function consistencyPath(oldSize: number, size: number): Leaves[] {
  const path: Leaves[] = [];
  let [start, end] = [0, size];
  if (oldSize === 0) return path;
  while (oldSize < end) {
    const middle = start + split(end - start);
    path.unshift(oldSize <= middle ? [middle, end] : [start, middle]);
    if (oldSize <= middle) end = middle;
    else start = middle;
  }
  // The old root is left out where it is itself a node of the new tree.
  return start === 0 ? path : [[start, end], ...path];
}

/** A tree's size and root. */
export interface TreeHead {
  size: number;
  root: Uint8Array;
}

const isSize = (size: number): boolean => Number.isSafeInteger(size) && size >= 0;
const areNodes = (nodes: readonly Uint8Array[]): boolean =>
  nodes.every((node) => node.length === HASH_BYTES);

export function sameNode(a: Uint8Array, b: Uint8Array): boolean {
  return Buffer.compare(a, b) === 0;
}

/** Whether `proof` places `leaf` at `index` in the tree. */
export function provesInclusion(
  { size, root }: TreeHead,
  index: number,
  leaf: Uint8Array,
  proof: readonly Uint8Array[],
): boolean {
  if (!isSize(size) || !isSize(index) || index >= size || !areNodes([leaf, ...proof])) return false;
  const path = inclusionPath(index, size);
  if (path.length !== proof.length) return false;
  const climb = (node: Uint8Array, [start]: Leaves, i: number): Uint8Array =>
    start > index ? nodeHash(node, proof[i]) : nodeHash(proof[i], node);
  return sameNode(path.reduce(climb, leaf), root);
}

/** Whether `proof` shows that `newer` holds all of `older`, unchanged. */
export function provesConsistency(
  older: TreeHead,
  newer: TreeHead,
  proof: readonly Uint8Array[],
): boolean {
  if (!isSize(older.size) || !isSize(newer.size) || older.size > newer.size) return false;
  // Every tree extends the empty one, so there is nothing that a proof could show.
  if (older.size === 0) return false;
  if (older.size === newer.size) return !proof.length && sameNode(older.root, newer.root);
  const path = consistencyPath(older.size, newer.size);
  if (path.length !== proof.length || !areNodes([older.root, ...proof])) return false;
  const startsInside = path[0][1] === older.size;
  let oldRoot = startsInside ? proof[0] : older.root;
  let newRoot = oldRoot;
  for (let i = startsInside ? 1 : 0; i < path.length; i++) {
    if (path[i][0] >= older.size) newRoot = nodeHash(newRoot, proof[i]);
    else [oldRoot, newRoot] = [nodeHash(proof[i], oldRoot), nodeHash(proof[i], newRoot)];
  }
  return sameNode(oldRoot, older.root) && sameNode(newRoot, newer.root);
}
