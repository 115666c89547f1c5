// Finds entries and calls in any number of chains, and reads what it finds.
import { HTTPException } from "hono/http-exception";
import { isShownTo, unreadableMeta } from "../meta.ts";
import { type Checked, type Found, readEntries } from "../reader.ts";
import type { Site } from "../site.ts";
import type { Place } from "./block.ts";
import type { Call } from "./chain_index.ts";
import { type Filter, hasIds, toQuery } from "./filter.ts";

/** One request reads at most this many entries, so that few large ones are held at once. */
const MAX_RANGE = 64;
/** Reads are issued together, up to this many, and up to `ENTRIES_AT_ONCE` entries between them. */
const READS_AT_ONCE = 128;
const ENTRIES_AT_ONCE = 1024;

/** An entry's position. */
export interface Position {
  site: Site;
  seq: number;
}

/** Where the entry is that gave a call its result. After a recovery, it can be in another of `sites`. */
export function lastOf({ last, movedTo }: Call, site: Site, sites: readonly Site[]): Position {
  const later = movedTo && sites.find(({ name }) => name === movedTo.chain);
  return later ? { site: later, seq: movedTo.seq } : { site, seq: last };
}

/** A place in a list. One chain's list is in the chain's order, and a list of several is by time. */
export type Cursor = Place & { chain?: string };

/** Which part of the results to give: newest first from `from`, or oldest first. */
export interface Paging {
  from?: Cursor;
  isOldestFirst?: boolean;
  limit: number;
}

/** Some of what a filter finds. */
export interface Results<T> {
  items: T[];
  /** How many it finds on all pages. */
  total: number;
  /** Where the next page starts, if there is one. */
  next?: Cursor;
}

/** A cursor for a URL. In one chain it is a position. */
export function formatCursor({ time, seq, chain }: Cursor): number | string {
  return chain === undefined ? seq : `${time}_${seq}_${chain}`;
}

/** Reads the cursor in the parameter `name`. A bare position is one in the chain of `site`. */
export function parseCursor(
  name: string,
  text: string | undefined,
  site: Site,
): Cursor | undefined {
  if (!text) return undefined;
  const [, time, seq, chain] = /^(\d{1,16})(?:_(\d{1,16})_(.+))?$/.exec(text) ?? [];
  if (!time) {
    throw new HTTPException(400, { message: `"${name}" must be a whole number, or a "next".` });
  }
  return chain
    ? { time: +time, seq: +seq, chain }
    : { time: site.monitor.index.timeOf(+time) ?? Infinity, seq: +time };
}

/** Finds a page of entries or calls. It reads only the index. */
export function find(sites: readonly Site[], filter: Filter, paging: Paging): Results<Position> {
  const { from, limit } = paging;
  const query = toQuery(filter);
  const isByTime = sites.length > 1 || from?.chain !== undefined;
  const sign = paging.isOldestFirst ? 1 : -1;
  const key = isByTime ? "time" : "seq";
  /** Negative if `a` is listed before `b`. */
  const compare = (a: Cursor, b: Cursor): number =>
    sign *
    (a[key] - b[key] || (a.chain! > b.chain! ? 1 : a.chain! < b.chain! ? -1 : a.seq - b.seq));

  let total = 0;
  const parts = [];
  for (const site of sites) {
    for (const block of site.monitor.index.blocks.values()) {
      const count = block.count(query);
      const start = sign * (sign > 0 ? block.least : block.most)[key];
      const end = sign * (sign > 0 ? block.most : block.least)[key];
      total += count;
      if (count && !(from && end < sign * from[key])) parts.push({ site, block, start });
    }
  }

  // One more than is wanted shows whether there is a next page.
  let hits: (Cursor & { at: Position })[] = [];
  let last = Infinity;
  for (const { site, block, start } of parts.sort((a, b) => a.start - b.start)) {
    if (start > last) break;
    // Once the page is full, a block need give only what is newer than its last row.
    const newer = isByTime && sign < 0 && last < 0 ? { ...query, from: -last } : query;
    for (const offset of block.select(newer)) {
      const place = block.placeOf(offset, filter.calls);
      if (sign * place[key] > last) continue;
      const chain = isByTime ? site.name : undefined;
      const hit = {
        seq: place.seq,
        time: place.time,
        chain,
        at: { site, seq: block.first + offset },
      };
      if (!from || compare(hit, from) > 0) hits.push(hit);
    }
    if (hits.length <= 2 * limit) continue;
    hits = hits.sort(compare).slice(0, limit + 1);
    last = sign * hits[limit][key];
  }
  hits.sort(compare);
  const next = hits.length > limit ? hits[limit - 1] : undefined;
  return { items: hits.slice(0, limit).map(({ at }) => at), total, next };
}

