import { isRemote, type KvSource, locate } from "../runtime/kv.ts";
import { DEFAULT_DEADLINE_MS } from "../runtime/time.ts";
import { type Address, rangeUnder, type Stored } from "./address.ts";
import { chunkKeys, fromPointer } from "./chunks.ts";
import { Connection } from "./connection.ts";
import { openStore } from "./open.ts";
import { GroupCommit } from "./group_commit.ts";
import type { Snapshot } from "./record_cache.ts";
import { Records } from "./records.ts";
import type { Item } from "./store.ts";
import type { Sequence } from "./work.ts";

/** How many records are rewritten at once. */
const REWRITES = 500;
/** How many commits for tenants' chains may be on their way to a remote store at once. */
const LANES = 8;

/** Which records to store anew, out of those that can be read. */
export interface Rewrite {
  /** The chain that they then belong to. */
  chain: string;
  /** Only the records under this. By default all. */
  prefix?: Address;
  /** Also take records that lack their encryption. That vouches for them. */
  trustsPlain?: boolean;
  select(address: Address, snapshot: Snapshot): boolean | Promise<boolean>;
  /** Fields to give each of them. */
  fields?: object;
}

/** One database, as this process has it open. The logs and the state are its users. */
export class Database {
  readonly connection: Connection;
  readonly records: Records;
  readonly writer: GroupCommit;
  /** Whether it is known to be on this machine, where a read costs nothing. */
  readonly isLocal: boolean;
  readonly #lanes: GroupCommit[] = [];

  /** Opens nothing until first use. `secrets` encrypt the records. */
  constructor(
    source: KvSource | undefined,
    secrets: readonly string[],
    deadlineMs: number = DEFAULT_DEADLINE_MS,
  ) {
    const location = typeof source === "object" ? undefined : locate(source);
    this.isLocal = location !== undefined && !isRemote(location);
    this.connection = new Connection(() => openStore(source), deadlineMs);
    this.records = new Records(this.connection, secrets);
    this.writer = new GroupCommit(this.records);
    for (let i = 0; i < LANES && !this.isLocal; i++) {
      this.#lanes.push(new GroupCommit(this.records));
    }
  }

  /** Whether a commit takes enough checks for a call's binding and conversation too. */
  get hasChecksToSpare(): boolean {
    return [this.writer, ...this.#lanes].every(({ limits }) => limits.hasChecksToSpare);
  }

  /**
   * The writer for a tenant's next entry. A local file syncs one commit at a time, so there all share one.
   * Elsewhere a chain keeps its last lane while it has work there, and else takes the least delayed.
   */
  laneFor(sequence: Sequence, last?: GroupCommit): GroupCommit {
    if (this.isLocal) return this.writer;
    if (last?.hasWorkFor(sequence)) return last;
    const now = performance.now();
    return this.#lanes.reduce((best, lane) => lane.backlog(now) < best.backlog(now) ? lane : best);
  }

  /** Stores records anew under the present key, and gives their number. One that has changed since stays. */
  async rewrite({ chain, prefix, trustsPlain, select, fields }: Rewrite): Promise<number> {
    let count = 0;
    const pending: Promise<unknown>[] = [];
    for await (const [address, found] of this.records.scan<Stored>(rangeUnder(prefix))) {
      const snapshot = trustsPlain && found.unencrypted
        ? { ...found, value: found.unencrypted }
        : found;
      if (!snapshot.value || !await select(address, snapshot)) continue;
      const write = await this.records.stage(address, { ...snapshot.value, ...fields }, chain);
      const stored = this.writer.write({
        chain,
        plan: (tx) => tx.snapshot(address).version === snapshot.version ? tx.put(write) : "changed",
      });
      stored.catch(() => {});
      pending.push(stored);
      if (++count % REWRITES === 0) await Promise.all(pending.splice(0));
    }
    await Promise.all(pending);
    return count;
  }

  /** Deletes keys, with their chunks, whatever they hold by now. */
  async deleteItems(items: Item[]): Promise<void> {
    const writes = items.flatMap(({ key, value }) => {
      const chunks = value && fromPointer(value);
      return [...chunks ? chunkKeys(chunks) : [], key].map((key) => ({ key }));
    });
    while (writes.length) await this.connection.write(writes.splice(0, 100));
  }

  /** Finishes the writes that wait, and closes the store unless it was passed in open. */
  async close(): Promise<void> {
    await Promise.all([this.writer, ...this.#lanes].map((writer) => writer.close()));
    await this.connection.close();
  }
}
