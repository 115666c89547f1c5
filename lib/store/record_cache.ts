import type { Address, Stored } from "./address.ts";
import type { Chunks } from "./chunks.ts";

/** What an address held when it was last seen. */
export interface Snapshot<T extends Stored = Stored> {
  version: string | null;
  value?: T;
  /** The default chain of the app that wrote it. A record that cannot be read may name none. */
  chain?: string;
  chunks?: Chunks;
  /** Why the record cannot be read. Whatever needs it fails with this. */
  error?: unknown;
  problem?: "damaged" | "needs_key" | "unencrypted";
  /**
   * The contents of an `unencrypted` record. They are trusted only when an operator adopts an HMAC
   * key.
   */
  unencrypted?: Stored;
  /** When the read that found this was sent, by `performance.now()`. Unset if it was not read. */
  readAt?: number;
}

const ABSENT: Snapshot = { version: null };
/** How much one generation holds. A record counts for its size, and for at least 2 KiB. */
const GENERATION_BYTES = 8 * 1024 * 1024;

/**
 * What each record held when this process last saw it. The cache is never trusted: a commit checks
 * every version that came from here. An unknown record is assumed to be absent, which is right for
 * a new idempotency key.
 */
export class RecordCache {
  #young = new Map<string, Snapshot>();
  #old = new Map<string, Snapshot>();
  #bytes = 0;
  /**
   * Keeps a record cached for as long as a call holds its address, however long its handler takes.
   */
  readonly #pinned = new WeakMap<Address, Snapshot>();

  get(at: Address): Snapshot {
    return this.#young.get(at.id) ?? this.#old.get(at.id) ?? this.#pinned.get(at) ?? ABSENT;
  }

  set(at: Address, snapshot: Snapshot, bytes: number): void {
    if (this.#bytes > GENERATION_BYTES) {
      [this.#old, this.#young, this.#bytes] = [this.#young, new Map(), 0];
    }
    this.#bytes += Math.max(2048, bytes);
    this.#young.set(at.id, snapshot);
    this.#pinned.set(at, snapshot);
  }

  delete(at: Address): void {
    this.#young.delete(at.id);
    this.#old.delete(at.id);
    this.#pinned.delete(at);
  }
}
