import { type DerivedState, parseLine, START } from "../../lib/admin.ts";
import type { Cursor, Fault, Parsed } from "../../lib/audit.ts";
import type { AuditLog } from "../../mod.ts";
import { type Meta, ownerOf, type Result, RESULTS, toMeta, unreadableMeta } from "../meta.ts";
import {
  type Block,
  BLOCK_SIZE,
  loadBlock,
  OpenBlock,
  saveBlock,
  type SavedBlock,
  toPrint,
} from "./block.ts";
import { CallGrouper, type OpenChanges } from "./calls.ts";
import { type SavedTally, Tally } from "./tally.ts";

/** A full block and all that its entries changed, as one isolate leaves it for the next. */
interface Saved {
  block: SavedBlock;
  cursor: Cursor;
  tallies: [tenantId: string, SavedTally][];
  open: OpenChanges;
  /** The calls of earlier blocks that got a result in this one. */
  results: [seq: number, Result, last: number][];
}

const LOADS_PER_STEP = 16;
/** An entry of this many characters may be stored apart, so its metadata is kept for the lists. */
const LARGE = 20_000;
const MAX_LARGE = 10_000;

/** Summaries of a log, for filters and counts. It verifies each entry as it takes it in. */
export class SearchIndex {
  /** The entries before this position are summarised. */
  count = 0;
  /** How far they were verified. After a break, `count` goes on without it. */
  cursor: Cursor = { ...START };
  /** The metadata of the newest large entries, by position. */
  readonly large: Map<number, Meta> = new Map();
  /** The entries before this position were pruned, by a record that it has taken in. */
  pruned: number;
  /** Whether it counts entries that have since been pruned. */
  isOutdated = false;
  readonly #floor: number;
  readonly #log: AuditLog;
  readonly #shared?: DerivedState;
  /** The full blocks by number, in order. Where the log has a gap, there are none. */
  readonly #full = new Map<number, Block>();
  #openNumber = 0;
  #open = new OpenBlock();
  #openTallies = new Map<string, Tally>();
  #openResults: Saved["results"] = [];
  readonly #calls = new CallGrouper();
  /** By tenant, and under `undefined` for all. */
  readonly #tallies = new Map<string | undefined, Tally>();

  /** `floor` is where the log is known to start. Entries before it are being pruned, and are left out. */
  constructor(log: AuditLog, shared?: DerivedState, floor = 0) {
    this.#floor = this.pruned = floor;
    this.#log = log;
    this.#shared = shared;
  }

