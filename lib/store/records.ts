import { Buffer } from "node:buffer";
import { GovernanceConfigError, GovernanceError } from "../errors.ts";
import { deadline, unavailable } from "../runtime/time.ts";
import { type Address, addressOf, describeRecord, type Stored } from "./address.ts";
import {
  type Chunks,
  dropIfUnused,
  fromPointer,
  readChunks,
  toPointer,
  writeChunks,
} from "./chunks.ts";
import type { Connection } from "./connection.ts";
import { Cipher, isEncrypted } from "./encryption.ts";
import { ReadBatcher } from "./read_batcher.ts";
import { RecordCache, type Snapshot } from "./record_cache.ts";
import { type Item, type KeyRange, MAX_VALUE_BYTES } from "./store.ts";

/**
 * A stored value starts with this byte, then its chain, the id of its encryption key and a line
 * break.
 */
const HEADER = "\x02";
const decoder = new TextDecoder();

/** A record that is encoded, and whose chunks are stored if it needs any. */
export interface Write {
  address: Address;
  /** `undefined` deletes. */
  bytes?: Uint8Array;
  value?: Stored;
  chain?: string;
  chunks?: Chunks;
  /** The record may be large, so it is not cached unless a plan reads it. */
  isStaged?: boolean;
}

/** Encodes, encrypts and reads the records of all tables. */
export class Records {
  readonly connection: Connection;
  readonly cache: RecordCache = new RecordCache();
  readonly reads: ReadBatcher;
  readonly #cipher?: Cipher;

  /** Unset once the state is known to have the present format. */
  #upgrade?: () => Promise<void>;
  #upgrading?: Promise<void>;

  /** `upgrade` converts the state of an older format. It runs before any record is used. */
  constructor(connection: Connection, secrets: readonly string[], upgrade?: () => Promise<void>) {
    this.#upgrade = upgrade;
    this.connection = connection;
    this.reads = new ReadBatcher(connection);
    if (secrets.length) this.#cipher = new Cipher(secrets);
  }

