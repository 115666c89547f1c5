// The only place where a call's gates are evaluated. It reads state, and writes nothing.
import { type Demand, toDemand, withConfirmation } from "../approvals/policy.ts";
import type { ConversationState } from "../containment/conversations.ts";
import { Claim, type Replay } from "../idempotency/claim.ts";
import { isActor, type Owner, ownerOf, requireTenant } from "../identity/context.ts";
import type { Refused } from "../refusals.ts";
import type { Admission } from "./admission.ts";
import type { Call } from "./call.ts";
import { checkApproval, endUnneededRequest, type MissingApproval } from "./gates/approval_gate.ts";
import { contain } from "./gates/containment_gate.ts";
import {
  askForCharges,
  checkArguments,
  checkAuthorize,
  checkHost,
  checkRoles,
  checkScope,
} from "./gates/gates.ts";
import { checkSwitches } from "./gates/switch_gate.ts";
import type { Services } from "./services.ts";

/** The verdict on a call that passes every other gate, but still needs approval or confirmation. */
export interface Unapproved {
  status: "unapproved";
  missing: MissingApproval;
  /** What the call will reserve and spend once it is approved. */
  admission: Admission;
}

/** What the gates say of a call. */
export type Verdict = Admission | Unapproved | Replay | Refused;

/** Finds out who is calling, and so which chain gets the call's entries. */
export async function identify(call: Call, services: Services): Promise<void> {
  const { principal, principal: { conversation }, signal, resumes } = call.request;
  const { containment, identity } = services;
  const readFor = (owner: Owner): Promise<ConversationState> | undefined =>
    conversation && containment &&
    mayGoUnawaited(containment.conversations.read(conversation, owner));

  // These reads start before the binding is read, so that all of them share one round trip.
  call.switches = mayGoUnawaited(services.switches.read());
  const expected = conversation && containment &&
    (principal.context ? ownerOf(principal.context) : identity.bindings?.lastOwner(conversation));
  const early = expected && readFor(expected);

  call.ctx = await call.bounded(principal.identify(), signal);
  requireTenant(call.ctx);
  if (!resumes) call.ledger = services.chains.of(call.ctx);
  call.conversationState = expected && isActor(expected, call.ctx)
    ? early
    : readFor(ownerOf(call.ctx));
}

/** Runs the gates of an identified call in order, and stops at the first refusal. */
export async function evaluate(call: Call, services: Services): Promise<Verdict> {
  const { tool, request } = call;
  const refused = checkHost(call) ??
    await checkSwitches(call) ??
    await checkArguments(call) ??
    (tool.requireRoles && await checkRoles(call, services.rbac)) ??
    (tool.scope && await checkScope(call)) ??
    (tool.authorize && await checkAuthorize(call, services.sources));
  if (refused) return refused;

  const claim = tool.idempotency && await prepareClaim(call, services.approval.role);
  // A resumed call spends its approval even if the policy no longer requires one. Otherwise it
  // could run twice.
  if ((tool.approval || request.confirmation || services.containment) && !request.resumes) {
    call.demand = await findDemand(call, services);
  }
  const involvesApproval = !!(call.demand || request.resumes || request.isAnswered);
  // Normally the admission checks the idempotency key. Two cases need the answer earlier: a replay
  // needs no approval, and a durable call may be resuming its own attempt after a crash.
  if (claim && (involvesApproval || request.attempt)) {
    const taken = await claim.lookAhead(call.ledger.records, services.running);
    if (taken) return taken;
  }
  if (claim?.recovered) {
    // The attempt that crashed has already spent the approval and the budgets.
    ({ callId: call.origin, approver: call.approver, spends: call.spends } = claim.recovered);
    return { status: "allowed", claim, charges: [] };
  }

  const approval = involvesApproval
    ? await checkApproval(call, services.approval)
    : endUnneededRequest(call, services.approval, services.containment?.mode === "enforce");
  if (approval?.status === "refused") return approval;
  const charges = tool.limits ? await askForCharges(call) : [];
  const admission: Admission = { status: "allowed", claim, charges };
  if (approval?.status === "missing") return { status: "unapproved", missing: approval, admission };
  admission.grant = approval;
  return admission;
}

/** Works out who must approve or confirm a call, from its tool's policy and from containment. */
async function findDemand(
  call: Call,
  { approval: { role }, containment }: Services,
): Promise<Demand | undefined> {
  const { approval, skipsContainmentCheck } = call.tool;
  const { confirmation, approverConfirms } = call.request;
  const own = approval && toDemand(await call.ask("approval", approval), role);
  let demand = confirmation ? withConfirmation(own, role, confirmation) : own;
  if (containment && !skipsContainmentCheck) {
    demand = await contain(call, containment, demand, role);
  }
  if (!approverConfirms || !demand?.need.requester) return demand;
  const approvers = Math.max(1, demand.need.approvers);
  return { ...demand, need: { ...demand.need, approvers, requester: false } };
}

/**
 * Builds the call's claim on its idempotency key. The admission reserves the idempotency key later.
 */
async function prepareClaim(call: Call, role: string): Promise<Claim> {
  const { id: callId, ctx: { tenantId, actor }, tool, request } = call;
  const key = call.key = await call.idempotencyKey();
  const claimant = {
    attempt: request.attempt && await call.ask("idempotency", request.attempt),
    fingerprint: call.exact.fingerprint,
    callId,
    actorId: actor.id,
    role,
    ttlMs: tool.idempotency!.ttlMs,
    conversation: request.principal.conversation,
  };
  return new Claim({ tenantId, tool: tool.name, key }, claimant, tool);
}

/** Prevents an unhandled rejection if the read fails and the call ends without awaiting it. */
function mayGoUnawaited<T>(read: Promise<T>): Promise<T> {
  read.catch(() => {});
  return read;
}
