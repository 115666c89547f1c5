import { Buffer } from "node:buffer";
import type { Database } from "./database.ts";

/** KV's limit for one value. */
export const MAX_VALUE_BYTES = 65_536;
/** As many as fit in KV's 819,200 bytes a commit. */
const CHUNKS_PER_COMMIT = 12;

/** Points to a value that is stored in pieces. */
export interface Chunks {
  id: string;
  count: number;
}

/** The keys of the pieces. */
export function chunkKeys({ id, count }: Chunks): Deno.KvKey[] {
  return Array.from({ length: count }, (_, index) => ["damper.db", "chunk", id, index]);
}

/** Stores `bytes` under a new id. Nothing refers to them until a later commit does. */
export async function writeChunks(
  database: Database,
  bytes: Uint8Array,
  expireIn?: number,
): Promise<Chunks> {
  const chunks = { id: crypto.randomUUID(), count: Math.ceil(bytes.length / MAX_VALUE_BYTES) };
  const keys = chunkKeys(chunks);
  for (let first = 0; first < keys.length; first += CHUNKS_PER_COMMIT) {
    await database.use((kv) => {
      const atomic = kv.atomic();
      keys.slice(first, first + CHUNKS_PER_COMMIT).forEach((key, i) => {
        const start = (first + i) * MAX_VALUE_BYTES;
        atomic.set(key, bytes.subarray(start, start + MAX_VALUE_BYTES), { expireIn });
      });
      return atomic.commit();
    });
  }
  return chunks;
}

/** The stored bytes, or `undefined` if a piece is missing. */
export async function readChunks(
  database: Database,
  { id, count }: Chunks,
): Promise<Uint8Array | undefined> {
  const prefix = ["damper.db", "chunk", id];
  const pieces: unknown[] = [];
  while (pieces.length < count) {
    const page = await database.list({ prefix, start: [...prefix, pieces.length] }, 32);
    if (!page.length) return undefined;
    pieces.push(...page.map((entry) => entry.value));
  }
  return pieces.every((piece) => piece instanceof Uint8Array) ? Buffer.concat(pieces) : undefined;
}

const POINTER = "@".charCodeAt(0);

/** The value that stands in for chunks: `@`, then JSON. No inline value starts with `@`. */
export function toPointer<T extends Chunks>(pointer: T): Uint8Array {
  return Buffer.from(`@${JSON.stringify(pointer)}`);
}

/** The pointer that `bytes` hold, if they hold one. */
export function fromPointer<T extends Chunks>(bytes: Uint8Array): T | undefined {
  if (bytes[0] !== POINTER) return undefined;
  try {
    const pointer = JSON.parse(new TextDecoder().decode(bytes.subarray(1)));
    const isSound = /^[\w-]{36}$/.test(pointer.id) && Number.isInteger(pointer.count);
    return isSound && pointer.count > 0 && pointer.count < 10_000 ? pointer : undefined;
  } catch {
    return undefined;
  }
}
