import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { rangeUnder } from "../store/address.ts";
import { updateEach } from "../store/bulk.ts";
import { type MaintenanceLock, withMaintenanceLock } from "../store/maintenance_lock.ts";
import { isRecord, put } from "../values/json.ts";
import { toPlain } from "../values/plain.ts";
import { matchingKey } from "./chain.ts";
import type { LogDriver } from "./driver.ts";
import { type AuditEntry, type AuditInput, type AuditSink, KEY_TOOL, upkeep } from "./entry.ts";
import { Keyring, UNKEYED } from "./keyring.ts";
import { fromEntry, Parsed, parseLine, type Unreadable } from "./line.ts";
import type { EntryListener } from "./listeners.ts";
import type { Row, RowOptions } from "./rows.ts";
import {
  advance,
  type Cursor,
  type Fault,
  misplaced,
  skipTo,
  START,
  toVerdict,
  unkeyed,
  unrecordedErasure,
  type Verdict,
} from "./verifier.ts";

/** Where a log ends, by its own account. Only `verify()` says whether that is true. */
export interface LogStatus {
  /** The number of entries. */
  count: number;
  /** The last entry's hash. */
  headHash: string;
  /** The id of the last entry's key, if it names one. */
  keyId?: string;
}

/** Which entries to read. */
export interface Range {
  /** The first position. 0 by default. */
  from?: number;
  /** The position after the last. The end by default. */
  to?: number;
}

/** How a stretch of verification goes. */
export interface CheckOptions {
  /** Stop at this position, if the log is longer. */
  until?: number;
  /** Gets the entries that passed, a page at a time. */
  onPage?(page: Parsed[]): void | Promise<void>;
}

/** A registered symbol, so that another copy of Damper finds the driver too. */
const DRIVER = Symbol.for("damper.driver");

/** The driver of a log from any copy of Damper, or `undefined` for any other value. */
export function driverOf(log: AuditLog): LogDriver;
export function driverOf(value: unknown): LogDriver | undefined;
export function driverOf(value: unknown): LogDriver | undefined {
  return Object(value)[DRIVER];
}

/** A hash chain of entries. The kinds of log differ only in the driver that keeps their lines. */
export class AuditLog implements AuditSink {
  /** The chain's name, if the log is in a database. */
  readonly chain?: string;
  /** The file's path, if the log is a JSONL file. */
  readonly path?: string;
  readonly #driver: LogDriver;

