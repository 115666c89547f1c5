/**
 * Postgres as Damper's database, through the application's own pool.
 *
 * @module
 */
import { GovernanceConfigError } from "../../errors.ts";
import type { StoreSource } from "../../runtime/kv.ts";
import type { Pool } from "./client.ts";
import { openPostgres } from "./store.ts";

export type { Pool } from "./client.ts";
export type { StoreSource } from "../../runtime/kv.ts";
export { SCHEMA } from "./schema.ts";

/**
 * A value for the option `kv`. Damper takes a connection for each request, and leaves the pool open.
 *
 * @param pool A `Pool` of the package `pg`.
 * @throws {GovernanceConfigError} If it is anything else, such as a single client.
 */
export function postgres(pool: Pool): StoreSource {
  if (typeof pool?.connect !== "function" || !("totalCount" in pool)) {
    throw new GovernanceConfigError("postgres takes a Pool of the package pg.");
  }
  return { openStore: () => openPostgres(pool) };
}
