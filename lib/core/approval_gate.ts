// Whether a call has the approval that it needs. `approval_seeking.ts` asks for what is missing.
import type { ApprovalAdapter, Demand } from "../approvals/policy.ts";
import * as transitions from "../approvals/request.ts";
import type { RequestRecord } from "../approvals/request.ts";
import { requestTable, saveRequest, slotFor, slots } from "../approvals/request_records.ts";
import type { Requests } from "../approvals/requests.ts";
import { staleAfterMs } from "../idempotency/claim.ts";
import { openClaims } from "../idempotency/claim_records.ts";
import { claimId } from "../idempotency/claims.ts";
import { refusals, refuse, type Refused } from "../refusals.ts";
import type { Transaction } from "../store/transaction.ts";
import type { Call } from "./call.ts";

/** Where calls go for approval: the application's adapter, or else the inbox. */
export interface ApprovalSettings {
  requests: Requests;
  adapter?: ApprovalAdapter;
  role: string;
  ttlMs: number;
  maxPerActor: number;
}

/** The verdict of an intent that must first do something, and then be tried again. */
export interface Again {
  status: "again";
  first(): Promise<unknown>;
}

/** The verdict that lets a call go on, with what its intent does to the inbox. */
export interface Grant {
  status: "granted";
  spend(tx: Transaction, now: number): Refused | Again | undefined;
  /** The call did not run after all. */
  restore?(tx: Transaction): void;
}

/** What must be done about an approval that a call lacks. */
export interface MissingApproval {
  status: "missing";
  /** Open a request, wait for the one that is open, make `request` need more answers, or ask the adapter. */
  step: "open" | "wait" | "raise" | "adapter";
  demand?: Demand;
  request?: RequestRecord;
  /** The ended request whose slot a new one takes. */
  replaces?: string;
  /** The requester's own confirmation, where the adapter's approval is all that is missing. */
  grant?: Grant;
}

export const notApproved = (detail: string): Refused =>
  refuse("approval", refusals.notApproved(detail));

/** The refusal of a call whose request has ended, has begun to run, or never was. */
function tooLate(request: RequestRecord | undefined): Refused {
  if (!request) return notApproved("There is no such request.");
  if (request.state === "rejected") {
    return refuse(
      "approval",
      refusals.rejected(transitions.tooLate(request).message, request.message),
    );
  }
  const words = request.running || request.state === "done" ? "approvalSpent" : "notApproved";
  return refuse("approval", refusals[words](transitions.tooLate(request).message));
}

/** The slot in which the same call always finds its latest request. */
export const callSlot = ({ ctx, tool, exact, request }: Call): string =>
  slotFor(ctx.tenantId, tool.name, exact.fingerprint, request.principal.conversation);

export const slotAt = (call: Call): ReturnType<typeof slots.at> =>
  slots.at({ app: call.ledger.chain, slot: callSlot(call) });

/** The request that a call resumes, or else the latest that the same call has made. */
export async function findRequest(
  call: Call,
  requests: Requests,
): Promise<{ ref?: string; found?: RequestRecord; stands: boolean }> {
  const { ledger, request: { resumes } } = call;
  const ref = resumes?.ref ?? (await ledger.records.read(slotAt(call)))?.ref;
  const stored = await requests.read(ref);
  const found = stored && transitions.asOf(stored, ledger.now());
  // Someone who declined their own call may change their mind.
  const isBarred = found?.state === "rejected" && found.ended!.by !== found.actorId &&
    ledger.now() < found.deadline;
  return { ref, found, stands: !!found && (transitions.isOpen(found) || isBarred) };
}

/** Whether a call has the approval that it needs. */
export async function checkApproval(
  call: Call,
  { requests, adapter }: ApprovalSettings,
): Promise<Grant | MissingApproval | Refused> {
  const { demand } = call;
  call.gate = "approval";
  if (!adapter || !demand?.need.approvers) return await checkInbox(call, demand, requests);
  if (!demand.need.requester) return { status: "missing", step: "adapter", demand };
  // The requester confirms first, so that the adapter's approval is not spent on a call that waits.
  const own = await checkInbox(
    call,
    { ...demand, need: { ...demand.need, approvers: 0 } },
    requests,
  );
  return own.status === "granted"
    ? { status: "missing", step: "adapter", demand, grant: own }
    : own;
}

async function checkInbox(
  call: Call,
  demand: Demand | undefined,
  requests: Requests,
): Promise<Grant | MissingApproval | Refused> {
  const { ref, found: request, stands } = await findRequest(call, requests);
  if (!request || !stands) {
    if (call.request.resumes || call.request.isAnswered) return tooLate(request);
    return { status: "missing", step: "open", demand, replaces: ref };
  }
  // One call is on one chain, also if its tenant has moved since it was asked for.
  call.ledger = requests.chains.named(request.chain);
  call.approvalRef = request.ref;
  call.origin = request.callId;
  call.approver = request.votes.map((vote) => vote.by).join(", ") || undefined;
  if (request.state === "rejected") return tooLate(request);
  // After an edit, the first arguments only wait to be told what ran.
  if (request.state === "waiting" || request.fingerprint !== call.exact.fingerprint) {
    return { status: "missing", step: "wait", demand };
  }
  if (!demand || transitions.isSatisfied(request, demand.need)) return grant(call, request);
  return { status: "missing", step: "raise", demand, request };
}

/** A call that no longer needs approval first cancels its earlier request, or that would run it again. */
export function waiver(
  call: Call,
  { requests, adapter }: ApprovalSettings,
  isContained: boolean,
): Grant | undefined {
  const { sideEffect, approval } = call.tool;
  const usesInbox = approval ? !adapter : isContained;
  if (!sideEffect || !usesInbox || !call.isComparable) return undefined;
  const at = slotAt(call);
  /** Those that are found to be over, so that a slot which is out of step cannot hold the call for ever. */
  const ended = new Set<string>();
  async function cancel(ref: string): Promise<void> {
    const request = await requests.require(ref);
    if (request.state === "expired") await requests.tick(ref, call.ledger.now());
    const next = transitions.cancel(
      request,
      call.ctx,
      call.ledger.now(),
      "The call ran without it.",
    );
    if (next instanceof Error) ended.add(ref);
    else await requests.apply({ next, by: call.ctx, action: "cancel" }, null);
  }
  return {
    status: "granted",
    spend(tx, now) {
      const slot = tx.peek(at);
      return slot?.isOpen && now < slot.expiresAt && !ended.has(slot.ref)
        ? { status: "again", first: () => cancel(slot.ref) }
        : undefined;
    },
  };
}

/** The id that the call's claim will have, should its idempotency key come to be held. */
function claimIdOf({ id, key, ctx: { tenantId }, tool }: Call): string | undefined {
  return key && claimId(id, openClaims.at({ tenantId, tool: tool.name, key }));
}

function grant(call: Call, { ref, need }: RequestRecord): Grant {
  call.confirmedTargets = need.targets;
  call.spends = ref;
  return {
    status: "granted",
    spend(tx, now) {
      const stored = tx.get(requestTable.at({ ref }));
      const next = stored &&
        transitions.start(
          transitions.asOf(stored, now),
          call.exact.fingerprint,
          now + staleAfterMs(call.tool),
          { callId: call.id, claimId: claimIdOf(call) },
        );
      if (!next) return tooLate(stored && transitions.asOf(stored, now));
      saveRequest(tx, stored, next);
    },
    restore(tx) {
      const stored = tx.peek(requestTable.at({ ref }));
      const next = stored && transitions.unstart(stored);
      if (next) saveRequest(tx, stored, next);
    },
  };
}
