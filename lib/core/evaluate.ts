// The one place where a call's gates are asked. It reads state, and writes nothing.
import { type Demand, toDemand, withConfirmation } from "../approvals/policy.ts";
import type { ConversationState } from "../containment/conversations.ts";
import { Claim, type Replay } from "../idempotency/claim.ts";
import { isActor, type Owner, ownerOf, requireTenant } from "../identity/context.ts";
import type { Refused } from "../refusals.ts";
import type { Admission } from "./admission.ts";
import { checkApproval, type MissingApproval, waiver } from "./approval_gate.ts";
import type { Call } from "./call.ts";
import { contain } from "./containment_gate.ts";
import {
  askForCharges,
  checkArguments,
  checkAuthorize,
  checkHost,
  checkRoles,
  checkScope,
} from "./gates.ts";
import type { Services } from "./services.ts";
import { checkSwitches } from "./switch_gate.ts";

/** The verdict on a call that every gate allows, and for which people must still say yes. */
export interface Unapproved {
  status: "unapproved";
  missing: MissingApproval;
  /** What the call will take once it is approved. */
  admission: Admission;
}

/** What the gates say of a call. */
export type Verdict = Admission | Unapproved | Replay | Refused;

/** Finds out who is calling, and so which chain gets the call's entries. */
export async function identify(call: Call, services: Services): Promise<void> {
  const { principal, principal: { conversation }, signal, resumes } = call.request;
  const { containment, identity } = services;
  const readFor = (owner: Owner): Promise<ConversationState> | undefined =>
    conversation && containment && unattended(containment.conversations.read(conversation, owner));

  // These reads start before the binding's, so that all of them share one round trip.
  call.switches = unattended(services.switches.read());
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

/** Asks the gates of an identified call, in order. The first refusal ends them. */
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
  // A resumed call spends its approval whatever the policy says by now, or it could run twice.
  if ((tool.approval || request.confirmation || services.containment) && !request.resumes) {
    call.demand = await findDemand(call, services);
  }
  const involvesApproval = !!(call.demand || request.resumes || request.isAnswered);
  // The admission finds out whether the idempotency key is taken. That must be known sooner only
  // because a replay needs no approval, and a durable call may be its own recovery after a crash.
  if (claim && (involvesApproval || request.attempt)) {
    const taken = await claim.lookAhead(call.ledger.records, services.running);
    if (taken) return taken;
  }
  if (claim?.recovered) {
    // It has had its approval, and has paid its limits.
    ({ callId: call.origin, approver: call.approver, spends: call.spends } = claim.recovered);
    return { status: "allowed", claim, charges: [] };
  }

  const approval = involvesApproval
    ? await checkApproval(call, services.approval)
    : waiver(call, services.approval, services.containment?.mode === "enforce");
  if (approval?.status === "refused") return approval;
  const charges = tool.limits ? await askForCharges(call) : [];
  const admission: Admission = { status: "allowed", claim, charges };
  if (approval?.status === "missing") return { status: "unapproved", missing: approval, admission };
  admission.grant = approval;
  return admission;
}

/** Whose answers a call needs, by its tool's policy and by containment. */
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

/** A call's claim on its idempotency key, which it has yet to take. */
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

/** Lets a read fail unreported if the call ends before it is needed. */
function unattended<T>(read: Promise<T>): Promise<T> {
  read.catch(() => {});
  return read;
}
