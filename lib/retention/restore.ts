// Restores a backup into an empty database. No governor can open the database until the last KV key
// is written.
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { fstatSync } from "node:fs";
import { requestTable } from "../approvals/request_records.ts";
import { readLines, TOP } from "../audit/file_lines.ts";
import { KvLayout } from "../audit/kv_layout.ts";
import { GovernanceConfigError } from "../errors.ts";
import { markWrite } from "../proof/restore_mark.ts";
import { withFile } from "../runtime/files.ts";
import type { KvSource } from "../runtime/kv.ts";
import { DEFAULT_DEADLINE_MS } from "../runtime/time.ts";
import { addressOf, rangeUnder } from "../store/address.ts";
import { Connection } from "../store/connection.ts";
import { FORMAT, formatWrite, RESTORING } from "../store/format.ts";
import { openStore } from "../store/open.ts";
import type { Commit, Key, KeyRange, Store } from "../store/store.ts";
import { tableOf } from "../store/table.ts";
import { backupHeader, type BackupSummary } from "./backup.ts";

/** A KV key for each restored approval request, until the first process has reopened the request. */
export const RESTORED_REQUESTS: KeyRange = {
  start: ["damper.db", "reopen"],
  end: ["damper.db", "reopen\0"],
};

const COMMIT = { writes: 500, bytes: 700_000, keyBytes: 70_000 };

const HEADERS = Array.from({ length: FORMAT }, (_, i) => backupHeader(i + 1));

const refuse = (problem: string): Error =>
  new GovernanceConfigError(`Nothing was restored: ${problem}.`);

/** Passes each data line to `onLine`, and returns the summary. Throws on a wrong checksum. */
function readBackup(
  path: string,
  onLine?: (line: string) => unknown,
): Promise<BackupSummary & { sha256: string }> {
  return withFile(path, "r", async (fd) => {
    const digest = createHash("sha256");
    let last: string | undefined;
    for await (const [, rows] of readLines(fd, TOP, fstatSync(fd).size)) {
      for (const { lineNumber, text = "" } of rows) {
        if (lineNumber === 1 && !HEADERS.includes(text)) {
          throw refuse(`${path} is not a backup that this Damper knows`);
        }
        if (text[0] !== "[") last = text;
        else {
          digest.update(`${text}\n`);
          await onLine?.(text);
        }
      }
    }
    if (last?.endsWith(`"sha256":"${digest.digest("hex")}"}`)) return JSON.parse(last);
    throw refuse(`${path} is cut off or damaged`);
  });
}

async function isEmpty(store: Store): Promise<boolean> {
  const chains = { start: ["damper"], end: ["damper\0"] };
  return !(await store.list(rangeUnder(), 1)).length && !(await store.list(chains, 1)).length;
}

/**
 * Restores a backup into an empty database. It never overwrites data, and an interrupted restore
 * can be run again. It needs no HMAC key, so it cannot write audit entries: call `recordRestore`
 * afterwards.
 *
 * @param path The file that `backUp` wrote.
 * @param kv The empty database. By default, the one that `govern()` would open.
 * @param onProgress Gets the number of KV keys restored so far, and the total.
 * @throws {GovernanceConfigError} If the file is not a complete backup, or the database already
 *   holds Damper's data.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { backUp, restore } from "@damper/damper/admin";
 *
 * const dir = await Deno.makeTempDir();
 * const lost = govern({ kv: `${dir}/lost.db` });
 * await lost.audit.append({
 *   actorId: "u-1",
 *   tenantId: "acme",
 *   tool: "login",
 *   decision: "allow",
 *   outcome: "success",
 *   requestedScopes: [],
 * });
 * await backUp(`${dir}/lost.db`, `${dir}/backup`);
 * await lost.close();
 *
 * const summary = await restore(`${dir}/backup`, `${dir}/new.db`);
 * assertEquals(summary.chains.default, 1);
 *
 * await Deno.remove(dir, { recursive: true });
 * ```
 */
export async function restore(
  path: string,
  kv: KvSource | undefined,
  onProgress?: (keys: number, total: number) => void,
): Promise<BackupSummary> {
  const { sha256, ...summary } = await readBackup(path);
  const connection = new Connection(() => openStore(kv), DEFAULT_DEADLINE_MS);
  connection.isRestoring = true;
  // The first process that opens the database must reopen the requests, and upgrade any old state.
  const lastWrite = formatWrite("outdated");
  const { key } = lastWrite;
  const mark = Buffer.concat([Buffer.of(RESTORING), Buffer.from(sha256)]);

  /** Commits only while the database has this backup's mark, or with `isFirst` is empty. */
  const commit = (writes: Commit["writes"], isFirst = false): Promise<void> =>
    connection.retry(async (store) => {
      const [{ value, version }] = await store.get([key]);
      if (writes[0] === lastWrite && value?.[0] === FORMAT) return;
      const isUsable = value ? mark.equals(value) : isFirst && await isEmpty(store);
      if (!isUsable) throw refuse("the database is in use. Name a new one");
      if (!await store.commit({ checks: [{ key, version }], writes })) {
        throw new Error("the commit was refused");
      }
    });

  try {
    await commit([{ key, value: mark }], true);
    const writes: Commit["writes"] = [];
    const marks: Commit["writes"] = [];
    const restoreId = Buffer.from(crypto.randomUUID());
    let [done, bytes, keyBytes] = [0, 0, 0];
    await readBackup(path, async (line) => {
      const [key, encoded]: [Key, string] = JSON.parse(line);
      if (!/^damper(?:\.state|\.db)?$/.test(String(key[0]))) {
        throw refuse("the backup holds a KV key that is not Damper's");
      }
      const size = Buffer.byteLength(key.join()) + 24;
      if (
        writes.length === COMMIT.writes || bytes + line.length > COMMIT.bytes ||
        keyBytes + size > COMMIT.keyBytes
      ) {
        await commit(writes.splice(0));
        [bytes, keyBytes] = [0, 0];
        onProgress?.(done, summary.keys);
      }
      writes.push({ key, value: new Uint8Array(Buffer.from(encoded, "base64")) });
      if (key[0] === "damper.state" && tableOf([requestTable], addressOf({ key }))) {
        marks.push({ key: [...RESTORED_REQUESTS.start, key[1]], value: restoreId });
      }
      [done, bytes, keyBytes] = [done + 1, bytes + line.length, keyBytes + size];
    });
    await commit(writes);
    for (const [name, count] of Object.entries(summary.chains)) {
      if (count) marks.push(markWrite(new KvLayout(connection, name), { backup: sha256, count }));
    }
    while (marks.length) await commit(marks.splice(0, COMMIT.writes));
    await commit([lastWrite]);
    return summary;
  } finally {
    await connection.close();
  }
}
