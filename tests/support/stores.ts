import { openStore } from "../../lib/store/open.ts";
import type { Store } from "../../lib/store/store.ts";
import type { KvSource } from "../../mod.ts";

/** A real store, with some of its methods replaced. */
export function wrapped(kv: string, replace: (real: Store) => Partial<Store>): KvSource {
  return { openStore: () => openStore(kv).then((real) => ({ ...real, ...replace(real) })) };
}