  /** Use `KvAuditLog`, `HashChainAuditLog` or `InMemoryAuditLog`. */
  constructor(driver: object) {
    ({ chain: this.chain, path: this.path } = this.#driver = driver as LogDriver);
    Object.defineProperty(this, DRIVER, { value: driver });
  }

  /** Finishes the appends that wait, and lets go of what the log opened. */
  async close(): Promise<void> {
    await this.#driver.close();
    this.#driver.listeners.flush();
  }

  /** Closes the log at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /**
   * Stores an entry as it is given, with no redaction, and resolves once it is durable.
   * @throws {AuditUnavailableError} If it is not stored within the deadline.
   */
  async append(input: AuditInput): Promise<AuditEntry> {
    if (!isRecord(input)) throw new GovernanceConfigError("append takes an object of fields.");
    const fields: Record<string, unknown> = {};
    for (const [key, value] of Object.entries(input)) put(fields, key, toPlain(value).json);
    fields.ts ??= new Date().toISOString();
    fields.callId ??= crypto.randomUUID();
    return JSON.parse(await this.#driver.append(fields as unknown as AuditInput));
  }

  /** Every entry, oldest first. For a long log, use {@linkcode stream}. */
  entries(): Promise<AuditEntry[]> {
    return Array.fromAsync(this.stream());
  }

  /** Reads entries, oldest first, in constant memory. It does not verify them. */
  async *stream({ from = 0, to = Infinity }: Range = {}): AsyncGenerator<AuditEntry> {
    for await (const page of this.rows(from, to)) {
      for (const row of page) {
        const parsed = parseLine(row.text);
        if (!parsed.header) throw new AuditUnavailableError(unreadable(row, parsed));
        yield parsed.entry;
      }
    }
  }

  /** Reads the stored lines, a page at a time, also those that are no entry. */
  rows(from: number, to: number, options?: RowOptions): AsyncIterable<Row[]> {
    return this.#driver.rows(from, to, options);
  }

  /** Whether this log has the key with the id `keyId`. Of `undefined`, it is `true`. */
  hasKey(keyId: string | undefined): boolean {
    return !!this.#driver.keyring.find(keyId);
  }

  /** Whether one entry matches its own hash. With `mustBeKeyed`, under this log's key if it has one. */
  matchesHash(entry: AuditEntry | Parsed, mustBeKeyed = false): boolean {
    const { keyring } = this.#driver;
    const parsed = entry instanceof Parsed ? entry : fromEntry(entry);
    return parsed.body !== "changed" &&
      !!matchingKey(parsed, keyring, mustBeKeyed ? keyring.current : UNKEYED);
  }

  /** Whether an entry has its body, or lost it in an erasure that is on the record. */
  hasItsBody(parsed: Parsed): boolean | Promise<boolean> {
    return parsed.body === "erased"
      ? Promise.resolve(this.#driver.removals.erasureOf(parsed)).then(Boolean)
      : parsed.body === "intact";
  }

  /** How many entries at the log's start a prune has dropped, on the record. */
  async prunedCount(): Promise<number> {
    return (await this.#driver.removals.lastPrune())?.header.prunes?.count ?? 0;
  }

  /** Checks every entry, in constant memory. */
  async verify(): Promise<Verdict> {
    return toVerdict(await this.check({ ...START }));
  }

  /** The log's length and head, in constant time. */
  async status(): Promise<LogStatus> {
    const { count, last } = await this.#driver.end();
    const parsed = last && parseLine(last.text);
    if (!parsed?.header) return { count, headHash: count ? "" : START.hash };
    const { hash, keyId } = parsed.header;
    return {
      count,
      headHash: typeof hash === "string" ? hash : "",
      ...typeof keyId === "string" && { keyId },
    };
  }

  /** Calls `listener` with each entry that this object stores. Returns the way to stop. */
  onEntry(listener: EntryListener): () => void {
    return this.#driver.listeners.add(listener, this.chain);
  }

  /**
   * Puts an unkeyed chain and its state under this log's `hmacKey`, by an entry that authenticates
   * both. That is never done unasked, because it would also authenticate a rewritten log.
   * @throws {GovernanceError} If there is no key, or the chain does not verify.
   */
  async adoptKey(): Promise<void> {
    const { current } = this.#driver.keyring;
    if (!current.id) throw new GovernanceConfigError("There is no hmacKey to adopt.");
    const connection = this.#driver.state?.database.connection;
    await (connection
      ? withMaintenanceLock(connection, (lock) => this.#adopt(lock))
      : this.#adopt());
  }

  async #adopt(lock?: MaintenanceLock): Promise<void> {
    const cursor = { ...START };
    let fault = await this.check(cursor);
    if (fault?.isUnkeyed) fault = await this.#check(cursor, {}, new Keyring());
    if (fault) {
      throw new (fault.needsKey ? GovernanceConfigError : AuditUnavailableError)(
        `The key was not adopted: ${fault.reason}.`,
      );
    }
    if (cursor.keyId !== undefined) return;
    // Before the entry, so that it can be run again, and never after: that would accept a forged record.
    const sealed = lock ? await this.#encryptState(lock) : 0;
    this.#driver.adopted = cursor.hash;
    await this.#driver.append(upkeep(KEY_TOOL, { to: this.#driver.keyring.current.id!, sealed }), {
      plan: lock?.fence,
    });
  }

  /**
   * Verifies in steps. At the log's end, it checks the head too.
   * @param cursor Where to go on from. It is moved past each entry that passes.
   * @returns The first fault, if there is one.
   */
  check(cursor: Cursor, options: CheckOptions = {}): Promise<Fault | undefined> {
    return this.#check(cursor, options, this.#driver.keyring);
  }

  /** Encrypts the records of this log's app, and gives their number. */
  async #encryptState(lock: MaintenanceLock): Promise<number> {
    const { database, chain } = this.#driver.state!;
    return await updateEach(database, chain, rangeUnder(), async (at, found) => {
      const value = found.value ?? found.unencrypted;
      if (!value || found.chain !== chain) return undefined;
      const write = await database.records.stage(at, value, chain);
      return lock.fenced((tx) => tx.put(write));
    });
  }

  async #check(
    cursor: Cursor,
    options: CheckOptions,
    keyring: Keyring,
  ): Promise<Fault | undefined> {
    while (true) {
      const fault = await this.#checkUpToGap(cursor, options, keyring);
      if (fault?.kind !== "position") return fault;
      if (!await this.#skipPruned(cursor)) {
        return await this.#driver.removals.lacksKey(fault.at) ?? fault;
      }
    }
  }

  /** Whether there is a removal record, and this log has the key that checked it. */
  #isChecked(record: Parsed | undefined): record is Parsed {
    return !!record && this.hasKey(record.header.keyId);
  }

