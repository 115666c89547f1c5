// Asks people for the approval that a call lacks: through the inbox, or through the app's adapter.
import { versionKey, versions } from "../../approvals/history.ts";
import { keptText } from "../../approvals/inbox.ts";
import { RETENTION_MS } from "../../approvals/notices.ts";
import type { Demand } from "../../approvals/policy.ts";
import { waitForRoom } from "../../approvals/quota.ts";
import * as transitions from "../../approvals/request.ts";
import type { RequestRecord } from "../../approvals/request.ts";
import { payloads, saveRequest } from "../../approvals/request_records.ts";
import { newRef } from "../../approvals/requests.ts";
import { storeContext } from "../../identity/context.ts";
import { refusals, refuse, type Refused } from "../../refusals.ts";
import { timeOrderedId } from "../../store/address.ts";
import type { Plan } from "../../store/transaction.ts";
import { clip } from "../../values/json.ts";
import type { Admission } from "../admission.ts";
import type { Call, Pending } from "../call.ts";
import type { Unapproved } from "../evaluate.ts";
import {
  type ApprovalSettings,
  callSlot,
  checkApproval,
  notApproved,
  slotAt,
} from "./approval_gate.ts";

/** Requests the missing approval. The call is then allowed, refused, or recorded as pending. */
export async function seekApproval(
  call: Call,
  { missing, admission }: Unapproved,
  settings: ApprovalSettings,
): Promise<Admission | Pending | Refused> {
  const { requests } = settings;
  const { demand, request, replaces, grant } = missing;
  call.gate = "approval";
  if (missing.step === "adapter") {
    return await askAdapter(call, demand!, settings) ?? { ...admission, grant };
  }
  if (missing.step === "wait") return await defer<never>(call, demand?.reason);
  if (missing.step === "raise") {
    const next = transitions.raise(request!, demand!.need, keptText(demand!.reason));
    await requests.apply({ next, by: call.ctx, action: "raise" });
    for (const listener of requests.openListeners) listener();
  } else {
    const opened = await open(call, demand!, settings, replaces);
    if (opened !== "changed") return opened;
  }
  // The request has changed since it was read. The app's gates are not asked again.
  const approval = await checkApproval(call, settings);
  if (approval.status === "refused") return approval;
  if (approval.status === "granted") return { ...admission, grant: approval };
  return await seekApproval(call, { status: "unapproved", missing: approval, admission }, settings);
}

async function askAdapter(
  call: Call,
  { need, reason, isPlain }: Demand,
  { adapter }: ApprovalSettings,
): Promise<Pending | Refused | undefined> {
  const question = {
    tool: call.tool.name,
    reason,
    ...!isPlain && { approvers: need.approvers, role: need.roles[0] },
  };
  const { adapterMemo: memo } = call.request;
  const decision = memo?.fingerprint && memo.fingerprint === call.exact.fingerprint
    ? memo.decision
    : await call.ask("approval", (args, ctx) => adapter!.request({ ...question, args, ctx }));
  if (memo) Object.assign(memo, { fingerprint: call.exact.fingerprint, decision });
  const text = (value: unknown): string | undefined =>
    typeof value === "string" ? clip(value, 512) : undefined;
  call.approvalRef = text(decision?.ref) ?? call.approvalRef;
  call.approver = text(decision?.approver);
  if (decision?.pending) return await defer(call, reason) as Pending;
  if (decision?.approved !== true) {
    return notApproved(String(decision?.reason ?? "The adapter did not approve."));
  }
}

/** Records the call as pending, unless `plan` vetoes the commit. */
async function defer<Veto>(
  call: Call,
  reason: string | undefined,
  plan?: Plan<Veto>,
): Promise<Pending | Veto> {
  await call.observing;
  const more = { error: "approval_pending", gate: "approval", detail: call.loggedText(reason) };
  return await call.ledger.commit(call.entry("defer", "pending", more), { plan }) ??
    { status: "pending", ref: call.approvalRef ?? "" };
}

/**
 * Opens an approval request, or returns `"changed"` if the call's slot no longer points to
 * `replaced`.
 */
async function open(
  call: Call,
  demand: Demand,
  settings: ApprovalSettings,
  replaced: string | undefined,
): Promise<Pending | Refused | "changed"> {
  const { requests, ttlMs, maxPerActor } = settings;
  const { ctx, tool, exact, ledger, request: { principal } } = call;
  const ref = call.approvalRef = newRef();
  const requestedAt = ledger.now();
  const deadline = requestedAt + ttlMs;
  let needsTurn = !!tool.needsTurn || !exact.restorable || (!!settings.adapter && !!tool.approval);
  let context;
  try {
    if (!principal.isLookedUp) context = storeContext(ctx);
  } catch {
    needsTurn = true;
  }
  const request: RequestRecord = {
    ref,
    state: "waiting",
    version: 0,
    revision: 0,
    tenantId: ctx.tenantId,
    actorId: ctx.actor.id,
    tool: tool.name,
    description: tool.description && clip(tool.description, 500),
    conversation: principal.conversation,
    chain: ledger.tenantChain,
    callId: call.id,
    fingerprint: exact.fingerprint,
    slots: [callSlot(call)],
    votes: [],
    revealedTo: [],
    needsTurn,
    requestedAt,
    deadline,
    order: timeOrderedId(),
    expiresAt: deadline + RETENTION_MS,
    need: demand.need,
    reason: keptText(demand.reason),
  };
  const payload = await ledger.stage(payloads.at({ ref }), {
    args: exact.json,
    context,
    expiresAt: deadline,
  });
  const version = await ledger.stage(versions.at(versionKey(request)), {
    args: call.loggedArgs,
    reason: request.reason,
    expiresAt: request.expiresAt,
  });
  const verdict = await defer<Refused | "changed">(call, demand.reason, (tx) => {
    if (tx.get(slotAt(call))?.ref !== replaced) return "changed";
    const retryAfterMs = waitForRoom(tx, request, maxPerActor, ledger.now());
    if (retryAfterMs) {
      const facts = { maxWaiting: maxPerActor, retryAfterMs };
      return refuse("approval", refusals.tooManyRequests(maxPerActor, retryAfterMs), facts);
    }
    tx.put(payload);
    tx.put(version);
    saveRequest(tx, undefined, request);
  });
  if (verdict !== "changed" && verdict.status === "pending") {
    for (const listener of requests.openListeners) {
      listener();
    }
  } else {
    call.approvalRef = undefined;
    for (const staged of [payload, version]) await ledger.records.unstage(staged);
  }
  return verdict;
}
