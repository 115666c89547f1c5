// Sorts every request into one approver's lists, and searches them.
import { sortable } from "../store/address.ts";
import { type RequestIndex, statusAt, type Summary } from "./search_index.ts";
import type { ApprovalRequest } from "./view.ts";

/**
 * The lists of one approver's inbox. `decided` has every request that no longer waits, including
 * expired requests.
 */
export type ApprovalList = "needsMe" | "waitingForOthers" | "decided";

/** Whose inbox to search, and for what. */
export interface ApprovalQuery {
  /** The approver's actor id. */
  approver: string;
  /** The approver's roles. By default, the approver is assumed to have every role. */
  roles?: readonly string[];
  /**
   * Also finds waiting requests that need a role the approver lacks. Their arguments are not
   * searched.
   */
  includeOtherRoles?: boolean;
  /** Only this tenant's requests. By default, every tenant's. */
  tenantId?: string;
  /** Only this list. Left out, all three. */
  list?: ApprovalList;
  /** Words that must all be in a request's ref, tool, actor, tenant, conversation, reason or arguments. */
  text?: string;
  /** The `next` of the page before, or the `cursor` of a request that waits. */
  after?: string;
  /**
   * At most this many.
   * @default {20}
   */
  limit?: number;
}

/** One page of a search. */
export interface ApprovalPage {
  /** Exact matches first. Then those that wait, oldest first, and the decided ones, newest first. */
  requests: ApprovalRequest[];
  /** How many requests match in each list, on all pages. */
  counts: Record<ApprovalList, number>;
  /** Pass it as `after`, to get the next page. The last page has none. */
  next?: string;
}

/** A place in the results: the rank of the match, whether it is decided, and a request's `cursor`. */
export const SEARCH_CURSOR = /^(?:[0-2][01])?\d{15}\.[0-9a-f]{29}$/;

const WORD_CHARACTER = /[\p{L}\p{N}]/u;

function hasWholeWord(text: string, word: string): boolean {
  const isEdge = (at: number): boolean => !WORD_CHARACTER.test(text[at] ?? "");
  for (let at = text.indexOf(word); at >= 0; at = text.indexOf(word, at + 1)) {
    if (isEdge(at - 1) && isEdge(at + word.length)) return true;
  }
  return false;
}

/** Ranks a text that has one value on each line: 0 for a whole value, 1 for whole words, 2 for parts. */
function ranker(words: string[]): (text: string) => number | undefined {
  const line = `\n${words.join(" ")}\n`;
  return (text) => {
    if (!words.every((word) => text.includes(word))) return undefined;
    return text.includes(line) ? 0 : words.every((word) => hasWholeWord(text, word)) ? 1 : 2;
  };
}

/** The summaries of one page, with the counts of all. */
export async function findSummaries(
  index: RequestIndex,
  query: ApprovalQuery,
  now: number,
): Promise<Omit<ApprovalPage, "requests"> & { found: Summary[] }> {
  const { approver, roles, tenantId, text = "", limit = 20 } = query;
  const after = query.after?.replace(/^\d{15}\./, "00$&") ?? "";
  const hasRoles = (request: Summary): boolean =>
    !roles || request.roles.every((role) => roles.includes(role));
  const all = (await index.read()).filter((request) =>
    request.tenantId === (tenantId ?? request.tenantId) && now < request.keptUntil
  );
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length) await index.readArguments(all.filter(hasRoles), now);
  const rank = ranker(words);

  const counts = { needsMe: 0, waitingForOthers: 0, decided: 0 };
  const placed: [place: string, request: Summary][] = [];
  for (const request of all) {
    const isWaiting = statusAt(request, now) === "waiting", isQualified = hasRoles(request);
    if (!isQualified && !(isWaiting && query.includeOtherRoles)) continue;
    const match = words.length ? rank(isQualified ? request.searchable!.text : request.about) : 0;
    if (match === undefined) continue;
    const needsMe = isQualified && request.needsApprover &&
      !request.cannotApprove.includes(approver);
    const list = !isWaiting ? "decided" : needsMe ? "needsMe" : "waitingForOthers";
    counts[list]++;
    if (list !== (query.list ?? list) || !limit) continue;
    const time = isWaiting ? request.deadline : 1e14 - (request.decidedAt ?? request.deadline);
    const place = `${match}${isWaiting ? 0 : 1}${sortable(time)}.${request.order}`;
    if (place > after) placed.push([place, request]);
  }
  const page = placed.sort(([a], [b]) => a < b ? -1 : 1).slice(0, limit);
  return {
    found: page.map(([, request]) => request),
    counts,
    next: placed.length > page.length ? page.at(-1)?.[0] : undefined,
  };
}
