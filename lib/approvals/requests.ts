// How requests are stored: each record, the indexes that follow from it, and the jobs that it calls for.
import { hash } from "node:crypto";
import type { AuditInput } from "../audit/entry.ts";
import type { Ledger } from "../audit/ledger.ts";
import { ApprovalDeniedError } from "../errors.ts";
import { type Conversation, conversationLabel, type TrustedContext } from "../identity/context.ts";
import type { Operations } from "../identity/operations.ts";
import { noticeWords } from "../refusals.ts";
import { type Address, address, rawAddress, sortable } from "../store/address.ts";
import { JobQueue } from "../store/job_queue.ts";
import type { Plan, Transaction } from "../store/transaction.ts";
import type { Json } from "../values/json.ts";
import { type Job, Notices } from "./notices.ts";
import { countWaiting } from "./quota.ts";
import { asOf, isOpen, type RequestRecord, tick, waitsOnlyForRequester } from "./request.ts";

/** The `tool` of the entries that record a request's transitions. */
export const APPROVAL_TOOL = "damper.approval";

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

/** A row of the lists of open requests. It has what a list filters by. */
export interface Listing
  extends Pick<RequestRecord, "ref" | "tool" | "tenantId" | "actorId" | "state"> {
  /** The roles of its approvers. Absent if only the requester must answer. */
  roles?: string[];
  expiresAt?: number;
}

/** Which list: every open request of a chain, one tenant's, or one actor's. */
export type ListScope = [] | [tenantId: string] | [tenantId: string, actorId: string];

/** A change to a request, with its entry. */
export interface Transition {
  next: RequestRecord;
  by: TrustedContext;
  action: string;
  fields?: Partial<AuditInput> & { args?: object };
  /** More to store in the same commit. */
  also?: Plan;
}

const digest = (value: unknown): string => hash("sha256", JSON.stringify(value)).slice(0, 32);

export const requestAt = (ref: string): Address<RequestRecord> => rawAddress("request", ref);
export const payloadAt = (ref: string): Address<Payload> => rawAddress("held", ref);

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

/** A random ref. It shows nothing of its call. */
export function newRef(): string {
  return crypto.randomUUID().replaceAll("-", "");
}

/** Damper itself, as the actor of what time and failure do in a tenant. */
export function asDamper(tenantId: string): TrustedContext {
  return { actor: { id: "damper", roles: [] }, tenantId };
}

/** The start of a request's notice. `words` are given the name of its call. */
export function noticeFor(
  request: RequestRecord,
  status: Job["status"],
  words: (call: string) => string,
): Job {
  const { ref, tool, tenantId, actorId, conversation } = request;
  const message = words(noticeWords.call(tool, ref)) + noticeWords.fromApprover(request.message);
  return { ref, tool, tenantId, actorId, conversation, status, message };
}

/** One chain's requests. */
export class Requests {
  readonly ledger: Ledger;
  readonly operations: Operations;
  readonly notices: Notices;
  /** The refs of approved requests, to run. */
  readonly runs: JobQueue<string>;
  /** The refs of new requests, for `onRequest`. */
  readonly announcements: JobQueue<string>;
  /** The refs of requests that time may have changed. */
  readonly timers: JobQueue<string>;
  /** Told in this process when it has opened a request. */
  onOpened?: () => void;

  constructor(operations: Operations) {
    const { database, chain } = this.ledger = operations.ledger;
    this.operations = operations;
    this.notices = new Notices(this.ledger);
    this.runs = new JobQueue(database, chain, "run");
    this.announcements = new JobQueue(database, chain, "announce");
    this.timers = new JobQueue(database, chain, "timer");
  }

  /** Where a slot names its latest request. */
  slotAt(slot: string): Address<{ ref: string; isOpen: boolean; expiresAt: number }> {
    return address("slot", this.ledger.chain, slot);
  }

  /** The start of a list's addresses. Rows are in order of deadline, so the expired are skipped unread. */
  listAt(scope: ListScope): Address<Listing> {
    return address("waiting", this.ledger.chain, scope.length ? digest(scope) : "all");
  }

  /** A request as it is stored, if it is this chain's. */
  async read(ref: unknown): Promise<RequestRecord | undefined> {
    if (typeof ref !== "string" || !/^[0-9a-f-]{32,41}$/.test(ref)) return undefined;
    const snapshot = await this.ledger.records.snapshot(requestAt(ref));
    const kind = await this.ledger.classify(snapshot);
    if (kind === "damaged") throw snapshot.error;
    return kind === "own" ? snapshot.value : undefined;
  }

  /** A request as it now stands. Throws `approval_denied` if there is none. */
  async require(ref: string): Promise<RequestRecord> {
    const stored = await this.read(ref);
    if (!stored) throw new ApprovalDeniedError("There is no such request on this chain.");
    return asOf(stored, this.ledger.now());
  }

