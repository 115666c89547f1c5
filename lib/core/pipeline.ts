import type { Demand } from "../approvals/policy.ts";
import type { Chains } from "../audit/chains.ts";
import type { Ledger } from "../audit/ledger.ts";
import { AuditUnavailableError, GovernanceError, isGovernanceDenial } from "../errors.ts";
import { Claim, type Replay } from "../idempotency/claim.ts";
import type { TrustedContext } from "../identity/context.ts";
import type { Switches } from "../limits/switches.ts";
import type { Redactor } from "../redaction/redactors.ts";
import { AbortedError, refusals, refuse, type Refused } from "../refusals.ts";
import { Assumptions } from "../store/assumptions.ts";
import { errorMessage } from "../values/thrown.ts";
import { type Admission, admit, STALE, type Stale } from "./admission.ts";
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
import type { Tool } from "./tool.ts";

/** What every call shares. */
export interface Services {
  /** The default chain. */
  ledger: Ledger;
  chains: Chains<TrustedContext>;
  redaction: Redactor;
  rbac: RbacAdapter;
  sources: TrustedSources;
  approval: ApprovalSettings;
  outcomes: Outcomes;
  containment?: Containment;
  switches: Switches;
  /** Set by telemetry. It is given each call, and the way to run it. */
  trace?: (call: Call, run: () => Promise<Ended>) => Promise<CallResult>;
  /** The ids of the calls that are under way in this process. */
  running: Set<string>;
}

/** A call at its end. */
export interface Ended {
  call: Call;
  result: CallResult;
}

/** With more calls than this under way, none assumes anything. */
const MAX_ASSUMING = 12;
const NOTHING_TO_ASK: CallResult = { status: "completed", output: undefined };

/** The one way that any call runs. It never rejects, and its result is on the record. */
export async function runCall(services: Services, request: CallRequest): Promise<CallResult> {
  const { running, trace, chains, redaction } = services;
  const call = new Call(request, chains.named(request.resumes?.chain), redaction);
  running.add(call.id);
  try {
    return trace && !request.onlyAsks
      ? await trace(call, () => run(call, services))
      : (await run(call, services)).result;
  } finally {
    running.delete(call.id);
  }
}

async function run(call: Call, services: Services, mayAssume = true): Promise<Ended> {
  if (mayAssume && canAssume(call, services)) {
    call.assumptions = new Assumptions(call.ledger.records);
  }
  const { assumptions } = call;
  let verdict;
  try {
    verdict = await decide(call, services);
  } catch (cause) {
    verdict = faultVerdict(call, cause);
  }
  try {
    // A refusal counts only on what is so now. A store that has just failed is not asked again.
    const isInDoubt = verdict.status === "refused" && verdict.error.code !== "audit_unavailable";
    if (assumptions && isInDoubt && !await assumptions.hold()) verdict = STALE;
    if (verdict.status === "stale") return await run(call.anew(), services, false);
    if (call.request.onlyAsks) {
      return { call, result: verdict.status === "pending" ? verdict : NOTHING_TO_ASK };
    }
    if (call.observing && verdict.status !== "admitted") await call.observing;
    if (verdict.status === "replay") verdict = await replay(call, services, verdict);
  } catch (cause) {
    verdict = faultVerdict(call, cause);
  }
  const result = verdict.status === "admitted"
    ? await execute(call, services, verdict)
    : verdict.status === "refused"
    ? await recordRefusal(call, verdict)
    : verdict;
  return { call, result };
}

/** Whether a commit comes before the handler, and so can check what the call has assumed. */
const hasIntent = ({ sideEffect, idempotency, limits }: Tool): boolean =>
  !!(sideEffect || idempotency || limits?.length);

/** A busy process reads instead: its calls share that round trip, and its commits are short of checks. */
function canAssume({ tool, request }: Call, { running, ledger }: Services): boolean {
  return !!request.principal.conversation && !request.onlyAsks && hasIntent(tool) &&
    running.size <= MAX_ASSUMING &&
    ledger.database.hasChecksToSpare;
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
  call.ctx = await call.bounded(request.principal.identify(call.assumptions), request.signal);
  if (!request.resumes) call.ledger = services.chains.of(call.ctx);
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
): Promise<Admission | Refused | Replay | Pending | Stale> {
  const { tool, request } = call;
  const { containment, approval, switches } = services;
  // A resumed call spends its approval whatever the policy says by now, or it could run twice.
  const spendsRequest = request.resumes || request.isAnswered;
  startReads(call, services, !hasIntent(tool));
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
  if (mayEndEarly) {
    const [off, isCurrent] = await Promise.all([
      checkSwitches(call, switches),
      call.assumptions?.hold(),
    ]);
    if (isCurrent === false) return STALE;
    if (off) return off;
  }
  // The intent's commit finds out whether the key is taken. It must be known sooner only because a
  // replay is not sent for approval, and a durable call may be its own recovery.
  if (claim && mayEndEarly) {
    const taken = await claim.lookAhead(call.ledger.records, services.running);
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
