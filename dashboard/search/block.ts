import type { Query } from "./filter.ts";
import { IS_NOTICE, type Summary } from "./summary.ts";

/** The entries in one block. It must be a power of two. */
export const BLOCK_SIZE = 1024;
/** How many filters' counts a block remembers. */
const MAX_COUNTS = 16;

/** The words of a row, by their place in it. */
export const WORD = {
  /** The first 64 bits of the entry's hash as it was verified, in two words. Otherwise zeros. */
  print: 0,
  flags: 2,
  /** The number of its {@linkcode Source}, from 1. A position without an entry has 0. */
  source: 3,
  /** How far back the first entry of its call is. */
  toFirst: 4,
  /** On a call's first entry: its result, and the flags of all its entries. */
  callFlags: 5,
  /** On a call's first entry: how far on the entry is that gave it its result. */
  toLast: 6,
} as const;
const WIDTH = 7;

/** Whose an entry is, and the tool under which its call is counted. */
export interface Source {
  owner: string;
  tool: string;
}

/** Where an entry or a call stands in a list. */
export interface Place {
  seq: number;
  time: number;
}

/** Makes room for `length` items, and a little more. A service can have many chains that stay short. */
function withRoom<T extends Uint32Array | Float64Array>(array: T, length: number): T {
  if (length <= array.length) return array;
  const larger = new (array.constructor as new (length: number) => T)(
    Math.ceil(1.25 * length) + 32,
  );
  larger.set(array);
  return larger;
}

/** The summaries of a run of entries, and the calls that start among them. */
export class Block {
  readonly first: number;
  /** No entry or call of the block has a place before `least` or after `most`. */
  readonly least: Place;
  readonly most: Place;
  /** One more than the last offset that is in use. */
  length = 0;
  readonly #sources: readonly Source[];
  #rows = new Uint32Array();
  #times = new Float64Array();
  /** Each is a term, a bit that is set if the term is of a later block's entry, and an offset. */
  #tokens = new Float64Array();
  #tokenCount = 0;
  #isSorted = true;
  /** Where each call that waited for approval began to run, by its offset. */
  readonly #runs = new Map<number, Place>();
  readonly #counts = new Map<string, number>();

  constructor(first: number, sources: readonly Source[]) {
    this.first = first;
    this.#sources = sources;
    this.least = { seq: first, time: Number.MAX_SAFE_INTEGER };
    this.most = { seq: first, time: 0 };
  }

  get(offset: number, word: number): number {
    return this.#rows[offset * WIDTH + word] ?? 0;
  }

  set(offset: number, word: number, value: number): void {
    this.#rows[offset * WIDTH + word] = value;
    if (this.#counts.size) this.#counts.clear();
  }

  sourceAt(offset: number): Source | undefined {
    return this.#sources[this.get(offset, WORD.source) - 1];
  }

  /** An entry's place. A call that had to wait stands where it began to run. */
  placeOf(offset: number, isCall?: boolean): Place {
    return isCall && this.#runs.get(offset) ||
      { seq: this.first + offset, time: this.#times[offset] };
  }

  add({ seq, time, print = "", flags, terms }: Summary, source: number): void {
    const offset = seq - this.first;
    this.length = offset + 1;
    this.#rows = withRoom(this.#rows, this.length * WIDTH);
    this.#times = withRoom(this.#times, this.length);
    this.#times[offset] = time;
    this.#rows.set([...toPrint(print), flags, source], offset * WIDTH);
    this.#counts.clear();
    this.#extendTo({ seq, time });
    this.addTerms(offset, terms, false);
  }

  /** With `isLater`, the terms are of an entry in a later block, and find only the call at `offset`. */
  addTerms(offset: number, terms: number[], isLater: boolean): void {
    this.#tokens = withRoom(this.#tokens, this.#tokenCount + terms.length);
    for (const term of terms) {
      this.#tokens[this.#tokenCount++] = (2 * term + Number(isLater)) * BLOCK_SIZE + offset;
    }
    this.#isSorted = false;
  }

  /** Moves the call at `offset` to where it began to run. */
  moveCall(offset: number, { seq, time }: Place): void {
    this.#runs.set(offset, { seq, time });
    this.#extendTo({ seq, time });
  }

  /** Gives back the room that is not in use. */
  compact(): void {
    this.#tokens = this.#tokens.slice(0, this.#tokenCount);
    this.#rows = this.#rows.slice(0, this.length * WIDTH);
    this.#times = this.#times.slice(0, this.length);
  }

  /** The offsets of the entries or calls that pass, in ascending order. */
  select({ terms, flags, calls, tenantId, from, to }: Query): number[] {
    // An entry without a time passes no filter on time.
    const [start, end] = [Math.max(from ?? 0, Number((from ?? to) !== undefined)), to ?? Infinity];
    const hits = this.most.time >= start && this.least.time < end && this.#countTerms(terms, calls);
    const runs = calls && this.#runs.size ? this.#runs : undefined;
    const found: number[] = [];
    for (let offset = 0; hits && offset < this.length; offset++) {
      const time = runs?.get(offset)?.time ?? this.#times[offset];
      if (hits[offset] !== terms.length || time < start || time >= end) continue;
      const has = this.get(offset, calls ? WORD.callFlags : WORD.flags);
      if ((has & flags) !== flags || !(calls ? has : this.get(offset, WORD.source))) continue;
      if (tenantId === undefined || has & IS_NOTICE || this.sourceAt(offset)!.owner === tenantId) {
        found.push(offset);
      }
    }
    return found;
  }

  /** How many pass. An open page asks again and again, so the answer is kept until the block changes. */
  count(query: Query): number {
    let count = this.#counts.get(query.key);
    if (count !== undefined) return count;
    if (this.#counts.size >= MAX_COUNTS) this.#counts.clear();
    this.#counts.set(query.key, count = this.select(query).length);
    return count;
  }

  /** How many of `terms` each offset has in a row from the first, unless one of them is nowhere. */
  #countTerms(terms: Query["terms"], calls?: boolean): Uint8Array | undefined {
    const hits = HITS.fill(0);
    if (!terms.length) return hits;
    const tokens = this.#tokens.subarray(0, this.#tokenCount);
    if (!this.#isSorted) tokens.sort();
    this.#isSorted = true;
    for (const [n, [first, last]] of terms.entries()) {
      const [from, to] = [first, last + 1].map((term) => indexOf(tokens, 2 * term * BLOCK_SIZE));
      if (from === to) return undefined;
      for (let i = from; i < to; i++) {
        const at = tokens[i] & (2 * BLOCK_SIZE - 1);
        if (at >= BLOCK_SIZE && !calls) continue;
        const offset = at % BLOCK_SIZE - (calls ? this.get(at % BLOCK_SIZE, WORD.toFirst) : 0);
        if (offset >= 0 && hits[offset] === n) hits[offset]++;
      }
    }
    return hits;
  }

  #extendTo({ seq, time }: Place): void {
    this.least.time = Math.min(this.least.time, time);
    this.most.time = Math.max(this.most.time, time);
    this.most.seq = Math.max(this.most.seq, seq);
  }
}

/** All blocks share it, since each is done with it before it returns. */
const HITS = new Uint8Array(BLOCK_SIZE);

/** What a block keeps of a hash. */
export function toPrint(hash: string): [number, number] {
  return [parseInt(hash.slice(0, 8), 16) || 0, parseInt(hash.slice(8, 16), 16) || 0];
}

/** The first index whose value is at least `value`. */
function indexOf(sorted: Float64Array, value: number): number {
  let low = 0;
  for (let high = sorted.length; low < high;) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}
