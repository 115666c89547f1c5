import { GovernanceConfigError } from "../errors.ts";
import { errorMessage } from "../values/thrown.ts";
import { exists } from "./files.ts";
import { backOff } from "./time.ts";

const TIMEOUT_MS = 60_000;

/**
 * Overwrites every free page with zeros, and rewrites every row. The file grows by one copy of the
 * data.
 */
const SCRUB = `
  PRAGMA secure_delete = ON;
  BEGIN IMMEDIATE;
  CREATE TABLE damper_filler (zeros);
  WITH RECURSIVE pages(n) AS (SELECT freelist_count FROM pragma_freelist_count UNION ALL SELECT n - 1 FROM pages WHERE n > 0)
    INSERT INTO damper_filler SELECT zeroblob(page_size) FROM pages, pragma_page_size;
  DROP TABLE damper_filler;
  CREATE TABLE damper_copy AS SELECT * FROM kv;
  DELETE FROM kv;
  INSERT INTO kv SELECT * FROM damper_copy;
  DROP TABLE damper_copy;
  COMMIT`;

/**
 * Rewrites a database file, so that no deleted value can be read from it. Other processes may keep
 * running, and their writes wait. This process must not have the file open, because closing it here
 * would drop that connection's locks.
 *
 * @throws {GovernanceConfigError} If the file is not there, or stays busy for a minute.
 */
export async function compactFile(path: string): Promise<void> {
  if (!exists(path)) throw new GovernanceConfigError(`There is no file at ${path}.`);
  const { DatabaseSync } = await import("node:sqlite");
  const database = new DatabaseSync(path);
  try {
    database.exec(`PRAGMA busy_timeout = ${TIMEOUT_MS}`);
    try {
      database.exec("VACUUM");
    } catch (error) {
      // VACUUM makes a copy, which Deno allows only under --allow-all, and Deno 2.5 never allows.
      if (!/attached databases/.test(errorMessage(error))) throw error;
      database.exec(SCRUB);
    }
    database.exec("PRAGMA busy_timeout = 200");
    // The write-ahead log holds the old pages until it is truncated.
    const checkpoint = database.prepare("PRAGMA wal_checkpoint(TRUNCATE)");
    for (let attempt = 1, end = performance.now() + TIMEOUT_MS; checkpoint.get()!.busy; attempt++) {
      if (performance.now() > end) {
        throw new GovernanceConfigError(`${path} stayed busy. Run \`damper compact\` again.`);
      }
      await backOff(attempt);
    }
  } finally {
    database.close();
  }
}
