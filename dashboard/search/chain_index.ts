// One chain's part of the index. It groups entries into calls: a request, its answers and its run are
// one call, and so are an intent, its outcome and its settlement.
import type { Result } from "../meta.ts";
import { Block, BLOCK_SIZE, type Place, type Source, toPrint, WORD } from "./block.ts";
import type { Query } from "./filter.ts";
import { flagOf, HAS_BODY, isOwnAct, resultIn, STARTS_CALL, type Summary } from "./summary.ts";
import { OTHER_TOOLS, type Tallies, type Tally } from "./tally.ts";

/** Past this many links to unfinished calls, the oldest call keeps the result that it has. */
const MAX_OPEN = 200_000;
/** How many of one tenant's tools get a count of their own. */
const MAX_TOOLS = 500;

/** What the log's own records say is gone, or is about to be. */
export interface Removed {
  /** The entries before this position are pruned. */
  pruned: number;
  /** The erasure record of each entry that was read before its body was gone. */
  erased: Map<number, number>;
}

/** A call, as it stands. */
export interface Call extends Place {
  result: Result;
  /** The entry that gave it that result. */
  last: number;
  /** Takes the place of `last` if the call went on in another chain, after a recovery. */
  movedTo?: { chain: string; seq: number };
}

/** Whether later entries can change a result. A side effect that failed can still be settled. */
function mayGoOn(result: Result, hasLaterEntry: boolean): boolean {
  return result === "waiting" || result === "running" || (result === "failed" && hasLaterEntry);
}

export class ChainIndex {
  /** The entries before this position are summarized. */
  count = 0;
  /** Whether it holds what a later record has removed. It is then built again, without that. */
  isOutdated = false;
  readonly removed: Removed;
  /** By their numbers, in order. Where the log has a gap, there are none. */
  readonly blocks: Map<number, Block> = new Map();
  readonly #tallies: Pick<Tallies, "add">;
  readonly #sources: Source[] = [];
  /** The number of each source, by its owner and its tool. */
  readonly #numbers = new Map<string, Map<string, number>>();
  /** The first entry of each call that later entries may still belong to, by its links. */
  readonly #open = new Map<number, number>();
  /** The entries that carry on a call which did not start here. */
  readonly #strays: Summary[] = [];
  /** How many strays of each later chain have been taken in. */
  readonly #taken = new WeakMap<ChainIndex, number>();
  readonly #moved = new Map<number, Call["movedTo"]>();
  #start = Infinity;

  constructor(tallies: Pick<Tallies, "add">, removed?: Removed) {
    this.#tallies = tallies;
    this.removed = removed ?? { pruned: 0, erased: new Map() };
  }

  /** The tenants that have entries here. */
  owners(): Iterable<string> {
    return this.#numbers.keys();
  }

