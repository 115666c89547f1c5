// What the writer is given to store.
import type { Commit, Store } from "./store.ts";
import type { Plan } from "./transaction.ts";

/** Something to append, with at least its size in the store. */
export interface Appendable {
  bytes: number;
}

/** An append-only sequence, such as a chain of entries. */
export interface Sequence<T extends Appendable = Appendable> {
  readonly chain: string;
  /** Whether its end must be read before anything is appended. */
  isStale: boolean;
  /** Reads the end, and gives the function that adopts it. Throws if it must not be built on. */
  readEnd(store: Store): Promise<() => void>;
  /** Adds items and the check of the end to a commit. Gives what to call if that is stored. */
  extend(commit: Commit, items: T[]): (version: string) => void;
}

/** An item, a change of state, or both. With neither, it only waits until `sequence` can be written. */
export interface Work {
  /** The chain that its records belong to. */
  chain: string;
  sequence?: Sequence;
  item?: Appendable;
  plan?: Plan<unknown>;
  /** It was in an attempt that failed, so what it reads has been read again. */
  isRetry?: boolean;
  /** The store threw when it was alone in a commit, so it no longer shares one. */
  isSuspect?: boolean;
}
