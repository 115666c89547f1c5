import type { Ledger } from "../audit/ledger.ts";
import type { Conversation } from "../identity/context.ts";
import { type Address, rangeBefore, sortable, timeOrderedId } from "../store/address.ts";
import { deleteItems } from "../store/bulk.ts";
import type { Database } from "../store/database.ts";
import { defineTable, OPERATOR, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";

/** How long one process has a job before another may take it. */
export const LEASE_MS = 60_000;
/** The waits before the first retries. Later ones wait for the last of these. */
const RETRY_MS = [0, 0, 1000, 5000, 30_000, 300_000];

/** What a job is for: a notice to hand over, or a request to run, to announce, or to check for expiry. */
type JobKind = "notice" | "run" | "announce" | "timer";

/** A notice's job, which says whom the notice is for. Any other job holds only a request's ref. */
interface Addressed {
  ref: string;
  tenantId: string;
  actorId: string;
  conversation?: Conversation;
  message: string;
}

export type JobBody = string | Addressed;

interface Row<T> {
  job: T;
  /** How often it has failed. */
  tries: number;
}

/** A job, and where it is stored. */
export interface QueuedJob<T> extends Row<T> {
  at: Address;
}

/** Builds a job that is due at `dueAt`. The default of 0 makes it due at once on any clock. */
export function newJob<T extends JobBody>(
  app: string,
  kind: JobKind,
  job: T,
  dueAt = 0,
  tries = 0,
): QueuedJob<T> {
  return { at: jobs.at({ app, kind, dueAt: sortable(dueAt), order: timeOrderedId() }), job, tries };
}

export function putJob(tx: Transaction, { at, job, tries }: QueuedJob<JobBody>): void {
  tx.set(at, { job, tries });
}

export function enqueue(tx: Transaction, kind: JobKind, job: JobBody, dueAt?: number): void {
  putJob(tx, newJob(tx.chain, kind, job, dueAt));
}

/**
 * A transactional outbox: a job is stored in the same commit as the change that causes it, and is
 * kept until a process has finished it. Jobs are sorted by due time, so a poll reads only those
 * that are due.
 */
export const jobs: Table<Row<JobBody>, "app" | "kind" | "dueAt" | "order"> = defineTable({
  name: "job",
  key: ["app", "kind", "dueAt", "order"],
  tenant: (_, { job }) => typeof job === "string" ? OPERATOR : job.tenantId,
  people: (_, { job }) => typeof job === "string" ? [] : [job.actorId],
  contents: (_, { job }) =>
    typeof job === "string" ? {} : {
      ids: [job.ref],
      conversation: job.conversation,
      data: [job.actorId, job.conversation?.id, job.message],
    },
  erase: "delete",
  expiresAt: "never",
  // Recovering a request creates its jobs again, so only notices are carried over.
  recover(tx, at, { job }) {
    tx.delete(at);
    if (typeof job !== "string") enqueue(tx, "notice", job);
  },
});

/** One app's jobs of one kind. */
export class JobQueue<T extends JobBody> {
  readonly #database: Database;
  readonly #kind: JobKind;
  readonly #chain: string;

  constructor({ database, chain }: Ledger, kind: JobKind) {
    this.#database = database;
    this.#chain = chain;
    this.#kind = kind;
  }

  /** The jobs that were due by `time`, in order. A damaged one is passed over. */
  async *due(time: number): AsyncGenerator<QueuedJob<T>> {
    const range = rangeBefore(jobs.range(this.#chain, this.#kind), sortable(time + 1));
    const rows = this.#database.records.scan<Row<T>>(range, 100);
    for await (const [at, { value, error, problem }] of rows) {
      if (value) yield { at, ...value };
      else if (problem !== "damaged") throw error;
    }
  }

  /** Reserves a job for {@linkcode LEASE_MS}, unless another process took the job first. */
  lease(queued: QueuedJob<T>): Promise<QueuedJob<T> | undefined> {
    return this.#replace(queued, this.#now() + LEASE_MS, queued.tries);
  }

  /** Gives a job back, to be tried again at `dueAt`, or else after a wait that grows. */
  async retry(queued: QueuedJob<T>, dueAt?: number): Promise<void> {
    const wait = RETRY_MS[queued.tries] ?? RETRY_MS.at(-1);
    const tries = queued.tries + (dueAt === undefined ? 1 : 0);
    await this.#replace(queued, dueAt ?? (wait && this.#now() + wait), tries);
  }

  async finish({ at }: QueuedJob<T>): Promise<void> {
    await this.#database.writer.write({ chain: this.#chain, plan: (tx) => tx.delete(at) });
  }

  /** Deletes the jobs that were made before `time`, and that nobody has taken. */
  async dropOlderThan(time: number): Promise<void> {
    const range = rangeBefore(jobs.range(this.#chain, this.#kind, sortable(0)), sortable(time));
    for await (const page of this.#database.connection.pages(range)) {
      await deleteItems(this.#database.connection, page);
    }
  }

  #now(): number {
    return this.#database.connection.clock();
  }

  async #replace(
    old: QueuedJob<T>,
    dueAt: number,
    tries: number,
  ): Promise<QueuedJob<T> | undefined> {
    const next = newJob(this.#chain, this.#kind, old.job, dueAt, tries);
    const veto = await this.#database.writer.write({
      chain: this.#chain,
      plan: (tx) => {
        if (!tx.peek(old.at)) return "taken";
        tx.delete(old.at);
        putJob(tx, next);
      },
    });
    return veto ? undefined : next;
  }
}
