import { Buffer } from "node:buffer";
import { GovernanceConfigError } from "../errors.ts";
import {
  type Chunks,
  fromPointer,
  MAX_VALUE_BYTES,
  readChunks,
  toPointer,
  writeChunks,
} from "../kv/chunks.ts";
import { type Database, listOnce } from "../kv/database.ts";
import { isRecord } from "../values/json.ts";
import type { Draft, Link, Tip } from "./chain.ts";
import { isDigest, type Keyring } from "./keyring.ts";
import { bodyOf, lineOf, type Parts } from "./line.ts";
import type { Row } from "./log.ts";
import type { Cursor, Fault } from "./verifier.ts";

/** A draft, and where its text already is if it is too large for one value. */
export interface StagedDraft extends Draft {
  chunks?: Chunks;
}

/** The value of a large entry. Its chunks hold the parts, which no lost race can outdate. */
interface EntryPointer extends Chunks {
  seq: number;
  prevHash: string;
  hash: string;
}

/** The last entry and the head record, from one snapshot. */
export interface StoredEnd {
  last?: Deno.KvEntry<unknown>;
  head?: Deno.KvEntry<unknown>;
}

/** The versionstamps of a {@linkcode StoredEnd}, which a commit checks. */
export interface Stamps {
  last: string | null;
  head: string | null;
}

const POINTER_BYTES = 300;
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** How one chain is laid out in a database: its keys, its values and its head record. */
export class KvLayout {
  readonly database: Database;
  readonly chain: string;
  readonly entries: Deno.KvKey;
  readonly #head: Deno.KvKey;

  constructor(database: Database, chain: string) {
    if (!/^[\w.:/@-]{1,72}$/.test(chain)) {
      throw new GovernanceConfigError(
        '"chain" must be up to 72 letters, digits or signs out of _ . : / @ and -.',
      );
    }
    this.database = database;
    this.chain = chain;
    this.entries = this.key("entry");
    this.#head = this.key("head");
  }

  key(...parts: Deno.KvKeyPart[]): Deno.KvKey {
    return ["damper", this.chain, ...parts];
  }

  /** Stores a large draft's text ahead of its commit. A small one needs no wait. */
  stage(draft: Draft): StagedDraft | Promise<StagedDraft> {
    if (draft.bytes <= MAX_VALUE_BYTES) return draft;
    // JSON holds no raw line break, so one can separate the parts.
    return writeChunks(this.database, Buffer.from(draft.parts.join("\n")))
      .then((chunks) => ({ ...draft, chunks, bytes: POINTER_BYTES }));
  }

  /**
   * Encodes entries and the new head. What it returns adds them to a commit, which then lands only if
   * the end is still as `stamps` say.
   */
  encode(
    links: Link<StagedDraft>[],
    { count, hash, key }: Tip,
  ): (atomic: Deno.AtomicOperation, stamps: Stamps) => void {
    const values = links.map(({ draft, seq, prevHash, hash, line }) => {
      const { chunks } = draft as StagedDraft;
      return chunks ? toPointer({ ...chunks, seq, prevHash, hash }) : Buffer.from(line);
    });
    const mac = key.id && key.digest(this.#headText(count, hash));
    const head = Buffer.from(JSON.stringify({ count, hash, mac }));
    const first = links[0].seq;
    return (atomic, stamps) => {
      atomic.check(
        { key: this.key("entry", first), versionstamp: null },
        { key: this.key("entry", first - 1), versionstamp: stamps.last },
        { key: this.#head, versionstamp: stamps.head },
      );
      values.forEach((value, i) => atomic.set(this.key("entry", first + i), value));
      atomic.set(this.#head, head);
    };
  }

  /** `"head"` sorts right after `"entry"`, so one request reads both. */
  async readEnd(kv: Deno.Kv): Promise<StoredEnd> {
    const range = { start: this.entries, end: [...this.#head, new Uint8Array()] };
    const found = await listOnce<unknown>(kv, range, 2, true);
    return found[0]?.key[2] === "head" ? { head: found[0], last: found[1] } : { last: found[0] };
  }

  /** A stored entry as a row. Only a large one needs a wait. */
  rowOf({ key, value }: Deno.KvEntry<unknown>): Row | Promise<Row> {
    const position = key.length === 4 && typeof key[3] === "number" ? key[3] : NaN;
    if (!(value instanceof Uint8Array)) return { position, text: undefined };
    const pointer = fromPointer<EntryPointer>(value);
    if (!pointer) return { position, text: decoder.decode(value) };
    return readChunks(this.database, pointer).then((bytes) => {
      const parts = bytes && decoder.decode(bytes).split("\n") as unknown as Parts;
      const { prevHash, seq, hash } = pointer;
      return { position, text: parts && lineOf(bodyOf(parts, prevHash, seq), hash) };
    });
  }

  /** What is wrong with the head record, given where the entries really end. */
  checkHead({ head }: StoredEnd, actual: Cursor, keyring: Keyring): Fault | undefined {
    const at = actual.count;
    if (!head) return at ? { at, reason: "the head record is missing" } : undefined;
    const { count, hash, mac } = parseHead(head.value);
    if (typeof count !== "number" || !Number.isSafeInteger(count) || count < 0) {
      return { at, reason: "the head record cannot be read" };
    }
    if (count > at) return { at, reason: `seq ${at} is missing: the head counts ${count} entries` };
    if (count < at) return { at: count, reason: `seq ${count} lies past the head` };
    if (hash !== actual.hash) {
      return { at: Math.max(0, at - 1), reason: `the head does not match seq ${at - 1}` };
    }
    const key = keyring.find(actual.keyId)!;
    if (key.id && !isDigest(key, this.#headText(count, actual.hash), mac)) {
      return { at, reason: "the head is not signed by the chain's key: the tail may be cut" };
    }
  }

  #headText(count: number, hash: string): string {
    return `damper head ${this.chain} ${count} ${hash}`;
  }
}

function parseHead(value: unknown): Record<string, unknown> {
  try {
    const head = JSON.parse(decoder.decode(value as Uint8Array));
    return isRecord(head) ? head : {};
  } catch {
    return {};
  }
}

/** The versionstamps of an end. */
export function stampsOf({ last, head }: StoredEnd): Stamps {
  return { last: last?.versionstamp ?? null, head: head?.versionstamp ?? null };
}