/** Joins neighbouring positions into ranges, which may take in `gap` others between two. */
function toRanges(positions: Iterable<number>, gap: number): [from: number, to: number][] {
  const ranges: [number, number][] = [];
  for (const seq of [...positions].sort((a, b) => a - b)) {
    const last = ranges.at(-1);
    if (last && seq - last[1] <= gap && seq - last[0] < MAX_RANGE) last[1] = seq + 1;
    else ranges.push([seq, seq + 1]);
  }
  return ranges;
}

/**
 * Reads some positions, and gives what `pick` keeps of each, in the same order. One that has just been
 * pruned gives `undefined`. An entry that now says it is not of `tenantId` is shown only as broken.
 */
export async function readPositions<T>(
  positions: readonly Position[],
  tenantId: string | undefined,
  pick: (found: Found) => T,
  metaOnly = false,
): Promise<(T | undefined)[]> {
  const picked = new Map<Site, Map<number, T | undefined>>();
  for (const { site, seq } of positions) {
    picked.set(site, (picked.get(site) ?? new Map()).set(seq, undefined));
  }
  const ranges = [...picked].flatMap(([site, wanted]) =>
    toRanges(wanted.keys(), metaOnly ? 8 : 0).map(([from, to]) => ({ site, wanted, from, to }))
  );
  while (ranges.length) {
    let room = ENTRIES_AT_ONCE;
    const fitting = ranges.slice(0, READS_AT_ONCE).filter(({ from, to }) =>
      (room -= to - from) >= 0
    );
    await Promise.all(
      ranges.splice(0, fitting.length).map(async ({ site, wanted, from, to }) => {
        for await (const found of readEntries(site, from, to, metaOnly)) {
          const { seq, unreadable = "has been replaced" } = found.meta;
          if (!wanted.has(seq)) continue;
          const meta = isShownTo(tenantId, found.meta)
            ? undefined
            : unreadableMeta(seq, unreadable);
          wanted.set(seq, pick(meta ? { site, meta, check: "failed" } : found));
        }
      }),
    );
  }
  return positions.map(({ site, seq }) => picked.get(site)!.get(seq));
}

/** Reads what {@linkcode find} has found. An entry that was changed stays in the lists that it was in. */
export async function readFound<T>(
  positions: readonly Position[],
  filter: Filter,
  pick: (found: Found) => T,
  metaOnly = false,
): Promise<T[]> {
  const keep = (found: Found): T[] =>
    filter.calls || found.check === "failed" || hasIds(filter, found.meta) ? [pick(found)] : [];
  const kept = await readPositions(positions, filter.tenantId, keep, metaOnly);
  return kept.flatMap((one) => one ?? []);
}

/** Finds and reads a page. `pick` keeps what is needed of each entry, so that no large one is held. */
export async function search<T>(
  sites: Site | readonly Site[],
  filter: Filter,
  paging: Paging,
  pick: (found: Found) => T,
  metaOnly = false,
): Promise<Results<T>> {
  const found = find([sites].flat(), filter, paging);
  return { ...found, items: await readFound(found.items, filter, pick, metaOnly) };
}

/** An entry without its payloads. */
export function withoutPayloads(found: Found): Checked {
  return Object.assign(found, { entry: undefined });
}
