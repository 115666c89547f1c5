import type { Database } from "./database.ts";
import { stragglers } from "./pace.ts";

/** KV's limit for `getMany`. */
export const KEYS_PER_READ = 10;
const REQUESTS_PER_WAVE = 10;

type Entries = Deno.KvEntryMaybe<unknown>[];

/** Requests that are sent together and answered together, so that their callers share a commit too. */
interface Wave {
  requests: Deno.KvKey[][];
  answers: Promise<Entries[]>;
}

/**
 * Lets reads that are asked for together share their requests. None joins a request that is already
 * on its way, so each sees every commit that had landed when it was asked for.
 */
export class Reads {
  readonly #database: Database;
  #wave?: Wave;

  constructor(database: Database) {
    this.#database = database;
  }

  /** Reads up to {@linkcode KEYS_PER_READ} keys, as they were at one moment. */
  async get(keys: Deno.KvKey[]): Promise<Entries> {
    const { requests, answers } = this.#wave ??= this.#start();
    if (requests.at(-1)!.length + keys.length > KEYS_PER_READ) requests.push([]);
    if (requests.length === REQUESTS_PER_WAVE) this.#wave = undefined;
    const at = requests.length - 1;
    const end = requests[at].push(...keys);
    return (await answers)[at].slice(end - keys.length, end);
  }

  #start(): Wave {
    const requests: Deno.KvKey[][] = [[]];
    const answers = stragglers().then(() => {
      if (this.#wave?.requests === requests) this.#wave = undefined;
      return this.#database.use((kv) => Promise.all(requests.map((keys) => kv.getMany(keys))));
    });
    return { requests, answers };
  }
}
