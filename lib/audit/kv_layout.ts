import { Buffer } from "node:buffer";
import { GovernanceConfigError } from "../errors.ts";
import {
  type Chunks,
  fromPointer,
  markUsed,
  readChunks,
  toPointer,
  writeChunks,
} from "../store/chunks.ts";
import type { Connection } from "../store/connection.ts";
import {
  type Commit,
  type Item,
  type Key,
  type KeyRange,
  MAX_VALUE_BYTES,
  type Store,
} from "../store/store.ts";
import { isRecord } from "../values/json.ts";
import type { Draft, Link, Tip } from "./chain.ts";
import { checkChainName } from "./chain_name.ts";
import type { AuditEntry } from "./entry.ts";
import { isDigest, type Keyring } from "./keyring.ts";
import { formatLine, linkParts, parseLine, WITHHELD } from "./line.ts";
import type { Row, RowOptions } from "./rows.ts";
import type { Cursor, Fault } from "./verifier.ts";

/** A draft, and where its body already is if it is too large for one value. */
export interface StagedDraft extends Draft {
  chunks?: Chunks;
}

/**
 * The value of a large entry. The chunks hold the rest of the line after `start`. In format 1 there
 * is no `start`, and they hold the three pieces of the text around `prevHash` and `seq`.
 */
interface EntryPointer extends Chunks {
  start?: string;
  seq?: number;
  prevHash?: string;
  hash?: string;
}

/** The last entry and the head record, from one snapshot. */
export interface StoredEnd {
  last?: Item;
  head?: Item;
}

/** The versions of a {@linkcode StoredEnd}, which a commit checks. */
export interface EndVersions {
  last: string | null;
  head: string | null;
}

const ROOT = "damper";
/**
 * The head record of an archived chain. It stays in the database, so that no writer reuses the
 * chain's name.
 */
export const ARCHIVED_HEAD = '{"archived":true}';
const POINTER_BYTES = 600;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** How one chain is laid out in a database: its KV keys, its values and its head record. */
export class KvLayout {
  readonly connection: Connection;
  readonly chain: string;
  readonly #head: Key;

  constructor(connection: Connection, chain: string) {
    this.connection = connection;
    this.chain = checkChainName(chain);
    this.#head = this.key("head");
  }

  key(...parts: Key): Key {
    return [ROOT, this.chain, ...parts];
  }

  /**
   * The KV keys of a range of entries. A range from 0 includes KV keys that sort before seq 0, so
   * nothing can hide there.
   */
  range(from: number, to: number): KeyRange {
    return {
      start: from ? this.key("entry", from) : this.key("entry"),
      end: to < Infinity ? this.key("entry", to) : this.key("entry\0"),
    };
  }

  /** Stores a large draft's body ahead of its commit. A small one needs no wait. */
  stage(draft: Draft, persist?: boolean): StagedDraft | Promise<StagedDraft> {
    if (draft.bytes <= MAX_VALUE_BYTES) return draft;
    const bytes = 2 * Buffer.byteLength(draft.parts.join("")) + POINTER_BYTES;
    if (bytes > MAX_VALUE_BYTES) {
      throw new GovernanceConfigError("An entry's tenant, tool and ids are too long.");
    }
    return writeChunks(this.connection, Buffer.from(draft.body!.slice(1)), persist).then((
      chunks,
    ) => ({ ...draft, chunks, bytes }));
  }

  /** The writes that store a finished line, of any size, at `seq`. */
  async stageLine(seq: number, line: string): Promise<Commit["writes"]> {
    const [key, value] = [this.key("entry", seq), Buffer.from(line)];
    if (value.length <= MAX_VALUE_BYTES) return [{ key, value }];
    const chunks = await writeChunks(this.connection, value);
    return [{ key, value: toPointer({ ...chunks, start: "" }) }, markUsed(chunks)];
  }

  /** Adds entries to a commit. */
  addEntries({ writes }: Commit, links: Link<StagedDraft>[]): void {
    for (const { draft, seq, hashed, hash, line } of links) {
      const { chunks } = draft as StagedDraft;
      const value = chunks
        ? toPointer({ ...chunks, start: `${formatLine(hashed, hash).slice(0, -1)},` })
        : Buffer.from(line);
      writes.push({ key: [ROOT, this.chain, "entry", seq], value });
      if (chunks) writes.push(markUsed(chunks));
    }
  }

