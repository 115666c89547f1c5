import type { Meta, Result } from "../meta.ts";
import type { Call } from "./calls.ts";

/** The length of a tally's time step. */
export const HOUR_MS = 3_600_000;
/** A model can invent tool names, so only this many get a count of their own. */
const MAX_TOOLS = 500;
/** The name under which the rest are counted. */
export const OTHER_TOOLS = "(other tools)";
const MAX_HOURS = 31 * 24;

/** Calls by how they ended. */
export type Counts = Record<Result, number>;

const OBJECTIONS = ["deny", "ask", "error", "timeout"] as const;

/** Calls by what their observed gates said. */
export type Objections = Record<typeof OBJECTIONS[number], number>;

/** A tally as JSON. */
export type SavedTally = [
  entries: number,
  hours: [number, Counts][],
  tools: [string, Counts][],
  objections?: [string, Objections][],
];

/** Counts of nothing. */
export function noCounts(): Counts {
  return { allowed: 0, refused: 0, failed: 0, waiting: 0, running: 0 };
}

/** Adds `more` to `counts`. */
export function addCounts(counts: Counts, more: Counts): Counts {
  for (const result in more) counts[result as Result] += more[result as Result];
  return counts;
}

/** All calls, however they ended. */
export function sumCounts(counts: Counts): number {
  return Object.values(counts).reduce((sum, count) => sum + count);
}

/** Running counts of some entries, so that the overview never reads them. */
export class Tally {
  entries = 0;
  /** By hours since the epoch, for about the last month that has entries. */
  readonly hours: Map<number, Counts> = new Map();
  readonly tools: Map<string, Counts> = new Map();
  readonly objections: Map<string, Objections> = new Map();

  /** Counts a call as `to`, and no longer as `from`. */
  move({ tool, time }: Call, from: Result | undefined, to: Result): void {
    const all = [
      this.#tool(tool),
      ...time === undefined ? [] : [this.#hour(Math.floor(time / HOUR_MS))],
    ];
    for (const counts of all) {
      if (from) counts[from]--;
      counts[to]++;
    }
  }

  /** Counts a call's observed verdicts, by its last entry. One that waited was counted when it asked. */
  observe({ tool = "", observed, outcome, approvalRef }: Meta): void {
    if (!observed || outcome === "executing" || (approvalRef && outcome !== "pending")) return;
    for (const verdict of OBJECTIONS) {
      if (Object.values(observed).includes(verdict)) this.#objections(tool)[verdict]++;
    }
  }

  merge([entries, hours, tools, objections = []]: SavedTally): void {
    this.entries += entries;
    for (const [hour, counts] of hours) addCounts(this.#hour(hour), counts);
    for (const [tool, counts] of tools) addCounts(this.#tool(tool), counts);
    for (const [tool, more] of objections) {
      for (const verdict of OBJECTIONS) this.#objections(tool)[verdict] += more[verdict];
    }
  }

  save(): SavedTally {
    return [this.entries, [...this.hours], [...this.tools], [...this.objections]];
  }

  #objections(name: string): Objections {
    if (!this.objections.has(name) && this.objections.size >= MAX_TOOLS) name = OTHER_TOOLS;
    return this.objections.get(name) ??
      this.objections.set(name, { deny: 0, ask: 0, error: 0, timeout: 0 }).get(name)!;
  }

  #tool(name: string): Counts {
    if (!this.tools.has(name) && this.tools.size >= MAX_TOOLS) name = OTHER_TOOLS;
    return this.tools.get(name) ?? this.tools.set(name, noCounts()).get(name)!;
  }

  #hour(hour: number): Counts {
    if (this.hours.has(hour)) return this.hours.get(hour)!;
    if (this.hours.size >= MAX_HOURS) this.hours.delete(Math.min(...this.hours.keys()));
    return this.hours.set(hour, noCounts()).get(hour)!;
  }
}
