// A timer or a queue inherits the async context of whichever call started it. These helpers keep it
// from inheriting that caller's identity.
import { AsyncLocalStorage } from "node:async_hooks";
import { processWide } from "./process_wide.ts";

const stores = processWide("caller stores", () => new Set<AsyncLocalStorage<unknown>>());

/** Creates an async context for data about the caller, which {@linkcode withoutCaller} clears. */
export function callerStore<T>(): AsyncLocalStorage<T | undefined> {
  const store = new AsyncLocalStorage<T | undefined>();
  stores.add(store);
  return store;
}

/** Runs `work`, and all that it starts, with no caller's identity and in no conversation. */
export function withoutCaller<T>(work: () => T): T {
  const store = stores.values().find((store) => store.getStore() !== undefined);
  return store ? store.run(undefined, () => withoutCaller(work)) : work();
}

/** Binds `callback` to the current async context, without the caller's identity. */
export function bindWithoutCaller<Args extends unknown[], T>(
  callback: (...args: Args) => T,
): (...args: Args) => T {
  return withoutCaller(() => AsyncLocalStorage.bind(callback));
}
