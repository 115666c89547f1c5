// How approval requests are stored: each record, the indexes that follow from it, and its jobs.
import { hash } from "node:crypto";
import { type Conversation, conversationLabel } from "../identity/context.ts";
import { sortable } from "../store/address.ts";
import type { KeyRange } from "../store/store.ts";
import { defineTable, OPERATOR, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import type { Json } from "../values/json.ts";
import { eraseFromEdits } from "./history.ts";
import { enqueue } from "./jobs.ts";
import { countWaiting } from "./quota.ts";
import { isOpen, type RequestRecord, waitsOnlyForRequester, withoutPerson } from "./request.ts";

/** What a request needs in order to run later. It is unredacted, and is deleted when the request ends. */
export interface Payload {
  args: Json;
  /** An approver's edit, before the schema parsed it. */
  edited?: Json;
  /** The arguments before that edit, masked. */
  before?: Json;
  /** Absent if the context is to be looked up again. */
  context?: Json;
  expiresAt: number;
}

/** A row in the index of open requests, with the fields that `list` filters by. */
export interface Listing
  extends Pick<RequestRecord, "ref" | "tool" | "tenantId" | "actorId" | "state"> {
  /** The roles of its approvers. Absent if only the requester must answer. */
  roles?: string[];
  expiresAt?: number;
}

/** Which list: every open request of a chain, one tenant's, or one actor's. */
export type ListScope = [] | [tenantId: string] | [tenantId: string, actorId: string];

const digest = (value: unknown): string => hash("sha256", JSON.stringify(value)).slice(0, 32);

/** Every request, until 30 days after its deadline. */
export const requestTable: Table<RequestRecord, "ref"> = defineTable({
  name: "request",
  key: ["ref"],
  tenant: (_, request) => request.tenantId,
  people: (_, request) => [request.actorId],
  contents(_, request, now) {
    const { ref, actorId, conversation, votes, ended, reason, message } = request;
    const words = [reason, message, ended?.reason, votes.map((vote) => vote.reason)];
    return {
      ids: [ref, request.run?.callId],
      conversation,
      data: [actorId, deciders(request), conversation?.id, words],
      participants: deciders(request),
      isRunning: !ended && now < (request.running?.staleAt ?? 0),
      openRequest: isOpen(request) ? ref : undefined,
    };
  },
  erase(tx, at, request) {
    countWaiting(tx, request, -Number(request.state === "waiting"));
    markShard(tx, request.ref);
    tx.delete(at);
  },
  eraseParticipant(tx, _, request, id) {
    eraseFromEdits(tx, request, id);
    saveRequest(tx, request, withoutPerson(request, id));
  },
  expiresAt: (request) => request.expiresAt,
  recover: (tx, _, request) => saveRequest(tx, undefined, request),
  namesTenantChain: true,
  backUpFirst: true,
});

/** Everyone who has voted on a request, or has edited, ended or unmasked it. */
function deciders(request: RequestRecord): (string | undefined)[] {
  const { votes, ended, earlierDeciders = [], revealedTo } = request;
  return [ended?.by, ...earlierDeciders, ...revealedTo, ...votes.map((vote) => vote.by)];
}

/** One empty record for each shard, whose version changes whenever a request in the shard does. */
export const shardMarkers: Table<object, "app" | "shard"> = defineTable({
  name: "shard",
  key: ["app", "shard"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: "never",
  repair: () => ({}),
  recover: "drop",
});

/** Says that a request has changed. It reads nothing, so two writers never conflict over a marker. */
export function markShard(tx: Transaction, ref: string): void {
  tx.set(shardMarkers.at({ app: tx.chain, shard: ref.slice(0, 2) }), {});
}

/** The requests of one shard: those whose refs start with its name. */
export function shardRange(shard: string): KeyRange {
  const [start, end] = [shard, `${shard}~`].map((ref) => requestTable.at({ ref }).key);
  return { start, end };
}

/** The arguments of each open request. */
export const payloads: Table<Payload, "ref"> = defineTable({
  name: "held",
  key: ["ref"],
  partOf: (key) => key.ref,
  contents: (_, { args, edited, before, context }) => ({ data: [args, edited, before, context] }),
  erase: "delete",
  expiresAt: (payload) => payload.expiresAt,
});

/** The latest request in each slot, by which a repeated call finds its request. */
export const slots: Table<{ ref: string; isOpen: boolean; expiresAt: number }, "app" | "slot"> =
  defineTable({
    name: "slot",
    key: ["app", "slot"],
    partOf: (_, slot) => slot.ref,
    erase: "delete",
    expiresAt: (slot) => slot.expiresAt,
    recover: "drop",
  });

/** The lists of open requests. Rows are in order of deadline, so the expired ones are skipped unread. */
export const listings: Table<Listing, "app" | "list" | "deadline" | "order"> = defineTable({
  name: "waiting",
  key: ["app", "list", "deadline", "order"],
  partOf: (_, row) => row.ref,
  erase: "delete",
  expiresAt: (row) => row.expiresAt,
  recover: "drop",
});

/** The name of a list in {@linkcode listings}. */
export function listName(scope: ListScope): string {
  return scope.length ? digest(scope) : "all";
}

/**
 * The same call by the same actor in the same conversation always falls in the same slot. In another
 * conversation, the same name and arguments can mean another sandbox or another agent's tool.
 */
export function slotFor(
  tenantId: string,
  tool: string,
  fingerprint: string,
  conversation?: Conversation,
): string {
  return digest([tenantId, tool, fingerprint, conversationLabel(conversation)]);
}

/** Writes a request, and updates its indexes and jobs in the same commit. */
export function saveRequest(
  tx: Transaction,
  before: RequestRecord | undefined,
  next: RequestRecord,
): void {
  const { ref, state, running, deadline } = next;
  tx.set(requestTable.at(next), { ...next, version: (before?.version ?? 0) + 1 });
  countWaiting(tx, next, Number(state === "waiting") - Number(before?.state === "waiting"));
  updateSlots(tx, before, next);
  updateLists(tx, next);
  if (next.need.approvers) markShard(tx, ref);
  if (!before) enqueue(tx, "timer", ref, deadline);
  // An edit voids every vote, so approvers must hear of the request again.
  const isNews = before?.state === "approved" || before?.revision !== next.revision;
  if (state === "waiting" && isNews) enqueue(tx, "announce", ref);
  if (state === "approved" && !running && (before?.state !== "approved" || before.running)) {
    enqueue(tx, "run", ref, next.runAfter);
  }
  if (running && !before?.running) enqueue(tx, "timer", ref, running.staleAt);
  const payload = payloads.at(next);
  if (next.ended && !next.ended.was && tx.snapshot(payload).version) tx.delete(payload);
}

function updateSlots(
  tx: Transaction,
  before: RequestRecord | undefined,
  next: RequestRecord,
): void {
  const { ref, deadline } = next;
  for (const slot of new Set([...before?.slots ?? [], ...next.slots])) {
    const at = slots.at({ app: tx.chain, slot });
    const present = tx.peek(at);
    const isNew = !before?.slots.includes(slot) && (!before || !present?.isOpen);
    if (!isNew && present?.ref !== ref) continue;
    if (next.slots.includes(slot)) tx.set(at, { ref, isOpen: isOpen(next), expiresAt: deadline });
    else tx.delete(at);
  }
}

function updateLists(tx: Transaction, request: RequestRecord): void {
  const { ref, tool, tenantId, actorId, deadline, order, ended, need } = request;
  // Keep the rows of an expired request if the expiry may be a clock error.
  const state = ended?.was ?? (isOpen(request) ? request.state : undefined);
  const roles = need.approvers && !waitsOnlyForRequester(request) ? need.roles : undefined;
  for (const scope of [[], [tenantId], [tenantId, actorId]] as ListScope[]) {
    const list = listName(scope);
    const at = listings.at({ app: tx.chain, list, deadline: sortable(deadline), order });
    if (state) {
      tx.set(at, { ref, tool, tenantId, actorId, state, roles, expiresAt: ended && deadline });
    } else tx.delete(at);
  }
}
