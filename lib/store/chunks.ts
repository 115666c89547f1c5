// Values over the store's limit. Their chunks are stored first, and a later commit refers to them.
import { Buffer } from "node:buffer";
import type { Connection } from "./connection.ts";
import { type Commit, type Key, type KeyRange, MAX_VALUE_BYTES } from "./store.ts";

/** As many chunks as fit in KV's limit of 819,200 bytes for a commit. */
const CHUNKS_PER_COMMIT = 12;
const POINTER = "@".charCodeAt(0);
/** How long unused chunks are kept. This is far longer than any commit is retried. */
const STAGING_MS = 3_600_000;
const NOTHING = new Uint8Array();

/** Points to a value that is stored in pieces. */
export interface Chunks {
  id: string;
  count: number;
}

const chunkKey = (id: string, index: number | "used"): Key => ["damper.db", "chunk", id, index];

/** The KV keys of the chunks, and of the marker which says that they are in use. */
export function chunkKeys({ id, count }: Chunks): Key[] {
  return [
    ...Array.from({ length: count }, (_, index) => chunkKey(id, index)),
    chunkKey(id, "used"),
  ];
}

/** The write that a commit adds when it refers to chunks. Without it, the sweeper deletes them. */
export function markUsed({ id }: Chunks): Commit["writes"][number] {
  return { key: chunkKey(id, "used"), value: NOTHING };
}

/**
 * The range of the notes for chunks that were staged long before `time`. Each KV key ends with
 * `time, id, count`.
 */
export function stagedBefore(time: number): KeyRange {
  return { start: ["damper.db", "staged"], end: ["damper.db", "staged", time - STAGING_MS] };
}

/**
 * Stores `bytes` in chunks under a new id. A note is written first, so that the sweeper can find
 * the chunks if they are never used.
 */
export async function writeChunks(
  connection: Connection,
  bytes: Uint8Array,
  persist?: boolean,
): Promise<Chunks> {
  const chunks = { id: crypto.randomUUID(), count: Math.ceil(bytes.length / MAX_VALUE_BYTES) };
  const writes = chunkKeys(chunks).slice(0, -1).map((key, i) => ({
    key,
    value: bytes.subarray(i * MAX_VALUE_BYTES, (i + 1) * MAX_VALUE_BYTES),
  }));
  writes.unshift({
    key: ["damper.db", "staged", connection.clock(), chunks.id, chunks.count],
    value: NOTHING,
  });
  // Copy the bytes, because sending a view to a thread would send its whole buffer.
  const copy = ({ key, value }: typeof writes[0]): typeof writes[0] => ({
    key,
    value: new Uint8Array(value),
  });
  while (writes.length) {
    await connection.write(writes.splice(0, CHUNKS_PER_COMMIT).map(copy), persist);
  }
  return chunks;
}

/** Deletes chunks unless a commit has referred to them. */
export async function dropIfUnused(connection: Connection, chunks: Chunks): Promise<void> {
  const checks = [{ key: markUsed(chunks).key, version: null }];
  await connection.retry((store) =>
    store.commit({ checks, writes: chunkKeys(chunks).map((key) => ({ key })) })
  );
}

/** The stored bytes, or `undefined` if a piece is missing. */
export async function readChunks(
  connection: Connection,
  { id, count }: Chunks,
): Promise<Uint8Array | undefined> {
  const pieces: Uint8Array[] = [];
  for await (
    const page of connection.pages({ start: chunkKey(id, 0), end: chunkKey(id, count) }, 32)
  ) {
    pieces.push(...page.flatMap(({ value }) => value ? [value] : []));
  }
  return pieces.length === count ? Buffer.concat(pieces) : undefined;
}

/** The value that stands in for chunks: `@`, then JSON. No inline value starts with `@`. */
export function toPointer<T extends Chunks>(pointer: T): Uint8Array {
  return Buffer.from(`@${JSON.stringify(pointer)}`);
}

/** The pointer that `bytes` hold, if they hold one. */
export function fromPointer<T extends Chunks>(bytes: Uint8Array): T | undefined {
  if (bytes[0] !== POINTER) return undefined;
  try {
    const pointer = JSON.parse(new TextDecoder().decode(bytes.subarray(1)));
    const isValid = /^[\w-]{36}$/.test(pointer.id) && Number.isInteger(pointer.count);
    return isValid && pointer.count > 0 && pointer.count < 10_000 ? pointer : undefined;
  } catch {
    return undefined;
  }
}
