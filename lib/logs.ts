// The three kinds of audit log that an application can create.
import * as v from "valibot";
import { FileDriver } from "./audit/file_driver.ts";
import { type HmacKey, Keyring } from "./audit/keyring.ts";
import { KvDriver } from "./audit/kv_driver.ts";
import { AuditLog } from "./audit/log.ts";
import { MemoryDriver } from "./audit/memory_driver.ts";
import { TABLES } from "./core/tables.ts";
import { upgrade } from "./migrations/upgrade.ts";
import type { KvSource } from "./runtime/kv.ts";
import { Database, type Upgrade } from "./store/database.ts";
import * as is from "./values/options.ts";

/** Options of {@linkcode InMemoryAuditLog}. */
export interface InMemoryAuditLogOptions {
  /** The HMAC key. With it, entries are hashed with HMAC-SHA256 instead of SHA-256. */
  hmacKey?: HmacKey;
}

/** Options of {@linkcode HashChainAuditLog}. */
export interface HashChainAuditLogOptions extends InMemoryAuditLogOptions {
  /** The path of the JSONL file. Its folder must exist. A new file is readable only by its owner. */
  path: string;
  /**
   * How long an append may wait, in milliseconds.
   * @default {10000}
   */
  deadlineMs?: number;
}

/** Options of {@linkcode KvAuditLog}. */
export interface KvAuditLogOptions extends Omit<HashChainAuditLogOptions, "path"> {
  /** The database. The default is the same as for `govern()`. */
  kv?: KvSource;
  /**
   * The chain's name in the database.
   * @default {"default"}
   */
  chain?: string;
}

const KEY = { hmacKey: is.anything };
const TIMED = { ...KEY, deadlineMs: is.positive };

/** The schema of a `kv` option. */
export const KV_SOURCE: is.Schema = is.when<Record<string, unknown>>(
  "a path, a URL, an open Deno KV, or postgres(pool)",
  (kv) => typeof (kv?.getMany ?? kv?.openStore) === "function" || v.is(is.text, kv),
);

/**
 * An audit log that is kept in memory and lost when the process ends. Use it in tests.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { InMemoryAuditLog } from "@damper/damper/audit";
 *
 * const log = new InMemoryAuditLog();
 * const call = { actorId: "u-1", tenantId: "acme", tool: "export_report", requestedScopes: [] };
 * await log.append({ ...call, decision: "allow", outcome: "success" });
 * assertEquals((await log.entries())[0].tool, "export_report");
 * ```
 */
export class InMemoryAuditLog extends AuditLog {
  /**
   * Creates an empty log.
   *
   * @param options The HMAC key, if there is one.
   */
  constructor(options: InMemoryAuditLogOptions = {}) {
    is.parseOptions("InMemoryAuditLog", is.fields(KEY), options);
    super(new MemoryDriver(Keyring.of(options)));
  }
}

/**
 * An audit log in a JSONL file. Each append locks the file against other processes, and is synced
 * to disk before it returns.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { HashChainAuditLog } from "@damper/damper/audit";
 *
 * await Deno.mkdir(".damper", { recursive: true });
 * await using log = new HashChainAuditLog({ path: ".damper/audit.jsonl" });
 * const call = { actorId: "u-1", tenantId: "acme", tool: "export_report", requestedScopes: [] };
 * await log.append({ ...call, decision: "allow", outcome: "success" });
 * assertEquals(await log.verify(), { valid: true });
 * ```
 */
export class HashChainAuditLog extends AuditLog {
  /**
   * Creates the log. The file is opened on first use.
   *
   * @param options The file's path, and optionally an HMAC key and a deadline.
   */
  constructor(options: HashChainAuditLogOptions) {
    is.parseOptions("HashChainAuditLog", is.fields(TIMED, { path: is.text }), options);
    super(new FileDriver(Keyring.of(options), options.path, options.deadlineMs));
  }
}

/**
 * An audit log in Deno KV or Postgres. Any number of processes can append to it at once.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { KvAuditLog } from "@damper/damper/audit";
 *
 * await using log = new KvAuditLog({ kv: ":memory:", hmacKey: "a long random secret" });
 * const call = { actorId: "u-1", tenantId: "acme", tool: "export_report", requestedScopes: [] };
 * await log.append({ ...call, decision: "allow", outcome: "success" });
 * assertEquals(await log.verify(), { valid: true });
 * ```
 */
export class KvAuditLog extends AuditLog {
  readonly #database: Database;

  /**
   * Creates the log. The database is opened on first use.
   *
   * @param options The database, the chain's name, an HMAC key and a deadline. All are optional.
   */
  constructor(options: KvAuditLogOptions = {}) {
    is.parseOptions("KvAuditLog", is.fields({ ...TIMED, kv: KV_SOURCE, chain: is.text }), options);
    const [keyring, chain] = [Keyring.of(options), options.chain ?? "default"];
    const database = appDatabase(options, keyring, chain);
    super(new KvDriver(database, keyring, chain));
    this.#database = database;
  }

  /**
   * Finishes the pending appends, and closes the database unless it was passed in already open.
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
  override async close(): Promise<void> {
    await super.close();
    await this.#database.close();
    // Close the log again, to wait for the listeners of the last entries.
    await super.close();
  }
}

/** Makes the database of the app whose default chain is `chain`. Its state is upgraded before first use. */
export function appDatabase(
  { kv, deadlineMs }: Pick<KvAuditLogOptions, "kv" | "deadlineMs">,
  keyring: Keyring,
  chain: string,
): Database {
  const upgradeState: Upgrade = (connection) => upgrade(connection, TABLES, keyring, chain);
  return new Database(kv, keyring.secrets(), deadlineMs, upgradeState);
}
