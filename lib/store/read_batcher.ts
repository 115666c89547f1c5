import { nextTick } from "../runtime/time.ts";
import type { Connection } from "./connection.ts";
import { getGroups, type Item, type Key, MAX_GET_KEYS } from "./store.ts";

const REQUESTS_PER_BATCH = 10;

/** Requests that are sent together and answered together, so that their callers share a commit too. */
interface ReadBatch {
  requests: Key[][];
  answers: Promise<Item[][]>;
  shared: Map<Key, Promise<Item[]>>;
}

/**
 * Combines concurrent reads into shared requests. A read never joins a request that was already
 * sent, so it sees every commit that was stored before the read began.
 */
export class ReadBatcher {
  readonly #connection: Connection;
  #batch?: ReadBatch;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Reads up to ten KV keys, from one snapshot. */
  async get(keys: Key[]): Promise<Item[]> {
    const { requests, answers } = this.#batch ??= this.#start();
    if (requests.at(-1)!.length + keys.length > MAX_GET_KEYS) requests.push([]);
    if (requests.length === REQUESTS_PER_BATCH) this.#batch = undefined;
    const at = requests.length - 1;
    const end = requests[at].push(...keys);
    return (await answers)[at].slice(end - keys.length, end);
  }

  /**
   * Reads a KV key once for all callers in a batch. The callers must pass the same array object.
   */
  getShared(key: Key): Promise<Item[]> {
    const { shared } = this.#batch ??= this.#start();
    return shared.get(key) ?? shared.set(key, this.get([key])).get(key)!;
  }

  #start(): ReadBatch {
    const requests: Key[][] = [[]];
    const answers = nextTick().then(() => {
      if (this.#batch?.requests === requests) this.#batch = undefined;
      return this.#connection.retry((store) => getGroups(store, requests));
    });
    return { requests, answers, shared: new Map() };
  }
}