  /** Stores a transition with its entry. Answers `false` if the request has changed since it was read. */
  async apply(
    { next, by, action, fields, also }: Transition,
    notice: Job | null | undefined = action === "reveal" ? null : endingNotice(next),
  ): Promise<boolean> {
    const { ref, tool, actorId, callId, conversation, state, version } = next;
    const isRefusal = ["rejected", "cancelled", "expired", "failed"].includes(state);
    const entry = this.operations.entry(APPROVAL_TOOL, by, {
      ...isRefusal &&
        { decision: "deny", outcome: "denied", error: "approval_denied", gate: "approval" },
      approvalRef: ref,
      origin: callId,
      conversation: conversationLabel(conversation),
      ...fields,
      args: { action, state, tool, requester: actorId, ...fields?.args },
    });
    const plan: Plan<"changed"> = (tx) => {
      const before = tx.get(requestAt(ref));
      if (before?.version !== version || tx.snapshot(requestAt(ref)).chain !== this.ledger.chain) {
        return "changed";
      }
      // Its deadline may have passed while the entry was on its way.
      if (isOpen(next) && this.ledger.now() >= next.deadline) return "changed";
      this.save(tx, before, next);
      also?.(tx);
      if (notice) this.notices.add(tx, notice);
    };
    return !await this.operations.chains.named(next.chain).commit(entry, { plan });
  }

  /** Records what time has done to a request by `now`. */
  async tick(ref: string, now: number): Promise<void> {
    while (true) {
      const stored = await this.read(ref);
      const next = stored && tick(stored, now);
      if (!next) return;
      const action = next.state === "expired" ? "expire" : "lose";
      if (await this.apply({ next, by: asDamper(next.tenantId), action })) return;
    }
  }

  /** Writes a request, with every index and job that the change calls for. */
  save(tx: Transaction, before: RequestRecord | undefined, next: RequestRecord): void {
    const { ref, state, running, deadline } = next;
    tx.set(requestAt(ref), { ...next, version: (before?.version ?? 0) + 1 });
    countWaiting(
      tx,
      this.ledger.chain,
      next,
      Number(state === "waiting") - Number(before?.state === "waiting"),
    );
    this.#index(tx, before, next);
    const enqueue = (queue: JobQueue<string>, dueAt?: number): void =>
      queue.put(tx, queue.create(ref, dueAt));
    if (!before) enqueue(this.timers, deadline);
    if (
      state === "waiting" && (!before || before.state === "approved" || needsOthers(before, next))
    ) {
      enqueue(this.announcements);
    }
    if (state === "approved" && !running && (before?.state !== "approved" || before.running)) {
      enqueue(this.runs, next.runAfter);
    }
    if (running && !before?.running) enqueue(this.timers, running.staleAt);
    if (next.ended && !next.ended.was && tx.snapshot(payloadAt(ref)).version) {
      tx.delete(payloadAt(ref));
    }
  }

  /** Takes a request out of this chain's indexes. */
  unindex(tx: Transaction, request: RequestRecord): void {
    for (const row of this.#rows(request)) tx.delete(row);
    countWaiting(tx, this.ledger.chain, request, -Number(request.state === "waiting"));
  }

  #index(tx: Transaction, before: RequestRecord | undefined, next: RequestRecord): void {
    const { ref, tool, tenantId, actorId, deadline, ended } = next;
    for (const slot of before?.slots.filter((slot) => !next.slots.includes(slot)) ?? []) {
      if (tx.peek(this.slotAt(slot))?.ref === ref) tx.delete(this.slotAt(slot));
    }
    for (const slot of next.slots) {
      const present = tx.peek(this.slotAt(slot));
      const isNew = !before?.slots.includes(slot) && (!before || !present?.isOpen);
      if (isNew || present?.ref === ref) {
        tx.set(this.slotAt(slot), { ref, isOpen: isOpen(next), expiresAt: deadline });
      }
    }
    // An expiry that may be a wrong clock's keeps its rows.
    const state = ended?.was ?? (isOpen(next) ? next.state : undefined);
    const listing = state &&
      {
        ref,
        tool,
        tenantId,
        actorId,
        state,
        roles: next.need.approvers && !waitsOnlyForRequester(next) ? next.need.roles : undefined,
        expiresAt: ended && deadline,
      };
    for (const row of this.#rows(next)) listing ? tx.set(row, listing) : tx.delete(row);
  }

  #rows({ tenantId, actorId, deadline, order }: RequestRecord): Address<Listing>[] {
    const scopes: ListScope[] = [[], [tenantId], [tenantId, actorId]];
    return scopes.map((scope) => rawAddress(this.listAt(scope).id, sortable(deadline), order));
  }
}

/** Whether an edit has made a request wait for people who have not been told of it. */
function needsOthers({ need: a }: RequestRecord, { need: b }: RequestRecord): boolean {
  return a.approvers !== b.approvers || a.requester !== b.requester ||
    `${a.roles}` !== `${b.roles}`;
}

/** The notice of a change that no call reports: an ending, or the requester's turn after the approvers'. */
export function endingNotice(request: RequestRecord): Job | undefined {
  const { state } = request;
  if (request.votes.length && waitsOnlyForRequester(request)) {
    return noticeFor(request, "confirm", noticeWords.confirm);
  }
  if (state === "failed") return noticeFor(request, state, noticeWords.lost);
  if (state === "rejected" || state === "cancelled" || state === "expired") {
    return noticeFor(request, state, noticeWords[state]);
  }
}
