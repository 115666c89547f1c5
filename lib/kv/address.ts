import { hash } from "node:crypto";

/** The first part of every record's key. */
export const ROOT = "damper.state";
/** A part that looks hashed, holds the separator of ids, or is ill-formed. */
const UNFIT = /^#|[\p{Cc}\p{Cs}]/u;

/** Any record. KV deletes one that has `expiresAt` some time after it. */
export type Stored = object & { expiresAt?: number };

/** Where a record of type `T` lives. */
export interface Address<T extends Stored = Stored> {
  key: Deno.KvKey;
  /** The table and the parts, a line each. A seal is bound to it, so a record cannot be moved. */
  id: string;
  /** Only carries the type. */
  type?: T;
}

/**
 * The address of a record. A part stays as it is where it can, because KV is fastest with keys in
 * their natural order. A long or ill-formed one, which KV would refuse or confuse, is hashed.
 */
export function addressOf<T extends Stored>(table: string, ...parts: string[]): Address<T> {
  const fits = (part: string): boolean => part.length <= 128 && !UNFIT.test(part);
  const safe = parts.map((part) => fits(part) ? part : `#${hash("sha256", JSON.stringify(part))}`);
  return addressAt([table, ...safe]);
}

/** The address whose parts are already in their stored form. */
export function addressAt<T extends Stored>(path: readonly string[]): Address<T> {
  const id = path.join("\n");
  // One part, as Deno converts each part of a key apart, while the store waits.
  return { key: [ROOT, id], id };
}

/** The stored form of an address's parts, after its table. */
export function partsOf({ id }: Address): string[] {
  return id.split("\n").slice(1);
}

/** Whether any part had to be hashed. */
export function isHashed({ id }: Address): boolean {
  return id.includes("\n#");
}

/** The keys of all addresses that go on from this one. */
export function rangeUnder({ id }: Address): Deno.KvListSelector {
  return { start: [ROOT, `${id}\n`], end: [ROOT, `${id}\v`] };
}

/** How an error names a record: by its table alone, as the rest may be private. */
export function nameOf(id: string): string {
  return `A record in "${id.split("\n", 1)[0]}"`;
}
