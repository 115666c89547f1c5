import type { Address, Stored } from "../store/address.ts";
import type { Database } from "../store/database.ts";
import type { Snapshot } from "../store/record_cache.ts";
import type { Records, Write } from "../store/records.ts";
import type { Plan } from "../store/transaction.ts";
import type { LogDriver } from "./driver.ts";
import type { AuditInput } from "./entry.ts";
import { KvDriver } from "./kv_driver.ts";
import { type AuditLog, driverOf } from "./log.ts";
import { fitRefusal } from "./refusal_size.ts";

type OnLine = (line: string) => void;

/** Called with each entry that is stored within the deadline, and with how long that took. */
export type CommitObserver = (entry: AuditInput, line: string, ms: number) => void;

/** A change of state that goes with an entry. */
export interface Change<Veto = never> {
  plan?: Plan<Veto>;
  /** Reverses the change. Set it only for a change that just reserves something for its caller. */
  undo?: Plan;
  /**
   * The change records what has already happened, so keep retrying it after its caller has given
   * up.
   */
  persist?: boolean;
  /**
   * The caller has its own deadline, so the commit's promise waits for as long as the retries go
   * on.
   */
  outlasts?: boolean;
}

/**
 * Writes to one chain's audit log and to the state together. A change takes effect only if its
 * entry is stored. With the KV log, both are in one transaction.
 */
export class Ledger {
  readonly log: AuditLog;
  readonly database: Database;
  readonly records: Records;
  /** The chain that owns the records. It is the default chain, even if the log is a tenant's. */
  readonly chain: string;
  /**
   * The log's name, unless it is the default chain. Records store it, so that their later entries
   * go to the same chain.
   */
  readonly tenantChain?: string;
  /** All chains of an app share this set. */
  readonly observers: Set<CommitObserver>;
  readonly #driver: LogDriver;
  /** Set if the log is in the same database as the state. */
  readonly #atomic?: KvDriver;
  #lastTime = NaN;
  #lastTimestamp = "";

  constructor(log: AuditLog, database: Database, chain: string, home?: Ledger) {
    this.observers = home?.observers ?? new Set();
    this.tenantChain = home && log.chain;
    this.log = log;
    this.database = database;
    this.records = database.records;
    this.chain = chain;
    const driver = this.#driver = driverOf(log);
    if (driver instanceof KvDriver && driver.database === database) this.#atomic = driver;
    else driver.state = { database, chain };
  }

  /** Whether the log is in the same database as the state. */
  get isAtomic(): boolean {
    return !!this.#atomic;
  }

  now(): number {
    return this.database.connection.clock();
  }

