import { Buffer } from "node:buffer";
import type { Address, Stored } from "./address.ts";
import { chunkKeys } from "./chunks.ts";
import type { Cell, Records, Write } from "./records.ts";

/** The records as a plan sees them. Whatever it reads is checked by the commit. */
export interface Transaction {
  get<T extends Stored>(address: Address<T>): T | undefined;
  /** As `get`, but a record that cannot be read counts as absent, so that it can be replaced. */
  peek<T extends Stored>(address: Address<T>): T | undefined;
  set<T extends Stored>(address: Address<T>, value: T): void;
  /** Stores a record that `Records.stage` prepared. */
  put(write: Write): void;
  /** A record that may have chunks must be read first, so that they go with it. */
  delete(address: Address): void;
}

/**
 * A change of state, as a function of the state. It may be run several times, on guesses too, so it
 * must have no other effect. It throws to decline, and then nothing of its job is stored.
 */
export type Plan = (tx: Transaction) => void;

/** One run of a plan. */
export class Trial implements Transaction {
  readonly reads: [Address, Cell][] = [];
  writes: Write[] = [];
  /** Whether it read what an earlier job of the same batch wrote. */
  dependent = false;
  declined = false;
  /** What the plan threw, if it declined. */
  objection: unknown;
  readonly #batch: Batch;

  constructor(batch: Batch, plan: Plan) {
    this.#batch = batch;
    try {
      plan(this);
    } catch (error) {
      this.objection = error;
      this.declined = true;
      this.writes = [];
    }
  }

  get<T extends Stored>(address: Address<T>): T | undefined {
    const cell = this.#batch.guess(address);
    this.reads.push([address, cell]);
    const written = this.#batch.writes.get(address.id);
    if (written) this.dependent = true;
    else if (cell.error) throw cell.error;
    return (written ?? cell).value as T | undefined;
  }

  peek<T extends Stored>(address: Address<T>): T | undefined {
    try {
      return this.get(address);
    } catch {
      return undefined;
    }
  }

  set<T extends Stored>(address: Address<T>, value: T): void {
    this.put(this.#batch.records.encode(address, value));
  }

  put(write: Write): void {
    this.writes.push(write);
  }

  delete(address: Address): void {
    this.writes.push({ address });
  }
}

/** KV's limits for one commit, less what the writer and the chain add to every commit. */
const ROOM = { mutations: 990, bytes: 800_000, keyBytes: 78_000 };
const OWN_CHECKS = 5;
/** The most that the key of an entry or of a chunk takes. */
const ENTRY_KEY_BYTES = 105;

const keyBytesOf = ({ id }: Address): number => Buffer.byteLength(id) + 24;

/** The changes of state that share one commit. */
export class Batch {
  readonly records: Records;
  readonly guess: (address: Address) => Cell;
  readonly reads: Map<string, [Address, Cell]> = new Map();
  readonly writes: Map<string, Write> = new Map();
  readonly #orphans: Deno.KvKey[] = [];
  readonly #room: typeof ROOM & { checks: number };
  #isEmpty = true;

  constructor(records: Records, guess: (address: Address) => Cell, maxChecks: number) {
    this.records = records;
    this.guess = guess;
    this.#room = { ...ROOM, checks: maxChecks - OWN_CHECKS };
  }

  /** Takes a job's changes and room for its entry, or answers `false` and is then full. */
  add(trial: Trial | undefined, entryBytes: number): boolean {
    const { reads = [], writes = [] } = trial ?? {};
    const room = this.#room;
    const orphans: Deno.KvKey[] = [];
    let keyBytes = entryBytes && ENTRY_KEY_BYTES;
    for (const [address] of reads) {
      if (this.reads.has(address.id)) continue;
      room.checks--;
      keyBytes += keyBytesOf(address);
    }
    for (const { address, bytes } of writes) {
      keyBytes += keyBytesOf(address);
      room.bytes -= bytes?.length ?? 0;
      const before = this.writes.get(address.id) ??
        reads.find(([{ id }]) => id === address.id)?.[1];
      if (before?.chunks) orphans.push(...chunkKeys(before.chunks));
    }
    keyBytes += orphans.length * ENTRY_KEY_BYTES;
    room.keyBytes -= keyBytes;
    room.bytes -= keyBytes + entryBytes;
    room.mutations -= writes.length + orphans.length + (entryBytes && 1);
    const fits = Math.min(room.checks, room.mutations, room.bytes, room.keyBytes) >= 0;
    if (!fits && !this.#isEmpty) return false;
    this.#isEmpty = false;
    for (const read of reads) this.reads.set(read[0].id, read);
    for (const write of writes) this.writes.set(write.address.id, write);
    this.#orphans.push(...orphans);
    return true;
  }

  /** Adds a check for every read, and every write, to a commit. */
  applyTo(atomic: Deno.AtomicOperation): void {
    for (const [{ key }, { versionstamp }] of this.reads.values()) {
      atomic.check({ key, versionstamp });
    }
    for (const { address, bytes, expireIn } of this.writes.values()) {
      if (bytes) atomic.set(address.key, bytes, { expireIn });
      else atomic.delete(address.key);
    }
    for (const key of this.#orphans) atomic.delete(key);
  }
}
