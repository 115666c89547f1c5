import { nextTick } from "node:process";
import { AuditUnavailableError } from "../errors.ts";
import { withoutCaller } from "../runtime/caller_context.ts";
import { PERSIST_MS, unavailable } from "../runtime/time.ts";

/** Once this many jobs are waiting, new jobs are refused at once. */
export const MAX_WAITING = 50_000;

/** What to do about a job whose caller has been told that it failed. */
export interface LateOptions {
  /** Keep trying: the job records something that has already happened. */
  persist?: boolean;
  /**
   * With `persist`, the caller waits for as long as the job is retried, and not only until the
   * deadline.
   */
  outlasts?: boolean;
  /** Called if the job turns out to be stored after all. */
  onLate?: () => void;
}

/** One caller's work in the queue. */
export interface Job<Work> extends LateOptions {
  work: Work;
  since: number;
  /** The caller has had its answer. */
  isAnswered: boolean;
  /** The job has left the queue. */
  isDone: boolean;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/**
 * A bounded queue with one consumer, which takes many jobs at a time. No caller waits past the
 * deadline, even while the consumer hangs.
 */
export class Queue<Work> {
  /**
   * The jobs in order of arrival. A `Set` would keep finished calls from being garbage collected.
   */
  jobs: Job<Work>[] = [];
  /** The consumer's last fault, which is the reason given to callers who time out. */
  fault: unknown;
  readonly #deadlineMs: number;
  readonly #step: () => Promise<void>;
  readonly #hasWork: () => boolean;
  #running?: Promise<void>;
  #watchdog?: ReturnType<typeof setInterval>;
  #closed = false;
  /** How many of `jobs` are done. */
  #finished = 0;

  /** `step` must not throw, and must yield. It is called while jobs wait, or `hasWork` says so. */
  constructor(deadlineMs: number, step: () => Promise<void>, hasWork = (): boolean => false) {
    this.#deadlineMs = deadlineMs;
    this.#step = step;
    this.#hasWork = hasWork;
  }

  push<T>(work: Work, { persist, outlasts, onLate }: LateOptions = {}): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new AuditUnavailableError("The audit log is closed.");
      if (this.jobs.length >= MAX_WAITING && !persist) {
        throw new AuditUnavailableError(
          `${MAX_WAITING} writes are already waiting for the audit store.`,
        );
      }
      const since = performance.now();
      this.jobs.push({
        work,
        since,
        isAnswered: false,
        isDone: false,
        resolve,
        reject,
        persist,
        outlasts,
        onLate,
      });
      this.#running ??= withoutCaller(() => this.#run());
    });
  }

  /** Answers a job that was stored. */
  succeed(job: Job<Work>, value?: unknown): void {
    if (job.isAnswered) job.onLate?.();
    else job.resolve(value);
    this.#finish(job);
  }

  /** Answers a job that chose to store nothing. */
  decline(job: Job<Work>, veto: unknown): void {
    job.resolve(veto);
    this.#finish(job);
  }

  /** Answers a job that could not be stored. */
  fail(job: Job<Work>, error: unknown): void {
    job.reject(error);
    this.#finish(job);
  }

  /** Finishes the waiting jobs, for at most the deadline, and then refuses new jobs. */
  async close(): Promise<void> {
    const timer = setTimeout(() => this.#closed = true, this.#deadlineMs);
    while (this.#running) await this.#running;
    clearTimeout(timer);
    this.#closed = true;
  }

  #finish(job: Job<Work>): void {
    if (!job.isDone) this.#finished++;
    job.isAnswered = job.isDone = true;
  }

  /**
   * Drops the finished jobs. They are nearly always at the front, and then the rest need no scan.
   */
  #sweep(): void {
    const { jobs } = this;
    const first = jobs.findIndex((job) => !job.isDone);
    this.jobs = first === this.#finished ? jobs.slice(first) : jobs.filter((job) => !job.isDone);
    this.#finished = 0;
  }

  async #run(): Promise<void> {
    if (!this.#watchdog) nextTick(this.#watch);
    do {
      await this.#step();
      this.#sweep();
    } while ((this.jobs.length || this.#hasWork()) && !this.#closed);
    for (const job of this.jobs) this.fail(job, unavailable(this.fault ?? "it was closed"));
    this.#sweep();
    this.#running = undefined;
    nextTick(this.#watch);
  }

  /**
   * Runs the watchdog while jobs wait. Setting a timer is slow, so it is kept off the callers'
   * path.
   */
  #watch = (): void => {
    if (this.#running) {
      this.#watchdog ??= setInterval(() => this.#expire(), Math.min(100, this.#deadlineMs / 10));
    } else this.#watchdog = void clearInterval(this.#watchdog);
  };

  #expire(): void {
    const now = performance.now();
    let error;
    for (const job of this.jobs) {
      if (job.isDone || now - job.since < (job.outlasts ? PERSIST_MS : this.#deadlineMs)) continue;
      job.reject(error ??= unavailable(this.fault ?? `no answer in ${this.#deadlineMs} ms`));
      job.isAnswered = true;
      if (!job.persist || now - job.since > PERSIST_MS) this.#finish(job);
    }
  }
}
