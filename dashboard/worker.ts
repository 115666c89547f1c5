/** Runs a task for many callers. Runs never overlap, and each caller waits for one that began after it asked. */
export class SharedTask<Args extends unknown[], Result> {
  readonly #task: (...args: Args) => Promise<Result>;
  #last: Promise<unknown> = Promise.resolve();
  #next?: Promise<Result>;

  constructor(task: (...args: Args) => Promise<Result>) {
    this.#task = task;
  }

  /** All who wait for the next run share it, with the arguments of the first of them. */
  run(...args: Args): Promise<Result> {
    if (this.#next) return this.#next;
    const next = this.#next = this.#last.then(() => {
      this.#next = undefined;
      return this.#task(...args);
    });
    this.#last = next.catch(() => {});
    return next;
  }
}

/** Calls `work` with every item, for at most `width` of them at once. */
export async function forEach<T>(
  items: Iterable<T>,
  width: number,
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  const queue = [...items].values();
  const lanes = Array.from({ length: width }, async () => {
    for (const item of queue) await work(item);
  });
  await Promise.allSettled(lanes);
  await Promise.all(lanes);
}