  /** Whether `hash` is that of the entry that was verified at `seq`, or `undefined` if none was. */
  confirms(seq: number, hash: string): boolean | undefined {
    const print = [this.#get(seq, WORD.print), this.#get(seq, WORD.print + 1)];
    return print.some(Boolean) ? print.join() === toPrint(hash).join() : undefined;
  }

  /** The time of the entry at `seq`, if there is one. */
  timeOf(seq: number): number | undefined {
    return this.#blockAt(seq)?.placeOf(seq % BLOCK_SIZE).time;
  }

  /** The call that starts at `seq`, if one does. */
  call(seq: number): Call | undefined {
    const result = resultIn(this.#get(seq, WORD.callFlags));
    return result && {
      ...this.#blockAt(seq)!.placeOf(seq % BLOCK_SIZE, true),
      result,
      last: seq + this.#get(seq, WORD.toLast),
      movedTo: this.#moved.get(seq),
    };
  }

  /** How many entries or calls pass. */
  total(query: Query): number {
    let total = 0;
    for (const block of this.blocks.values()) total += block.count(query);
    return total;
  }

  /** The positions of all that pass, in order. */
  select(query: Query): number[] {
    return [...this.blocks.values()].flatMap((block) =>
      block.select(query).map((offset) => block.first + offset)
    );
  }

  /** Adds every call to a tally, unless that is of a tenant who has none here. */
  countInto(tally: Tally, tenantId?: string): void {
    if (tenantId !== undefined && !this.#numbers.has(tenantId)) return;
    for (const block of this.blocks.values()) {
      for (let offset = 0; offset < block.length; offset++) this.#tally(tally, block, offset, 1);
    }
  }

  /** Takes in the next entry. */
  add(entry: Summary): void {
    const { seq, links, starts } = entry;
    this.count = seq + 1;
    if (seq < this.removed.pruned && !this.blocks.size) return;
    this.#start = Math.min(this.#start, seq);
    this.#noteRemovals(entry);

    const [number, offset] = [Math.floor(seq / BLOCK_SIZE), seq % BLOCK_SIZE];
    const block = this.blocks.get(number) ?? new Block(seq - offset, this.#sources);
    this.blocks.set(number, block);
    block.add(entry, this.#numberOf(entry));
    if (offset === BLOCK_SIZE - 1) block.compact();

    const first = this.#firstOf(entry);
    if (first === undefined && entry.hasOrigin && (entry.ifWaiting || starts === "waiting")) {
      this.#strays.push(entry);
    }
    if (first === undefined && !starts) return;
    if (first === undefined) block.set(offset, WORD.flags, entry.flags | STARTS_CALL);
    else block.set(offset, WORD.toFirst, seq - first);
    const isOpen = mayGoOn(this.#join(first ?? seq, entry), first !== undefined);
    for (const link of links) {
      if (!isOpen) this.#open.delete(link);
      else if (!this.#open.has(link)) this.#open.set(link, first ?? seq);
      if (this.#open.size > MAX_OPEN) this.#open.delete(this.#open.keys().next().value!);
    }
  }

  /**
   * Takes in what has become of this chain's unfinished calls in `later`, which took over in a
   * recovery. A call that is made again there is listed there, and no longer here.
   */
  follow(later: ChainIndex, chain: string): void {
    for (const entry of later.#strays.slice(this.#taken.get(later))) {
      const first = this.#firstOf(entry);
      if (first === undefined) continue;
      const isWaiting = this.call(first)!.result === "waiting";
      const result = isWaiting ? entry.ifWaiting ?? entry.starts : entry.otherwise;
      if (!result) continue;
      this.#setResult(first, entry.starts ? undefined : result);
      this.#moved.set(first, { chain, seq: entry.seq });
      if (!mayGoOn(result, true)) entry.links.forEach((link) => this.#open.delete(link));
    }
    this.#taken.set(later, later.#strays.length);
  }

  #blockAt(seq: number): Block | undefined {
    return this.blocks.get(Math.floor(seq / BLOCK_SIZE));
  }

  #get(seq: number, word: number): number {
    return this.#blockAt(seq)?.get(seq % BLOCK_SIZE, word) ?? 0;
  }

  #numberOf({ owner, tool }: Source): number {
    const numbers = this.#numbers.get(owner) ??
      this.#numbers.set(structuredClone(owner), new Map()).get(owner)!;
    if (!numbers.has(tool) && numbers.size >= MAX_TOOLS) tool = OTHER_TOOLS;
    if (!numbers.has(tool)) {
      // A copy, since a piece of a string can keep all of it alive.
      const source = structuredClone({ owner, tool });
      numbers.set(source.tool, this.#sources.push(source));
    }
    return numbers.get(tool)!;
  }

  /** The first entry of the unfinished call that an entry belongs to. A call has one tenant and one tool. */
  #firstOf({ seq, owner, tool, links }: Summary): number | undefined {
    return links.map((link) => this.#open.get(link)).find((first) => {
      // A row must be able to say how far apart the entries are.
      if (first === undefined || seq - first >= 2 ** 32) return false;
      const source = this.#blockAt(first)!.sourceAt(first % BLOCK_SIZE)!;
      return !!this.#get(first, WORD.callFlags) && source.owner === owner &&
        (isOwnAct(tool) || [tool, OTHER_TOOLS].includes(source.tool));
    });
  }

  /** Adds an entry to the call that starts at `first`, and gives the call's result from now on. */
  #join(first: number, entry: Summary): Result {
    const [block, offset] = [this.#blockAt(first)!, first % BLOCK_SIZE];
    const before = resultIn(block.get(offset, WORD.callFlags));
    const next = !before ? entry.starts : before === "waiting" ? entry.ifWaiting : entry.otherwise;
    const result = next ?? before!;
    const isRun = before === "waiting" && entry.starts && entry.flags & flagOf("decision", "allow");
    this.#setResult(first, result, entry.flags, isRun ? entry : undefined);
    if (next) block.set(offset, WORD.toLast, entry.seq - first);
    if (entry.seq >= block.first + BLOCK_SIZE) block.addTerms(offset, entry.terms, true);
    return result;
  }

  /** Gives a call a result, more flags and the place of its run. Without a result, it is no call. */
  #setResult(first: number, result: Result | undefined, more = 0, run?: Place): void {
    const [block, offset] = [this.#blockAt(first)!, first % BLOCK_SIZE];
    const flags = block.get(offset, WORD.callFlags);
    const kept = flags & ~flagOf("result", resultIn(flags));
    this.#tally(this.#tallies, block, offset, -1);
    block.set(offset, WORD.callFlags, result ? kept | more | flagOf("result", result) : 0);
    if (run) block.moveCall(offset, run);
    this.#tally(this.#tallies, block, offset, 1);
  }

  #tally(tally: Pick<Tally, "add">, block: Block, offset: number, sign: number): void {
    const flags = block.get(offset, WORD.callFlags);
    if (flags) {
      tally.add(this, block.sourceAt(offset)!, block.placeOf(offset, true).time, flags, sign);
    }
  }

  /** A removal counts from its record on, so no count depends on how far it had come when the log was read. */
  #noteRemovals({ seq, prunes = 0, erases = [] }: Summary): void {
    const { removed } = this;
    removed.pruned = Math.max(removed.pruned, prunes);
    this.isOutdated ||= removed.pruned > this.#start;
    for (const [first, last] of erases) {
      for (let at = Math.max(first, this.#start); at <= last && this.#blockAt(at); at++) {
        if (!(this.#get(at, WORD.flags) & HAS_BODY)) continue;
        removed.erased.set(at, seq);
        this.isOutdated = true;
      }
    }
  }
}
