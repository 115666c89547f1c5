// The commit protocol.
//
// Group commit: waiting calls share one transaction, and none is answered before it is stored.
// Optimistic concurrency: plans run on cached records, and the commit checks each version. After a
// conflict, the writer reads those records again, and plans again.
// Commit marker: a remote commit can be stored although it reports failure, or be stored late. So
// each commit checks and sets a KV key that belongs to its writer. At most one unanswered attempt
// can then succeed, and reading that KV key shows which attempt it was.
import { Buffer } from "node:buffer";
import { isLocked } from "../runtime/kv.ts";
import { backOff, unavailable } from "../runtime/time.ts";
import { Attempt, Limits } from "./attempt.ts";
import { BatchSize } from "./batch_size.ts";
import { isPermanent } from "./connection.ts";
import { Fairness } from "./fairness.ts";
import { formatWrite } from "./format.ts";
import { type Job, type LateOptions, Queue } from "./queue.ts";
import type { Records } from "./records.ts";
import { StateVersion } from "./state_version.ts";
import {
  type Commit,
  getGroups,
  type Item,
  type Key,
  type KeyRange,
  MAX_GET_KEYS,
  type Store,
} from "./store.ts";
import { type Batch, type Plan, Transaction } from "./transaction.ts";
import type { Sequence, Work } from "./work.ts";

/**
 * How long a writer with no waiting callers keeps trying to learn whether an attempt was stored.
 */
const DOUBT_MS = 5 * 60_000;

/** The commit markers of all writers. */
export const MARKERS: KeyRange = { start: ["damper.db", "writer"], end: ["damper.db", "writer\0"] };

/** When a marker's writer last committed. */
export function markerTime({ value = new Uint8Array() }: Item): number {
  return parseInt(Buffer.from(value).toString()) || 0;
}

/** A writer of a database. Its commits go out one after another. */
export class GroupCommit {
  readonly #limits = new Limits();
  readonly #records: Records;
  readonly #queue: Queue<Work>;
  readonly #fairness = new Fairness();
  readonly #stateVersion = new StateVersion();
  readonly #size = new BatchSize();
  readonly #marker: Key = [...MARKERS.start, crypto.randomUUID()];
  #markerVersion: string | null = null;
  /** The attempts that may have been stored, or may still be stored later. */
  #inDoubt: Attempt[] = [];
  #doubtUntil = 0;
  /**
   * If true, the marker stays after this writer closes, so that a very late attempt still fails its
   * check.
   */
  #hasBeenInDoubt = false;
  /**
   * The last attempt, if the records that it relied on must be read again before the next attempt.
   */
  #failed?: Attempt;
  #attempts = 0;
  #failures = 0;
  /** The store has thrown, and no commit has succeeded since. */
  #isDown = false;

  constructor(records: Records) {
    this.#records = records;
    const isInDoubt = (): boolean =>
      this.#inDoubt.length > 0 && performance.now() < this.#doubtUntil;
    this.#queue = new Queue(records.connection.deadlineMs, () => this.#step(), isInDoubt);
  }

  /** Stores the item and the plan's changes, both or neither. Gives the plan's veto, if it has one. */
  write<Veto>(
    work: Work & { plan?: Plan<Veto> },
    options?: LateOptions,
  ): Promise<Veto | undefined> {
    return this.#queue.push(work, options);
  }

  /**
   * Returns `undefined` if `sequence` is known to be writable, and otherwise a promise that
   * resolves once it is.
   */
  ready(sequence: Sequence): Promise<unknown> | undefined {
    if (this.#isDown || sequence.isStale) {
      return this.#queue.push({ chain: sequence.chain, sequence });
    }
  }

