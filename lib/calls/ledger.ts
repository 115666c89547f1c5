import type { AuditInput } from "../audit/entry.ts";
import type { KvAuditLog } from "../audit/kv_log.ts";
import type { AuditLog } from "../audit/log.ts";
import type { Plan, Transaction } from "../kv/batch.ts";
import type { Records } from "../kv/records.ts";

const DECLINED = Symbol("declined");

/** A change of state that goes with an entry. */
export interface Change {
  plan?: Plan;
  /** Takes the change back, if its caller was told that it failed and so did not act on it. */
  undo?: Plan;
  /** It records what has already happened, so it is retried after its caller has given up. */
  persist?: boolean;
}

/**
 * The log and the state, as one thing to write to. With the KV log, an entry and its change share a
 * commit. With another log the change comes first, and is taken back if the entry fails.
 */
export class Ledger {
  readonly log: AuditLog;
  readonly records: Records;
  readonly #state: KvAuditLog;
  #lastTime = NaN;
  #lastTimestamp = "";

  /** Only the database and the writer of `state` are used, unless it is `log` too. */
  constructor(log: AuditLog, state: KvAuditLog) {
    this.log = log;
    this.#state = state;
    this.records = state.records;
    log.records ??= state.records;
  }

  now(): number {
    return this.records.clock();
  }

  /** Now, in ISO 8601. Formatting is slow, and many calls share a millisecond. */
  timestamp(): string {
    const time = this.now();
    if (time !== this.#lastTime) this.#lastTimestamp = new Date(time).toISOString();
    this.#lastTime = time;
    return this.#lastTimestamp;
  }

  /** Stores an entry, a change, or both. Rejects with what the plan throws, and stores nothing. */
  commit(entry: AuditInput | undefined, change: Change = {}): Promise<unknown> {
    const { plan, undo, persist } = change;
    if (entry && this.log !== this.#state) return this.#commitApart(entry, change);
    const onLate = undo && (() => this.#retract(entry, undo));
    return this.#state.commit(entry, plan, { persist, onLate });
  }

  /** Commits a change, with its entry if it has one, unless `plan` answers `false`. Says which. */
  changeIf(plan: (tx: Transaction) => boolean, entry?: AuditInput, undo?: Plan): Promise<boolean> {
    const orDecline: Plan = (tx) => {
      if (!plan(tx)) throw DECLINED;
    };
    return this.commit(entry, { plan: orDecline, undo })
      .then(() => true, (error) => error === DECLINED ? false : Promise.reject(error));
  }

  async close(): Promise<void> {
    await this.#state.close();
  }

  async #commitApart(entry: AuditInput, { plan, undo, persist }: Change): Promise<void> {
    const changed = plan && this.commit(undefined, { plan, undo, persist });
    // What has happened is recorded even if its state cannot be.
    await (persist ? changed?.catch(() => {}) : changed);
    try {
      await this.log.write(entry, { persist, onLate: undo && (() => this.#retract(entry)) });
    } catch (error) {
      if (plan && undo) await this.commit(undefined, { plan: undo, persist: true }).catch(() => {});
      throw error;
    }
    await changed;
  }

  /** Says on the record that an entry which landed late was never acted on. */
  #retract(entry: AuditInput | undefined, undo?: Plan): void {
    const retraction = entry && {
      ...entry,
      ts: this.timestamp(),
      outcome: "error" as const,
      error: "audit_unavailable",
      detail: "The entry before was stored after its caller had given up. Nothing was done.",
    };
    // If this fails too, a claim goes stale, and an operator is shown it.
    this.commit(retraction, { plan: undo, persist: true }).catch(() => {});
  }
}
