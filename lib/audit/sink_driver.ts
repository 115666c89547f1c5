import { withoutCaller } from "../runtime/caller_context.ts";
import { backOff, deadline, PERSIST_MS, unavailable } from "../runtime/time.ts";
import type { LateOptions } from "../store/queue.ts";
import { isRecord } from "../values/json.ts";
import type { AuditInput, AuditSink } from "./entry.ts";
import type { Keyring } from "./keyring.ts";
import { ListDriver } from "./memory_driver.ts";

/**
 * Wraps an application's own audit log, and adds the deadline, listeners and readers that the
 * built-in logs have.
 */
export class SinkDriver extends ListDriver {
  readonly #sink: AuditSink;
  readonly #deadlineMs: number;
  readonly #retrying = new Set<Promise<unknown>>();
  #isClosed = false;

  constructor(keyring: Keyring, sink: AuditSink, deadlineMs: number) {
    super(keyring);
    this.#sink = sink;
    this.#deadlineMs = deadlineMs;
  }

  protected async lines(): Promise<string[]> {
    const entries = await this.#inTime(Promise.resolve(this.#sink.entries()));
    return entries.map((entry) => JSON.stringify(entry));
  }

  append(fields: AuditInput, { onLate, persist }: LateOptions = {}): Promise<string> {
    const sent = this.#send(JSON.stringify(fields), persist ? performance.now() + PERSIST_MS : 0);
    const settled: Promise<unknown> = sent.catch(() => {})
      .then(() => this.#retrying.delete(settled));
    if (persist) this.#retrying.add(settled);
    return this.#inTime(sent).catch((error) => {
      sent.then(onLate, () => {});
      throw error;
    });
  }

  override async close(): Promise<void> {
    if (!this.#isClosed) await this.#inTime(Promise.all(this.#retrying)).catch(() => {});
    this.#isClosed = true;
  }

  /**
   * Sends an entry, and retries after each failure until the time `until`. Attempts never overlap.
   */
  async #send(text: string, until: number): Promise<string> {
    for (let attempt = 1;; attempt++) {
      try {
        const entry = await withoutCaller(() => this.#sink.append(JSON.parse(text)));
        const line = isRecord(entry) && "hash" in entry ? JSON.stringify(entry) : text;
        this.listeners.tell(line);
        return line;
      } catch (error) {
        if (this.#isClosed || performance.now() > until) throw error;
        await backOff(attempt, 500);
      }
    }
  }

  #inTime<T>(work: Promise<T>): Promise<T> {
    return deadline(work, this.#deadlineMs).catch((error) => Promise.reject(unavailable(error)));
  }
}
