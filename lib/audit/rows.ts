// How a log's stored lines are read, wherever they are kept.
import type { Cursor, Fault } from "./verifier.ts";

/** A stored line, before anything about it is believed. */
export interface Row {
  /** Where it is stored, whatever it says of itself. */
  position: number;
  /** `undefined` if there is no text to be had. */
  text: string | undefined;
  /** In a file, the line's number. */
  lineNumber?: number;
  /** In a file, whether it lacks its line break. */
  unfinished?: boolean;
  /** Its body was left unread, and `text` is the line without one. */
  isCut?: boolean;
  /** In a database, where a large entry's text is. */
  chunks?: { id: string; count: number };
}

/** How to read rows. */
export interface RowOptions {
  /** Leave the body of an entry unread if it is stored apart, as one over 64 KiB is in a database. */
  cutLarge?: boolean;
}

/** The end of a log at one moment. */
export interface End {
  /** The number of entries. */
  count: number;
  /** The last of them, perhaps without its body. */
  last?: Row;
  /** Set by a log that keeps a head apart from its entries: compares the two. */
  checkHead?(verified: Cursor): Fault | undefined;
}

/** Small derived values that a log keeps beside its entries. They are never evidence. */
export interface BlobCache {
  /** Reads one. */
  get(name: string): Promise<Uint8Array | undefined>;
  /** Replaces one. */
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