  /** Adds the new head to a commit, which is then stored only if the chain still ends before `first`. */
  addHead(
    { checks, writes }: Commit,
    first: number,
    { count, hash, key }: Tip,
    end: EndVersions,
  ): void {
    checks.push(
      { key: this.key("entry", first), version: null },
      { key: this.key("entry", first - 1), version: end.last },
      { key: this.#head, version: end.head },
    );
    const mac = key.id && key.digest(this.#headText(count, hash));
    writes.push({ key: this.#head, value: Buffer.from(JSON.stringify({ count, hash, mac })) });
  }

  /** `"head"` sorts right after `"entry"`, so one request reads both. */
  async readEnd(store: Store): Promise<StoredEnd> {
    const found = await store.list({ start: this.key("entry"), end: [...this.#head, ""] }, 2, true);
    return found[0]?.key[2] === "head" ? { head: found[0], last: found[1] } : { last: found[0] };
  }

  /** Whether the chain has been moved to a file, and no entry is left. */
  async isArchived(): Promise<boolean> {
    const { head, last } = await this.connection.retry((store) => this.readEnd(store));
    return !last && decoder.decode(head?.value) === ARCHIVED_HEAD;
  }

  /** A stored entry as a row. Only a large one needs a wait. */
  toRow({ key, value }: Item, options?: RowOptions): Row | Promise<Row> {
    const position = key.length === 4 && typeof key[3] === "number" ? key[3] : NaN;
    if (!value) return { position, text: undefined };
    const pointer = fromPointer<EntryPointer>(value);
    if (!pointer) return { position, text: decoder.decode(value) };
    if (options?.cutLarge && pointer.start) {
      return { position, text: pointer.start + WITHHELD.slice(1), isCut: true };
    }
    return readChunks(this.connection, pointer).then((bytes) => {
      const text = bytes && decoder.decode(bytes);
      const { start, prevHash, seq, hash } = pointer;
      if (text === undefined || start !== undefined) {
        return { position, text: text && start + text, chunks: pointer };
      }
      const [before, between, after] = text.split("\n");
      return {
        position,
        text: formatLine(
          linkParts([before, "", between, after], undefined, prevHash!, seq!),
          hash!,
        ),
        chunks: pointer,
      };
    });
  }

  /** What is wrong with the head record, given where the entries really end. */
  checkHead({ head }: StoredEnd, actual: Cursor, keyring: Keyring): Fault | undefined {
    const at = actual.count;
    const fault = (reason: string, where = at): Fault => ({ at: where, kind: "end", reason });
    if (!head) return at ? fault("the head record is missing") : undefined;
    if (decoder.decode(head.value) === ARCHIVED_HEAD) return fault("the chain is archived");
    const { count, hash, mac } = parseHead(head.value);
    if (typeof count !== "number" || !Number.isSafeInteger(count) || count < 0) {
      return fault("the head record cannot be read");
    }
    if (count > at) return fault(`seq ${at} is missing: the head counts ${count} entries`);
    if (count < at) return fault(`seq ${count} lies past the head`, count);
    if (hash !== actual.hash) {
      return fault(`the head does not match seq ${at - 1}`, Math.max(0, at - 1));
    }
    const key = keyring.find(actual.keyId)!;
    if (key.id && !isDigest(key, this.#headText(count, actual.hash), mac)) {
      return fault("the head is not signed by the chain's HMAC key: the tail may be cut");
    }
  }

  #headText(count: number, hash: string): string {
    return `damper head ${this.chain} ${count} ${hash}`;
  }
}

/** Parses a head record, without verifying it. */
export function parseHead(value: unknown): Record<string, unknown> {
  try {
    const head = JSON.parse(decoder.decode(value as Uint8Array));
    return isRecord(head) ? head : {};
  } catch {
    return {};
  }
}

/** The versions of an end. */
export function endVersions({ last, head }: StoredEnd): EndVersions {
  return { last: last?.version ?? null, head: head?.version ?? null };
}

/** The names of a database's chains, in order. */
export async function* listChains(connection: Connection): AsyncGenerator<string> {
  for (let start: Key = [ROOT, ""];;) {
    const [item]: Item[] = await connection.retry((store) =>
      store.list({ start, end: [`${ROOT}\0`] }, 1)
    );
    if (typeof item?.key[1] !== "string") return;
    yield item.key[1];
    start = [ROOT, `${item.key[1]}\0`];
  }
}

/** The header of a chain's last entry, if it has one that can be read. It is not verified. */
export async function lastHeader(
  connection: Connection,
  chain: string,
): Promise<AuditEntry | undefined> {
  const layout = new KvLayout(connection, chain);
  const { last } = await connection.retry((store) => layout.readEnd(store));
  return last && parseLine((await layout.toRow(last, { cutLarge: true })).text).header;
}
