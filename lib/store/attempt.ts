// What goes into one commit.
import { errorMessage } from "../values/thrown.ts";
import type { Job } from "./queue.ts";
import type { Records } from "./records.ts";
import { Batch, type Cost, type Transaction } from "./transaction.ts";
import type { Appendable, Sequence, Work } from "./work.ts";

/** The most checks that Deno KV accepts in one commit. */
const MAX_CHECKS = 100;
/** Every commit has these checks: the commit marker, and the KV key of `Fairness`. */
const OWN_CHECKS = 2;
/** The checks of a sequence's next entry, its last and its head. */
const SEQUENCE_CHECKS = 3;
const FREE: Cost = { checks: 0, writes: 0, bytes: 0 };

/** How much a writer puts into a commit. That shrinks after a failure, and grows after a success. */
export class Limits {
  jobs = Infinity;
  sequences = Infinity;
  checks: number = MAX_CHECKS;

  /** Halves the jobs in a commit, so that a job which the store always rejects ends up alone. */
  afterThrow({ jobs }: Attempt, error: unknown): void {
    // Node's KV and self-hosted denokv 0.12 accept only ten checks.
    if (/too ?many ?checks/i.test(errorMessage(error))) this.checks = 10;
    this.jobs = Math.max(1, jobs.length >> 1);
  }

  /** Halves the chains in a commit, so that a contended chain does not delay the others. */
  afterLostRace({ items }: Attempt): void {
    this.sequences = Math.max(1, items.size >> 1);
  }

  afterSuccess(): void {
    this.jobs *= 2;
    this.sequences *= 2;
  }
}

/** One try at a commit. */
export class Attempt {
  /** The time, and a number. */
  readonly id: string;
  readonly batch: Batch;
  readonly jobs: [Job<Work>, Transaction | undefined][] = [];
  readonly items: Map<Sequence, Appendable[]> = new Map();
  readonly onStored: ((version: string) => void)[] = [];
  /** The store has answered, so the attempt cannot be stored later. */
  isAnswered = false;
  readonly #names = new Set<string>();
  readonly #maxJobs: number;
  readonly #maxSequences: number;

  constructor(id: string, records: Records, limits: Limits, size: number, hasFailed: boolean) {
    this.id = id;
    this.#maxJobs = Math.min(size, limits.jobs);
    // If the store accepts few checks, let the batch read more records than that, unless the last
    // attempt failed.
    const beyond = hasFailed ? 0 : MAX_CHECKS - limits.checks;
    const { maxChecks = limits.checks } = records.connection;
    // The version of all state can stand in for records' checks, but not for a sequence's.
    const room = Math.floor((maxChecks - OWN_CHECKS - 1) / SEQUENCE_CHECKS);
    this.#maxSequences = Math.min(limits.sequences, room);
    this.batch = new Batch(records, maxChecks - OWN_CHECKS, beyond);
  }

  /** Whether `work` must wait for the next attempt. The first job is always accepted. */
  endsBefore({ sequence, item, plan, isRetry, isSuspect }: Work): boolean {
    const first = this.jobs[0]?.[0].work;
    if (!first) return false;
    if (this.jobs.length >= this.#maxJobs || isSuspect || first.isSuspect) return true;
    const isNew = !!item && !this.items.has(sequence!);
    // Two log objects for the same chain would both write the next seq.
    if (isNew && (this.items.size >= this.#maxSequences || this.#names.has(sequence!.chain))) {
      return true;
    }
    // A retry never shares its commit with a new plan. Otherwise new plans with outdated caches
    // could make it fail forever.
    return !!first.isRetry && !isRetry && (!!plan || (isNew && this.items.size > 0));
  }

  /** Adds a job, or returns `false` if the commit is full. */
  add(job: Job<Work>, tx: Transaction | undefined, item: Appendable | undefined): boolean {
    const sequence = job.work.sequence!;
    // A sequence takes its checks and the write of its head, once in a commit.
    const extra = item && !this.items.has(sequence) ? 1 : 0;
    const cost = item &&
      { checks: SEQUENCE_CHECKS * extra, writes: 1 + extra, bytes: item.bytes + 200 * extra };
    if (!this.batch.add(tx, cost ?? FREE)) return false;
    if (extra) {
      this.items.set(sequence, []);
      this.#names.add(sequence.chain);
    }
    if (item) this.items.get(sequence)!.push(item);
    this.jobs.push([job, tx]);
    return true;
  }
}
