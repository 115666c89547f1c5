// Decides which schema holds an app's table. It only reads the catalog, and creates nothing.
import { Buffer } from "node:buffer";
import { GovernanceConfigError } from "../../errors.ts";
import type { Query } from "./client.ts";
import { identifier, TABLE_COMMENT } from "./schema.ts";

/** What the app said about its schema. */
export interface Choice {
  /** The option `schema`, or the URL's parameter. */
  schema?: string;
  /** Whether the pool is the app's own, on which the app may run `SET search_path`. */
  isAppPool: boolean;
}

/** Where an app's table is, or will be. */
export interface Placement {
  schema: string;
  /** The comment for a new table. It records the `search_path` that led there. */
  comment: string;
  /** Absent until the table has been created. */
  table?: FoundTable;
}

interface FoundTable {
  schema: string;
  comment: string | null;
  /** Whether this login could have used it. */
  isAccessible: boolean;
  /** Whether the table has data, but no comment which shows that Damper chose its schema. */
  isUnclaimed: boolean;
  /** How `damper_commit` finds the table. It is `null` if no function leads to this table. */
  commitsBy: "schema" | "search_path" | null;
}

interface Catalog {
  /** The `search_path` that the connection started with, which `SET` does not change. */
  path: string;
  login: string;
  /** The first schema of the session's present `search_path`. */
  current: string | null;
  schemas: string[] | null;
  tables: FoundTable[] | null;
}

const CATALOG = `SELECT json_build_object(
  'path', (SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'search_path'),
  'login', session_user,
  'current', current_schema(),
  'schemas', (SELECT json_agg(nspname) FROM pg_catalog.pg_namespace
    WHERE has_schema_privilege(session_user, oid, 'USAGE')),
  'tables', (SELECT json_agg(json_build_object(
    'schema', nspname,
    'comment', comment,
    'isAccessible',
      has_table_privilege(t.oid, 'SELECT') OR pg_has_role(session_user, relowner, 'MEMBER'),
    'isUnclaimed',
      CASE WHEN comment LIKE '${TABLE_COMMENT}%' THEN false ELSE pg_relation_size(t.oid) > 0 END,
    'commitsBy', (SELECT max(CASE
      WHEN strpos(prosrc, format(' INTO %I.damper_kv ', nspname)) > 0 THEN 'schema'
      WHEN strpos(prosrc, ' INTO damper_kv ') > 0 THEN 'search_path' END)
      FROM pg_catalog.pg_proc WHERE proname = 'damper_commit' AND pronamespace = n.oid)
  ) ORDER BY nspname)
  FROM pg_catalog.pg_class t JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace,
    obj_description(t.oid, 'pg_class') AS comment
  WHERE relname = 'damper_kv' AND relkind IN ('r', 'p') AND relpersistence <> 't')
)::text`;

/** @throws {GovernanceConfigError} If Postgres would refuse the name, or silently shorten it. */
export function checkSchemaName(name: unknown): void {
  if (name === undefined) return;
  if (typeof name === "string" && /^(?!pg_)[^\0]+$/.test(name) && Buffer.byteLength(name) < 64) {
    return;
  }
  throw new GovernanceConfigError(
    'The Postgres schema must be a name of 1 to 63 bytes that does not start with "pg_".',
  );
}

/** @throws {GovernanceConfigError} If the app may have been using a table in another schema. */
export async function findPlacement(query: Query, choice: Choice): Promise<Placement> {
  const catalog: Catalog = JSON.parse((await query(CATALOG))[0][0]);
  const tables = catalog.tables ?? [];
  const tableIn = (name?: string): FoundTable | undefined =>
    tables.find(({ schema }) => schema === name);
  const path = parsePath(catalog);
  const comment = `${TABLE_COMMENT} for the search_path ${path.map(identifier).join(", ")}`;
  // An app stays with the table that it created, also after a schema earlier in its path appears.
  const home = path.find((name) => tableIn(name)?.comment === comment) ??
    path.find((name) => catalog.schemas?.includes(name));
  const unclaimed = tables.filter((table) => table.isUnclaimed && table.isAccessible);

  if (choice.schema !== undefined) {
    const { schema } = choice;
    const table = tableIn(schema);
    const used = unclaimed.find((other) => other.schema === home);
    // Prisma's URLs have `?schema=` too, so a URL may have had it while the app used another table.
    if (used && !table && !choice.isAppPool) {
      throw new GovernanceConfigError(
        `The URL names the schema ${identifier(schema)}, which has no table of Damper's, but ` +
          `${identifier(used.schema)} has one in use. To keep that one, name its schema in the ` +
          "URL. To start a separate one, put the new schema first in the connection's " +
          "search_path, or run SCHEMA in it.",
      );
    }
    return { schema, comment: TABLE_COMMENT, table };
  }

  // The app's pool runs the same `SET search_path` on every connection, and created the only table.
  const isOnly = choice.isAppPool && tables.length === 1 &&
    unclaimed[0]?.schema === catalog.current;
  const schema = isOnly ? unclaimed[0].schema : home;
  const table = tableIn(schema);
  const others = unclaimed.filter((other) => other !== table);
  const isSettled = !choice.isAppPool && (table?.isUnclaimed || table?.comment);
  const how = choice.isAppPool ? 'postgres(pool, { schema: "NAME" })' : "?schema=NAME in the URL";
  if (others.length && !isSettled) {
    throw new GovernanceConfigError(
      "It is not clear which table this app uses. damper_kv has data in " +
        `${unclaimed.map(({ schema }) => identifier(schema)).join(" and ")}. ` +
        `Choose the app's schema with ${how}.`,
    );
  }
  if (schema === undefined) {
    throw new GovernanceConfigError(
      `The search_path has no schema that this role can use. Choose one with ${how}.`,
    );
  }
  return { schema, comment, table };
}

/** Splits a `search_path` into names as Postgres does, with `$user` as the role that logged in. */
function parsePath({ path, login }: Catalog): string[] {
  return Array.from(path.matchAll(/"((?:[^"]|"")*)"|[^\s,]+/g), ([bare, quoted]) => {
    const name = quoted?.replaceAll('""', '"') ?? bare.replace(/[A-Z]/g, (c) => c.toLowerCase());
    return name === "$user" ? login : name;
  });
}
