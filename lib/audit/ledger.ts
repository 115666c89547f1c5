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

/** Is told of each entry that is stored in time, and of how long that took. */
export type CommitObserver = (entry: AuditInput, line: string, ms: number) => void;

/** A change of state that goes with an entry. */
export interface Change<Veto = never> {
  plan?: Plan<Veto>;
  /** Marks a change that only reserves something for its caller, and gives that back. */
  undo?: Plan;
  /** It records what has already happened, so it is retried after its caller has given up. */
  persist?: boolean;
  /** Its caller keeps a deadline of its own, so this waits for as long as it is retried. */
  outlasts?: boolean;
}

/**
 * One chain's log and the state, as one thing to write to. A change and its entry are stored together,
 * or the change has no effect. With the KV log they share a commit.
 */
export class Ledger {
  readonly log: AuditLog;
  readonly database: Database;
  readonly records: Records;
  /** The chain that its records belong to: the default one, also where the log is a tenant's. */
  readonly chain: string;
  /** The log's name, if it is not the default. A record keeps it, for the entries that follow later. */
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

  /** Nothing while the log is known to take entries; else a wait until it does. */
  ready(): Promise<unknown> | undefined {
    return this.#driver.ready();
  }

  /** Whether the log takes entries now. */
  takesEntries(): Promise<boolean> {
    return Promise.resolve(this.ready()).then(() => true, () => false);
  }

  /** Encodes a record of any size, ahead of the commit that stores it. */
  stage<T extends Stored>(at: Address<T>, value: T, persist?: boolean): Promise<Write> {
    return this.records.stage(at, value, this.chain, persist);
  }

  /**
   * Whether a record that was read is this chain's, and if so whether it is damaged. One that needs
   * another key is an error, and is never left out.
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

  /** With another log: a reservation permits nothing to anyone else, so it can precede its entry. */
  async #changeFirst<Veto>(
    entry: AuditInput,
    change: Change<Veto>,
    onLine?: OnLine,
  ): Promise<Veto | undefined> {
    const { plan, undo, persist } = change;
    const changed = plan && this.commit(undefined, change);
    // What has happened is recorded even if its state cannot be.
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

  /** With another log: others may act on any other change, so it waits until its entry is stored. */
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

  /** Says on the record that an entry was never acted on. */
  #retract(entry: AuditInput | undefined, why: string, undo?: Plan): void {
    const detail = `${why} Nothing was done.`;
    const retraction: AuditInput | undefined = entry &&
      { ...entry, ts: this.timestamp(), outcome: "error", error: "audit_unavailable", detail };
    // If this fails too, a claim goes stale, and an operator is shown it.
    this.commit(retraction, { plan: undo, persist: true }).catch(() => {});
  }
}

const LATE = "The entry before was stored after its caller had given up.";
const WOULD_PASS: unique symbol = Symbol("would pass");
