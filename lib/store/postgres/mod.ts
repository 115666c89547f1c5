/**
 * Postgres as Damper's database, through the application's own pool.
 *
 * @module
 */
import { GovernanceConfigError } from "../../errors.ts";
import type { StoreSource } from "../../runtime/kv.ts";
import type { Pool } from "./client.ts";
import { checkSchemaName } from "./placement.ts";
import { openPostgres } from "./store.ts";

export type { Pool } from "./client.ts";
export type { StoreSource } from "../../runtime/kv.ts";
export { SCHEMA } from "./schema.ts";

/** The options of {@linkcode postgres}. */
export interface PostgresOptions {
  /**
   * The schema of Damper's table, which is created if it is missing. The default is the first schema of
   * the `search_path` that a connection starts with.
   */
  schema?: string;
}

/**
 * A value for the option `kv`. Damper takes a connection for each request, and leaves the pool open.
 *
 * @param pool A `Pool` of the package `pg`.
 * @param options Where in the database Damper keeps its table.
 * @throws {GovernanceConfigError} If `pool` is anything else, such as a single client.
 */
export function postgres(pool: Pool, options: PostgresOptions = {}): StoreSource {
  if (typeof pool?.connect !== "function" || !("totalCount" in pool)) {
    throw new GovernanceConfigError("postgres takes a Pool of the package pg.");
  }
  if (Object(options) !== options || Object.keys(options).some((name) => name !== "schema")) {
    throw new GovernanceConfigError('The only option of postgres is { schema: "NAME" }.');
  }
  const { schema } = options;
  checkSchemaName(schema);
  return { openStore: () => openPostgres(pool, { schema, isAppPool: true }) };
}