  /** Now, in ISO 8601. Formatting is slow, and many calls share a millisecond. */
  timestamp(): string {
    const time = this.now();
    if (time !== this.#lastTime) this.#lastTimestamp = new Date(time).toISOString();
    this.#lastTime = time;
    return this.#lastTimestamp;
  }

  /**
   * Returns `undefined` if the log is known to be writable, or else a promise that waits until it
   * is.
   */
  ready(): Promise<unknown> | undefined {
    return this.#driver.ready();
  }

  /** Whether the log can be written to now. */
  takesEntries(): Promise<boolean> {
    return Promise.resolve(this.ready()).then(() => true, () => false);
  }

  /** Encodes a record of any size, ahead of the commit that stores it. */
  stage<T extends Stored>(at: Address<T>, value: T, persist?: boolean): Promise<Write> {
    return this.records.stage(at, value, this.chain, persist);
  }

  /**
   * Says whether a record belongs to this chain, and if so whether it is damaged. A record that
   * needs another HMAC key throws, so that it is never silently skipped.
   */
  async classify(
    { version, chain, problem, error }: Snapshot,
  ): Promise<"own" | "damaged" | "other"> {
    if (version === null || (chain ?? (problem && this.chain)) !== this.chain) return "other";
    if (!problem) return "own";
    if (problem === "damaged" || (problem === "unencrypted" && (await this.log.status()).keyId)) {
      return "damaged";
    }
    throw error;
  }

  /** The veto that `plan` would give on the state as it is now. Nothing is stored. */
  async dryRun<Veto>(plan: Plan<Veto>): Promise<Veto | undefined> {
    const veto = await this.commit(undefined, { plan: (tx) => plan(tx) ?? WOULD_PASS });
    return veto === WOULD_PASS ? undefined : veto;
  }

  /** Stores an entry, a change, or both. If the plan declines, it stores neither and gives the veto. */
  commit<Veto = never>(
    entry: AuditInput | undefined,
    change: Change<Veto> = {},
  ): Promise<Veto | undefined> {
    if (entry?.decision === "deny") entry = fitRefusal(entry);
    const { plan, undo, persist } = change;
    const options = {
      persist,
      outlasts: change.outlasts && this.#atomic && persist,
      onLate: undo && (() => this.#retract(entry, LATE, undo)),
    };
    if (!entry) {
      const work = { chain: this.chain, plan: this.#atomic?.appKey.guard(plan) ?? plan };
      return (this.#atomic ?? this.database).writer.write(work, options);
    }
    const onLine = this.observers.size ? this.#timed(entry) : undefined;
    if (this.#atomic) return this.#atomic.commit(entry, plan, options, onLine);
    return undo || persist || !plan
      ? this.#changeFirst(entry, change, onLine)
      : this.#entryFirst(entry, plan, onLine);
  }

  #timed(entry: AuditInput): OnLine {
    const start = performance.now();
    return (line) => {
      try {
        for (const observer of this.observers) observer(entry, line, performance.now() - start);
      } catch {
        // The entry is stored, and telemetry must not make that look like a failure.
      }
    };
  }

  /**
   * For a log outside the database. A reservation lets nobody else do anything, so it can be stored
   * before its entry.
   */
  async #changeFirst<Veto>(
    entry: AuditInput,
    change: Change<Veto>,
    onLine?: OnLine,
  ): Promise<Veto | undefined> {
    const { plan, undo, persist } = change;
    const changed = plan && this.commit(undefined, change);
    // What has already happened is recorded in the log, even if its state cannot be stored.
    const veto = await (persist ? changed?.catch(() => undefined) : changed);
    if (veto !== undefined) return veto;
    try {
      await this.#driver.append(entry, {
        persist,
        onLate: undo && (() => this.#retract(entry, LATE)),
      }).then(onLine);
    } catch (error) {
      if (plan && undo) await this.commit(undefined, { plan: undo, persist: true }).catch(() => {});
      throw error;
    }
    return await changed;
  }

  /**
   * For a log outside the database. Others could act on this change, so its entry is stored first.
   */
  async #entryFirst<Veto>(
    entry: AuditInput,
    plan: Plan<Veto>,
    onLine?: OnLine,
  ): Promise<Veto | undefined> {
    const foreseen = await this.dryRun(plan);
    if (foreseen !== undefined) return foreseen;
    await this.#driver.append(entry, { onLate: () => this.#retract(entry, LATE) }).then(onLine);
    const veto = await this.commit(undefined, { plan, persist: true });
    if (veto !== undefined) this.#retract(entry, "Another change came first.");
    return veto;
  }

  /** Appends an entry which says that the earlier `entry` was never acted on. */
  #retract(entry: AuditInput | undefined, why: string, undo?: Plan): void {
    const detail = `${why} Nothing was done.`;
    const retraction: AuditInput | undefined = entry &&
      { ...entry, ts: this.timestamp(), outcome: "error", error: "audit_unavailable", detail };
    // If this fails too, the call's idempotency key ends up held, and is listed for an operator.
    this.commit(retraction, { plan: undo, persist: true }).catch(() => {});
  }
}

const LATE = "The entry before was stored after its caller had given up.";
const WOULD_PASS: unique symbol = Symbol("would pass");
