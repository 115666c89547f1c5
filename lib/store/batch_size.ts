import { nextTick } from "../runtime/time.ts";

/**
 * Roughly how long the main thread needs to get one caller from an answered commit to its next
 * commit.
 */
const CALLER_MS = 0.03;

/**
 * Double buffering. If the callers together need longer than a commit does, each commit takes half of
 * them, so the store syncs one half while the other half prepares its next calls. Otherwise, as with
 * a remote store, a commit takes every job that is waiting.
 */
export class BatchSize {
  #fastestCommitMs = Infinity;
  /** How many callers the last commit answered. */
  #answered = 0;

  /** Records a finished commit. The fastest time slowly decays, in case the store slows down. */
  record(jobs: number, commitMs: number): void {
    this.#answered = jobs;
    this.#fastestCommitMs = Math.min(commitMs, this.#fastestCommitMs * 1.01);
  }

  /** Waits until the next commit should start, and gives the most jobs that it should take. */
  async next(waiting: () => number): Promise<number> {
    const callers = waiting() + this.#answered;
    const isOtherHalfReady = this.#answered && waiting() && this.#splits(callers);
    this.#answered = 0;
    if (isOtherHalfReady) return Math.ceil(callers / 2);
    await nextTick();
    return this.#splits(waiting()) ? Math.ceil(waiting() / 2) : Infinity;
  }

  #splits(callers: number): boolean {
    return callers * CALLER_MS > this.#fastestCommitMs;
  }
}
