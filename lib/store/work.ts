// What the writer is given to store.
import type { Commit, Store } from "./store.ts";
import type { Plan } from "./transaction.ts";

/** Something to append. `bytes` is an upper bound of its size in the store. */
export interface Appendable {
  bytes: number;
}

/** An append-only sequence, such as a chain of entries. */
export interface Sequence<T extends Appendable = Appendable> {
  readonly chain: string;
  /** Whether its end must be read before anything is appended. */
  isStale: boolean;
  /**
   * Reads the sequence's end, and returns a function that adopts that end. It throws if the
   * sequence is broken.
   */
  readEnd(store: Store): Promise<() => void>;
  /**
   * Adds items to a commit, with a check that the end has not moved. It returns a function to call
   * if the commit is stored.
   */
  extend(commit: Commit, items: T[]): (version: string) => void;
}

/** An item, a change of state, or both. With neither, it only waits until `sequence` can be written. */
export interface Work {
  /** The chain that its records belong to. */
  chain: string;
  sequence?: Sequence;
  item?: Appendable;
  plan?: Plan<unknown>;
  /** The work was in a failed attempt, so its records have just been read again. */
  isRetry?: boolean;
  /** The store threw when this work was alone in a commit, so it no longer shares a commit. */
  isSuspect?: boolean;
}
