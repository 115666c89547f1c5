import type { Commit, Key, Store } from "./store.ts";
import type { Batch } from "./transaction.ts";

const KEY: Key = ["damper.db", "changed"];
const NOTHING = new Uint8Array();

/**
 * A coarse version of all state, for a batch that reads more records than a commit can check. On Node
 * that limit is ten. Every commit that changes a record writes this key, so one check of it stands for
 * every record that was read after it.
 */
export class StateVersion {
  #seen?: { version: string | null; at: number };

  async read(store: Store): Promise<void> {
    const [{ version }] = await store.get([KEY]);
    this.#seen = { version, at: performance.now() };
  }

  /** Whether all that a batch has read is newer than the last reading. */
  covers({ reads }: Batch): boolean {
    return reads.values().every(([, { readAt = -1 }]) => readAt >= (this.#seen?.at ?? Infinity));
  }

  /** Adds a batch to a commit, with a check for each record, or if they do not fit with this one. */
  addTo(commit: Commit, batch: Batch): void {
    if (batch.hasTooManyReads) {
      commit.checks.push({ key: KEY, version: this.#seen!.version });
    } else {
      for (const [{ key }, { version }] of batch.reads.values()) {
        commit.checks.push({ key, version });
      }
    }
    // Where nobody needs it, it would only make all commits wait for one lock.
    if (batch.writes.size && !batch.records.connection.maxChecks) {
      commit.writes.push({ key: KEY, value: NOTHING });
    }
    batch.addWrites(commit);
  }
}
