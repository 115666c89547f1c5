import { compactFile } from "../../runtime/compact.ts";
import { isFile, isPostgres } from "../../runtime/kv.ts";
import { type Command, misuse } from "../command.ts";
import { existingKv } from "../files.ts";
import { KV_FLAGS } from "../flags.ts";

const VACUUM = "VACUUM FULL on the table damper_kv, in Damper's schema";

/** Compacts the database if it is a file, and returns a line that says what is left to do. */
export async function compactIfFile(location: string | undefined): Promise<string> {
  if (isPostgres(location)) return `Postgres keeps the old rows until you run ${VACUUM}.`;
  if (!isFile(location)) {
    return "The database is hosted, so Damper cannot remove deleted data from its files or backups.";
  }
  await compactFile(location);
  return "The database file is compacted.";
}

export const compact: Command = {
  summary: "Rewrite the database file, so that nothing deleted can be read from it.",
  usage: "[flags]",
  flags: { kv: KV_FLAGS.kv },
  examples: ["damper compact"],
  async run(flags) {
    const kv = existingKv(flags);
    if (!isFile(kv)) {
      throw misuse(`Only a database file can be compacted. In Postgres, run ${VACUUM}.`);
    }
    return { json: { compacted: true }, lines: [await compactIfFile(kv)] };
  },
};
