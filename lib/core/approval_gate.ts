import { keptText } from "../approvals/inbox.ts";
import { migrate } from "../approvals/migration.ts";
import { RETENTION_MS } from "../approvals/notices.ts";
import { type ApprovalAdapter, type Demand, toDemand } from "../approvals/policy.ts";
import { waitingCount } from "../approvals/quota.ts";
import * as transitions from "../approvals/request.ts";
import type { RequestRecord } from "../approvals/request.ts";
import { newRef, payloadAt, requestAt, type Requests, slotFor } from "../approvals/requests.ts";
import { staleAfterMs } from "../idempotency/claim.ts";
import { storeContext } from "../identity/context.ts";
import { refusals, refuse, type Refused } from "../refusals.ts";
import { timeOrderedId } from "../store/address.ts";
import type { Plan, Transaction } from "../store/transaction.ts";
import { clip } from "../values/json.ts";
import type { Call, Pending } from "./call.ts";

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

type Verdict = Grant | Pending | Refused | undefined;

const notApproved = (detail: string): Refused => refuse("approval", refusals.notApproved(detail));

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

const callSlot = ({ ctx, tool, exact, request }: Call): string =>
  slotFor(ctx.tenantId, tool.name, exact.fingerprint, request.principal.conversation);

/** The request that a call resumes, or else the latest that the same call has made. */
export async function findRequest(
  call: Call,
  requests: Requests,
): Promise<{ ref?: string; found?: RequestRecord; stands: boolean }> {
  const { ledger, request: { resumes } } = call;
  const ref = resumes?.ref ?? (await ledger.records.read(requests.slotAt(callSlot(call))))?.ref;
  const stored = await requests.read(ref);
  const found = stored && transitions.asOf(stored, ledger.now());
  // Someone who declined their own call may change their mind.
  const isBarred = found?.state === "rejected" && found.ended!.by !== found.actorId &&
    ledger.now() < found.deadline;
  return { ref, found, stands: !!found && (transitions.isOpen(found) || isBarred) };
}

/** What {@linkcode checkApproval} would say. An adapter is not asked, since asking it is an act. */
export async function foreseeApproval(
  call: Call,
  { need }: Demand,
  { requests, adapter }: ApprovalSettings,
): Promise<Refused | "pending" | undefined> {
  const { found, stands } = await findRequest(call, requests);
  if (!found || !stands || (adapter && need.approvers)) return "pending";
  if (found.state === "rejected") return tooLate(found);
  const isGranted = found.state === "approved" && found.fingerprint === call.exact.fingerprint &&
    transitions.isSatisfied(found, need);
  return isGranted ? undefined : "pending";
}

/** What the tool's policy demands of this call, if anything. */
export async function askPolicy(
  call: Call,
  { role }: ApprovalSettings,
): Promise<Demand | undefined> {
  const { approval } = call.tool;
  return approval && toDemand(await call.ask("approval", approval), role);
}

/** Lets the call go on, refuses it, or records that it waits. */
export async function checkApproval(
  call: Call,
  demand: Demand | undefined,
  settings: ApprovalSettings,
): Promise<Verdict> {
  const { adapter } = settings;
  call.gate = "approval";
  if (!demand && !call.request.resumes && !call.request.isAnswered) {
    return call.tool.sideEffect && !(adapter && call.tool.approval)
      ? waiver(call, settings)
      : undefined;
  }
  if (!adapter || !demand?.need.approvers) return await askInbox(call, demand, settings);
  // The requester confirms first, so that the adapter's approval is not spent on a call that waits.
  const own = demand.need.requester
    ? await askInbox(call, { ...demand, need: { ...demand.need, approvers: 0 } }, settings)
    : undefined;
  return own && own.status !== "granted" ? own : await askAdapter(call, demand, settings) ?? own;
}

/** A call that no longer needs approval first cancels its earlier request, or that would run it again. */
function waiver(call: Call, { requests }: ApprovalSettings): Grant | undefined {
  if (!call.isComparable) return undefined;
  const at = requests.slotAt(callSlot(call));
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

async function askInbox(
  call: Call,
  demand: Demand | undefined,
  settings: ApprovalSettings,
): Promise<Verdict> {
  const { requests } = settings;
  const { resumes, isAnswered } = call.request;
  await migrate(requests);
  while (true) {
    const { ref, found, stands } = await findRequest(call, requests);
    if (!found || !stands) {
      if (resumes || isAnswered) return tooLate(found);
      const verdict = await open(call, demand!, settings, ref);
      if (verdict !== "changed") return verdict;
      continue;
    }
    // One call is on one chain, also if its tenant has moved since it was asked for.
    call.ledger = requests.operations.chains.named(found.chain);
    call.approvalRef = found.ref;
    call.origin = found.callId;
    call.approver = found.votes.map((vote) => vote.by).join(", ") || undefined;
    if (found.state === "rejected") return tooLate(found);
    // After an edit, the first arguments only wait to be told what ran.
    if (found.state === "waiting" || found.fingerprint !== call.exact.fingerprint) {
      return await defer(call, demand?.reason) as Pending;
    }
    if (!demand || transitions.isSatisfied(found, demand.need)) return grant(call, found, requests);
    const next = transitions.raise(found, demand.need, keptText(demand.reason));
    await requests.apply({ next, by: call.ctx, action: "raise" });
    requests.onOpened?.();
  }
}

function grant(call: Call, { ref, need }: RequestRecord, requests: Requests): Grant {
  call.confirmedTargets = need.targets;
  call.spends = ref;
  return {
    status: "granted",
    spend(tx, now) {
      const stored = tx.get(requestAt(ref));
      const next = stored &&
        transitions.start(
          transitions.asOf(stored, now),
          call.exact.fingerprint,
          now + staleAfterMs(call.tool),
        );
      if (!next) return tooLate(stored && transitions.asOf(stored, now));
      requests.save(tx, stored, next);
    },
    restore(tx) {
      const stored = tx.peek(requestAt(ref));
      const next = stored && transitions.unstart(stored);
      if (next) requests.save(tx, stored, next);
    },
  };
}

/** Records that the call waits, unless `plan` declines. */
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

/** Opens a request in the call's slot, if that still names `replaced`. */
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
    conversation: principal.conversation,
    chain: ledger.member,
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
  const payload = await ledger.stage(payloadAt(ref), {
    args: exact.json,
    context,
    expiresAt: deadline,
  });
  const verdict = await defer<Refused | "changed">(call, demand.reason, (tx) => {
    if (tx.get(requests.slotAt(request.slots[0]))?.ref !== replaced) return "changed";
    if (waitingCount(tx, ledger.chain, request, ledger.now()) >= maxPerActor) {
      return refuse("approval", refusals.tooManyRequests(maxPerActor));
    }
    tx.put(payload);
    requests.save(tx, undefined, request);
  });
  if (verdict !== "changed" && verdict.status === "pending") requests.onOpened?.();
  else {
    call.approvalRef = undefined;
    await ledger.records.unstage(payload);
  }
  return verdict;
}
