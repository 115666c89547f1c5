// Creates the table before the first write, and distinguishes configuration errors from outages.
import { GovernanceConfigError } from "../../errors.ts";
import { errorCode, errorMessage } from "../../values/thrown.ts";
import type { Query } from "./client.ts";
import type { Placement } from "./placement.ts";
import { identifier, literal, setUpSql } from "./schema.ts";

/** The error codes for a missing privilege, and for a read-only server. */
const MAY_NOT_CREATE = ["42501", "25006"];
/** The error codes for a wrong password, a missing database, and a bad certificate. */
const MISTAKE_CODE = /^(?:28|3D000$)|CERT|UNABLE_TO_VERIFY/;
const MISTAKE_MESSAGES = [
  /^(?:SASL|Invalid URL)|support SSL|certificate|sslmode=/,
  // A certificate's file cannot be read. A missing socket is an outage, and starts with "connect".
  /^(?:ENOENT|EACCES|EISDIR|ENOTDIR):/,
  // A pooler has one code for refused logins and for outages, so only its words tell them apart.
  /authentication failed|^no such (?:database|user)|^login rejected|^SSL required/,
  /^unsupported startup parameter|Tenant or user not found/,
];

const printed = new Set<string>();

/**
 * Creates the table and the function, or updates the function. If the role lacks the privilege,
 * this prints the SQL for an administrator, and throws unless the existing function can commit.
 */
export async function setUp(query: Query, { schema, comment, table }: Placement): Promise<void> {
  const sql = setUpSql(literal(schema), comment);
  try {
    // A stricter isolation would hide a table that another process created while this one waited.
    await query(`BEGIN ISOLATION LEVEL READ COMMITTED; ${sql} COMMIT`);
  } catch (error) {
    if (!MAY_NOT_CREATE.includes(String(errorCode(error)))) throw error;
    const [[role]] = await query("SELECT quote_ident(current_user)");
    const grants = Object.values(rights(schema)).map((right) => `GRANT ${right} TO ${role};`);
    const task = table ? "update its function and its grants" : "create its table";
    const problem = `Postgres does not let Damper ${task} (${errorMessage(error)}).`;
    // The SQL is printed separately, because an error's message is often cut to one line.
    const advice = `Damper: ${problem} Ask a database administrator to run this:\n\n${sql}\n\n${
      grants.join("\n")
    }\n`;
    if (!printed.has(advice)) console.error(advice);
    printed.add(advice);
    if (table?.commitsBy) return;
    throw new GovernanceConfigError(
      `${problem} Ask a database administrator to run the SQL that Damper printed.`,
    );
  }
}

/** All the rights that an app's role needs. */
function rights(schema: string): Record<"schema" | "table" | "commit", string> {
  const name = identifier(schema);
  return {
    schema: `USAGE ON SCHEMA ${name}`,
    table: `SELECT, INSERT, UPDATE, DELETE ON ${name}.damper_kv`,
    commit: `EXECUTE ON FUNCTION ${name}.damper_commit`,
  };
}

/**
 * Turns an error on opening into a configuration error, if it is one. Later the same errors can be
 * temporary, as during a password rotation, so they are retried.
 */
export function explainOpening(error: Error): never {
  const isMistake = MISTAKE_CODE.test(`${errorCode(error)}`) ||
    MISTAKE_MESSAGES.some((pattern) => pattern.test(error.message));
  throw isMistake ? new GovernanceConfigError(`Cannot open Postgres: ${error.message}.`) : error;
}

/**
 * Turns a missing privilege, which no retry can fix, into an error that names the grant to make.
 */
export function explainDenial(error: unknown, schema: string): never {
  if (errorCode(error) !== "42501") throw error;
  const message = errorMessage(error);
  // The server's language varies, but the object's name is always there.
  const object = message.includes("damper_commit")
    ? "commit"
    : message.includes("damper_kv")
    ? "table"
    : "schema";
  throw new GovernanceConfigError(`Postgres says: ${message}. Grant ${rights(schema)[object]}.`);
}
