/** The share of ends that must turn out to have moved, for a read before each commit to pay. */
const WORTH_READING = 0.1;
/** How long an end that was just read or written is built on in any case. */
const FRESH_MS = 20;

/**
 * Learns whether other processes write to this one's chains. If they do, one outdated end would fail
 * nearly every commit of many chains, so the ends are read before the commit, and not after it fails.
 */
export class Contention {
  /** A moving average over about the last fifty reads. */
  #movedShare = 0;

  /** Notes that an end which this process knew has been read again. */
  record(hasMoved: boolean): void {
    this.#movedShare += (Number(hasMoved) - this.#movedShare) / 50;
  }

  /** Whether to read an end again that was last known at `knownAt`, by `performance.now()`. */
  doubts(knownAt: number): boolean {
    return this.#movedShare > WORTH_READING && performance.now() - knownAt > FRESH_MS;
  }
}
