import { statSync } from "node:fs";
import { resolve } from "node:path";
import { DatabaseReplacedError } from "../errors.ts";
import { deno } from "../runtime/environment.ts";
import { isFile, isRemote, type Kv, openKv, remoteToken } from "../runtime/kv.ts";
import { inKvThread } from "../runtime/kv_thread.ts";
import type { Item, Key, Store } from "./store.ts";

/** Deno KV as a {@linkcode Store}. A database that the application passed in is left open. */
export async function openDenoKv(location: Kv | string | undefined): Promise<Store> {
  if (typeof location === "object") return { ...toStore(location as Deno.Kv), close() {} };
  if (deno && location && isRemote(location)) {
    return await inKvThread(location, remoteToken(), toStore);
  }
  const store = toStore(await openKv(location) as Deno.Kv);
  return isFile(location) ? failIfReplaced(location, store) : store;
}

/**
 * This function's source is also run in a worker thread, so it must use nothing from outside
 * itself.
 */
function toStore(kv: Deno.Kv): Store {
  // Damper stores only bytes: KV keeps other values in V8's format, which older runtimes cannot read.
  const toItem = ({ key, value, versionstamp: version }: Deno.KvEntryMaybe<unknown>): Item => (
    { key: key as Key, value: value instanceof Uint8Array ? value : undefined, version }
  );
  return {
    get: async (keys) => (await kv.getMany(keys)).map(toItem),
    async list(range, limit, reverse) {
      const page = [];
      for await (const entry of kv.list(range, { limit, batchSize: limit, reverse })) {
        page.push(toItem(entry));
      }
      return page;
    },
    async commit({ checks, writes }) {
      const atomic = kv.atomic();
      for (const { key, version } of checks) atomic.check({ key, versionstamp: version });
      for (const { key, value } of writes) {
        if (value) atomic.set(key, value);
        else atomic.delete(key);
      }
      const result = await atomic.commit();
      return result.ok ? result.versionstamp : undefined;
    },
    close: () => kv.close(),
  };
}

/**
 * Makes a store fail once its file is deleted or replaced. SQLite would keep writing to the old
 * file, where no other process would see the writes.
 */
function failIfReplaced(relative: string, store: Store): Store {
  const path = resolve(relative);
  const inode = (): number | undefined => statSync(path, { throwIfNoEntry: false })?.ino;
  const opened = inode();
  const checked = <T>(answer: T): T => {
    if (inode() === opened) return answer;
    throw new DatabaseReplacedError(
      `The database ${relative} was deleted or replaced while it was open. Restart this process.`,
    );
  };
  return {
    ...store,
    list: (range, limit, reverse) => store.list(range, limit, reverse).then(checked),
    commit: (commit) => store.commit(commit).then(checked),
  };
}
