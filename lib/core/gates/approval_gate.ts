// Checks whether a call has the approval that it needs. `approval_seeking.ts` requests a missing
// approval.
import type { ApprovalAdapter, Demand } from "../../approvals/policy.ts";
import * as transitions from "../../approvals/request.ts";
import type { RequestRecord } from "../../approvals/request.ts";
import { requestTable, saveRequest, slotFor, slots } from "../../approvals/request_records.ts";
import type { Requests } from "../../approvals/requests.ts";
import { staleAfterMs } from "../../idempotency/claim.ts";
import { openClaims } from "../../idempotency/claim_records.ts";
import { claimId } from "../../idempotency/claims.ts";
import { refusals, refuse, type Refused } from "../../refusals.ts";
import type { Transaction } from "../../store/transaction.ts";
import type { Call } from "../call.ts";

/** Where calls go for approval: the application's adapter, or else the inbox. */
export interface ApprovalSettings {
  requests: Requests;
  adapter?: ApprovalAdapter;
  role: string;
  ttlMs: number;
  maxPerActor: number;
}

/** Tells the admission to run `first()`, and then to try its commit again. */
export interface Again {
  status: "again";
  first(): Promise<unknown>;
}

/** The verdict that approval does not block a call. `spend` runs in the intent's commit. */
export interface Grant {
  status: "granted";
  spend(tx: Transaction, now: number): Refused | Again | undefined;
  /** Undoes `spend` if the call does not run after all. */
  restore?(tx: Transaction): void;
}

/** What must be done about an approval that a call lacks. */
export interface MissingApproval {
  status: "missing";
  /**
   * The next step: open a request, wait for the open request, raise the requirements of `request`,
   * or ask the adapter.
   */
  step: "open" | "wait" | "raise" | "adapter";
  demand?: Demand;
  request?: RequestRecord;
  /** The ref of the ended request that a new request replaces in the call's slot. */
  replaces?: string;
  /** The requester's own confirmation, where the adapter's approval is all that is missing. */
  grant?: Grant;
}

export const notApproved = (detail: string): Refused =>
  refuse("approval", refusals.notApproved(detail));

/** Refuses a call whose approval request has ended, has started to run, or does not exist. */
function tooLate(request: RequestRecord | undefined): Refused {
  if (!request) return notApproved("There is no such request.");
  if (request.state === "rejected") {
    return refuse(
      "approval",
      refusals.rejected(transitions.tooLate(request).message, request.message),
    );
  }
  const { message } = transitions.tooLate(request);
  if (request.state === "expired") return refuse("approval", refusals.approvalExpired(message));
  if (request.effect === "unknown") return refuse("approval", refusals.approvalLost(message));
  const isSpent = request.running || request.state === "done" || request.state === "failed";
  return isSpent ? refuse("approval", refusals.approvalSpent(message)) : notApproved(message);
}

/**
 * Whether a call repeats a request that is no longer open, and is not a new call with the same
 * arguments. That is known while the request runs, and if the model was told to repeat it.
 */
function isLateRepeat({ request: { repeats } }: Call, request: RequestRecord | undefined): boolean {
  if (!request || transitions.isOpen(request)) return false;
  return request.state === "approved" || !!repeats?.includes(request.ref);
}

/** Names the slot that points to the latest approval request for this exact call. */
export const callSlot = ({ ctx, tool, exact, request }: Call): string =>
  slotFor(ctx.tenantId, tool.name, exact.fingerprint, request.principal.conversation);

export const slotAt = (call: Call): ReturnType<typeof slots.at> =>
  slots.at({ app: call.ledger.chain, slot: callSlot(call) });

/**
 * Finds the approval request that a call resumes, or else the latest request for the same call.
 * `isInForce` is true if that request is open, or is a rejection that still applies.
 */
export async function findRequest(
  call: Call,
  requests: Requests,
): Promise<{ ref?: string; found?: RequestRecord; isInForce: boolean }> {
  const { ledger, request: { resumes } } = call;
  const ref = resumes?.ref ?? (await ledger.records.read(slotAt(call)))?.ref;
  const stored = await requests.read(ref);
  const found = stored && transitions.asOf(stored, ledger.now());
  // Someone who declined their own call may change their mind.
  const isBarred = found?.state === "rejected" && found.ended!.by !== found.actorId &&
    ledger.now() < found.deadline;
  return { ref, found, isInForce: !!found && (transitions.isOpen(found) || isBarred) };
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
  const { ref, found: request, isInForce } = await findRequest(call, requests);
  if (!request || !isInForce) {
    if (call.request.resumes || call.request.isAnswered || isLateRepeat(call, request)) {
      return tooLate(request);
    }
    return { status: "missing", step: "open", demand, replaces: ref };
  }
  joinRequest(call, request, requests);
  if (request.state === "rejected") return tooLate(request);
  // After an approver's edit, a call with the original arguments never runs. It stays pending.
  if (request.state === "waiting" || request.fingerprint !== call.exact.fingerprint) {
    return { status: "missing", step: "wait", demand };
  }
  if (!demand || transitions.isSatisfied(request, demand.need)) return grant(call, request);
  return { status: "missing", step: "raise", demand, request };
}

/** Makes a call's entries name its request and its approvers. */
function joinRequest(call: Call, request: RequestRecord, { chains }: Requests): void {
  // All entries of a call go to one chain, even if the tenant has moved since the request was
  // opened.
  call.ledger = chains.named(request.chain);
  call.approvalRef = request.ref;
  call.origin = request.callId;
  call.approver = request.votes.map((vote) => vote.by).join(", ") || undefined;
}

/**
 * Ends the open request of a call that no longer needs approval, so that the request cannot run the
 * call a second time. An approval of this exact call is spent, and any other request is cancelled.
 */
export function endUnneededRequest(
  call: Call,
  { requests, adapter }: ApprovalSettings,
  isContained: boolean,
): Grant | undefined {
  const { sideEffect, approval } = call.tool;
  const usesInbox = approval ? !adapter : isContained;
  if (!sideEffect || !usesInbox || !call.isComparable) return undefined;
  const at = slotAt(call);
  /** The requests found to have ended, so that an outdated slot cannot block the call forever. */
  const ended = new Set<string>();
  let approved: Grant | undefined;
  async function end(ref: string): Promise<void> {
    const request = await requests.require(ref);
    if (request.state === "approved" && request.fingerprint === call.exact.fingerprint) {
      joinRequest(call, request, requests);
      approved = grant(call, request);
      return;
    }
    const now = call.ledger.now();
    if (request.state === "expired") await requests.tick(ref, now);
    const next = transitions.cancel(request, call.ctx, now, transitions.RAN_WITHOUT);
    if (next instanceof Error) ended.add(ref);
    else await requests.apply({ next, by: call.ctx, action: "cancel" }, null);
  }
  return {
    status: "granted",
    spend(tx, now) {
      if (approved) return approved.spend(tx, now);
      const slot = tx.peek(at);
      if (!slot) return undefined;
      if (slot.isOpen && now < slot.expiresAt && !ended.has(slot.ref)) {
        return { status: "again", first: () => end(slot.ref) };
      }
      const stored = tx.peek(requestTable.at(slot));
      const request = stored && transitions.asOf(stored, now);
      return isLateRepeat(call, request) && request!.run ? tooLate(request) : undefined;
    },
    restore: (tx) => approved?.restore?.(tx),
  };
}

/** The id under which `gov.claims` will list the call if its idempotency key becomes held. */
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
      if (stored?.needsTurn && call.request.resumes) {
        return notApproved("The model has been told to make this call itself.");
      }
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
