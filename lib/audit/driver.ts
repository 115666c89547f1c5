import { Buffer } from "node:buffer";
import type { Database } from "../store/database.ts";
import type { LateOptions } from "../store/queue.ts";
import type { Plan } from "../store/transaction.ts";
import { type Draft, type Link, link, type Tip, tipAfter } from "./chain.ts";
import type { AuditInput } from "./entry.ts";
import { isDigest, type Keyring } from "./keyring.ts";
import { Listeners } from "./listeners.ts";
import { RemovalRecords } from "./removal_records.ts";
import type { BlobCache, End, Row, RowOptions, RowSource } from "./rows.ts";

const RETIRED = "damper retired";

/**
 * Links a log's entries into a hash chain. A subclass stores the lines: in a database, a file,
 * memory or the app's own sink.
 */
export abstract class LogDriver implements RowSource {
  abstract readonly cache: BlobCache;
  /** The chain's name, if the log is in a database. */
  readonly chain?: string;
  /** The file's path, if the log is a JSONL file. */
  readonly path?: string;
  readonly keyring: Keyring;
  readonly listeners: Listeners;
  readonly removals: RemovalRecords;
  /** The state that goes with this log, and that is encrypted when the log adopts an HMAC key. */
  state?: { database: Database; chain: string };
  /** The hash of the unkeyed entry that an operator has chosen to put under the HMAC key. */
  adopted?: string;
  /**
   * Set once the chain has been rotated from this writer's first HMAC key to one of its other keys.
   */
  #isOutdated = false;

  constructor(keyring: Keyring, listeners: Listeners = new Listeners()) {
    this.keyring = keyring;
    this.listeners = listeners;
    this.removals = new RemovalRecords(this, keyring);
  }

  /**
   * Appends fields that are already plain JSON, and returns the line once it is durable. A database
   * commits `plan` in the same transaction.
   */
  abstract append(fields: AuditInput, options?: LateOptions & { plan?: Plan }): Promise<string>;

  abstract rows(from: number, to: number, options?: RowOptions): AsyncIterable<Row[]>;

  /** Reads the end of the log, in constant time. */
  abstract end(): Promise<End>;

  /**
   * Returns `undefined` if the log is known to be writable, or else a promise that waits until it
   * is.
   */
  ready(): Promise<unknown> | undefined {
    return undefined;
  }

  /** Finishes the pending appends. */
  async close(): Promise<void> {}

  /**
   * Returns the tip after the last line. Throws unless this log may append to that line.
   *
   * A retired HMAC key is never used again, or two deployments would keep rotating back and forth.
   * So the writer that retires an HMAC key leaves a note in the cache, authenticated with that key.
   */
  protected async tipAfter(line: string | undefined): Promise<Tip> {
    const tip = tipAfter(line, this.keyring, this.adopted);
    const { current } = this.keyring;
    if (!tip.key.id || tip.key.id === current.id || this.#isOutdated) return tip;
    const note = await this.cache.get(`retired-${current.id}`);
    this.#isOutdated = isDigest(current, RETIRED, Buffer.from(note ?? []).toString());
    if (!this.#isOutdated) {
      await this.cache.set(`retired-${tip.key.id}`, Buffer.from(tip.key.digest(RETIRED)));
    }
    return tip;
  }

  protected link<D extends Draft>(tip: Tip, drafts: readonly D[]): { links: Link<D>[]; tip: Tip } {
    return link(tip, drafts, this.#isOutdated ? tip.key : this.keyring.current);
  }

  /** Notes that entries are durable, and tells the listeners. */
  protected stored(links: readonly Link[]): void {
    for (const { draft, line } of links) this.listeners.tell(draft.line = line, this.chain);
  }
}
