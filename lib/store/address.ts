import { hash } from "node:crypto";
import type { Key, KeyRange } from "./store.ts";

const ROOT = "damper.state";
/**
 * Matches a part that must be hashed: it looks like a hash, or has a control character or a lone
 * surrogate.
 */
const NEEDS_HASH = /^#|[\p{Cc}\p{Cs}]/u;

/** Any record. */
export type Stored = object;

/** Where a record of type `T` lives. */
export interface Address<T extends Stored = Stored> {
  key: Key;
  /**
   * The table and the parts, one on each line. It is authenticated with an encrypted record, so the
   * record cannot be moved to another address.
   */
  id: string;
  /** When a record may be deleted. Storing one with such a time adds it to the expiry index. */
  expiresAt?(record: T): number | undefined;
}

/** A part of a KV key that was read back from the store, which holds only its hash. */
export class HashedPart {
  readonly #stored: string;

  constructor(stored: string) {
    this.#stored = stored;
  }

  toString(): string {
    return this.#stored;
  }
}

/** One part of a record's key. */
export type Part = string | HashedPart;

/**
 * A part is stored unchanged if possible, because a B-tree is fastest with KV keys in their natural
 * order. A long or ill-formed part is hashed, as KV would refuse it or confuse it with another.
 */
function storedForm(part: Part): string {
  if (typeof part !== "string") return String(part);
  return part.length <= 128 && !NEEDS_HASH.test(part)
    ? part
    : `#${hash("sha256", JSON.stringify(part))}`;
}

/** Whether a part is exactly `text`. */
export function isPart(part: Part | undefined, text: Part): boolean {
  return part === text || (part !== undefined && storedForm(part) === storedForm(text));
}

/** The address of a record. Features get theirs from a declared table. */
export function address<T extends Stored>(table: string, ...parts: Part[]): Address<T> {
  return rawAddress(table, ...parts.map(storedForm));
}

/** The address whose parts are already in their stored form. */
export function rawAddress<T extends Stored>(...path: string[]): Address<T> {
  const id = path.join("\n");
  // Use a single key part, because Deno converts each part separately, which is slow.
  return { key: [ROOT, id], id };
}

/** The address of a record that a list has returned. */
export function addressOf<T extends Stored>({ key }: { key: Key }): Address<T> {
  return rawAddress(String(key[1]));
}

/** An address's table, and then its parts in their stored form. */
export function splitAddress({ id }: Address): string[] {
  return id.split("\n");
}

/** Whether any part had to be hashed. */
export function isHashed({ id }: Address): boolean {
  return id.includes("\n#");
}

/** The range of all addresses under `prefix`, or of every record. */
export function rangeUnder(prefix?: Address): KeyRange {
  if (!prefix) return { start: [ROOT], end: [`${ROOT}\0`] };
  return { start: [ROOT, `${prefix.id}\n`], end: [ROOT, `${prefix.id}\v`] };
}

/** How an error names a record: by its table alone, as the rest may be private. */
export function describeRecord(at: Address): string {
  return `A record in "${splitAddress(at)[0]}"`;
}

/** A time as text that sorts as the time does. */
export function sortable(time: number): string {
  return String(Math.min(Math.max(0, Math.ceil(time)), 1e15 - 1)).padStart(15, "0");
}

/** The start of a table's `range`, up to the keys whose next part is `part`. */
export function rangeBefore({ start }: KeyRange, part: string): KeyRange {
  return { start, end: [ROOT, `${start[1]}${part}`] };
}

let count = 0;

/** A unique id. The ids from one process sort in the order in which they were created. */
export function timeOrderedId(): string {
  return `${sortable(Date.now())}${(count++ % 1e6).toString().padStart(6, "0")}${
    crypto.randomUUID().slice(0, 8)
  }`;
}

/** The name of the index by which the sweeper finds the records that have expired. */
export const EXPIRY_INDEX = "expiry";

/** A new row of the expiry index, for a record that expires at `time`. */
export function expiryAt(time: number): Address<{ id: string }> {
  return rawAddress(EXPIRY_INDEX, sortable(time), timeOrderedId());
}
