import type { Demand } from "../approvals/policy.ts";
import type { Ledger } from "../audit/ledger.ts";
import { AuditUnavailableError, GovernanceError, isGovernanceDenial } from "../errors.ts";
import { Claim, type Replay } from "../idempotency/claim.ts";
import type { Switches } from "../limits/switches.ts";
import type { Redactor } from "../redaction/redactors.ts";
import { AbortedError, refusals, refuse, type Refused } from "../refusals.ts";
import { errorMessage } from "../values/thrown.ts";
import { type Admission, admit } from "./admission.ts";
import { type ApprovalSettings, askPolicy, checkApproval } from "./approval_gate.ts";
import type { TrustedSources } from "./authorize.ts";
import { Call, type CallRequest, type CallResult, type Pending } from "./call.ts";
import { contain, type Containment, readConversation } from "./containment_gate.ts";
import { execute, replay } from "./execution.ts";
import {
  askForCharges,
  checkArguments,
  checkAuthorize,
  checkHost,
  checkRoles,
  checkScope,
} from "./gates.ts";
import { observe } from "./observed.ts";
import type { Outcomes } from "./outcomes.ts";
import type { RbacAdapter } from "./roles.ts";
import { checkSwitches, needsEarlyCheck, readSwitches } from "./switch_gate.ts";

/** What every call shares. */
export interface Services {
  ledger: Ledger;
  redaction: Redactor;
  rbac: RbacAdapter;
  sources: TrustedSources;
  approval: ApprovalSettings;
  outcomes: Outcomes;
  containment?: Containment;
  switches: Switches;
  /** Set by telemetry. It is given each call, and the way to run it. */
  trace?: (call: Call, run: () => Promise<CallResult>) => Promise<CallResult>;
  /** The ids of the calls that are under way in this process. */
  running: Set<string>;
}

const NOTHING_TO_ASK: CallResult = { status: "completed", output: undefined };

/** The one way that any call runs. It never rejects, and its result is on the record. */
export function runCall(services: Services, request: CallRequest): Promise<CallResult> {
  const call = new Call(request, services.ledger, services.redaction);
  return services.trace && !request.onlyAsks
    ? services.trace(call, () => run(call, services))
    : run(call, services);
}

async function run(call: Call, services: Services): Promise<CallResult> {
  const { running } = services;
  const { onlyAsks } = call.request;
  running.add(call.id);
  try {
    let verdict;
    try {
      verdict = await decide(call, services);
      if (onlyAsks) return verdict.status === "pending" ? verdict : NOTHING_TO_ASK;
      if (call.observing && verdict.status !== "admitted") await call.observing;
      if (verdict.status === "replay") verdict = await replay(call, services, verdict);
    } catch (cause) {
      if (onlyAsks) return NOTHING_TO_ASK;
      verdict = faultVerdict(call, cause);
    }
    if (verdict.status === "admitted") return await execute(call, services, verdict);
    return verdict.status === "refused" ? await recordRefusal(call, verdict) : verdict;
  } finally {
    running.delete(call.id);
  }
}

/** What the gates say of a call. */
export interface Examination {
  call: Call;
  refused?: Refused;
  /** Whose answers it would wait for. */
  demand?: Demand;
}

/** Asks the gates, and does nothing else. */
export async function examine(services: Services, request: CallRequest): Promise<Examination> {
  const call = new Call(request, services.ledger, services.redaction);
  try {
    const refused = await checkGates(call, services);
    return {
      call,
      refused,
      demand: refused ? undefined : await askPolicy(call, services.approval),
    };
  } catch (cause) {
    return { call, refused: faultVerdict(call, cause) };
  }
}

/** Starts the reads of a call beside that of its binding, so that they share a request. */
export function startReads(call: Call, services: Services, needsSwitches: boolean): void {
  if (services.containment) readConversation(call, services.containment);
  if (needsSwitches) readSwitches(call, services.switches);
}

/** The gates that take nothing, in order. The first refusal ends them. */
export async function checkGates(call: Call, services: Services): Promise<Refused | undefined> {
  const { tool, request } = call;
  const { switches } = services;
  call.ctx = await call.bounded(request.principal.identify(), request.signal);
  return checkHost(call) ??
    (needsEarlyCheck(call, switches) ? await checkSwitches(call, switches) : undefined) ??
    await checkArguments(call) ??
    (tool.requireRoles && await checkRoles(call, services.rbac)) ??
    (tool.scope && await checkScope(call)) ??
    (tool.authorize && await checkAuthorize(call, services.sources));
}

