// How a log's stored lines are read, wherever they are kept.
import type { Cursor, Fault } from "./verifier.ts";

/** A stored line that has not been verified yet. */
export interface Row {
  /** Where the line is stored, which may differ from the seq that it claims. */
  position: number;
  /** The line's text, or `undefined` if it cannot be read. */
  text: string | undefined;
  /** In a file, the line's number. */
  lineNumber?: number;
  /** In a file, whether it lacks its line break. */
  unfinished?: boolean;
  /** Whether the body was left unread. If so, `text` is the line without its body. */
  isCut?: boolean;
  /** In a database, where a large entry's text is. */
  chunks?: { id: string; count: number };
}

/** How to read rows. */
export interface RowOptions {
  /**
   * Skips the body of an entry that is stored in chunks, as entries over 64 KiB are in a database.
   */
  cutLarge?: boolean;
  /** Lets a database skip KV keys that are no entry's. Verification must see those, and never sets this. */
  isLookUp?: boolean;
}

/** The end of a log at one moment. */
export interface End {
  /** The number of entries. */
  count: number;
  /** The last entry, perhaps without its body. */
  last?: Row;
  /** Compares the verified entries with the stored head. Only a log that stores a head has this. */
  checkHead?(verified: Cursor): Fault | undefined;
}

/** Small derived values that a log keeps beside its entries. They are never evidence. */
export interface BlobCache {
  /** Reads a value. */
  get(name: string): Promise<Uint8Array | undefined>;
  /** Stores a value, replacing any earlier value of that name. */
  set(name: string, value: Uint8Array): Promise<void>;
}

/** The reading half of a log's driver. */
export interface RowSource {
  /** Where the Merkle tiles and the last checkpoint go. */
  readonly cache: BlobCache;
  /** Reads rows in order, a page at a time. */
  rows(from: number, to: number, options?: RowOptions): AsyncIterable<Row[]>;
  /** Only a file has these: the lines that record a prune, and an archive's copies of later removal records. */
  looseRemovalRecords?(): Promise<string[]>;
}
