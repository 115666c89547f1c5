// Moves a recovered chain out of the database, into a file. A broken chain cannot take an erasure
// record, so this is the only way to remove its data. The file is written first, then the entry
// that records the move.
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { appendUnderLock, databaseLog } from "../audit/database_log.ts";
import { upkeep } from "../audit/entry.ts";
import { ARCHIVED_HEAD } from "../audit/kv_layout.ts";
import type { Ledger } from "../audit/ledger.ts";
import { AuditUnavailableError } from "../errors.ts";
import { writeNewFile } from "../runtime/files.ts";
import { addressOf } from "../store/address.ts";
import { deleteItems } from "../store/bulk.ts";
import type { MaintenanceLock } from "../store/maintenance_lock.ts";
import type { Table } from "../store/table.ts";
import { RECOVER_TOOL } from "./successor.ts";

/**
 * Moves every entry of `old` to a new file, and records that in `next`. After a crash, it can be
 * run again.
 */
export async function archiveChain(
  tables: readonly Table[],
  lock: MaintenanceLock,
  old: Ledger,
  next: Ledger,
  by: string,
  path: string,
): Promise<void> {
  const { layout, database, chain: name } = databaseLog(old.log);
  const { connection } = database;
  const key = layout.key("head");

  const { version } = await connection.get(key);
  const digest = createHash("sha256");
  let count = 0;
  await writeNewFile(path, async (write) => {
    for await (const page of old.log.rows(0, Infinity)) {
      const lines = page.map(({ text }) => `${text ?? "null"}\n`).join("");
      write(lines);
      digest.update(lines);
      count += page.length;
    }
  });
  const args = { archived: name, count, sha256: digest.digest("hex") };
  await appendUnderLock(next.log, lock, { ...upkeep(RECOVER_TOOL, args), actorId: by });

  // This head stops all appends, so no entry can be deleted that is missing from the file.
  const value = Buffer.from(ARCHIVED_HEAD);
  await lock.write([{ key, value }], [{ key, version }]);
  if (!value.equals((await connection.get(key)).value ?? new Uint8Array())) {
    throw new AuditUnavailableError(
      `The chain "${name}" is still being written to, so it was not removed. Switch every process to the new chain first.`,
    );
  }
  for await (const page of connection.pages(layout.range(0, Infinity))) {
    await deleteItems(lock, page);
  }
  for (const table of tables.filter(({ key }) => key.includes("chain"))) {
    for await (const page of connection.pages(table.range())) {
      await deleteItems(lock, page.filter((item) => table.keyOf(addressOf(item)).chain === name));
    }
  }
}
