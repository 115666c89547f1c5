// Postgres as a store. Everything above `get`, `list` and `commit` is the same as for Deno KV.
import { Buffer } from "node:buffer";
import { GovernanceConfigError } from "../../errors.ts";
import { deno } from "../../runtime/environment.ts";
import { loadPackage } from "../../runtime/packages.ts";
import { errorCode } from "../../values/thrown.ts";
import type { Commit, Item, Key, Store } from "../store.ts";
import { Client, type Pool } from "./client.ts";
import { byteaArray, decodeKey, encodeKey } from "./encoding.ts";
import { SCHEMA, WRONG_ISOLATION } from "./schema.ts";

const SELECT = "SELECT encode(key, 'hex'), encode(value, 'base64'), version FROM damper_kv";
/** An answered commit is on disk, also where the application's own are not. */
const COMMIT = `SELECT damper_commit($1, $2, $3, $4, $5, $6, $7), CASE
  WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`;
const IS_READY =
  "SELECT to_regclass('damper_kv') IS NOT NULL AND to_regproc('damper_commit') IS NOT NULL";
/** No right to create, no schema to create in, and a server that only reads. */
const MAY_NOT_CREATE = ["42501", "3F000", "25006"];
/** Each checked key takes a lock, and a server has some thousands of them. */
const MAX_CHECKS = 400;

/** A chain's keys share one lock, as they are always written together. So do a value's chunks. */
function lockId([root, second, third]: Key): number {
  const name = root === "damper.db" ? `${second}${third}` : `${second}`;
  // FNV-1a, cut to 30 bits. Keys that collide only wait for each other.
  let hash = 0x811c9dc5;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  return hash >>> 2;
}

/** The arguments of `damper_commit`. */
function commitValues({ checks, writes }: Commit, version: string): unknown[] {
  const locks = new Map<number, number>();
  for (const { key } of checks) locks.set(lockId(key), 0);
  // Of two writes of one key, the last counts.
  const last = new Map<string, Commit["writes"][number]>();
  for (const write of writes) {
    locks.set(lockId(write.key), 1);
    last.set(JSON.stringify(write.key), write);
  }
  const sets = [...last.values()].filter(({ value }) => value);
  const keys = (all: { key: Key }[]): Buffer => byteaArray(all.map(({ key }) => encodeKey(key)));
  return [
    `{${Int32Array.from(locks, ([id, isWritten]) => 2 * id + isWritten).sort()}}`,
    keys(checks),
    `{${checks.map(({ version }) => version ?? "NULL")}}`,
    keys([...last.values()].filter(({ value }) => !value)),
    keys(sets),
    byteaArray(sets.map(({ value }) => value!)),
    version,
  ];
}

let hasPrintedSchema = false;

async function createSchema({ query }: Client): Promise<void> {
  const [[isReady]] = await query(IS_READY);
  if (isReady === "t") return;
  try {
    // Under a lock, since two processes may start together.
    await query(`SELECT pg_advisory_xact_lock(1145916754, -1); ${SCHEMA}`);
  } catch (error) {
    if ((await query(IS_READY))[0][0] === "t") return;
    if (!MAY_NOT_CREATE.includes(String(errorCode(error)))) throw error;
    const [[role]] = await query("SELECT quote_ident(current_user)");
    const sql = `${SCHEMA}\n\nGRANT SELECT, INSERT, UPDATE, DELETE ON damper_kv TO ${role};`;
    const problem = `Postgres does not let Damper create its table (${(error as Error).message}).`;
    // Apart from the error, which is often cut to a line.
    if (!hasPrintedSchema) console.error(`Damper: ${problem} Have this run:\n\n${sql}\n`);
    hasPrintedSchema = true;
    throw new GovernanceConfigError(`${problem} Have the SQL run that Damper printed.`);
  }
}

/** A store on a pool, which stays open. */
export async function openPostgres(pool: Pool, onClose?: () => void): Promise<Store> {
  const client = new Client(pool);
  const close = (): void => (client.close(), onClose?.());
  await createSchema(client).catch((error) => (close(), explainSetUp(error)));
  /** The database's default isolation is stricter, so each commit needs a transaction of its own. */
  let needsBegin = false;

  const read = (sql: string, values: unknown[]): Promise<string[][]> =>
    client.query(`${SELECT} ${sql}`, values).catch(explainDenial);
  const toItem = (key: Key, row: string[] | undefined): Item =>
    row ? { key, value: Buffer.from(row[1], "base64"), version: row[2] } : { key, version: null };

  async function commit(change: Commit): Promise<string | undefined> {
    const version = crypto.randomUUID();
    const values = commitValues(change, version);
    try {
      const [[isStored]] = await client.withConnection(async (query) => {
        if (!needsBegin) return await query(COMMIT, values);
        await query(
          "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 5000",
        );
        const rows = await query(COMMIT, values);
        await query("COMMIT");
        return rows;
      });
      return isStored === "t" ? version : undefined;
    } catch (error) {
      if (errorCode(error) !== WRONG_ISOLATION) return explainDenial(error);
      needsBegin = true;
      return await commit(change);
    }
  }

  return {
    maxChecks: MAX_CHECKS,
    async get(keys) {
      const encoded = keys.map(encodeKey);
      const rows = await read("WHERE key = ANY ($1)", [byteaArray(encoded)]);
      const found = new Map(rows.map((row) => [row[0], row]));
      return keys.map((key, i) => toItem(key, found.get(encoded[i].toString("hex"))));
    },
    async list({ start, end }, limit, reverse) {
      // With a limit that it can see and a range that it underrates, the planner sorts all of the range
      // for each page. A subquery has it walk the index.
      const rows = await read(
        `WHERE key >= $1 AND key < $2 ORDER BY key ${reverse ? "DESC" : ""} LIMIT (SELECT $3::int)`,
        [encodeKey(start), encodeKey(end), limit],
      );
      return rows.map((row) => toItem(decodeKey(Buffer.from(row[0], "hex")), row));
    },
    commit,
    abort: () => client.abort(),
    close,
  };
}

/** On opening, these are mistakes. Later they can pass, as in a rotation, so outcomes go on being tried. */
function explainSetUp(error: Error): never {
  // A wrong password, a database that does not exist, a certificate, TLS itself, and the URL.
  const isMistake = /^(?:28|3D000$)|CERT|UNABLE_TO_VERIFY/.test(`${errorCode(error)}`) ||
    /^(?:SASL|Invalid URL)|support SSL|certificate/.test(error.message);
  throw isMistake ? new GovernanceConfigError(`Cannot open Postgres: ${error.message}.`) : error;
}

/** Trying again gives no right that is missing. */
function explainDenial(error: unknown): never {
  if (errorCode(error) !== "42501") throw error;
  throw new GovernanceConfigError(
    `Postgres says: ${
      (error as Error).message
    }. Grant SELECT, INSERT, UPDATE and DELETE on damper_kv.`,
  );
}

/** A store on a pool of its own. */
export async function connectPostgres(connectionString: string): Promise<Store> {
  const { default: pg } = await loadPackage<
    { default: { Pool: new (options: object) => Pool & { end(): Promise<void> } } }
  >("A postgres:// URL needs the package pg. Install it.", "pg", ...deno ? ["npm:pg@^8"] : []);
  const pool = new pg.Pool({
    connectionString,
    fallback_application_name: "damper",
    max: 10,
    connectionTimeoutMillis: 10_000,
    keepAlive: true,
    allowExitOnIdle: true,
  });
  pool.on("error", () => {});
  return await openPostgres(pool, () => void pool.end().catch(() => {}));
}
