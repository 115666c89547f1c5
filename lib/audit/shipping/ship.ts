// Ships every chain of a database, at least once: a position moves only after its entries are written out.
import { setTimeout as sleep } from "node:timers/promises";
import { GovernanceConfigError } from "../../errors.ts";
import * as is from "../../values/options.ts";
import { databaseLog, siblingLog } from "../database_log.ts";
import { type AuditLog, driverOf } from "../log.ts";
import {
  isPositionOf,
  readStretch,
  type Shipped,
  type Stretch,
  STRETCH_SIZE,
} from "./chain_reader.ts";
import { Changes } from "./changes.ts";
import { type CursorFile, withCursorFile } from "./cursor_file.ts";

/** Options of {@linkcode shipLog}. */
export interface ShipOptions {
  /** The path of the file that remembers what has been shipped. It is created if it is missing. */
  cursor: string;
  /**
   * Gets up to 500 records at a time, and is never called twice at once. It must resolve only when
   * they are safely stored. If it throws, shipping stops, and the next run gives them again.
   */
  write(records: Shipped[]): unknown;
  /** Go on shipping new entries, until `signal` fires. */
  follow?: boolean;
  /** Stops shipping once the records that have been read are written. */
  signal?: AbortSignal;
}

/** What one run of {@linkcode shipLog} has written. */
export interface ShipReport {
  /** The number of entries. */
  entries: number;
  /** The number of notices. */
  notices: number;
}

const OPTIONS = is.fields(
  { follow: is.flag, signal: is.withMethods("throwIfAborted") },
  { cursor: is.text, write: is.callback },
);
const POLL_MS = 500;
/** The cursor of many chains is large, so a backlog does not save it after every write. */
const SAVE_MS = 1000;
const CHAINS_AT_ONCE = 8;
const RECORDS_PER_WRITE = 500;

/**
 * Gives `write` every entry of every chain in a database, in order within a chain, and at least once
 * across crashes. It only reads the database, and needs no HMAC key.
 *
 * @param log Any log in the database, such as `gov.audit`.
 * @throws {GovernanceConfigError} If the cursor file is in use, is damaged, or is another database's.
 *
 * @example
 * ```ts
 * import { KvAuditLog, shipLog } from "@damper/damper/audit";
 *
 * await using log = new KvAuditLog();
 * const cursor = await Deno.makeTempDir() + "/siem.cursor"; // In an app, use a lasting path.
 * await shipLog(log, { cursor, write: (records) => console.log(records) });
 * ```
 */
export async function shipLog(log: AuditLog, options: ShipOptions): Promise<ShipReport> {
  if (!driverOf(log)) throw new GovernanceConfigError("shipLog takes a log, such as gov.audit.");
  const { cursor: path, follow, signal } = is.parseOptions("shipLog", OPTIONS, options);
  const { connection, records } = databaseLog(log).database;
  return await withCursorFile(path, async (cursor) => {
    await requireSameDatabase(log, cursor);
    const changes = new Changes(connection, records.reads);
    const report = { entries: 0, notices: 0 };
    while (!signal?.aborted) {
      const chains = await changes.find(cursor.positions);
      await shipChains(log, chains, cursor, options, report).finally(() => cursor.save());
      if (!follow) break;
      await sleep(POLL_MS, undefined, { signal }).catch(() => {});
    }
    return report;
  });
}

/** A database has no id, so a cursor is its own if it shares an entry with any one of its chains. */
async function requireSameDatabase(log: AuditLog, { path, positions }: CursorFile): Promise<void> {
  let isForeign = false;
  for (const [chain, position] of positions) {
    const isOwn = await isPositionOf(siblingLog(log, chain), position);
    if (isOwn) return;
    isForeign ||= isOwn === false;
  }
  if (!isForeign) return;
  throw new GovernanceConfigError(
    `${path} matches no chain here: it is the cursor of another database, or every chain has been ` +
      "replaced. Nothing was shipped. Name a new cursor file to ship this database from its start.",
  );
}

/** Ships the chains in `queue` to their ends. They take turns, and share their writes. */
async function shipChains(
  log: AuditLog,
  queue: string[],
  cursor: CursorFile,
  options: ShipOptions,
  report: ShipReport,
): Promise<void> {
  const read = (chain: string): Promise<Stretch> =>
    readStretch(siblingLog(log, chain), cursor.positions.get(chain) ?? { count: 0 });
  let savedAt = performance.now();
  while (queue.length && !options.signal?.aborted) {
    const stretches: Stretch[] = [];
    for (let size = 0; queue.length && size < STRETCH_SIZE && !options.signal?.aborted;) {
      for (const stretch of await Promise.all(queue.splice(0, CHAINS_AT_ONCE).map(read))) {
        if (stretch.records.length) stretches.push(stretch);
        size += stretch.size;
      }
    }
    const records = stretches.flatMap(({ records }) => records);
    for (let at = 0; at < records.length; at += RECORDS_PER_WRITE) {
      await options.write(records.slice(at, at + RECORDS_PER_WRITE));
    }
    for (const { entry } of records) report[entry ? "entries" : "notices"]++;
    for (const { chain, position, hasMore } of stretches) {
      cursor.move(chain, position);
      if (hasMore) queue.push(chain);
    }
    if (performance.now() - savedAt < SAVE_MS) continue;
    await cursor.save();
    savedAt = performance.now();
  }
}