  /** Whether `sequence` has a job here, or an attempt that is not settled. */
  hasWorkFor(sequence: Sequence): boolean {
    return [this.#failed, ...this.#inDoubt].some((attempt) => attempt?.items.has(sequence)) ||
      !!this.#queue.jobs.findLast(({ work, isDone }) => work.sequence === sequence && !isDone);
  }

  /** How far behind this writer is: the number of waiting jobs, times the age of the oldest. */
  backlog(now: number): number {
    const { jobs } = this.#queue;
    return jobs.length && jobs.length * (now - jobs[0].since);
  }

  /** Finishes the waiting jobs, and deletes the commit marker if that is safe. */
  async close(): Promise<void> {
    await this.#queue.close();
    if (!this.#markerVersion || this.#hasBeenInDoubt) return;
    this.#markerVersion = null;
    await this.#records.connection.attempt((store) =>
      store.commit({ checks: [], writes: [{ key: this.#marker }] })
    ).catch(() => {});
  }

  async #step(): Promise<void> {
    try {
      const upgrade = this.#records.upgraded();
      if (upgrade) await upgrade;
      const size = await this.#size.next(() => this.#queue.jobs.length);
      const refreshing = this.#refresh();
      if (refreshing) await refreshing;
      await this.#send(this.#plan(size));
    } catch (error) {
      this.#queue.fault = error;
      this.#isDown ||= !isLocked(error);
      if (!isPermanent(error)) return await backOff(++this.#failures, isLocked(error) ? 20 : 250);
      for (const job of this.#queue.jobs) this.#queue.fail(job, unavailable(error));
      this.#doubtUntil = 0;
    }
  }

  /** Reads whatever the next attempt needs. It returns `undefined` if there is nothing to read. */
  #refresh(): Promise<void> | undefined {
    const failed = this.#failed;
    const sequences = new Set(failed?.items.keys());
    for (const { work: { sequence } } of this.#queue.jobs.slice(0, 1000)) {
      if (sequence?.isStale && sequences.size < 100) sequences.add(sequence);
    }
    if (!failed && !sequences.size) return;
    const knowsMarker = !failed && !this.#inDoubt.length && this.#markerVersion;
    return knowsMarker ? this.#readEnds(sequences) : this.#catchUp(failed, sequences);
  }

  async #readEnds(sequences: Set<Sequence>): Promise<void> {
    const ends = await this.#records.connection.attempt((store) =>
      Promise.all([...sequences].map((sequence) => this.#readEnd(store, sequence)))
    );
    for (const adopt of ends) adopt();
  }

  /** Learns, in one round trip, whether an attempt was stored and what has changed. */
  async #catchUp(failed: Attempt | undefined, sequences: Set<Sequence>): Promise<void> {
    const { connection } = this.#records;
    if (failed && sequences.size) {
      await connection.attempt((store) => this.#fairness.ask(store, sequences));
    }
    const [[marker, yielded], ends] = await connection.attempt((store) =>
      Promise.all([
        store.get([this.#marker, this.#fairness.key]),
        Promise.all([...sequences].map((sequence) => this.#readEnd(store, sequence))),
        failed && this.#reread(store, failed.batch),
      ])
    );
    this.#failed = undefined;
    this.#markerVersion = marker.version;
    const stored = this.#inDoubt.find(({ id }) =>
      id === Buffer.from(marker.value ?? []).toString()
    );
    if (stored) return this.#complete(stored, marker.version!);
    this.#inDoubt = this.#inDoubt.filter(({ isAnswered }) => !isAnswered);
    for (const adopt of ends) adopt();
    await this.#fairness.giveWay(yielded, sequences);
  }

  /** Reads a sequence's end. If the sequence is broken, only its own jobs fail. */
  #readEnd(store: Store, sequence: Sequence): Promise<() => void> {
    return sequence.readEnd(store).catch((error) => {
      if (!isPermanent(error)) throw error;
      return () => {
        sequence.isStale = true;
        for (const job of this.#queue.jobs) {
          if (job.work.sequence === sequence) this.#queue.fail(job, error);
        }
      };
    });
  }

  async #reread(store: Store, batch: Batch): Promise<void> {
    if (batch.hasTooManyReads) await this.#stateVersion.read(store);
    const addresses = [...batch.reads.values()].map(([address]) => address);
    const readAt = performance.now();
    const keys = addresses.map(({ key }) => key), groups = [];
    while (keys.length) groups.push(keys.splice(0, MAX_GET_KEYS));
    const items = (await getGroups(store, groups)).flat();
    await Promise.all(addresses.map((address, i) => this.#records.load(address, items[i], readAt)));
  }

  /** Runs the plans of as many jobs as fit in one commit, and answers those that need none. */
  #plan(size: number): Attempt {
    const id = `${Date.now()} ${++this.#attempts}`;
    const attempt = new Attempt(id, this.#records, this.#limits, size, this.#failures > 0);
    for (const job of this.#queue.jobs) {
      const { chain, sequence, plan } = job.work;
      if (job.isDone || sequence?.isStale) continue;
      if (!job.work.item && !plan && !this.#isDown) {
        this.#queue.succeed(job);
        continue;
      }
      if (attempt.endsBefore(job.work)) break;
      const tx = plan && new Transaction(attempt.batch, chain, plan);
      const item = tx?.abort ? undefined : job.work.item;
      if (tx && !tx.writes.length && !item && this.#isCurrent(tx, job)) {
        this.#answer(job, tx);
        continue;
      }
      if (!attempt.add(job, tx, item)) break;
    }
    return attempt;
  }

  /** Whether all that a plan saw was read from the store after its job arrived. */
  #isCurrent(tx: Transaction, { since }: Job<Work>): boolean {
    return !this.#inDoubt.length && !tx.isDependent &&
      tx.reads.every(([, { readAt = -1 }]) => readAt > since);
  }

  async #send(attempt: Attempt): Promise<void> {
    const { id, batch, jobs, items } = attempt;
    for (const [job] of jobs) job.work.isRetry = true;
    // While an attempt is in doubt, even an empty commit helps: it changes the marker, so that
    // attempt can no longer be stored.
    const isDue = items.size || batch.writes.size || this.#inDoubt.length ||
      (this.#isDown && jobs.length);
    if (isDue || jobs.length) this.#failed = attempt;
    if (!isDue || (batch.hasTooManyReads && !this.#stateVersion.covers(batch))) return;

    const { connection } = this.#records;
    const commit: Commit = {
      checks: [{ key: this.#marker, version: this.#markerVersion }],
      writes: [{ key: this.#marker, value: Buffer.from(id) }],
    };
    if (connection.format === "empty") commit.writes.push(formatWrite("current"));
    if (items.size) commit.checks.push(this.#fairness.check());
    for (const [sequence, list] of items) attempt.onStored.push(sequence.extend(commit, list));
    this.#stateVersion.addTo(commit, batch);

    const start = performance.now();
    this.#inDoubt.push(attempt);
    if (jobs.length) this.#doubtUntil = start + DOUBT_MS;
    let version;
    try {
      version = await connection.attempt((store) => store.commit(commit));
    } catch (error) {
      if (isLocked(error)) attempt.isAnswered = true;
      else {
        this.#hasBeenInDoubt = true;
        this.#limits.afterThrow(attempt, error);
        this.#isolate(attempt);
      }
      throw error;
    } finally {
      this.#fairness.record(!!version);
    }
    if (version) {
      this.#size.record(jobs.length, performance.now() - start);
      return this.#complete(attempt, version);
    }
    attempt.isAnswered = true;
    // The first conflict is usually a stale cache, which needs no pause.
    if (!this.#failures++) return;
    this.#limits.afterLostRace(attempt);
    await backOff(this.#failures, 20);
  }

  #complete({ batch, jobs, onStored }: Attempt, version: string): void {
    const { connection } = this.#records;
    if (connection.format === "empty") connection.format = "current";
    this.#markerVersion = version;
    this.#inDoubt = [];
    this.#failed = this.#queue.fault = undefined;
    this.#failures = 0;
    this.#isDown = false;
    this.#limits.afterSuccess();
    batch.committed(version);
    for (const stored of onStored) stored(version);
    for (const [job, tx] of jobs) this.#answer(job, tx);
  }

  /**
   * If a commit threw with only one job in it, moves that job to the back of the queue, where it
   * commits alone.
   */
  #isolate({ jobs }: Attempt): void {
    if (jobs.length !== 1) return;
    const [[job]] = jobs;
    job.work.isSuspect = true;
    this.#queue.jobs = [...this.#queue.jobs.filter((other) => other !== job), job];
  }

  #answer(job: Job<Work>, tx: Transaction | undefined): void {
    if (!tx?.abort) this.#queue.succeed(job);
    else if ("error" in tx.abort) this.#queue.fail(job, tx.abort.error);
    else this.#queue.decline(job, tx.abort.veto);
  }
}
