// Postgres as a store. Everything above `get`, `list` and `commit` is the same as for Deno KV.
import { Buffer } from "node:buffer";
import { loadPg } from "../../runtime/packages.ts";
import { errorCode } from "../../values/thrown.ts";
import type { Commit, Item, Key, Store } from "../store.ts";
import { Client, type Pool } from "./client.ts";
import { byteaArray, decodeKey, encodeKey } from "./encoding.ts";
import { batchLists } from "./list_batcher.ts";
import { checkSchemaName, type Choice, findPlacement } from "./placement.ts";
import { identifier, literal, WRONG_ISOLATION } from "./schema.ts";
import { explainDenial, explainOpening, setUp } from "./set_up.ts";

/** Every column is text, which reads the same from a pool that asks for binary results. */
const COLUMNS = "encode(key, 'hex'), encode(value, 'base64'), version::text";
/** Makes each commit durable, even if the application has turned `synchronous_commit` off. */
const DURABLY = `CASE WHEN current_setting('synchronous_commit') = 'off'
  THEN set_config('synchronous_commit', 'on', true) END`;
/** Each checked KV key takes a lock, and a server has only a few thousand locks. */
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
  // If a KV key is written twice, the last write counts.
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

/** Opens a store on a pool, which it leaves open. Nothing is created until the first commit. */
export async function openPostgres(
  pool: Pool,
  choice: Choice,
  onClose?: () => void,
): Promise<Store> {
  const client = new Client(pool);
  const close = (): void => (client.close(), onClose?.());
  let placement = await findPlacement(client.query, choice)
    .catch((error) => (close(), explainOpening(error)));
  /** The statement that calls `damper_commit`. It is set once that function exists. */
  let commitSql: string | undefined;
  /**
   * Set if the database's default isolation is stricter than READ COMMITTED. Each commit then needs
   * its own `BEGIN`.
   */
  let needsBegin = false;

  /**
   * Looks for the table again, as another process may have created it. Once a table is found, its
   * schema is kept.
   */
  async function refresh(): Promise<void> {
    const found = await findPlacement(client.query, choice);
    if (!placement.table || (found.table && found.schema === placement.schema)) placement = found;
  }

  async function prepareCommit(): Promise<string> {
    if (placement.table?.commitsBy !== "schema") await refresh();
    if (placement.table?.commitsBy !== "schema") {
      await setUp(client.query, placement);
      await refresh();
    }
    const schema = identifier(placement.schema);
    const call = `SELECT ${schema}.damper_commit($1, $2, $3, $4, $5, $6, $7)::text, ${DURABLY}`;
    if (placement.table?.commitsBy === "schema") return call;
    // This role may not update the old function, which finds the table by `search_path`. So set
    // that path.
    return `${call} FROM set_config('search_path', ${literal(`${schema}, pg_temp`)}, true)`;
  }

  async function read(select: (table: string) => string, values: unknown[]): Promise<string[][]> {
    if (!placement.table) await refresh();
    const { schema, table } = placement;
    if (!table) return [];
    return await client.query(
      select(`${identifier(schema)}.damper_kv`),
      values,
    )
      .catch((error) => explainDenial(error, schema));
  }

  const toItem = (key: Key, row: string[] | undefined): Item =>
    row ? { key, value: Buffer.from(row[1], "base64"), version: row[2] } : { key, version: null };

  const toListed = (row: string[]): Item => toItem(decodeKey(Buffer.from(row[0], "hex")), row);

  /** The last two keys of a range, which is how the end of a chain is read. */
  const lastTwo = batchLists(async (ranges) => {
    const rows = await read(
      (table) =>
        `SELECT ${COLUMNS}, (n - 1)::text
        FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY AS r (low, high, n), LATERAL (
          SELECT * FROM ${table} WHERE key >= low AND key < high ORDER BY key DESC LIMIT 2
        ) AS found ORDER BY n, key DESC`,
      (["start", "end"] as const).map((side) =>
        byteaArray(ranges.map((range) => encodeKey(range[side])))
      ),
    );
    const pages = ranges.map((): Item[] => []);
    for (const row of rows) pages[Number(row[3])].push(toListed(row));
    return pages;
  });

  async function commit(change: Commit): Promise<string | undefined> {
    const sql = commitSql ??= await prepareCommit();
    const version = crypto.randomUUID();
    const values = commitValues(change, version);
    try {
      const [[isStored]] = await client.withConnection(async (query) => {
        if (!needsBegin) return await query(sql, values);
        await query(
          "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 5000",
        );
        const rows = await query(sql, values);
        await query("COMMIT");
        return rows;
      });
      return isStored === "true" ? version : undefined;
    } catch (error) {
      if (errorCode(error) !== WRONG_ISOLATION) return explainDenial(error, placement.schema);
      needsBegin = true;
      return await commit(change);
    }
  }

  return {
    maxChecks: MAX_CHECKS,
    async get(keys) {
      const encoded = keys.map(encodeKey);
      const rows = await read((table) => `SELECT ${COLUMNS} FROM ${table} WHERE key = ANY ($1)`, [
        byteaArray(encoded),
      ]);
      const found = new Map(rows.map((row) => [row[0], row]));
      return keys.map((key, i) => toItem(key, found.get(encoded[i].toString("hex"))));
    },
    async list({ start, end }, limit, reverse) {
      if (reverse && limit === 2) return await lastTwo({ start, end });
      // If the planner sees the limit and underestimates the range, it sorts the whole range for
      // each page. Hiding the limit in a subquery makes it walk the index.
      const rows = await read(
        (table) =>
          `SELECT ${COLUMNS} FROM ${table} WHERE key >= $1 AND key < $2
          ORDER BY key ${reverse ? "DESC" : ""} LIMIT (SELECT $3::int)`,
        [encodeKey(start), encodeKey(end), limit],
      );
      return rows.map(toListed);
    },
    commit,
    abort: () => client.abort(),
    close,
  };
}

/** Opens a store on a new pool, which it closes when the store is closed. */
export async function connectPostgres(url: string): Promise<Store> {
  const parameters = new URLSearchParams(/\?([^#]*)/.exec(url)?.[1]);
  const schema = parameters.getAll("schema").at(-1);
  checkSchemaName(schema);
  // To libpq, `sslrootcert=system` means full verification against the system's certificate
  // authorities, but pg would read it as a file name.
  const connectionString = parameters.get("sslrootcert") === "system"
    ? `${url}&sslrootcert=&sslmode=verify-full`
    : url;
  const { default: pg } = await loadPg<
    { default: { Pool: new (options: object) => Pool & { end(): Promise<void> } } }
  >();
  const pool = new pg.Pool({
    connectionString,
    fallback_application_name: "damper",
    max: 10,
    connectionTimeoutMillis: 10_000,
    keepAlive: true,
    allowExitOnIdle: true,
  });
  pool.on("error", () => {});
  return await openPostgres(
    pool,
    { schema, isAppPool: false },
    () => void pool.end().catch(() => {}),
  );
}
