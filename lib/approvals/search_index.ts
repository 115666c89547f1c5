// An in-memory summary of every request that needs approvers. Requests are split into 256 shards by
// their refs, and each change rewrites its shard's marker in the same commit. Reading the markers
// therefore shows which shards to reload, whichever process changed them and whatever its clock
// says.
import { splitAddress } from "../store/address.ts";
import { inBatches } from "../store/bulk.ts";
import { needsApprover, type RequestRecord } from "./request.ts";
import { shardMarkers, shardRange } from "./request_records.ts";
import type { Requests } from "./requests.ts";
import { findRows, readArguments, type Row } from "./view.ts";

/** How much of one request's arguments is searched, so that memory does not grow with their size. */
const MAX_SEARCHED_LENGTH = 10_000;
/** How many shards are read at once. */
const SHARDS_AT_ONCE = 8;

/** What lists and searches need of one request. */
export interface Summary extends Pick<RequestRecord, "ref" | "tenantId" | "deadline" | "order"> {
  revision: number;
  /** The stored state, or the state before an expiry that may be a clock error. */
  status: "waiting" | "approved" | "ended";
  roles: string[];
  needsApprover: boolean;
  /** Those who cannot give the missing approval: the requester, and whoever has voted. */
  cannotApprove: string[];
  decidedAt?: number;
  keptUntil: number;
  /** What is searched apart from the arguments, with one value on each line. */
  about: string;
  /**
   * The text of `about` and the arguments, loaded by the first search. `of` identifies that version
   * of the arguments.
   */
  searchable?: { text: string; of: string };
  /** All that is known, if the request's own record is damaged. */
  row?: Row;
}

/** A summary's status at `now`, whether or not its expiry has been recorded. */
export function statusAt({ status, deadline }: Summary, now: number): Summary["status"] {
  return now < deadline ? status : "ended";
}

function* leaves(value: unknown): Generator<string> {
  if (typeof value === "object" && value !== null) {
    for (const inner of Object.values(value)) yield* leaves(inner);
  } else if (value !== undefined) yield String(value);
}

/** Each value in lower case on a line of its own. Short ones come first, so no long text hides an id. */
function toLines(values: unknown): string {
  const lines = [...new Set(leaves(values))].sort((a, b) => a.length - b.length);
  const text = lines.map((line) => line.slice(0, MAX_SEARCHED_LENGTH).replace(/\s+/g, " "));
  // Change the case last. That copies the slice, so the full text can be garbage-collected.
  return `\n${text.join("\n").slice(0, MAX_SEARCHED_LENGTH)}\n`.toLowerCase();
}

function summarize(request: RequestRecord, earlier?: Summary): Summary {
  const { ref, tool, tenantId, actorId, conversation, reason, votes, ended } = request;
  const state = ended ? ended.was : request.state;
  const about = toLines([ref, tool, tenantId, actorId, conversation?.id, reason]);
  return {
    ref,
    tenantId,
    deadline: request.deadline,
    order: request.order,
    revision: request.revision,
    status: state === "waiting" || state === "approved" ? state : "ended",
    roles: request.need.roles,
    needsApprover: needsApprover(request),
    cannotApprove: [actorId, ...votes.map((vote) => vote.by)],
    decidedAt: ended?.at ?? (state === "approved" ? votes.at(-1)?.at : undefined),
    keptUntil: request.expiresAt,
    about,
    searchable: earlier?.about === about ? earlier.searchable : undefined,
  };
}

function summarizeDamaged(row: Row): Summary {
  const { ref, tool, tenantId, actorId, roles = [], cursor } = row;
  const [deadline, order] = [parseInt(cursor), cursor.split(".")[1]];
  return {
    ref,
    tenantId,
    deadline,
    order,
    revision: 0,
    status: "waiting",
    roles,
    needsApprover: true,
    cannotApprove: [actorId],
    keptUntil: deadline,
    about: toLines([ref, tool, tenantId, actorId]),
    row,
  };
}

/** One app's requests. It holds nothing until it is first read. */
export class RequestIndex {
  readonly #requests: Requests;
  #shards = new Map<string, { version: string | null; summaries: Summary[] }>();
  #lastRefresh: Promise<unknown> = Promise.resolve();
  #nextRefresh?: Promise<void>;

  constructor(requests: Requests) {
    this.#requests = requests;
  }

  /** Every summary, with each change that was stored before this was called. */
  async read(): Promise<Summary[]> {
    // Callers share a refresh only before it starts, because a running refresh may miss their
    // change.
    const refresh = this.#nextRefresh ??= this.#lastRefresh.then(() => {
      this.#nextRefresh = undefined;
      return this.#refresh();
    });
    this.#lastRefresh = refresh.catch(() => {});
    await refresh;
    return [...this.#shards.values()].flatMap(({ summaries }) => summaries);
  }

  /** Brings the `searchable` text of these summaries up to date. */
  async readArguments(summaries: Summary[], now: number): Promise<void> {
    const isEnded = (summary: Summary): boolean => statusAt(summary, now) === "ended";
    const of = (summary: Summary): string => `${summary.revision} ${isEnded(summary)}`;
    const outdated = summaries.filter((summary) => summary.searchable?.of !== of(summary));
    await inBatches(outdated, async (summary) => {
      const { args, loggedArgs } = await readArguments(this.#requests, summary, isEnded(summary));
      summary.searchable = { text: summary.about + toLines([args, loggedArgs]), of: of(summary) };
    });
  }

  async #refresh(): Promise<void> {
    const { ledger } = this.#requests;
    const versions = new Map<string, string | null>();
    for await (const [at, marker] of ledger.records.scan(shardMarkers.range(ledger.chain), 500)) {
      // This throws if the state needs another HMAC key.
      await ledger.classify(marker);
      versions.set(splitAddress(at)[2], marker.version);
    }
    this.#shards = new Map([...this.#shards].filter(([name]) => versions.has(name)));
    const stale = [...versions].filter(([name, now]) => this.#shards.get(name)?.version !== now);
    while (stale.length) {
      await Promise.all(
        stale.splice(0, SHARDS_AT_ONCE).map(async ([name, version]) => {
          const summaries = await this.#readShard(name);
          // A repair changes no marker, so a shard with a damaged request is read every time.
          const isDamaged = summaries.some(({ row }) => row);
          this.#shards.set(name, { version: isDamaged ? null : version, summaries });
        }),
      );
    }
  }

  async #readShard(name: string): Promise<Summary[]> {
    const { ledger } = this.#requests;
    const earlier = new Map(this.#shards.get(name)?.summaries.map((one) => [one.ref, one]));
    const summaries: Summary[] = [];
    const damaged = new Set<string>();
    for await (const [at, found] of ledger.records.scan<RequestRecord>(shardRange(name), 500)) {
      const [kind, request] = [await ledger.classify(found), found.value!];
      if (kind === "damaged") damaged.add(splitAddress(at)[1]);
      if (kind === "own" && request.need.approvers) {
        summaries.push(summarize(request, earlier.get(request.ref)));
      }
    }
    const rows = damaged.size ? await findRows(this.#requests, { needsApprovers: true }) : [];
    return [...summaries, ...rows.filter(({ ref }) => damaged.has(ref)).map(summarizeDamaged)];
  }
}