  /**
   * Moves `cursor` over a gap, if a prune covers it. One that is under way has left some entries. It
   * deletes in order, so an entry that is still there before the gap was planted.
   */
  async #skipPruned(cursor: Cursor): Promise<boolean> {
    const record = await this.#driver.removals.lastPrune();
    if (!this.#isChecked(record)) return false;
    const prunes = record.header.prunes!;
    for await (const [row] of this.rows(0, prunes.count + 1, { cutLarge: true })) {
      if (!row) continue;
      if (!(row.position > cursor.count)) return false;
      const prevHash = row.position === prunes.count
        ? prunes.hash
        : parseLine(row.text).header?.prevHash;
      return !!skipTo(cursor, row.position, prevHash ?? "");
    }
    return false;
  }

  async #checkUpToGap(
    cursor: Cursor,
    options: CheckOptions,
    keyring: Keyring,
  ): Promise<Fault | undefined> {
    const { until = Infinity, onPage } = options;
    const { removals } = this.#driver;
    const end = await this.#driver.end();
    if (cursor.count > end.count) {
      return {
        at: end.count,
        kind: "end",
        reason: `seq ${end.count} is gone, and was there when last checked`,
      };
    }
    // A log with a head is read as far as that head, so that the two are of one moment.
    const to = end.checkHead && until >= end.count ? end.count : until;
    for await (const page of this.rows(cursor.count, to)) {
      const passed: Parsed[] = [];
      let fault: Fault | undefined;
      for (const row of page) {
        const parsed = parseLine(row.text);
        const at = cursor.count;
        if (row.position !== at) fault = misplaced(at);
        else if (!parsed.header) fault = { at, kind: "content", reason: unreadable(row, parsed) };
        else if (parsed.body === "erased" && !this.#isChecked(await removals.erasureOf(parsed))) {
          fault = await removals.lacksKey(at, parsed.erased) ?? unrecordedErasure(at);
        } else if (!(fault = advance(cursor, parsed, keyring, this.path !== undefined))) {
          passed.push(parsed);
        }
        if (fault) break;
      }
      await onPage?.(passed);
      if (fault) return fault;
    }
    const { count: at } = cursor;
    // A gap that is wider than this stretch.
    if (at < Math.min(until, end.count)) return misplaced(at);
    if (until < end.count) return;
    return end.checkHead?.(cursor) ?? unkeyed(cursor, keyring);
  }
}

function unreadable(
  { position, lineNumber, unfinished }: Row,
  { code, problem }: Unreadable,
): string {
  if (lineNumber === undefined) return `the entry at seq ${position} ${problem}`;
  const isTorn = unfinished && code === "not_json";
  return `line ${lineNumber} ${isTorn ? "is torn: it ends in mid-entry" : problem}`;
}
