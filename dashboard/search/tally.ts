// Running counts of calls. They are of the same flags that filters compare, so each equals its list.
import { LruMap } from "../../lib/values/lru_map.ts";
import { type Result, RESULTS } from "../meta.ts";
import type { Source } from "./block.ts";
import { CHOICES, flagOf } from "./summary.ts";

/** The length of a tally's time step. */
export const HOUR_MS = 3_600_000;
/** A model can invent tool names. Past a limit, their calls are counted under this name. */
export const OTHER_TOOLS = "(other tools)";
/** How many viewers' tallies are kept up to date. Any other is counted anew from the index. */
const MAX_TALLIES = 32;

/** Calls by how they ended. */
export type Counts = Record<Result, number>;

/** One tool's calls. Each key is the value of the filter that lists them, and `calls` is all of them. */
export interface ToolCounts {
  calls: number;
  result: Counts;
  observed: Record<typeof CHOICES.observed[number], number>;
  containment: Record<typeof CHOICES.containment[number], number>;
}

function zeros<Word extends string>(words: readonly Word[]): Record<Word, number> {
  return Object.fromEntries(words.map((word) => [word, 0])) as Record<Word, number>;
}

/** Counts of nothing. */
export function noCounts(): Counts {
  return zeros(RESULTS);
}

/** Adds `more` to `counts`. */
export function addCounts(counts: Counts, more: Counts): Counts {
  for (const result of RESULTS) counts[result] += more[result];
  return counts;
}

/** All calls, however they ended. */
export function sumCounts(counts: Counts): number {
  return RESULTS.reduce((sum, result) => sum + counts[result], 0);
}

const COUNTED = (["result", "observed", "containment"] as const).flatMap((field) =>
  CHOICES[field].map((word) => ({ field, word, flag: flagOf(field, word) }))
);

/** What a tally needs of one chain's index. */
interface Countable {
  countInto(tally: Tally, tenantId?: string): void;
}

/** The calls of one chain or of all, and of one tenant or of all. */
export class Tally {
  /** By hours since the epoch. */
  readonly hours: Map<number, Counts> = new Map();
  readonly tools: Map<string, ToolCounts> = new Map();
  readonly #index?: Countable;
  readonly #tenantId?: string;

  constructor(index?: Countable, tenantId?: string) {
    this.#index = index;
    this.#tenantId = tenantId;
  }

  /** Counts a call, or with a `sign` of -1 takes it out again. One that it does not cover is ignored. */
  add(index: Countable, { owner, tool }: Source, time: number, flags: number, sign: number): void {
    if ((this.#index ?? index) !== index || (this.#tenantId ?? owner) !== owner) return;
    const hour = Math.floor(time / HOUR_MS);
    const inHour = this.hours.get(hour) ?? noCounts();
    const ofTool = this.tools.get(tool) ?? {
      calls: 0,
      result: noCounts(),
      observed: zeros(CHOICES.observed),
      containment: zeros(CHOICES.containment),
    };
    ofTool.calls += sign;
    for (const { field, word, flag } of COUNTED) {
      if (!(flags & flag)) continue;
      (ofTool[field] as Record<string, number>)[word] += sign;
      if (field === "result") inHour[word as Result] += sign;
    }
    this.tools.set(tool, ofTool);
    if (time && (sign > 0 || sumCounts(inHour))) this.hours.set(hour, inHour);
    else this.hours.delete(hour);
  }
}

/** The tallies that viewers have lately asked for. Every chain's index keeps them up to date. */
export class Tallies {
  #live = new LruMap<string, Tally>(MAX_TALLIES);

  /** The tally of the chain `name`, or without one of all `indexes`. */
  of(indexes: Countable[], name: string | undefined, tenantId: string | undefined): Tally {
    const key = JSON.stringify([name, tenantId]);
    let tally = this.#live.get(key);
    if (tally) return tally;
    tally = new Tally(name === undefined ? undefined : indexes[0], tenantId);
    for (const index of indexes) index.countInto(tally, tenantId);
    return this.#live.set(key, tally);
  }

  add(...change: Parameters<Tally["add"]>): void {
    for (const tally of this.#live.values()) tally.add(...change);
  }

  /** Forgets them all, because an index that they count has been dropped. */
  clear(): void {
    this.#live = new LruMap(MAX_TALLIES);
  }
}
