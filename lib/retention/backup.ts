// A backup holds every chain and all state as the stored bytes, with one line of JSON for each KV
// key. Encrypted records stay encrypted, so a backup needs no HMAC key.
import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { KvLayout, listChains } from "../audit/kv_layout.ts";
import { GovernanceConfigError } from "../errors.ts";
import { writeNewFile } from "../runtime/files.ts";
import type { KvSource } from "../runtime/kv.ts";
import { addressOf, rangeUnder } from "../store/address.ts";
import { chunkKeys, fromPointer } from "../store/chunks.ts";
import type { Connection } from "../store/connection.ts";
import { Database } from "../store/database.ts";
import { FORMAT } from "../store/format.ts";
import type { Item, KeyRange } from "../store/store.ts";
import { type Table, tableOf } from "../store/table.ts";

/** The first line of a backup. The state in the backup has this format or an older one. */
export function backupHeader(format: number): string {
  return JSON.stringify({ backup: "damper", format });
}

const REMOVAL_RECORD = /"(?:erases|prunes)":/;

/** What a backup holds. */
export interface BackupSummary {
  /** The number of entries that each chain has had. */
  chains: Record<string, number>;
  /** The number of KV keys. */
  keys: number;
}

/** Reads a live database, so that its state is at least as new as its entries. */
class Reader {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /**
   * Reads a chain up to its head. An erasure or a prune during the backup can change entries, so it
   * keeps reading for as long as it finds new removal records.
   */
  async *chain(name: string, counts: Record<string, number>): AsyncGenerator<Item[]> {
    const layout = new KvLayout(this.#connection, name);
    const checkpoint = await Array.fromAsync(
      this.#connection.pages({
        start: layout.key("proof", "checkpoint"),
        end: layout.key("proof", "checkpoint\0"),
      }),
    );
    for (let from = 0, round = 1, hasRemoval = true; round <= 2 || hasRemoval; round++) {
      const { head, last } = await this.#connection.retry((store) => layout.readEnd(store));
      const to = counts[name] = typeof last?.key[3] === "number" ? last.key[3] + 1 : 0;
      hasRemoval = false;
      for await (const page of from < to ? this.range(layout.range(from, to)) : []) {
        hasRemoval ||= round > 1 &&
          page.some(({ value }) => REMOVAL_RECORD.test(Buffer.from(value!).toString()));
        yield page;
      }
      if (head) yield [head];
      from = to;
    }
    yield* this.range(
      { start: layout.key("proof"), end: layout.key("proof\0") },
      ({ key }) => key[3] !== "checkpoint",
    );
    // This checkpoint was read before the entries, so it covers no entry that the backup lacks.
    yield checkpoint.flat();
  }

  /** Reads all records, except those about a chain that was started after `chains` were read. */
  async *state(tables: readonly Table[], chains: Record<string, number>): AsyncGenerator<Item[]> {
    for (const table of tables) if (table.backUpFirst) yield* this.range(table.range());
    yield* this.range(rangeUnder(), (item) => {
      const table = tableOf(tables, addressOf(item));
      if (!table?.key.includes("chain")) return !table?.backUpFirst;
      return chains[String(table.keyOf(addressOf(item)).chain)] > 0;
    });
  }

  /** The items of a range, each large one after its chunks. */
  async *range(range: KeyRange, isWanted = (_: Item): boolean => true): AsyncGenerator<Item[]> {
    for await (const page of this.#connection.pages(range)) {
      const small: Item[] = [];
      for (const item of page.filter((item) => item.value && isWanted(item))) {
        if (!fromPointer(item.value!)) small.push(item);
        else yield [...small.splice(0), ...await this.#withChunks(item)];
      }
      yield small;
    }
  }

  /** Reads an item with its chunks. If the item is replaced meanwhile, it is read again. */
  async #withChunks(item: Item): Promise<Item[]> {
    const pointer = item.value && fromPointer(item.value);
    if (!pointer) return item.value ? [item] : [];
    const [first] = chunkKeys(pointer);
    const range = { start: first.slice(0, -1), end: [...first.slice(0, -2), `${pointer.id}\0`] };
    const chunks = (await Array.fromAsync(this.#connection.pages(range, 32))).flat();
    const present = await this.#connection.get(item.key);
    return present.version === item.version ? [...chunks, item] : await this.#withChunks(present);
  }
}

/** Writes all chains and all state of a database, which may be in use, to a new file. */
export async function writeBackup(
  tables: readonly Table[],
  kv: KvSource | undefined,
  path: string,
  onProgress?: (keys: number) => void,
): Promise<BackupSummary> {
  const database = new Database(kv, []);
  const reader = new Reader(database.connection);
  const summary: BackupSummary = { chains: Object.create(null), keys: 0 };
  try {
    const names = await Array.fromAsync(listChains(database.connection));
    const [record] = await database.connection.retry((store) => store.list(rangeUnder(), 1));
    if (!names.length && !record) {
      throw new GovernanceConfigError("The database has no Damper data to back up.");
    }
    await writeNewFile(path, async (write) => {
      const digest = createHash("sha256");
      write(`${backupHeader(FORMAT)}\n`);
      const chains = names.map((name) => reader.chain(name, summary.chains));
      for (const pages of [...chains, reader.state(tables, summary.chains)]) {
        for await (const page of pages) {
          const text = page.map(({ key, value }) =>
            `${JSON.stringify([key, Buffer.from(value!).toString("base64")])}\n`
          ).join("");
          digest.update(text);
          write(text);
          summary.keys += page.length;
          onProgress?.(summary.keys);
        }
      }
      write(`${JSON.stringify({ ...summary, sha256: digest.digest("hex") })}\n`);
    });
    return summary;
  } finally {
    await database.close();
  }
}
