// Reads a chain into its index, and verifies each entry on the way.
import { Buffer } from "node:buffer";
import { deflateSync, inflateSync } from "node:zlib";
import { type DerivedState, parseLine, START } from "../../lib/admin.ts";
import type { Cursor, Fault, Parsed } from "../../lib/audit.ts";
import type { AuditLog } from "../../mod.ts";
import { type Meta, toMeta, unreadableMeta } from "../meta.ts";
import { BLOCK_SIZE } from "./block.ts";
import { ChainIndex, type Removed } from "./chain_index.ts";
import { HAS_BODY, summarize, type Summary } from "./summary.ts";
import type { Tallies } from "./tally.ts";

/** A full block, as one isolate leaves it for the next. */
interface Saved {
  /** Deflated JSON, in base64. */
  summaries: string;
  cursor: Cursor;
}

const LOADS_PER_STEP = 16;
/** An entry of this many characters may be stored apart, so its metadata is kept for the lists. */
const LARGE = 20_000;
const MAX_LARGE = 10_000;

/** An index that fills itself from a log. */
export class Indexer extends ChainIndex {
  /** How far the entries were verified. After a break, `count` goes on without it. */
  cursor: Cursor = { ...START };
  /** The metadata of the newest large entries, by position. */
  readonly large: Map<number, Meta> = new Map();
  readonly #log: AuditLog;
  readonly #shared?: DerivedState;
  #unsaved: Summary[] = [];

  constructor(log: AuditLog, tallies: Tallies, shared?: DerivedState, removed?: Removed) {
    super(tallies, removed);
    this.#log = log;
    this.#shared = shared;
  }

  /** Takes up blocks that another isolate has saved, and says whether there may be more. */
  async load(end: number): Promise<boolean> {
    if (!this.#shared || this.count !== this.cursor.count || this.count % BLOCK_SIZE) return false;
    const first = this.count / BLOCK_SIZE;
    const length = Math.min(LOADS_PER_STEP, Math.floor(end / BLOCK_SIZE) - first);
    const loads = Array.from({ length }, (_, i) => this.#shared!.load<Saved>(`index ${first + i}`));
    const isStale = ({ seq, flags }: Summary): boolean =>
      !!(flags & HAS_BODY) && this.removed.erased.has(seq);
    for (const saved of await Promise.all(loads)) {
      const summaries: Summary[] | undefined = saved &&
        JSON.parse(inflateSync(Buffer.from(saved.summaries, "base64")).toString());
      if (!summaries || summaries.some(isStale)) return false;
      for (const summary of summaries) this.add(summary);
      this.cursor = { ...saved!.cursor };
    }
    return length === LOADS_PER_STEP;
  }

  /** Verifies and takes in up to `size` more entries, and gives the fault that stops it, if any. */
  async verify(size: number): Promise<Fault | undefined> {
    // A step ends on a block's edge if it passes one, where another isolate's work can be taken up.
    const edge = Math.floor((this.count + size) / BLOCK_SIZE) * BLOCK_SIZE;
    const until = edge > this.count ? edge : this.count + size;
    const cursor = { ...this.cursor };
    const fault = await this.#log.check(cursor, {
      until,
      onPage: async (page) => {
        for (const parsed of page) {
          const { seq, hash, keyId } = parsed.header;
          const summary = this.#take(seq, parsed, hash.slice(0, 16));
          this.cursor = { ...cursor, count: seq + 1, hash, keyId: keyId ?? cursor.keyId };
          if (this.#shared) await this.#save(summary);
        }
      },
    });
    // A block that fills slowly is not held here. The next isolate to read it saves it.
    if (cursor.count < until) this.#unsaved = [];
    // flue-guard's entries do not name their key, and only the verifier knows it.
    this.cursor = cursor;
    this.count = Math.max(this.count, cursor.count);
    return fault;
  }

  /** Takes in about `size` of the entries after a break, up to `end`, so that they can be found. */
  async readUnverified({ kind, at }: Fault, size: number, end: number): Promise<void> {
    let left = size;
    for await (const page of this.#log.rows(this.count, end)) {
      for (const { position: seq, text } of page) {
        if (!Number.isSafeInteger(seq) || seq < this.count) continue;
        if (kind === "position" && at === this.count && at < seq) {
          this.add(summarize(unreadableMeta(at, "is missing")));
        }
        const parsed = parseLine(text);
        if (parsed.header) this.#take(seq, parsed);
        else this.add(summarize(unreadableMeta(seq, parsed.problem)));
      }
      if ((left -= page.length) <= 0) return;
    }
    this.count = Math.max(this.count, end);
  }

  /** `print` is given for an entry that was verified. */
  #take(seq: number, parsed: Parsed, print?: string): Summary {
    const { header } = parsed;
    const erased = this.removed.erased.get(seq);
    const meta = toMeta(seq, erased === undefined ? parsed.entry : { ...header, erased });
    const summary = Object.assign(summarize(meta), { print });
    if (print && header.tool === "damper.prune") summary.prunes = header.prunes?.count;
    if (Array.isArray(header.erases)) summary.erases = header.erases.filter(isRange);
    this.add(summary);
    // A copy, since a piece of a string can keep all of it alive.
    if (print && parsed.size > LARGE) this.large.set(seq, structuredClone(meta));
    if (this.large.size > MAX_LARGE) this.large.delete(this.large.keys().next().value!);
    return summary;
  }

  async #save(summary: Summary): Promise<void> {
    this.#unsaved.push(summary);
    if (this.count % BLOCK_SIZE) return;
    const all = this.#unsaved.splice(0);
    if (all.length < BLOCK_SIZE) return;
    const summaries = deflateSync(JSON.stringify(all)).toString("base64");
    const saved: Saved = { summaries, cursor: this.cursor };
    await this.#shared!.save(`index ${this.count / BLOCK_SIZE - 1}`, saved, () => true);
  }
}

function isRange(range: unknown): boolean {
  return Array.isArray(range) && range.length === 2 && range.every(Number.isSafeInteger);
}
