import { Buffer } from "node:buffer";
import { GovernanceError } from "../errors.ts";
import { type Address, addressAt, nameOf, rangeUnder, ROOT, type Stored } from "./address.ts";
import {
  chunkKeys,
  type Chunks,
  fromPointer,
  MAX_VALUE_BYTES,
  readChunks,
  toPointer,
  writeChunks,
} from "./chunks.ts";
import type { Database } from "./database.ts";
import { Reads } from "./reads.ts";
import { isSealed, Seal } from "./seal.ts";

const PAGE = 200;
/** KV deletes a record this long after its `expiresAt`. The value alone decides when it is over. */
const EXPIRY_SLACK_MS = 60_000;
/** Past this, KV's own expiry arithmetic overflows. */
const MAX_EXPIRY_MS = 1e14;

/** A record that is encoded, and whose chunks are stored if it needs any. */
export interface Write {
  address: Address;
  /** `undefined` deletes. */
  bytes?: Uint8Array;
  value?: Stored;
  chunks?: Chunks;
  /** It may be large, so no writer keeps it in memory. */
  isStaged?: boolean;
  expireIn?: number;
}

/** What an address held when it was last seen. */
export interface Cell {
  versionstamp: string | null;
  value?: Stored;
  chunks?: Chunks;
  /** Why the record cannot be read. Whatever needs it fails with this. */
  error?: unknown;
}

/** Encodes, seals and reads the database's state: claims, approvals, limits and bindings. */
export class Records {
  readonly database: Database;
  /** The clock that every `expiresAt` is on. */
  clock: () => number = Date.now;
  readonly #seal: Seal;
  readonly #reads: Reads;

  constructor(database: Database, secrets: readonly string[]) {
    this.database = database;
    this.#reads = new Reads(database);
    this.#seal = new Seal(secrets);
  }

  /** Encodes a record that fits in one value. */
  encode<T extends Stored>(address: Address<T>, value: T): Write & { bytes: Uint8Array } {
    const left = (value.expiresAt ?? Infinity) - this.clock();
    const expireIn = left < MAX_EXPIRY_MS
      ? Math.ceil(Math.max(0, left)) + EXPIRY_SLACK_MS
      : undefined;
    return { address, value, expireIn, bytes: this.#seal.close(JSON.stringify(value), address.id) };
  }

  /** Encodes a record of any size, ahead of the commit that stores it. */
  async stage<T extends Stored>(address: Address<T>, value: T): Promise<Write> {
    const write = this.encode(address, value);
    write.isStaged = true;
    if (write.bytes.length <= MAX_VALUE_BYTES) return write;
    const chunks = await writeChunks(this.database, write.bytes, write.expireIn);
    return { ...write, chunks, bytes: toPointer(chunks) };
  }

  /** Decodes what KV returned. It throws only if the store fails. */
  async decode(address: Address, entry: Deno.KvEntryMaybe<unknown>): Promise<Cell> {
    const { versionstamp } = entry;
    if (versionstamp === null) return { versionstamp };
    const { bytes, chunks } = await this.#bytes(entry.value);
    try {
      if (!bytes) throw new SyntaxError("part of it is missing");
      return { versionstamp, chunks, value: JSON.parse(this.#seal.open(bytes, address.id)) };
    } catch (cause) {
      const error = cause instanceof SyntaxError
        ? new GovernanceError(`${nameOf(address.id)} is damaged.`, { cause })
        : cause;
      return { versionstamp, chunks, error };
    }
  }

  /** Reads one record from the store. */
  async read<T extends Stored>(address: Address<T>): Promise<T | undefined> {
    return (await this.readTogether<[T]>(address))[0];
  }

  /** Reads a few records, as they were at one moment. */
  async readTogether<T extends Stored[]>(
    ...addresses: { [I in keyof T]: Address<T[I]> }
  ): Promise<Partial<T>> {
    const entries = await this.#reads.get(addresses.map(({ key }) => key));
    const values = [];
    for (const [i, address] of addresses.entries()) {
      const { value, error } = await this.decode(address, entries[i]);
      if (error) throw error;
      values.push(value);
    }
    return values as Partial<T>;
  }

  /** The records under `prefix`. One that cannot be read is left out, and so is never acted on. */
  async *scan<T extends Stored>(prefix: Address<T>): AsyncGenerator<[Address<T>, T]> {
    for await (const entry of this.#entries(rangeUnder(prefix))) {
      const address = addressAt<T>([String(entry.key[1])]);
      const { value } = await this.decode(address, entry);
      if (value) yield [address, value as T];
    }
  }

  /** Seals every record that was written without a key, and gives their number. */
  async sealAll(): Promise<number> {
    let count = 0;
    for await (const entry of this.#entries({ prefix: [ROOT] })) {
      const { bytes, chunks } = await this.#bytes(entry.value);
      if (!bytes || isSealed(bytes)) continue;
      const address = addressAt([String(entry.key[1])]);
      const write = await this.stage(address, JSON.parse(Buffer.from(bytes).toString()));
      await this.database.use((kv) => {
        const atomic = kv.atomic().check(entry);
        for (const key of chunks ? chunkKeys(chunks) : []) atomic.delete(key);
        return atomic.set(entry.key, write.bytes, { expireIn: write.expireIn }).commit();
      });
      count++;
    }
    return count;
  }

  async #bytes(value: unknown): Promise<{ bytes?: Uint8Array; chunks?: Chunks }> {
    if (!(value instanceof Uint8Array)) return {};
    const chunks = fromPointer(value);
    return { chunks, bytes: chunks ? await readChunks(this.database, chunks) : value };
  }

  async *#entries(range: Deno.KvListSelector): AsyncGenerator<Deno.KvEntry<unknown>> {
    for (let selector = range;;) {
      const page: Deno.KvEntry<unknown>[] = await this.database.list(selector, PAGE);
      yield* page;
      if (page.length < PAGE) return;
      selector = { ...range, start: [...page[PAGE - 1].key, new Uint8Array()] };
    }
  }
}
