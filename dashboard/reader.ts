// Every entry that a page, the API or a report shows is read here, and checked as it is read.
import { changed, parseLine } from "../lib/admin.ts";
import type { Row } from "../lib/audit.ts";
import type { AuditEntry } from "../mod.ts";
import { type Meta, toMeta, unreadableMeta } from "./meta.ts";
import type { Site } from "./site.ts";

/**
 * `verified`: it is the entry that was verified at its place, in a chain that holds. `failed`: it is
 * not, or fails its own hash. `doubtful`: it is at or after a break. `unverified`: any other.
 */
export type Check = "verified" | "unverified" | "doubtful" | "failed";

/** An entry's metadata, and what it is worth. */
export interface Checked {
  /** Its chain. */
  site: Site;
  meta: Meta;
  /** By the chain's state when it is asked, since a later row of one page can turn out to be forged. */
  readonly check: Check;
}

/** A row as the dashboard reads it. */
export interface Found extends Checked {
  /** Absent if the row is no entry, or its payloads were not asked for. */
  entry?: AuditEntry;
}

/** A class, because an object literal with a getter keeps its entry in memory until a full collection. */
class Judged implements Found {
  readonly site: Site;
  readonly meta: Meta;
  entry?: AuditEntry;
  readonly #holds?: boolean;

  constructor(site: Site, meta: Meta, holds: boolean | undefined, entry?: AuditEntry) {
    this.site = site;
    this.meta = meta;
    this.entry = entry;
    this.#holds = holds;
  }

  get check(): Check {
    const { state, doubtFrom = Infinity, checked } = this.site.monitor.current;
    const { seq } = this.meta;
    if (this.#holds === false) return "failed";
    if (seq >= doubtFrom) return "doubtful";
    return this.#holds && state !== "broken" && seq < checked ? "verified" : "unverified";
  }
}

function unreadable(site: Site, seq: number, problem: string): Found {
  const kind = problem === "is missing" ? "position" : "content";
  site.monitor.report({ at: seq, kind, reason: `the entry at seq ${seq} ${problem}` });
  return new Judged(site, unreadableMeta(seq, problem), false);
}

async function checkRow(site: Site, { position: seq, text, isCut }: Row): Promise<Found> {
  const { log, monitor } = site;
  const parsed = parseLine(text);
  if (!parsed.header) return unreadable(site, seq, parsed.problem);
  const { hash, keyId } = parsed.header;
  const isKnown = monitor.index.confirms(seq, String(typeof hash === "string" && hash));
  const known = isCut && isKnown ? monitor.index.large.get(seq) : undefined;
  if (isCut && !known) return await readEntry(site, seq) ?? unreadable(site, seq, "is missing");

  const matches = isKnown || log.hasKey(keyId)
    ? log.matchesHash(parsed)
    : parsed.body !== "changed";
  const holds = matches && parsed.header.seq === seq &&
    (isCut || parsed.body === "withheld" && monitor.index.cursor.bodies === "withheld" ||
      await log.hasItsBody(parsed)) &&
    isKnown;
  if (holds === false) monitor.report(changed(seq));
  return known
    ? new Judged(site, known, holds)
    : new Judged(site, toMeta(seq, parsed.entry), holds, parsed.entry);
}

/**
 * Reads and checks the entries from `from` up to `to`, with a stand-in for each that is missing. A
 * failure breaks the chain's state at once.
 *
 * @param metaOnly Large payloads are not read.
 */
export async function* readEntries(
  site: Site,
  from: number,
  to: number,
  metaOnly = false,
): AsyncGenerator<Found> {
  const found = new Set<number>();
  for await (const page of site.log.rows(from, to, { cutLarge: metaOnly, isLookUp: true })) {
    for (
      const row of page.filter(({ position }) => Number.isSafeInteger(position) && position >= from)
    ) {
      found.add(row.position);
      yield await checkRow(site, row);
    }
  }
  const { index, current: { fault } } = site.monitor;
  let pruned: Promise<number> | undefined;
  for (let seq = from; seq < to; seq++) {
    const wasThere = index.confirms(seq, "") !== undefined ||
      (fault?.kind === "position" && fault.at === seq);
    if (wasThere && !found.has(seq) && seq >= await (pruned ??= site.log.prunedCount())) {
      yield unreadable(site, seq, "is missing");
    }
  }
}

/** Reads and checks one entry. */
export async function readEntry(site: Site, seq: number): Promise<Found | undefined> {
  return (await Array.fromAsync(readEntries(site, seq, seq + 1)))[0];
}
