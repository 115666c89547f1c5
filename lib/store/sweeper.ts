// Deletes expired records. KV's own `expireIn` is not used, because it makes Deno panic on a full
// disk, and would delete records at once if the clock jumped.
import {
  addressOf,
  EXPIRY_INDEX,
  expiryAt,
  rangeBefore,
  rawAddress,
  sortable,
  splitAddress,
} from "./address.ts";
import { deleteItems, updateEach } from "./bulk.ts";
import { dropIfUnused, stagedBefore } from "./chunks.ts";
import type { Database } from "./database.ts";
import { MARKERS, markerTime } from "./group_commit.ts";
import type { Item, KeyRange } from "./store.ts";
import { defineTable, OPERATOR, type Table, tableOf } from "./table.ts";

/**
 * How often a process sweeps. It is also the minimum age of the horizon: see {@linkcode
 * advanceHorizon}.
 */
export const SWEEP_EVERY_MS = 60_000;
/** How long the commit marker of a writer that never closed is kept. */
const MARKER_MS = 24 * 3_600_000;

/** One row for each record that expires, in order of time. A row holds that record's address. */
export const expiryIndex: Table<{ id: string }, "time" | "order"> = defineTable({
  name: EXPIRY_INDEX,
  key: ["time", "order"],
  partOf: (_, row) => row.id,
  erase: "delete",
  expiresAt: "never",
});

/** The time at which an app last swept. */
export const lastSweeps: Table<{ time: number }, "app"> = defineTable({
  name: "sweep",
  key: ["app"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: "never",
  recover: "drop",
});

/**
 * The ranges that have expired by `time`, in the tables whose KV keys start with their expiry time.
 */
function expiredByKey(tables: readonly Table[], time: number): KeyRange[] {
  return tables.filter(({ expiresAt }) => expiresAt === "key")
    .map((table) => rangeBefore(table.range(), String(Math.ceil(time))));
}

/** Whether a sweep would find anything. It only reads. */
export async function hasExpired(
  { connection }: Database,
  tables: readonly Table[],
  now: number,
): Promise<boolean> {
  const ranges = [
    rangeBefore(expiryIndex.range(), sortable(now)),
    ...expiredByKey(tables, now),
    stagedBefore(now),
  ];
  const found = await connection.retry((store) =>
    Promise.all(ranges.map((range) => store.list(range, 1)))
  );
  return found.some((page) => page.length);
}

/**
 * Returns the horizon, the time up to which records have certainly expired. It is the clock reading
 * of an earlier sweep, at least a minute ago, so a clock that is briefly wrong deletes nothing.
 */
export async function advanceHorizon(
  { connection, records, writer }: Database,
  chain: string,
): Promise<number | undefined> {
  const now = connection.clock();
  const at = lastSweeps.at({ app: chain });
  const last = (await records.snapshot(at)).value?.time;
  if (last !== undefined && last <= now && now < last + SWEEP_EVERY_MS) return undefined;
  await writer.write({ chain, plan: (tx) => tx.set(at, { time: now }) });
  return last !== undefined && last < now ? last : undefined;
}

/**
 * Deletes the records, chunks and commit markers that expired by `horizon`, until `isStopped()`.
 */
export async function sweep(
  database: Database,
  tables: readonly Table[],
  chain: string,
  horizon: number,
  isStopped: () => boolean,
): Promise<void> {
  const { connection, records } = database;
  const due = rangeBefore(expiryIndex.range(), sortable(horizon));
  await updateEach<{ id: string }>(database, chain, due, (row, { value, problem }) => {
    // A row that needs another app's HMAC key is left for that app.
    if (problem && problem !== "damaged") return undefined;
    return (tx) => {
      tx.delete(row);
      if (!value) return;
      const at = rawAddress(value.id);
      const [found, expiry] = [tx.snapshot(at), tableOf(tables, at)?.expiresAt];
      const expiresAt = found.value && typeof expiry === "function"
        ? expiry(found.value)
        : undefined;
      if (expiresAt === undefined) return;
      if (expiresAt <= horizon) tx.delete(at);
      else tx.put(records.encode(expiryAt(expiresAt), value, found.chain!));
    };
  }, isStopped);

  for (const range of expiredByKey(tables, horizon)) {
    for await (const page of connection.pages(range)) {
      // As text, a time with more digits can sort before a shorter one.
      const isDue = (item: Item): boolean => Number(splitAddress(addressOf(item))[1]) <= horizon;
      await deleteItems(connection, page.filter(isDue));
      if (isStopped()) return;
    }
  }
  for await (const page of connection.pages(stagedBefore(horizon))) {
    for (const { key: [, , , id, count] } of page) {
      await dropIfUnused(connection, { id: String(id), count: Number(count) });
    }
    await deleteItems(connection, page);
  }
  for await (const page of connection.pages(MARKERS)) {
    await deleteItems(
      connection,
      page.filter((marker) => markerTime(marker) + MARKER_MS < horizon),
    );
  }
}