  /** The blocks, oldest first, each with the position of its first entry. */
  blocks(): [first: number, Block][] {
    const all = [...this.#full, [this.#openNumber, this.#open.block] as const];
    return all.map(([number, block]) => [number * BLOCK_SIZE, block]);
  }

  /** The counts of one tenant, or of all. */
  tally(tenantId: string | undefined): Tally {
    return this.#tallies.get(tenantId) ?? new Tally();
  }

  /** Whether `hash` is that of the entry that was verified at `seq`, or `undefined` if none was. */
  confirms(seq: number, hash: string): boolean | undefined {
    const at = 2 * (seq % BLOCK_SIZE);
    const print = this.#blockAt(seq)?.prints.subarray(at, at + 2);
    return print?.some(Boolean) ? print.join() === toPrint(hash).join() : undefined;
  }

  /** If a call begins at `seq`, its result and the entry that gave it that. */
  call(seq: number): { result: Result; last: number } | undefined {
    const [block, offset] = [this.#blockAt(seq), seq % BLOCK_SIZE];
    const result = block && RESULTS[block.results[offset] - 1];
    return result && { result, last: seq + block.spans[offset] };
  }

  /** Takes up blocks that another isolate has saved, and says whether there may be more. */
  async load(end: number): Promise<boolean> {
    const first = this.#openNumber;
    const length = Math.min(LOADS_PER_STEP, Math.floor(end / BLOCK_SIZE) - first);
    if (
      !this.#shared || this.cursor.count !== first * BLOCK_SIZE || this.count !== this.cursor.count
    ) return false;
    const loads = Array.from({ length }, (_, i) => this.#shared!.load<Saved>(`block ${first + i}`));
    for (const saved of await Promise.all(loads)) {
      if (!saved) break;
      this.#full.set(this.#openNumber++, loadBlock(saved.block));
      this.#calls.apply(saved.open);
      for (const change of saved.results) this.#setResult(...change);
      for (const [tenantId, tally] of saved.tallies) {
        for (const key of [undefined, tenantId]) tallyIn(this.#tallies, key).merge(tally);
      }
      this.cursor = { ...saved.cursor };
      this.count = saved.cursor.count;
    }
    return this.#openNumber === first + LOADS_PER_STEP;
  }

  /** Verifies and takes in about `size` more entries, and gives the fault that stops it, if any. */
  async verify(size: number): Promise<Fault | undefined> {
    // A step ends on a block's edge, where another isolate's work can be taken up.
    const until = Math.floor((this.count + size) / BLOCK_SIZE) * BLOCK_SIZE;
    const cursor = { ...this.cursor };
    const fault = await this.#log.check(cursor, {
      until,
      onPage: async (page) => {
        for (const parsed of page) {
          const { seq, hash, keyId } = parsed.header;
          if (seq >= (this.#openNumber + 1) * BLOCK_SIZE) await this.#openBlockAt(seq);
          this.#addVerified(parsed);
          this.cursor = { ...cursor, count: seq + 1, hash, keyId: keyId ?? cursor.keyId };
          if (this.count % BLOCK_SIZE === 0) await this.#openBlockAt(this.count);
        }
      },
    });
    // flue-guard's entries do not name their key, and only the verifier knows it.
    this.cursor = cursor;
    this.count = Math.max(this.count, cursor.count);
    return fault;
  }

  /** Takes in about `size` of the entries after a break, up to `end`, so that they can be found. */
  async readUnverified(size: number, end: number): Promise<void> {
    let left = size;
    for await (const page of this.#log.rows(this.count, end)) {
      for (const { position: seq, text } of page) {
        if (!Number.isSafeInteger(seq) || seq < this.count) continue;
        if (seq >= (this.#openNumber + 1) * BLOCK_SIZE) await this.#openBlockAt(seq);
        const parsed = parseLine(text);
        this.#add(parsed.header ? toMeta(seq, parsed.entry) : unreadableMeta(seq, parsed.problem));
      }
      if ((left -= page.length) <= 0) return;
    }
    this.count = Math.max(this.count, end);
  }

  #blockAt(seq: number): Block | OpenBlock | undefined {
    const number = Math.floor(seq / BLOCK_SIZE);
    return number === this.#openNumber ? this.#open : this.#full.get(number);
  }

  #addVerified({ header: { seq, hash }, entry, size }: Parsed): void {
    if (seq < this.#floor) return void (this.count = seq + 1);
    if (entry.tool === "damper.prune" && entry.prunes) {
      this.pruned = Math.max(this.pruned, entry.prunes.count);
      this.isOutdated ||= this.pruned > Math.max(this.#floor, this.cursor.first ?? 0);
    }
    for (const at of entry.erases ? this.large.keys() : []) {
      if (entry.erases!.some(([first, last]) => first <= at && at <= last)) this.large.delete(at);
    }
    const meta = toMeta(seq, entry);
    this.#open.prints.set(toPrint(hash), 2 * (seq % BLOCK_SIZE));
    this.#add(meta);
    // A copy, since a piece of a string can keep all of it alive.
    if (size > LARGE) this.large.set(seq, structuredClone(meta));
    if (this.large.size > MAX_LARGE) this.large.delete(this.large.keys().next().value!);
  }

  #add(meta: Meta): void {
    const time = Date.parse(meta.ts ?? "");
    const tenantId = ownerOf(meta);
    const tallies = [tallyIn(this.#tallies, undefined), tallyIn(this.#tallies, tenantId)];
    if (this.#shared) tallies.push(tallyIn(this.#openTallies, tenantId));
    this.#open.add(meta, time);
    this.count = meta.seq + 1;
    for (const tally of tallies) {
      tally.entries++;
      tally.observe(meta);
    }

    const [call, result] = this.#calls.place(meta, time, (seq) => this.call(seq)?.result) ?? [];
    if (!call || !result) return;
    for (const tally of tallies) tally.move(call, this.call(call.seq)?.result, result);
    this.#setResult(call.seq, result, meta.seq);
    if (call.seq < this.#openNumber * BLOCK_SIZE) {
      this.#openResults.push([call.seq, result, meta.seq]);
    }
  }

  #setResult(seq: number, result: Result, last: number): void {
    const { results, spans } = this.#blockAt(seq)!;
    results[seq % BLOCK_SIZE] = RESULTS.indexOf(result) + 1;
    spans[seq % BLOCK_SIZE] = last - seq;
  }

  /** Closes the open block, and opens the one that holds `seq`. */
  async #openBlockAt(seq: number): Promise<void> {
    const [number, { block }, open] = [this.#openNumber, this.#open, this.#calls.takeChanges()];
    const isVerified = this.cursor.count === (number + 1) * BLOCK_SIZE;
    const saved: Saved | undefined = this.#shared && isVerified
      ? {
        block: saveBlock(block),
        cursor: this.cursor,
        tallies: [...this.#openTallies].map(([id, tally]) => [id, tally.save()]),
        open,
        results: this.#openResults,
      }
      : undefined;
    this.#full.set(number, block);
    this.#openNumber = Math.floor(seq / BLOCK_SIZE);
    this.#open = new OpenBlock();
    this.#openTallies = new Map();
    this.#openResults = [];
    if (saved) await this.#shared!.save(`block ${number}`, saved, () => true);
  }
}

function tallyIn<K>(tallies: Map<K, Tally>, key: K): Tally {
  return tallies.get(key) ?? tallies.set(key, new Tally()).get(key)!;
}
