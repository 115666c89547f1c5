import { setImmediate } from "node:timers/promises";
import { AuditUnavailableError } from "../errors.ts";
import type { Connection } from "../store/connection.ts";

/**
 * Stores large results one at a time, because storing a result copies it several times. This bounds
 * memory, and lets small calls run in between.
 */
export class Outcomes {
  readonly #connection: Connection;
  #last: Promise<unknown> = Promise.resolve();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Resolves when no large result is left to store. */
  get idle(): Promise<unknown> {
    return this.#last;
  }

  /**
   * Queues `store`. The promise rejects if the database keeps failing for a whole deadline, but
   * `store` keeps trying.
   */
  storeLarge(store: () => Promise<void>): Promise<void> {
    const stored = this.#last.then(() => setImmediate()).then(store);
    this.#last = stored.catch(() => {});
    const { deadlineMs } = this.#connection;
    const since = performance.now();
    return new Promise((resolve, reject) => {
      const watchdog = setInterval(() => {
        if (
          performance.now() - Math.max(since, this.#connection.failingSince ?? Infinity) <
            deadlineMs
        ) return;
        clearInterval(watchdog);
        reject(new AuditUnavailableError(`The audit store has failed for ${deadlineMs} ms.`));
      }, Math.min(100, deadlineMs / 10));
      stored.then(resolve, reject).finally(() => clearInterval(watchdog));
    });
  }
}
