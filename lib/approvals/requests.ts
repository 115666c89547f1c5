// Reads an app's approval requests, and stores each transition together with its audit entry.
import type { AuditInput } from "../audit/entry.ts";
import type { Ledger } from "../audit/ledger.ts";
import { ApprovalDeniedError } from "../errors.ts";
import { actEntry } from "../identity/acts.ts";
import type { Chains } from "../identity/chains.ts";
import { conversationLabel, type TrustedContext } from "../identity/context.ts";
import { noticeWords } from "../notice_words.ts";
import type { Plan } from "../store/transaction.ts";
import { deleteVersions } from "./history.ts";
import { JobQueue } from "./jobs.ts";
import { addNotice, type Job, Notices } from "./notices.ts";
import { asOf, isOpen, type RequestRecord, tick, waitsOnlyForRequester } from "./request.ts";
import { requestTable, saveRequest } from "./request_records.ts";

/** The `tool` of the entries that record a request's transitions. */
export const APPROVAL_TOOL = "damper.approval";

/** A change to a request, with its entry. */
export interface Transition {
  next: RequestRecord;
  by: TrustedContext;
  action: string;
  fields?: Partial<AuditInput> & { args?: object };
  /** More to store in the same commit. */
  also?: Plan;
}

/** A random ref. It shows nothing of its call. */
export function newRef(): string {
  return crypto.randomUUID().replaceAll("-", "");
}

/** Damper's own identity in a tenant, for the entries that record an expiry or a failure. */
export function asDamper(tenantId: string): TrustedContext {
  return { actor: { id: "damper", roles: [] }, tenantId };
}

/**
 * Builds a request's notice, without its particulars. `words` gets the phrase that names the call.
 */
export function noticeFor(
  request: RequestRecord,
  status: Job["status"],
  words: (call: string) => string,
): Job {
  const { ref, tool, tenantId, actorId, conversation } = request;
  const message = words(noticeWords.call(tool, ref)) + noticeWords.fromApprover(request.message);
  return { ref, tool, tenantId, actorId, conversation, status, message };
}

/** The notice that tells the model to make an approved call again. */
export function repeatNotice(request: RequestRecord): Job {
  return noticeFor(request, "repeat", noticeWords.repeat(request.revision > 0));
}

/** One chain's requests. */
export class Requests {
  readonly ledger: Ledger;
  readonly chains: Chains;
  readonly notices: Notices;
  /** The refs of approved requests, to run. */
  readonly runs: JobQueue<string>;
  /** The refs of new requests, for `onRequest`. */
  readonly announcements: JobQueue<string>;
  /** The refs of requests to check for expiry or a lost run. */
  readonly timers: JobQueue<string>;
  /** Called when this process opens a request, so that `onRequest` need not wait for a poll. */
  readonly openListeners: Set<() => void> = new Set();

  constructor(chains: Chains) {
    this.chains = chains;
    this.ledger = chains.home;
    this.notices = new Notices(this.ledger);
    this.runs = new JobQueue(this.ledger, "run");
    this.announcements = new JobQueue(this.ledger, "announce");
    this.timers = new JobQueue(this.ledger, "timer");
  }

  /** A request as it is stored, if it is this chain's. */
  async read(ref: unknown): Promise<RequestRecord | undefined> {
    if (typeof ref !== "string" || !/^[0-9a-f-]{32,41}$/.test(ref)) return undefined;
    const snapshot = await this.ledger.records.snapshot(requestTable.at({ ref }));
    const kind = await this.ledger.classify(snapshot);
    if (kind === "damaged") throw snapshot.error;
    return kind === "own" ? snapshot.value : undefined;
  }

  /** A request as it now stands, whether or not its expiry has been recorded. */
  async current(ref: string): Promise<RequestRecord | undefined> {
    const stored = await this.read(ref);
    return stored && asOf(stored, this.ledger.now());
  }

