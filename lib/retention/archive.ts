// Takes a chain that has been recovered out of the database. Nothing can be appended to a broken chain,
// so this is the only way to be rid of what it holds. The file is durable first, then the record.
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { directoryKeys } from "../audit/directory.ts";
import { upkeep } from "../audit/entry.ts";
import type { KvDriver } from "../audit/kv_driver.ts";
import { ARCHIVED_HEAD } from "../audit/kv_layout.ts";
import type { Ledger } from "../audit/ledger.ts";
import { internals } from "../audit/log.ts";
import { RECOVER_TOOL } from "../audit/recover.ts";
import { AuditUnavailableError } from "../errors.ts";
import { writeNewFile } from "../runtime/files.ts";
import type { Item } from "../store/store.ts";
import { dropDerived } from "./erase.ts";

/** Moves every entry of `old` to a new file, and records that on `next`. If it dies, it can be run again. */
export async function archiveChain(
  old: Ledger,
  next: Ledger,
  by: string,
  path: string,
): Promise<void> {
  const { layout, database, name } = internals(old.log).driver as KvDriver;
  const { connection } = database;
  const key = layout.key("head");
  const readHead = async (): Promise<Item> =>
    (await connection.retry((store) => store.get([key])))[0];

  const { version } = await readHead();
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
  await next.log.append({ ...upkeep(RECOVER_TOOL, args), actorId: by });

  // With this head the chain takes no entry, so none is deleted that the file lacks.
  const value = Buffer.from(ARCHIVED_HEAD);
  await connection.retry((store) =>
    store.commit({ checks: [{ key, version }], writes: [{ key, value }] })
  );
  if (!value.equals((await readHead()).value ?? new Uint8Array())) {
    throw new AuditUnavailableError(
      `The chain "${name}" is still being written to, and stays. Move every process off it first.`,
    );
  }
  for await (const page of connection.pages(layout.range(0, Infinity))) {
    await database.deleteItems(page);
  }
  await dropDerived(old);
  for await (const keys of old.member ? directoryKeys(connection, name) : []) {
    await connection.write(keys.map((key) => ({ key })));
  }
}
