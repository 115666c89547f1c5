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
 * Uses Postgres as Damper's database. Pass the result as the `kv` option. Damper borrows a
 * connection for each query, and never closes the pool.
 *
 * @param pool A `Pool` of the package `pg`.
 * @param options Where in the database Damper keeps its table.
 * @throws {GovernanceConfigError} If `pool` is anything else, such as a single client.
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { Pool } from "pg";
 * import { govern } from "@damper/damper";
 * import { postgres } from "@damper/damper/postgres";
 *
 * const pool = new Pool({ connectionString: Deno.env.get("DATABASE_URL") });
 * const gov = govern({ kv: postgres(pool, { schema: "damper" }) });
 *
 * // Damper does not connect until the first call.
 * assertEquals(pool.totalCount, 0);
 * await gov.close();
 * await pool.end();
 * ```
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
