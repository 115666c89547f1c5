import type { Address } from "./address.ts";
import type { Batch, Trial } from "./batch.ts";
import { KEYS_PER_READ } from "./reads.ts";
import type { Cell, Records } from "./records.ts";

const GENERATION = 2048;
const ABSENT: Cell = { versionstamp: null };

/**
 * What a writer believes that records hold: what it last saw, or else that they are absent. A guess
 * is never trusted, only checked by a commit. A right one saves a read, and most are right.
 */
export class Guesses {
  readonly #records: Records;
  #young = new Map<string, Cell>();
  #old = new Map<string, Cell>();
  /** What was written to an address that a call still holds, however long its handler takes. */
  readonly #held = new WeakMap<Address, Cell>();
  readonly #readAt = new WeakMap<Cell, number>();

  constructor(records: Records) {
    this.#records = records;
  }

  of = (address: Address): Cell =>
    this.#young.get(address.id) ?? this.#old.get(address.id) ?? this.#held.get(address) ?? ABSENT;

  /** Whether all that `trial` saw was read from the store after the time `since`. */
  confirm(trial: Trial, since: number): boolean {
    return !trial.dependent &&
      trial.reads.every(([, cell]) => (this.#readAt.get(cell) ?? -1) > since);
  }

  /** Notes what a batch wrote. */
  learn(batch: Batch, versionstamp: string): void {
    for (const [id, { address, value, chunks, isStaged }] of batch.writes) {
      if (value && (!isStaged || batch.reads.has(id))) {
        const cell = { versionstamp, value, chunks };
        this.#set(id, cell);
        this.#held.set(address, cell);
      } else {
        this.#young.delete(id);
        this.#old.delete(id);
        this.#held.delete(address);
      }
    }
  }

  /** Reads from the store all that a batch guessed. */
  async correct(kv: Deno.Kv, batch: Batch): Promise<void> {
    const addresses = [...batch.reads.values()].map(([address]) => address);
    const now = performance.now();
    const reads = [];
    while (addresses.length) {
      const some = addresses.splice(0, KEYS_PER_READ);
      reads.push(
        kv.getMany(some.map(({ key }) => key)).then(async (entries) => {
          for (const [i, address] of some.entries()) {
            const cell = await this.#records.decode(address, entries[i]);
            this.#readAt.set(cell, now);
            this.#set(address.id, cell);
          }
        }),
      );
    }
    await Promise.all(reads);
  }

  #set(id: string, cell: Cell): void {
    if (this.#young.size >= GENERATION) [this.#old, this.#young] = [this.#young, new Map()];
    this.#young.set(id, cell);
  }
}
