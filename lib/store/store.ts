// The interface that a database must offer. Its limits are Deno KV's, and apply to every store.

/** Keys sort part by part, with strings before numbers. */
export type Key = readonly (string | number)[];

/** What a key holds. An absent key has no value, and the version `null`. */
export interface Item {
  /** The key. */
  key: Key;
  /** The stored bytes. */
  value?: Uint8Array;
  /** Changes with every write. */
  version: string | null;
}

/** A range of keys, from `start` up to but not including `end`. */
export interface KeyRange {
  /** The first key. */
  start: Key;
  /** The key after the last. */
  end: Key;
}

/** Writes that are applied together, and only if every checked key still has its version. */
export interface Commit {
  /** The versions that the writes depend on. */
  checks: { key: Key; version: string | null }[];
  /** A write without a value deletes. */
  writes: { key: Key; value?: Uint8Array }[];
}

/** An ordered key-value database with optimistic concurrency. */
export interface Store {
  /**
   * The number of checks that a commit should stay within. Only a store with no fixed limit on the
   * KV keys in a read or a commit sets this.
   */
  readonly maxChecks?: number;
  /** Reads up to 10 keys, from one snapshot. */
  get(keys: readonly Key[]): Promise<Item[]>;
  /** Reads up to `limit` keys, at most 500, from one snapshot. */
  list(range: KeyRange, limit: number, reverse?: boolean): Promise<Item[]>;
  /**
   * Returns the new version of the written KV keys once they are durable, or `undefined` if a check
   * failed. A remote store may have applied the commit even if this throws or returns `undefined`.
   */
  commit(commit: Commit): Promise<string | undefined>;
  /** Ends every request that is under way, if the store can. */
  abort?(): void;
  /** Closes what the store opened. */
  close(): void | Promise<void>;
}

/** The most KV keys that one read can take. */
export const MAX_GET_KEYS = 10;
/** The largest size of one value. */
export const MAX_VALUE_BYTES = 65_536;

/** Reads groups of up to 10 keys, each from one snapshot, in one round trip. */
export async function getGroups(store: Store, groups: Key[][]): Promise<Item[][]> {
  if (!store.maxChecks) return await Promise.all(groups.map((keys) => store.get(keys)));
  const items = groups.length ? await store.get(groups.flat()) : [];
  return groups.map(({ length }) => items.splice(0, length));
}

/** The rest of `range` after the key `last`. */
export function after(last: Key, { end }: KeyRange): KeyRange {
  return { start: [...last, ""], end };
}
