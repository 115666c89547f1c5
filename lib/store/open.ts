import { isPostgres, type KvSource, locate } from "../runtime/kv.ts";
import { openDenoKv } from "./deno_kv.ts";
import { connectPostgres } from "./postgres/store.ts";
import type { Store } from "./store.ts";

/** Opens the store that the option `kv` names. */
export async function openStore(source: KvSource | undefined): Promise<Store> {
  if (typeof source === "object") {
    return "openStore" in source ? await source.openStore() as Store : await openDenoKv(source);
  }
  const location = locate(source);
  return await (isPostgres(location) ? connectPostgres(location) : openDenoKv(location));
}
