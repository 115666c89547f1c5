import type { Commit, Key, Store } from "./store.ts";
import type { Batch } from "./transaction.ts";

const KEY: Key = ["damper.db", "changed"];
const NOTHING = new Uint8Array();

/**
 * One version for all state, used when a batch reads more records than a commit can check. On Node
 * that limit is ten. Every commit that changes a record writes this KV key, so checking it covers
 * every record that was read after it.
 */
export class StateVersion {
  #seen?: { version: string | null; at: number };

  async read(store: Store): Promise<void> {
    const [{ version }] = await store.get([KEY]);
    this.#seen = { version, at: performance.now() };
  }

  /** Whether the batch read all of its records after this version was last read. */
  covers({ reads }: Batch): boolean {
    return reads.values().every(([, { readAt = -1 }]) => readAt >= (this.#seen?.at ?? Infinity));
  }

  /**
   * Adds a batch to a commit. It checks each record, or this version if there are too many records.
   */
  addTo(commit: Commit, batch: Batch): void {
    if (batch.hasTooManyReads) {
      commit.checks.push({ key: KEY, version: this.#seen!.version });
    } else {
      for (const [{ key }, { version }] of batch.reads.values()) {
        commit.checks.push({ key, version });
      }
    }
    // A store that can check any number of records skips this write, which would serialize all
    // commits.
    if (batch.writes.size && !batch.records.connection.maxChecks) {
      commit.writes.push({ key: KEY, value: NOTHING });
    }
    batch.addWrites(commit);
  }
}
