// Changes many records, each atomically, so that the whole change can be run again after a crash.
import type { Address, Stored } from "./address.ts";
import { chunkKeys, fromPointer } from "./chunks.ts";
import type { GroupCommit } from "./group_commit.ts";
import type { Snapshot } from "./record_cache.ts";
import type { Records } from "./records.ts";
import type { Commit, Item, KeyRange } from "./store.ts";
import type { Plan } from "./transaction.ts";

/** The way to read and to change a database's records. */
export interface State {
  records: Records;
  writer: GroupCommit;
}

/** How many changes are in flight at once. */
const AT_ONCE = 200;

/** Runs `work` on each item, many at a time, so that their writes share commits. */
export async function inBatches<T>(
  items: Iterable<T> | AsyncIterable<T>,
  work: (item: T) => Promise<unknown>,
  isStopped?: () => boolean,
): Promise<void> {
  const pending: Promise<unknown>[] = [];
  for await (const item of items) {
    if (isStopped?.()) break;
    const task = work(item);
    task.catch(() => {});
    if (pending.push(task) === AT_ONCE) await Promise.all(pending.splice(0));
  }
  await Promise.all(pending);
}

/**
 * Changes each record in `range` for which `planFor` gives a plan. A record that someone else changes
 * meanwhile is read and planned again.
 *
 * @param chain The default chain of the app that the new records belong to.
 * @returns The number of records that were changed.
 */
export async function updateEach<T extends Stored>(
  { records, writer }: State,
  chain: string,
  range: KeyRange,
  planFor: (at: Address<T>, found: Snapshot<T>) => Plan | undefined | Promise<Plan | undefined>,
  isStopped?: () => boolean,
): Promise<number> {
  let count = 0;
  async function update([at, found]: [Address<T>, Snapshot<T>]): Promise<void> {
    const plan = found.version === null ? undefined : await planFor(at, found);
    if (!plan) return;
    const ifUnchanged: Plan<"changed"> = (tx) =>
      tx.snapshot(at).version === found.version ? plan(tx) : "changed";
    if (await writer.write({ chain, plan: ifUnchanged })) {
      await update([at, await records.snapshot(at)]);
    } else count++;
  }
  await inBatches(records.scan<T>(range), update, isStopped);
  return count;
}

/** Deletes items and their chunks, without checking whether they have changed. */
export async function deleteItems(
  target: { write(writes: Commit["writes"]): Promise<void> },
  items: Item[],
): Promise<void> {
  const writes = items.flatMap(({ key, value }) => {
    const chunks = value && fromPointer(value);
    return [...chunks ? chunkKeys(chunks) : [], key].map((key) => ({ key }));
  });
  while (writes.length) await target.write(writes.splice(0, 100));
}
