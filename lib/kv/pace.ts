import { nextTick } from "node:process";

/** About how long the main thread takes to prepare one job. */
const JOB_MS = 0.06;
/** With fewer jobs than this, a second commit costs more than overlapping them saves. */
const MIN_JOBS = 24;

/**
 * When to commit, and how much. A far store gets everything that waits in one commit. A near one
 * gets half, so that it stores one half while the callers of the other prepare their next calls.
 */
export class Pace {
  #fastestMs = Infinity;
  #answered = 0;

  /** Notes a commit that landed. The fastest is slowly forgotten, in case the store slows down. */
  landed(jobs: number, ms: number): void {
    this.#answered = jobs;
    this.#fastestMs = Math.min(ms, this.#fastestMs * 1.01);
  }

  /** Waits until the next commit should start, and gives the most jobs that it should take. */
  async next(waiting: () => number): Promise<number> {
    const answered = this.#answered;
    this.#answered = 0;
    if (answered && waiting() && this.#overlaps(waiting() + answered)) {
      return Math.ceil((waiting() + answered) / 2);
    }
    // A lone caller is back with its next call.
    if (answered === 1 && waiting() === 1) return Infinity;
    await stragglers();
    return this.#overlaps(waiting()) ? Math.ceil(waiting() / 2) : Infinity;
  }

  /** Whether a commit of so many jobs is likely to have another half, to prepare while it syncs. */
  isHalf(jobs: number): boolean {
    return this.#overlaps(2 * jobs);
  }

  #overlaps(jobs: number): boolean {
    return jobs >= MIN_JOBS && jobs * JOB_MS > this.#fastestMs;
  }
}

/** Lets every call that is ready reach the queue, so that they share a commit. It is no timer. */
export function stragglers(): Promise<void> {
  return new Promise((resolve) => nextTick(resolve));
}
