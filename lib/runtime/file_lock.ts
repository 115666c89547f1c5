import { chmodSync, realpathSync } from "node:fs";
import { exists } from "./files.ts";
import { isLocked } from "./kv.ts";
import { backOff } from "./time.ts";

/**
 * Runs `work` under a lock on `path` that holds across Deno and Node processes, and that ends when
 * its process does. Node has no `flock`, so it is SQLite's lock on an empty file, `<path>.lock`.
 */
export async function withLock<T>(
  path: string,
  mode: "shared" | "exclusive",
  timeoutMs: number,
  work: () => T | Promise<T>,
): Promise<T> {
  const lockPath = `${realpathSync(path)}.lock`;
  const isNew = !exists(lockPath);
  const readOnly = mode === "shared";
  // No writer has created the lock file yet, and a reader must not create files.
  if (isNew && readOnly) return await work();
  const { DatabaseSync } = await import("node:sqlite");
  const lock = new DatabaseSync(lockPath, { readOnly });
  try {
    if (isNew) chmodSync(lockPath, 0o600);
    // Otherwise Deno 2.5 would block the whole process while it waits for the lock.
    lock.exec("PRAGMA busy_timeout = 0");
    for (let attempt = 1, end = performance.now() + timeoutMs;; attempt++) {
      try {
        lock.exec(readOnly ? "SAVEPOINT s; PRAGMA user_version" : EXCLUSIVE);
        break;
      } catch (error) {
        if (!isLocked(error) || performance.now() > end) throw error;
        await backOff(attempt, 10);
      }
    }
    return await work();
  } finally {
    lock.close();
  }
}

const EXCLUSIVE = "PRAGMA journal_mode = MEMORY; BEGIN EXCLUSIVE";
