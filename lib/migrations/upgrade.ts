// Upgrades a database's state to the current format, before its first use. Each record is converted
// atomically, so an interrupted upgrade can simply be run again. Audit entries are never rewritten.
import type { Keyring } from "../audit/keyring.ts";
import type { Connection } from "../store/connection.ts";
import { FORMAT_KEY, formatWrite, readFormat } from "../store/format.ts";
import { GroupCommit } from "../store/group_commit.ts";
import { Records } from "../store/records.ts";
import type { Table } from "../store/table.ts";
import { fromFormat1 } from "./format_1.ts";
import { fromFormat2 } from "./format_2.ts";
import { addHistories } from "./request_history.ts";
import { reopenRestored } from "./restored_requests.ts";

/**
 * Upgrades the state of every app in a database, as far as `keyring` can read it. While anything is
 * left for another HMAC key, the database stays marked as outdated.
 *
 * @param chain The default chain of the app that is opening the database.
 * @throws {GovernanceConfigError} If this app's own state needs another HMAC key.
 */
export async function upgrade(
  connection: Connection,
  tables: readonly Table[],
  keyring: Keyring,
  chain: string,
): Promise<void> {
  await connection.retry(() => Promise.resolve());
  if (connection.format !== "outdated") return;
  // From here on, an older Damper refuses to open the database.
  await setFormat(connection, "outdated");
  const [plain, keyed] = [[], keyring.secrets()].map((secrets) => {
    const records = new Records(connection, secrets);
    return { records, writer: new GroupCommit(records) };
  });
  try {
    const unread = await fromFormat1({ plain, keyed, keyring, tables, chain }) +
      await fromFormat2(keyed, plain) + await addHistories(keyed, plain, keyring) +
      await reopenRestored(keyed, plain);
    if (unread) return;
  } finally {
    await Promise.all([plain.writer.close(), keyed.writer.close()]);
  }
  await setFormat(connection, "current");
  connection.format = "current";
}

/**
 * Records the format. It never goes back, even if another process is upgrading at the same time.
 */
function setFormat(connection: Connection, status: "current" | "outdated"): Promise<void> {
  return connection.retry(async (store) => {
    const [item] = await store.get([FORMAT_KEY]);
    const write = formatWrite(status);
    if (
      readFormat(item) === "current" || Buffer.from(write.value!).equals(item.value ?? Buffer.of())
    ) return;
    if (!await store.commit({ checks: [item], writes: [write] })) {
      throw new Error("the format has changed");
    }
  });
}
