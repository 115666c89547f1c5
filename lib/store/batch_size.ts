import { nextTick } from "../runtime/time.ts";
import type { ReadBatcher } from "./read_batcher.ts";

/** How long the promises that are ready take to run. */
function timeReadyWork(): Promise<number> {
  const start = performance.now();
  return nextTick().then(() => performance.now() - start);
}

/**
 * Double buffering: where callers take longer to come back than a commit takes at its quickest, each
 * commit takes half of them, so the store syncs one half while the other prepares its next calls.
 * Otherwise, as with a remote store, a commit takes all that wait.
 */
export class BatchSize {
  #fastestCommitMs = Infinity;
  /** How long the main thread is busy for each caller that is answered. */
  #callerMs = 0;
  #answered = 0;
  /** Whether the last callers went on to a read, as of the off switch, before their next commit. */
  #doCallersRead = false;
  readonly #reads: ReadBatcher;

  constructor(reads: ReadBatcher) {
    this.#reads = reads;
  }

  /** Notes a commit that is stored. The fastest is slowly forgotten, in case the store slows down. */
  record(jobs: number, commitMs: number): void {
    this.#answered = jobs;
    this.#fastestCommitMs = Math.min(commitMs, this.#fastestCommitMs * 1.01);
    if (jobs > 1) this.#timeCallers(jobs);
  }

  /** Waits until the next commit should start, and gives the most jobs that it should take. */
  async next(waiting: () => number): Promise<number> {
    const callers = waiting() + this.#answered;
    const isOtherHalfReady = this.#answered && waiting() && this.#splits(callers);
    this.#answered = 0;
    if (isOtherHalfReady) {
      // Their read is sent first. Behind the commit, it would leave both halves waiting for the sync.
      if (this.#doCallersRead) await nextTick().then(nextTick);
      return Math.ceil(callers / 2);
    }
    await nextTick();
    return this.#splits(waiting()) ? Math.ceil(waiting() / 2) : Infinity;
  }

  async #timeCallers(jobs: number): Promise<void> {
    const before = this.#reads.latest;
    let ms = await timeReadyWork();
    const { latest } = this.#reads;
    this.#doCallersRead = latest !== before;
    if (this.#doCallersRead) ms += await latest!.then(timeReadyWork, () => 0);
    this.#callerMs += (ms / jobs - this.#callerMs) / 8;
  }

  #splits(callers: number): boolean {
    return callers * this.#callerMs > this.#fastestCommitMs;
  }
}