  /**
   * Returns `undefined` if the state has the current format. Otherwise it upgrades the state, and
   * waits for that until the deadline.
   */
  upgraded(): Promise<void> | undefined {
    if (!this.#upgrade || this.connection.format === "current") return undefined;
    this.#upgrading ??= this.#upgrade().then(() => this.#upgrade = undefined)
      .finally(() => this.#upgrading = undefined);
    return deadline(this.#upgrading, 1.05 * this.connection.deadlineMs)
      .catch((error) => Promise.reject(unavailable(error)));
  }

  /** Encodes a record that fits in one value. */
  encode<T extends Stored>(address: Address<T>, value: T, chain: string): Write {
    const [header, text] = [
      `${HEADER}${chain} ${this.#cipher?.ids[0] ?? ""}\n`,
      JSON.stringify(value),
    ];
    const bytes = this.#cipher
      ? Buffer.concat([Buffer.from(header), ...this.#cipher.encrypt(text, header + address.id)])
      : Buffer.from(header + text);
    return { address, value, chain, bytes };
  }

  /** Encodes a record of any size, ahead of the commit that stores it. */
  async stage<T extends Stored>(
    address: Address<T>,
    value: T,
    chain: string,
    persist?: boolean,
  ): Promise<Write> {
    const write = this.encode(address, value, chain);
    write.isStaged = true;
    if (write.bytes!.length <= MAX_VALUE_BYTES) return write;
    const chunks = await writeChunks(this.connection, write.bytes!, persist);
    return { ...write, chunks, bytes: toPointer(chunks) };
  }

  /**
   * Deletes the chunks that were staged for a declined commit. If this fails, the sweeper deletes
   * them.
   */
  async unstage(staged: { chunks?: Chunks } | undefined): Promise<void> {
    if (staged?.chunks) await dropIfUnused(this.connection, staged.chunks).catch(() => {});
  }

  /** Reads one record from the store. Throws if it is there and cannot be read. */
  async read<T extends Stored>(address: Address<T>): Promise<T | undefined> {
    return valueOrThrow(await this.snapshot(address));
  }

  /** Reads all that can be known of one record. */
  async snapshot<T extends Stored>(address: Address<T>): Promise<Snapshot<T>> {
    return (await this.snapshots([address]))[0] as Snapshot<T>;
  }

  /** Reads up to ten records from one snapshot of the store, and caches them. */
  async snapshots(addresses: Address[]): Promise<Snapshot[]> {
    if (this.#upgrade) await this.upgraded();
    const readAt = performance.now();
    const items = await this.reads.get(addresses.map(({ key }) => key));
    const found = [];
    for (const [i, address] of addresses.entries()) {
      found.push(await this.load(address, items[i], readAt));
    }
    return found;
  }

  /**
   * Reads the current version of a record that every call checks. Concurrent callers share the
   * read.
   */
  async version(address: Address): Promise<string | null> {
    const [item] = await this.reads.getShared(address.key);
    if (item.version !== this.cache.get(address).version) await this.load(address, item);
    return item.version;
  }

  /** Decodes and caches what the store returned. It throws only if the store fails. */
  async load(address: Address, item: Item, readAt?: number): Promise<Snapshot> {
    const chunks = item.value && fromPointer(item.value);
    const bytes = chunks ? await readChunks(this.connection, chunks) : item.value;
    const snapshot: Snapshot = { version: item.version, chunks, readAt };
    if (item.version !== null) this.#decode(address, bytes ?? new Uint8Array(), snapshot);
    this.cache.set(address, snapshot, bytes?.length ?? 0);
    return snapshot;
  }

  /** The records in a range, in order. */
  async *scan<T extends Stored>(
    range: KeyRange,
    pageSize?: number,
  ): AsyncGenerator<[Address<T>, Snapshot<T>]> {
    await this.upgraded();
    for await (const page of this.connection.pages(range, pageSize)) {
      for (const item of page) {
        const address = addressOf<T>(item);
        yield [address, await this.load(address, item) as Snapshot<T>];
      }
    }
  }

  #decode(address: Address, bytes: Uint8Array, snapshot: Snapshot): void {
    const start = bytes[0] === HEADER.charCodeAt(0) ? bytes.indexOf(10) + 1 : 0;
    const header = decoder.decode(bytes.subarray(0, start));
    const [chain, keyId] = header ? header.slice(1, -1).split(" ") : [];
    const body = bytes.subarray(start);
    const text = isEncrypted(body)
      ? this.#cipher?.decrypt(body, header + address.id)
      : decoder.decode(body);
    const value = header ? parseRecord(text) : undefined;
    const fail = (problem: Snapshot["problem"], words: string): void => {
      const type = problem === "damaged" ? GovernanceError : GovernanceConfigError;
      const error = new type(`${describeRecord(address)} ${words}.`, { cause: problem });
      Object.assign(snapshot, { problem, error });
    };
    snapshot.chain = chain;
    if (text === undefined && !this.#cipher?.ids.includes(keyId)) {
      fail("needs_key", `is encrypted, and hmacKey is ${this.#cipher ? "not its key" : "not set"}`);
    } else if (!value) fail("damaged", "is damaged. `damper repair` lists it");
    else if (this.#cipher && !isEncrypted(body)) {
      snapshot.unencrypted = value;
      fail(
        "unencrypted",
        "is not encrypted. It is forged, unless `damper adopt-key` has not been run yet",
      );
    } else snapshot.value = value;
  }
}

/** The record that a text holds, if it holds one. */
export function parseRecord(text = ""): Stored | undefined {
  try {
    return text[0] === "{" ? JSON.parse(text) : undefined;
  } catch {
    return undefined;
  }
}

/**
 * A snapshot's value. An unreadable record throws, so that it is never mistaken for an absent one.
 */
export function valueOrThrow<T extends Stored>({ value, error }: Snapshot<T>): T | undefined {
  if (error) throw error;
  return value;
}
