import { Buffer } from "node:buffer";
import type { AuditLog } from "../../lib/audit/log.ts";
import { bytesOf } from "../../lib/values/bytes.ts";
import { readRow } from "../entry_view.ts";
import type { SharedState } from "../shared_state.ts";
import { type Block, BLOCK_SIZE, OpenBlock } from "./block.ts";
import { type SavedTally, Tally } from "./tally.ts";

/** A full block, as one isolate leaves it for the next. */
interface SavedBlock extends Omit<Block, "tokens"> {
  tokens: string;
  tallies: [tenantId: string, SavedTally][];
}

const LOADS_PER_STEP = 16;

/** Summaries of a log, for filters and counts. It is built by reading, and is never evidence. */
export class SearchIndex {
  /** The entries before this position are summarised. */
  count = 0;
  readonly #log: AuditLog;
  readonly #shared?: SharedState;
  readonly #full: Block[] = [];
  #open = new OpenBlock();
  #openTallies = new Map<string, Tally>();
  /** By tenant, and under `undefined` for all. */
  readonly #tallies = new Map<string | undefined, Tally>();

  constructor(log: AuditLog, shared?: SharedState) {
    this.#log = log;
    this.#shared = shared;
  }

  block(number: number): Block {
    return this.#full[number] ?? this.#open.block;
  }

  /** The counts of one tenant, or of all. */
  tally(tenantId: string | undefined): Tally {
    return this.#tallies.get(tenantId) ?? new Tally();
  }

  /** Reads about `size` more of the first `end` entries, and says whether there are more. */
  async step(size: number, end: number): Promise<boolean> {
    if (await this.#load(end)) return true;
    // Steps end on a block's edge, where another isolate's work can be taken up.
    const to = Math.min(end, Math.ceil((this.count + size) / BLOCK_SIZE) * BLOCK_SIZE);
    if (this.count >= to) return false;
    for await (const page of this.#log.rows(this.count, to)) {
      for (const row of page) {
        if (!Number.isInteger(row.position) || row.position < this.count) continue;
        while (row.position >= (this.#full.length + 1) * BLOCK_SIZE) await this.#seal();
        const { meta } = readRow(row);
        const time = Date.parse(meta.ts ?? "");
        const tenantId = meta.tenantId ?? "";
        this.#open.add(meta, time);
        tallyIn(this.#tallies, undefined).add(meta, time);
        tallyIn(this.#tallies, tenantId).add(meta, time);
        if (this.#shared) tallyIn(this.#openTallies, tenantId).add(meta, time);
        this.count = row.position + 1;
      }
    }
    while (to >= (this.#full.length + 1) * BLOCK_SIZE) await this.#seal();
    this.count = to;
    return to < end;
  }

  async #seal(): Promise<void> {
    const { block } = this.#open;
    const tallies = [...this.#openTallies].map((
      [id, tally],
    ): [string, SavedTally] => [id, tally.save()]);
    const name = `block ${this.#full.push(block) - 1}`;
    this.#open = new OpenBlock();
    this.#openTallies = new Map();
    const tokens = this.#shared && bytesOf(block.tokens).toString("base64");
    await this.#shared?.save<SavedBlock>(name, { ...block, tokens: tokens!, tallies }, () => true);
  }

  /** Takes up blocks that are saved, and says whether there were any. */
  async #load(end: number): Promise<boolean> {
    const first = this.#full.length;
    const length = Math.min(LOADS_PER_STEP, Math.floor(end / BLOCK_SIZE) - first);
    if (!this.#shared || this.count !== first * BLOCK_SIZE) return false;
    const loads = Array.from(
      { length },
      (_, i) => this.#shared!.load<SavedBlock>(`block ${first + i}`),
    );
    for (const saved of await Promise.all(loads)) {
      if (!saved) break;
      const tokens = new Uint32Array(Uint8Array.from(Buffer.from(saved.tokens, "base64")).buffer);
      this.#full.push({ tokens, earliest: saved.earliest, latest: saved.latest });
      for (const [tenantId, tally] of saved.tallies) {
        for (const key of [undefined, tenantId]) tallyIn(this.#tallies, key).merge(tally);
      }
      this.count += BLOCK_SIZE;
    }
    return this.#full.length > first;
  }
}

function tallyIn<K>(tallies: Map<K, Tally>, key: K): Tally {
  return tallies.get(key) ?? tallies.set(key, new Tally()).get(key)!;
}
