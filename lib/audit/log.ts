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

/** Where a log says that it ends. Only `verify()` checks that this is true. */
export interface LogStatus {
  /** The number of entries. */
  count: number;
  /** The last entry's hash. */
  headHash: string;
  /** The id of the last entry's HMAC key, if it names one. */
  keyId?: string;
}

/** Which entries to read. */
export interface Range {
  /** The first position. 0 by default. */
  from?: number;
  /** The position after the last. The end by default. */
  to?: number;
}

/** Options of {@linkcode AuditLog.check}. */
export interface CheckOptions {
  /** Stop at this position, if the log is longer. */
  until?: number;
  /** Receives the entries that passed verification, a page at a time. */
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

/**
 * A tamper-evident audit log: a hash chain of entries. The kinds of log differ only in where they
 * store the entries.
 */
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

  /**
   * Finishes the pending appends, tells the listeners about them, and closes what the log opened.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * const log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const pending = log.append({ ...call, decision: "allow", outcome: "success" });
   * await log.close();
   * assertEquals((await pending).seq, 0);
   * ```
   */
  async close(): Promise<void> {
    await this.#driver.close();
    this.#driver.listeners.flush();
  }

  /** Closes the log at the end of an `await using` block. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /**
   * Appends an entry, and resolves once it is durable. The fields are not redacted.
   *
   * @param input The entry's fields. `ts` and `callId` are filled in if they are missing.
   * @returns The stored entry, with its `seq` and `hash`.
   * @throws {AuditUnavailableError} If the entry is not stored within the deadline.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { GENESIS_HASH, KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const entry = await log.append({ ...call, decision: "allow", outcome: "success" });
   * assertEquals(entry.prevHash, GENESIS_HASH);
   * ```
   */
  async append(input: AuditInput): Promise<AuditEntry> {
    if (!isRecord(input)) throw new GovernanceConfigError("append takes an object of fields.");
    const fields: Record<string, unknown> = {};
    for (const [key, value] of Object.entries(input)) put(fields, key, toPlain(value).json);
    fields.ts ??= new Date().toISOString();
    fields.callId ??= crypto.randomUUID();
    return JSON.parse(await this.#driver.append(fields as unknown as AuditInput));
  }

  /**
   * Reads every entry into an array, oldest first. For a long log, use {@linkcode stream}.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const entry = await log.append({ ...call, decision: "allow", outcome: "success" });
   * assertEquals(await log.entries(), [entry]);
   * ```
   */
  entries(): Promise<AuditEntry[]> {
    return Array.fromAsync(this.stream());
  }

  /**
   * Reads entries, oldest first, in constant memory. It does not verify them.
   *
   * @param range The positions to read. The default is the whole log.
   * @throws {AuditUnavailableError} If a stored line cannot be read as an entry.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", requestedScopes: [] };
   * await log.append({ ...call, tool: "lookup", decision: "allow", outcome: "success" });
   * await log.append({ ...call, tool: "refund", decision: "deny", outcome: "denied" });
   *
   * const tools = [];
   * for await (const entry of log.stream({ from: 1 })) tools.push(entry.tool);
   * assertEquals(tools, ["refund"]);
   * ```
   */
  async *stream({ from = 0, to = Infinity }: Range = {}): AsyncGenerator<AuditEntry> {
    for await (const page of this.rows(from, to)) {
      for (const row of page) {
        const parsed = parseLine(row.text);
        if (!parsed.header) throw new AuditUnavailableError(unreadable(row, parsed));
        yield parsed.entry;
      }
    }
  }

  /**
   * Reads the stored lines a page at a time, including lines that are not valid entries.
   *
   * @param from The first position.
   * @param to The position after the last.
   * @param options Whether to skip the bodies of large entries.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const entry = await log.append({ ...call, decision: "allow", outcome: "success" });
   *
   * const [row] = (await Array.fromAsync(log.rows(0, 1))).flat();
   * assertEquals(JSON.parse(row.text!), entry);
   * ```
   */
  rows(from: number, to: number, options?: RowOptions): AsyncIterable<Row[]> {
    return this.#driver.rows(from, to, options);
  }

  /**
   * Whether this log has the HMAC key that an entry needs.
   *
   * @param keyId The entry's `keyId`. An entry without one needs no HMAC key, so the answer is `true`.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { InMemoryAuditLog, KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:", hmacKey: "a long random secret" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const { keyId } = await log.append({ ...call, decision: "allow", outcome: "success" });
   * assertEquals(log.hasKey(keyId), true);
   * assertEquals(new InMemoryAuditLog().hasKey(keyId), false);
   * ```
   */
  hasKey(keyId: string | undefined): boolean {
    return !!this.#driver.keyring.find(keyId);
  }

  /**
   * Whether an entry matches its own hash. It does not check the entry's place in the chain.
   *
   * @param entry The entry to check.
   * @param mustBeKeyed If this log has an HMAC key, also refuse an entry hashed with plain SHA-256.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const entry = await log.append({ ...call, decision: "allow", outcome: "success" });
   * assertEquals(log.matchesHash(entry), true);
   * assertEquals(log.matchesHash({ ...entry, actorId: "u-2" }), false);
   * ```
   */
  matchesHash(entry: AuditEntry | Parsed, mustBeKeyed = false): boolean {
    const { keyring } = this.#driver;
    const parsed = entry instanceof Parsed ? entry : fromEntry(entry);
    return parsed.body !== "changed" &&
      !!matchingKey(parsed, keyring, mustBeKeyed ? keyring.current : UNKEYED);
  }

  /**
   * Whether an entry's body is intact, or was removed by a recorded erasure.
   *
   * @param parsed An entry that {@linkcode check} passed to `onPage`.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { GENESIS_HASH, KvAuditLog, type Parsed } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * await log.append({ ...call, decision: "allow", outcome: "success" });
   *
   * const read: Parsed[] = [];
   * await log.check({ count: 0, hash: GENESIS_HASH }, { onPage: (page) => void read.push(...page) });
   * assertEquals(await log.hasItsBody(read[0]), true);
   * ```
   */
  hasItsBody(parsed: Parsed): boolean | Promise<boolean> {
    return parsed.body === "erased"
      ? Promise.resolve(this.#driver.removals.erasureOf(parsed)).then(Boolean)
      : parsed.body === "intact";
  }

  /**
   * How many entries recorded prunes have deleted from the start of the log.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { govern } from "@damper/damper";
   *
   * await using gov = govern({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const ts = "2020-01-01T00:00:00.000Z";
   * await gov.audit.append({ ...call, ts, decision: "allow", outcome: "success" });
   *
   * const by = { actor: { id: "u-9", roles: ["admin"] }, tenantId: "acme" };
   * await gov.prune({ before: new Date("2021-01-01") }, { by });
   * assertEquals(await gov.audit.prunedCount(), 1);
   * ```
   */
  async prunedCount(): Promise<number> {
    return (await this.#driver.removals.lastPrune())?.header.prunes?.count ?? 0;
  }

  /**
   * Verifies the hash and the link of every entry, in constant memory.
   *
   * @returns `{ valid: true }`, or the first position that fails and the reason.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * await log.append({ ...call, decision: "allow", outcome: "success" });
   * assertEquals(await log.verify(), { valid: true });
   * ```
   */
  async verify(): Promise<Verdict> {
    return toVerdict(await this.check({ ...START }));
  }

  /**
   * Reads the log's length and its last hash, in constant time. It does not verify them.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const entry = await log.append({ ...call, decision: "allow", outcome: "success" });
   * assertEquals(await log.status(), { count: 1, headHash: entry.hash });
   * ```
   */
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

  /**
   * Calls `listener` with each entry that is appended through this object.
   *
   * @param listener Receives each entry after it is stored.
   * @returns A function that removes the listener.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * const log = new KvAuditLog({ kv: ":memory:" });
   * const tools: string[] = [];
   * log.onEntry((entry) => tools.push(entry.tool));
   *
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * await log.append({ ...call, decision: "allow", outcome: "success" });
   * await log.close();
   * assertEquals(tools, ["lookup"]);
   * ```
   */
  onEntry(listener: EntryListener): () => void {
    return this.#driver.listeners.add(listener, this.chain);
  }

  /**
   * Puts a chain that has no HMAC key under this log's `hmacKey`. It encrypts the chain's state,
   * and appends an entry that authenticates the earlier entries. Damper never does this on its own,
   * because it would also authenticate a log that an attacker has rewritten.
   *
   * @param options With `dryRun`, it only checks that the HMAC key can be adopted.
   * @throws {GovernanceError} If the log has no `hmacKey`, or the chain does not verify.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { KvAuditLog } from "@damper/damper/audit";
   *
   * using kv = await Deno.openKv(":memory:");
   * const unkeyed = new KvAuditLog({ kv });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * await unkeyed.append({ ...call, decision: "allow", outcome: "success" });
   * await unkeyed.close();
   *
   * await using log = new KvAuditLog({ kv, hmacKey: "a long random secret" });
   * await log.adoptKey();
   * assertEquals(await log.verify(), { valid: true });
   * ```
   */
  async adoptKey(options: { dryRun?: boolean } = {}): Promise<void> {
    const { current } = this.#driver.keyring;
    if (!current.id) throw new GovernanceConfigError("There is no hmacKey to adopt.");
    if (options.dryRun) return void await this.#verifyForAdoption();
    const connection = this.#driver.state?.database.connection;
    await (connection
      ? withMaintenanceLock(connection, (lock) => this.#adopt(lock))
      : this.#adopt());
  }

  async #verifyForAdoption(): Promise<Cursor> {
    const cursor = { ...START };
    let fault = await this.check(cursor);
    if (fault?.isUnkeyed) fault = await this.#check(cursor, {}, new Keyring());
    if (fault) {
      throw new (fault.needsKey ? GovernanceConfigError : AuditUnavailableError)(
        `The HMAC key was not adopted: ${fault.reason}${this.chain ? `, in "${this.chain}"` : ""}.`,
      );
    }
    return cursor;
  }

  async #adopt(lock?: MaintenanceLock): Promise<void> {
    const cursor = await this.#verifyForAdoption();
    if (cursor.keyId !== undefined) return;
    // Encrypt before appending the entry, so that an interrupted adoption can be run again.
    // Encrypting after the entry could accept a forged record.
    const sealed = lock ? await this.#encryptState(lock) : 0;
    this.#driver.adopted = cursor.hash;
    await this.#driver.append(upkeep(KEY_TOOL, { to: this.#driver.keyring.current.id!, sealed }), {
      plan: lock?.fence,
    });
  }

  /**
   * Verifies the log from a cursor on, so that a long log can be verified in steps. At the end of
   * the log, it also checks the stored head.
   *
   * @param cursor Where to continue from. It is moved past each entry that passes.
   * @param options Where to stop, and a callback for the entries that pass.
   * @returns The first fault, if there is one.
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { GENESIS_HASH, KvAuditLog } from "@damper/damper/audit";
   *
   * await using log = new KvAuditLog({ kv: ":memory:" });
   * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
   * const entry = await log.append({ ...call, decision: "allow", outcome: "success" });
   *
   * const cursor = { count: 0, hash: GENESIS_HASH };
   * assertEquals(await log.check(cursor), undefined);
   * assertEquals(cursor.hash, entry.hash);
   * ```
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

  /** Whether the removal record exists, and this log has the HMAC key to authenticate it. */
  #isAuthenticated(record: Parsed | undefined): record is Parsed {
    return !!record && this.hasKey(record.header.keyId);
  }

  /**
   * Moves `cursor` over a gap that a prune covers. A prune that is still running has not deleted
   * all of its entries yet. It deletes in order, so an entry that comes before the gap must have
   * been planted.
   */
  async #skipPruned(cursor: Cursor): Promise<boolean> {
    const record = await this.#driver.removals.lastPrune();
    if (!this.#isAuthenticated(record)) return false;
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
    // Read only as far as the stored head, so that entries appended meanwhile do not contradict it.
    const to = end.checkHead && until >= end.count ? end.count : until;
    for await (const page of this.rows(cursor.count, to)) {
      const passed: Parsed[] = [];
      let fault: Fault | undefined;
      for (const row of page) {
        const parsed = parseLine(row.text);
        const at = cursor.count;
        if (row.position !== at) fault = misplaced(at);
        else if (!parsed.header) fault = { at, kind: "content", reason: unreadable(row, parsed) };
        else if (
          parsed.body === "erased" && !this.#isAuthenticated(await removals.erasureOf(parsed))
        ) {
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
    // The rows ended early, so the rest of the range is missing.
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