/** Takes a call as far as its intent, and stops at the first verdict. */
async function decide(
  call: Call,
  services: Services,
): Promise<Admission | Refused | Replay | Pending> {
  const { tool, request, ledger } = call;
  const { containment, approval, switches } = services;
  const hasIntent = tool.sideEffect || tool.idempotency || tool.limits?.length;
  // A resumed call spends its approval whatever the policy says by now, or it could run twice.
  const spendsRequest = request.resumes || request.isAnswered;
  startReads(call, services, !hasIntent);
  const refused = await checkGates(call, services);
  if (refused) return refused;
  if (call.isLarge) await call.prepareLog();

  const claim = tool.idempotency && await prepareClaim(call, services);
  const demand = (tool.approval || containment) && !request.resumes
    ? await findDemand(call, services)
    : undefined;
  if (request.onlyAsks && !demand) return { status: "admitted", charges: [] };
  if (tool.observe) await observe(call, services);
  const mayEndEarly = demand || spendsRequest || request.attempt;
  const off = mayEndEarly && await checkSwitches(call, switches);
  if (off) return off;
  // The intent's commit finds out whether the key is taken. It must be known sooner only because a
  // replay is not sent for approval, and a durable call may be its own recovery.
  if (claim && mayEndEarly) {
    const taken = await claim.lookAhead(ledger.records, services.running);
    if (taken) return taken;
  }
  if (claim?.recovered) {
    // It has had its approval, and has paid its limits.
    ({ callId: call.origin, approver: call.approver, spends: call.spends } = claim.recovered);
    return await admit(call, switches, { status: "admitted", claim, charges: [] });
  }

  const grant = tool.approval || spendsRequest || containment?.mode === "enforce"
    ? await checkApproval(call, demand, approval)
    : undefined;
  if (grant && grant.status !== "granted") return grant;
  if (request.onlyAsks) return { status: "admitted", charges: [] };
  const charges = tool.limits ? await askForCharges(call) : [];
  return await admit(call, switches, { status: "admitted", claim, grant, charges });
}

/** Whose answers a call needs, by its tool's policy and by containment. */
export async function findDemand(
  call: Call,
  { approval, containment }: Services,
): Promise<Demand | undefined> {
  const demand = call.tool.approval && await askPolicy(call, approval);
  return containment ? await contain(call, containment, demand, approval.role) : demand;
}

/** A step that throws refuses the call. */
export function faultVerdict(call: Call, cause: unknown): Refused {
  const error = cause instanceof GovernanceError
    ? cause
    : refusals.checkFailed(cause, errorMessage(cause));
  return refuse(error instanceof AbortedError ? "signal" : call.gate, error);
}

/** A call's claim on its key, which it has yet to take. */
export async function prepareClaim(call: Call, { approval: { role } }: Services): Promise<Claim> {
  const { id: callId, ctx: { tenantId, actor }, tool, request } = call;
  const key = call.key = await call.idempotencyKey();
  const attempt = request.attempt && await call.ask("idempotency", request.attempt);
  const { fingerprint } = call.exact;
  const claimant = {
    fingerprint,
    callId,
    actorId: actor.id,
    role,
    ttlMs: tool.idempotency!.ttlMs,
    attempt,
    conversation: request.principal.conversation,
  };
  return new Claim({ tenantId, tool: tool.name, key }, claimant, tool);
}

/** Records why a call does not run. */
async function recordRefusal(call: Call, refused: Refused): Promise<Refused> {
  const { gate, error } = refused;
  // The store has just been waited for in vain, and a second wait would pass the deadline.
  if (error instanceof AuditUnavailableError) {
    return refuse(gate, refusals.notRecorded(error, "none"));
  }
  const outcome = error instanceof AbortedError || isGovernanceDenial(error) ? "denied" : "error";
  const detail = call.loggedText(error.detail ?? error.message);
  try {
    if (call.isLarge) await call.prepareLog();
    await call.ledger.commit(
      call.entry("deny", outcome, { error: error.code, gate, detail }),
      call.retraction,
    );
    return refused;
  } catch (fault) {
    return refuse("audit", refusals.notRecorded(fault, "none"));
  }
}
