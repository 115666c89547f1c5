import type { Address } from "./address.ts";
import type { Snapshot } from "./record_cache.ts";
import type { Records } from "./records.ts";
import type { Transaction } from "./transaction.ts";

/** Where records come from: the store, or one call's {@linkcode Assumptions}. */
export interface RecordReader {
  snapshots(addresses: Address[]): Snapshot[] | Promise<Snapshot[]>;
}

/**
 * Saves a call its first round trip. It takes records from the cache, and notes their versions. Nothing
 * may come of the call until they are confirmed, by its commit's checks or else by a read.
 */
export class Assumptions implements RecordReader {
  readonly #records: Records;
  #made: [Address, version: string | null][] = [];

  constructor(records: Records) {
    this.#records = records;
  }

  /** What the cache has, if it has them all. */
  snapshots(addresses: Address[]): Snapshot[] | Promise<Snapshot[]> {
    const cached = addresses.map((at) => this.#records.cache.find(at));
    if (!cached.every((one) => one && !one.error)) return this.#records.snapshots(addresses);
    this.#made.push(
      ...addresses.map((at, i): [Address, string | null] => [at, cached[i]!.version]),
    );
    return cached as Snapshot[];
  }

  /** Whether they all hold, as a plan sees it. Its commit then checks them. */
  holdIn(tx: Transaction): boolean {
    return this.#made.every(([at, version]) => tx.snapshot(at).version === version);
  }

  /** Notes that a commit has confirmed them. */
  confirmed(): void {
    this.#made = [];
  }

  /** Whether they all hold, by a read if any is unconfirmed. */
  async hold(): Promise<boolean> {
    const made = this.#made;
    const found = made.length ? await this.#records.snapshots(made.map(([at]) => at)) : [];
    if (found.some(({ version }, i) => version !== made[i][1])) return false;
    this.confirmed();
    return true;
  }
}
