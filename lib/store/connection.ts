import { AuditUnavailableError, GovernanceError } from "../errors.ts";
import { backOff, deadline, PERSIST_MS, unavailable } from "../runtime/time.ts";
import { errorMessage } from "../values/thrown.ts";
import { FORMAT_KEY, type FormatStatus, readFormat } from "./format.ts";
import { after, type Commit, type Item, type Key, type KeyRange, type Store } from "./store.ts";

const PAGE = 200;
/**
 * Once this many requests have timed out and are still unanswered, they are aborted, or else no new
 * request is sent.
 */
const MAX_ABANDONED = 8;

/** A store that opens on first use, retries, and never keeps a caller past the deadline. */
export class Connection {
  readonly deadlineMs: number;
  /** Known once the store is open. The first commit to an empty database records its format. */
  format?: FormatStatus;
  /** When the current run of failures began, by `performance.now()`. Unset after a success. */
  failingSince?: number;
  /** Set by a restore, which alone may open a half-restored database. */
  isRestoring = false;
  /** The store's own `maxChecks`, once it is open. */
  maxChecks?: number;
  /** The clock that every `expiresAt` is compared with. */
  clock: () => number = Date.now;
  readonly #open: () => Promise<Store>;
  #opening?: Promise<Store>;
  #store?: Store;
  #formatRead?: Promise<Item[]>;
  #isClosed = false;
  #abandoned = 0;

  constructor(open: () => Promise<Store>, deadlineMs: number) {
    this.#open = open;
    this.deadlineMs = deadlineMs;
  }

  /** Runs `work` once. It gets a third of the deadline, so a hung request leaves time to retry. */
  async attempt<T>(work: (store: Store) => Promise<T>, ms = this.deadlineMs / 3): Promise<T> {
    // Opening has its own timeout, so that work which has timed out never starts after a slow open.
    const store = this.#store ?? await deadline(this.#connect(), ms);
    if (this.#abandoned >= MAX_ABANDONED) {
      if (!store.abort) throw new Error(`${this.#abandoned} earlier requests are unanswered`);
      store.abort();
    }
    const request = work(store);
    const onTimeout = (): void => {
      this.#abandoned++;
      request.catch(() => {}).then(() => this.#abandoned--);
    };
    const start = performance.now();
    try {
      const answer = await deadline(request, ms, onTimeout);
      this.failingSince = undefined;
      return answer;
    } catch (error) {
      this.failingSince ??= start;
      throw error;
    }
  }

  /** Runs `work`, which must be safe to repeat, until it succeeds or the deadline passes. */
  async retry<T>(work: (store: Store) => Promise<T>, persist = false): Promise<T> {
    const end = performance.now() + (persist ? PERSIST_MS : this.deadlineMs);
    let cause;
    for (let attempt = 1;; attempt++) {
      const left = end - performance.now();
      try {
        return await this.attempt(work, Math.max(1, Math.min(left, this.deadlineMs / 3)));
      } catch (error) {
        if (isPermanent(error)) throw unavailable(error);
        // The last attempt is cut short by the deadline, so an earlier one's error says more.
        if (performance.now() >= end) throw unavailable(cause ?? error);
        cause = error;
        await backOff(attempt, Math.min(100, left));
      }
    }
  }

  /** Writes that need no check, and are safe to repeat. */
  async write(writes: Commit["writes"], persist?: boolean): Promise<void> {
    if (writes.length) await this.retry((store) => store.commit({ checks: [], writes }), persist);
  }

  /** Reads one key. */
  async get(key: Key): Promise<Item> {
    return (await this.retry((store) => store.get([key])))[0];
  }

  /** Reads a range, a page at a time. */
  async *pages(range: KeyRange, size: number = PAGE): AsyncGenerator<Item[]> {
    while (true) {
      const page = await this.retry((store) => store.list(range, size));
      yield page;
      if (page.length < size) return;
      range = after(page[size - 1].key, range);
    }
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#store = undefined;
    await this.#opening?.then((store) => store.close(), () => {});
  }

  async #connect(): Promise<Store> {
    if (this.#isClosed) throw new AuditUnavailableError("The database is closed.");
    const store = await (this.#opening ??= this.#open()).catch((error) => {
      this.#opening = undefined;
      throw error;
    });
    if (this.#isClosed) throw new AuditUnavailableError("The database is closed.");
    // All waiting callers share one read, however long the store takes to answer it.
    const reading = this.#formatRead ??= store.get([FORMAT_KEY]).finally(() =>
      this.#formatRead = undefined
    );
    const [item] = await reading;
    if (!this.isRestoring) this.format ??= readFormat(item);
    this.maxChecks = store.maxChecks;
    if (!this.#isClosed) this.#store = store;
    return store;
  }
}

/** Whether a retry cannot help: a configuration error, a missing permission, or a closed handle. */
export function isPermanent(error: unknown): boolean {
  return error instanceof GovernanceError ||
    /^(?:BadResource|NotCapable)$/.test((error as Error | undefined)?.name ?? "") ||
    /^Cannot call .* after close|Bad resource ID/.test(errorMessage(error));
}
