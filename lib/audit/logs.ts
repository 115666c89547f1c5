// The three logs that an application can make.
import * as v from "valibot";
import type { KvSource } from "../runtime/kv.ts";
import { Database } from "../store/database.ts";
import * as is from "../values/options.ts";
import { Appender } from "./appender.ts";
import { findHomes, listMembers } from "./directory.ts";
import { FileDriver } from "./file_driver.ts";
import { type HmacKey, Keyring } from "./keyring.ts";
import { KvDriver } from "./kv_driver.ts";
import { KvLayout, listChains } from "./kv_layout.ts";
import { AuditLog, internals } from "./log.ts";
import { memoryDriver } from "./memory_driver.ts";
import { adoptRecords } from "./ownership.ts";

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
    const appender = new Appender(Keyring.of(options));
    super(appender, memoryDriver(appender));
  }
}

/** A chain in a JSONL file, synced before an append returns, and locked against other processes. */
export class HashChainAuditLog extends AuditLog {
  /** Opens nothing until first use. */
  constructor(options: HashChainAuditLogOptions) {
    is.parseOptions("HashChainAuditLog", is.fields(TIMED, { path: is.text }), options);
    const appender = new Appender(Keyring.of(options));
    super(appender, new FileDriver(appender, options.path, options.deadlineMs), {
      path: options.path,
    });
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
  /**
   * Opens nothing until first use.
   * @param shared A database that is open already, and that its opener will close.
   */
  constructor(options: KvAuditLogOptions = {}, shared?: Database) {
    is.parseOptions("KvAuditLog", is.fields({ ...TIMED, kv: KV_SOURCE, chain: is.text }), options);
    const { kv, chain = "default", deadlineMs } = options;
    const appender = new Appender(Keyring.of(options), chain);
    const database = shared ?? new Database(kv, appender.keyring.secrets(), deadlineMs);
    super(appender, new KvDriver(appender, database, chain), {
      chain,
      onClose: shared ? undefined : () => database.close(),
    });
    internals(this).encryptState = () => adoptRecords(database, this, chain);
  }
}

/** The log that records who was shown the payloads of `log`. It works while `log` is broken. */
export function accessLog(log: AuditLog): AuditLog {
  const beside = (name: string): string => name.replace(/(?:\.jsonl)?$/, ".access$&");
  const { appender: { keyring }, driver } = internals(log);
  return log.chain === undefined
    ? new HashChainAuditLog({ path: beside(log.path!), ...keyring.option() })
    : new KvAuditLog(
      { chain: beside(log.chain), ...keyring.option() },
      (driver as KvDriver).database,
    );
}

/** One of a database's chains. */
export interface ListedChain {
  /** Its log. */
  log: AuditLog;
  /** If it is a tenant's, the default chain whose state it shares. */
  home?: string;
}

/** Every chain in the database of a KV log, under that log's key. One whose entries are all gone is among them, unless it is archived. */
export async function* allChains(log: AuditLog): AsyncGenerator<ListedChain> {
  const { appender: { keyring }, driver } = internals(log);
  const { database } = driver as KvDriver;
  const homes = await findHomes(database.connection);
  const names = new Set([
    ...homes.keys(),
    ...await Array.fromAsync(listChains(database.connection)),
  ]);
  for (const chain of [...names].sort()) {
    if (!homes.has(chain) && await new KvLayout(database.connection, chain).isArchived()) continue;
    yield { log: new KvAuditLog({ chain, ...keyring.option() }, database), home: homes.get(chain) };
  }
}

/** The tenants' chains that share the state of a default chain, under that log's key. */
export async function* ownChains(log: AuditLog): AsyncGenerator<ListedChain> {
  const { appender: { keyring }, driver } = internals(log);
  if (!(driver instanceof KvDriver)) return;
  const { database, name: home } = driver;
  for await (const chain of listMembers(database.connection, home)) {
    yield { log: new KvAuditLog({ chain, ...keyring.option() }, database), home };
  }
}

/** If a KV log is a tenant's, the default chain whose state it shares. */
export async function homeChain(log: AuditLog): Promise<string | undefined> {
  const { database, name } = internals(log).driver as KvDriver;
  return (await findHomes(database.connection, name)).get(name);
}
