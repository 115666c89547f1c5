// The three logs that an application can make.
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
  /** Chains with HMAC-SHA256 in place of SHA-256. */
  hmacKey?: HmacKey;
}

/** Options of {@linkcode HashChainAuditLog}. */
export interface HashChainAuditLogOptions extends InMemoryAuditLogOptions {
  /** The JSONL file. The first append creates it, for its owner alone. */
  path: string;
  /**
   * How long an append may wait.
   * @default {10000}
   */
  deadlineMs?: number;
}

/** Options of {@linkcode KvAuditLog}. */
export interface KvAuditLogOptions extends Omit<HashChainAuditLogOptions, "path"> {
  /** The database. By default the one that `govern()` uses. */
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

/** A chain that lasts as long as the process: for tests. */
export class InMemoryAuditLog extends AuditLog {
  /** Makes an empty log. */
  constructor(options: InMemoryAuditLogOptions = {}) {
    is.parseOptions("InMemoryAuditLog", is.fields(KEY), options);
    super(new MemoryDriver(Keyring.of(options)));
  }
}

/** A chain in a JSONL file, synced before an append returns, and locked against other processes. */
export class HashChainAuditLog extends AuditLog {
  /** Opens nothing until first use. */
  constructor(options: HashChainAuditLogOptions) {
    is.parseOptions("HashChainAuditLog", is.fields(TIMED, { path: is.text }), options);
    super(new FileDriver(Keyring.of(options), options.path, options.deadlineMs));
  }
}

/**
 * A chain in Deno KV, which any number of isolates can append to.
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

  /** Opens nothing until first use. */
  constructor(options: KvAuditLogOptions = {}) {
    is.parseOptions("KvAuditLog", is.fields({ ...TIMED, kv: KV_SOURCE, chain: is.text }), options);
    const [keyring, chain] = [Keyring.of(options), options.chain ?? "default"];
    const database = appDatabase(options, keyring, chain);
    super(new KvDriver(database, keyring, chain));
    this.#database = database;
  }

  /** Finishes the appends that wait, and closes the database unless it was passed in open. */
  override async close(): Promise<void> {
    await super.close();
    await this.#database.close();
    // Again, for the listeners of the last entries.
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