  /** Like {@linkcode current}, but throws `approval_denied` if there is no such request. */
  async require(ref: string): Promise<RequestRecord> {
    const request = await this.current(ref);
    if (!request) throw new ApprovalDeniedError("There is no such request on this chain.");
    return request;
  }

  /** Stores a transition with its entry. Answers `false` if the request has changed since it was read. */
  async apply(
    { next, by, action, fields, also }: Transition,
    notice: Job | null | undefined = action === "reveal" ? null : endingNotice(next),
  ): Promise<boolean> {
    const { ledger } = this;
    const { ref, tool, actorId, callId, conversation, state, version } = next;
    const isRefusal = ["rejected", "cancelled", "expired", "failed"].includes(state);
    const entry = actEntry(this.chains, APPROVAL_TOOL, by, {
      ...isRefusal &&
        { decision: "deny", outcome: "denied", error: "approval_denied", gate: "approval" },
      approvalRef: ref,
      origin: callId,
      conversation: conversationLabel(conversation),
      ...fields,
      args: { action, state, tool, requester: actorId, ...fields?.args },
    });
    const plan: Plan<"changed"> = (tx) => {
      const at = requestTable.at({ ref });
      const before = tx.get(at);
      if (before?.version !== version || tx.snapshot(at).chain !== ledger.chain) return "changed";
      // The deadline may have passed while this commit was queued.
      if (isOpen(next) && ledger.now() >= next.deadline) return "changed";
      saveRequest(tx, before, next);
      also?.(tx);
      if (notice) addNotice(tx, notice);
    };
    return !await this.chains.named(next.chain).commit(entry, { plan });
  }

  /** Records that a request has expired, or that its run was lost, if that is true at `now`. */
  async tick(ref: string, now: number): Promise<void> {
    while (true) {
      const stored = await this.read(ref);
      const next = stored && tick(stored, now);
      if (!next) return;
      const action = next.state === "expired" ? "expire" : "lose";
      if (await this.apply({ next, by: asDamper(next.tenantId), action })) return;
    }
  }

  /**
   * Keeps every watcher from running an open request, because the model is about to be told to run
   * it. Answers `false` if the request has changed since it was read.
   */
  async leaveToModel({ ref, version, needsTurn }: RequestRecord): Promise<boolean> {
    return needsTurn || !await this.ledger.commit(undefined, {
      plan(tx) {
        const before = tx.get(requestTable.at({ ref }));
        if (before?.version !== version) return "changed";
        saveRequest(tx, before, { ...before, needsTurn: true });
      },
    });
  }

  /** Cancels a request that is about to be erased, if it is open. Gives the name of its chain. */
  async cancelForErasure(
    ref: string,
    by: TrustedContext,
    fence: Plan,
  ): Promise<string | undefined> {
    while (true) {
      const request = await this.read(ref);
      if (!request || !isOpen(request)) return;
      const ended = { at: this.ledger.now(), by: by.actor.id };
      const next = { ...request, state: "cancelled" as const, message: undefined, ended };
      const inTenant = { ...by, tenantId: request.tenantId };
      // The erasure may match this request only by its arguments, so delete their versions in the
      // same commit.
      const also: Plan = (tx) => (fence(tx), deleteVersions(tx, request));
      if (await this.apply({ next, by: inTenant, action: "cancel", also })) return request.chain;
    }
  }
}

/**
 * The notice for a change that no call reports: the request ended without a result, or now waits
 * only for its requester.
 */
export function endingNotice(request: RequestRecord): Job | undefined {
  const { state } = request;
  if (request.votes.length && waitsOnlyForRequester(request)) {
    return noticeFor(request, "confirm", noticeWords.confirm);
  }
  if (state === "failed") return noticeFor(request, state, noticeWords.lost);
  if (state === "rejected" || state === "cancelled" || state === "expired") {
    const words = request.restoreId ? noticeWords.endedAfterRestore(state) : noticeWords[state];
    return noticeFor(request, state, words);
  }
}
