// Async context follows whoever happened to start a timer or a queue. What says who is calling must not.
import { AsyncLocalStorage } from "node:async_hooks";
import { processWide } from "./process_wide.ts";

const stores = processWide("caller stores", () => new Set<AsyncLocalStorage<unknown>>());

/** Makes an async context that says something of the caller, and that {@linkcode withoutCaller} clears. */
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

/** Has `callback` always run in the present async context, with no caller's identity. */
export function bindWithoutCaller<Args extends unknown[], T>(
  callback: (...args: Args) => T,
): (...args: Args) => T {
  return withoutCaller(() => AsyncLocalStorage.bind(callback));
}
