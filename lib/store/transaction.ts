import { Buffer } from "node:buffer";
import { type Address, expiryAt, type Stored } from "./address.ts";
import { chunkKeys, markUsed } from "./chunks.ts";
import type { Snapshot } from "./record_cache.ts";
import { type Records, valueOrThrow, type Write } from "./records.ts";
import type { Commit, Key } from "./store.ts";

/**
 * A change of state, as a function of the state. A plan may run several times, and on cached
 * records, so it must have no side effects. To decline, it returns a veto, and then nothing of its
 * job is stored.
 */
export type Plan<Veto = never> = (tx: Transaction) => Veto | void;

/** One run of a plan: the records as it sees them. The commit checks all that it reads. */
export class Transaction {
  readonly reads: [Address, Snapshot][] = [];
  writes: Write[] = [];
  /** Whether it read what an earlier job of the same batch wrote. */
  isDependent = false;
  /** Set if the plan declined, or threw. */
  abort?: { veto?: unknown; error?: unknown };
  /** The default chain of the app whose records it writes. */
  readonly chain: string;
  readonly #batch: Batch;

  constructor(batch: Batch, chain: string, plan: Plan<unknown>) {
    this.#batch = batch;
    this.chain = chain;
    try {
      const veto = plan(this);
      if (veto !== undefined) this.abort = { veto };
    } catch (error) {
      this.abort = { error };
    }
    if (this.abort) this.writes = [];
  }

  /**
   * Everything that is known about a record, even an unreadable one. It sees this plan's own
   * writes.
   */
  snapshot<T extends Stored>(address: Address<T>): Snapshot<T> {
    const own = this.#ownWrite(address);
    if (own) return uncommitted(own);
    const stored = this.#batch.reads.get(address.id)?.[1] ?? this.#batch.records.cache.get(address);
    this.reads.push([address, stored]);
    const written = this.#batch.writes.get(address.id);
    if (!written) return stored as Snapshot<T>;
    this.isDependent = true;
    return uncommitted(written);
  }

  /** A record. Throws if it cannot be read. */
  get<T extends Stored>(address: Address<T>): T | undefined {
    return valueOrThrow(this.snapshot(address));
  }

  /** A record, or `undefined` if it cannot be read, so that it can be replaced. */
  peek<T extends Stored>(address: Address<T>): T | undefined {
    return this.snapshot(address).value;
  }

  set<T extends Stored>(address: Address<T>, value: T): void {
    this.put(this.#batch.records.encode(address, value, this.chain));
  }

  /** Stores a record that `Records.stage` prepared. */
  put(write: Write): void {
    const { address, address: { id }, value, chain } = write;
    const expiresAt = value && address.expiresAt?.(value);
    if (expiresAt !== undefined) {
      const before = this.#ownWrite(address) ?? this.#batch.writes.get(id) ??
        this.reads.find(([at]) => at.id === id)?.[1];
      // If the expiry index has an earlier row, no new row is needed: the sweeper reschedules that
      // row.
      if (((before?.value && address.expiresAt!(before.value)) ?? Infinity) > expiresAt) {
        const row = this.#batch.records.encode(expiryAt(expiresAt), { id }, chain!);
        this.writes.push({ ...row, isStaged: true });
      }
    }
    this.writes.push(write);
  }

  /** Deletes a record. If it may have chunks, read it first, so that they are deleted too. */
  delete(address: Address): void {
    this.writes.push({ address });
  }

  #ownWrite({ id }: Address): Write | undefined {
    return this.writes.findLast(({ address }) => address.id === id);
  }
}

/** A record as it will be after a write that is in the same commit. */
function uncommitted<T extends Stored>({ value, chain }: Write): Snapshot<T> {
  return { version: value ? "uncommitted" : null, value: value as T, chain };
}

/** How much of a commit's limits something uses. */
export interface Cost {
  checks: number;
  writes: number;
  bytes: number;
}

/** The largest size of a KV key, other than a record's. */
const KEY_BYTES = 105;
const keyBytes = ({ id }: Address): number => Buffer.byteLength(id) + 24;

/** The changes of state that share one commit. */
export class Batch {
  readonly records: Records;
  readonly reads: Map<string, [Address, Snapshot]> = new Map();
  readonly writes: Map<string, Write> = new Map();
  /** The chunks of the records that are replaced or deleted. */
  readonly #obsolete: Key[] = [];
  /** The room that is left within KV's limits, after the overhead of every commit. */
  readonly #room = { checks: 0, writes: 960, bytes: 800_000, keyBytes: 78_000 };
  #isEmpty = true;
  /** Whether the batch has read more records than a commit can check. */
  hasTooManyReads = false;
  readonly #extraChecks: number;

  /** The batch accepts jobs up to `maxChecks + extraChecks` checks. It always accepts its first job. */
  constructor(records: Records, maxChecks: number, extraChecks: number) {
    this.records = records;
    this.#room.checks = maxChecks + extraChecks;
    this.#extraChecks = extraChecks;
  }

  /** Adds a job's changes and reserves room for its entry. Returns `false` if the batch is full. */
  add(tx: Transaction | undefined, entry: Cost): boolean {
    const { reads = [], writes = [] } = tx ?? {};
    const room = this.#room;
    const obsolete: Key[] = [];
    let keys = 0;
    for (const [address] of reads) {
      if (this.reads.has(address.id)) continue;
      room.checks--;
      keys += keyBytes(address);
    }
    for (const { address, bytes } of writes) {
      keys += keyBytes(address);
      room.bytes -= bytes?.length ?? 0;
      const before = this.writes.get(address.id) ??
        reads.find(([{ id }]) => id === address.id)?.[1];
      if (before?.chunks) obsolete.push(...chunkKeys(before.chunks));
    }
    keys += (obsolete.length + entry.checks + entry.writes) * KEY_BYTES;
    room.checks -= entry.checks;
    room.keyBytes -= keys;
    room.bytes -= keys + entry.bytes;
    room.writes -= writes.length + obsolete.length + entry.writes;
    if (Math.min(room.checks, room.writes, room.bytes, room.keyBytes) < 0 && !this.#isEmpty) {
      return false;
    }
    this.#isEmpty = false;
    this.hasTooManyReads = room.checks < this.#extraChecks && !this.records.connection.maxChecks;
    for (const read of reads) this.reads.set(read[0].id, read);
    for (const write of writes) this.writes.set(write.address.id, write);
    this.#obsolete.push(...obsolete);
    return true;
  }

  /** Adds every write to a commit. */
  addWrites({ writes }: Commit): void {
    for (const { address, bytes, chunks } of this.writes.values()) {
      writes.push({ key: address.key, value: bytes });
      if (chunks) writes.push(markUsed(chunks));
    }
    for (const key of this.#obsolete) writes.push({ key });
  }

  /** Tells the cache what the commit stored. */
  committed(version: string): void {
    const { cache } = this.records;
    for (const [id, { address, value, chain, bytes, chunks, isStaged }] of this.writes) {
      if (!value || chunks || (isStaged && !this.reads.has(id))) cache.delete(address);
      else cache.set(address, { version, value, chain }, bytes!.length);
    }
  }
}
