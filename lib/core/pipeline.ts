// The steps of one call, from top to bottom.
import { AuditUnavailableError, GovernanceError, isGovernanceDenial } from "../errors.ts";
import type { Replay } from "../idempotency/claim.ts";
import { AbortedError, refusals, refuse, type Refused } from "../refusals.ts";
import { errorMessage } from "../values/thrown.ts";
import { type Admission, admit, previewAdmission } from "./admission.ts";
import type { Call, CallResult, Pending } from "./call.ts";
import { evaluate, identify, type Verdict } from "./evaluate.ts";
import { execute, replay } from "./execution.ts";
import { seekApproval } from "./gates/approval_seeking.ts";
import { claimUnclaimedWords, noteUnconfirmed } from "./gates/containment_gate.ts";
import { observe } from "./gates/observed.ts";
import type { Services } from "./services.ts";

/**
 * Runs a call. Every call goes through here. It never rejects, and it records the result in the
 * audit log.
 */
export async function runCall(call: Call, services: Services): Promise<CallResult> {
  try {
    const verdict = await passGates(call, services);
    if (verdict.status !== "allowed") return await record(call, verdict, services);
    const admitted = await admit(call, services.switches, verdict);
    if (admitted.status !== "allowed") return await record(call, admitted, services);
    return await execute(call, services, admitted);
  } catch (cause) {
    return await recordRefusal(call, faultVerdict(call, cause));
  }
}

/** Takes a call through its gates, and asks for any approval that it lacks. */
async function passGates(
  call: Call,
  services: Services,
): Promise<Admission | Replay | Pending | Refused> {
  await identify(call, services);
  if (call.conversationState) await claimUnclaimedWords(call, services.containment!);
  const verdict = await evaluate(call, services);
  if (verdict.status === "refused") return verdict;
  if (call.isLarge) await call.prepareLog();
  if (call.tool.observe) await observe(call, services);
  return verdict.status === "unapproved"
    ? await seekApproval(call, verdict, services.approval)
    : verdict;
}

/** Records a call whose handler does not run. A pending call has its entry already. */
async function record(
  call: Call,
  verdict: Replay | Pending | Refused,
  services: Services,
): Promise<CallResult> {
  const end = verdict.status === "replay" ? await replay(call, services, verdict) : verdict;
  return end.status === "refused" ? await recordRefusal(call, end) : end;
}

async function recordRefusal(call: Call, refused: Refused): Promise<Refused> {
  const { gate, error, facts } = refused;
  // The store has just timed out. Trying to record the refusal would make the caller wait past the
  // deadline.
  if (error instanceof AuditUnavailableError) {
    return refuse(gate, refusals.notRecorded(error, "none"));
  }
  const outcome = error instanceof AbortedError || isGovernanceDenial(error) ? "denied" : "error";
  const detail = call.loggedText(error.detail ?? error.message);
  try {
    await call.observing;
    if (call.isLarge) await call.prepareLog();
    await call.ledger.commit(
      call.entry("deny", outcome, { error: error.code, gate, detail, facts }),
      call.retraction,
    );
    return refused;
  } catch (fault) {
    return refuse("audit", refusals.notRecorded(fault, "none"));
  }
}

/** Turns an error that a step threw into a refusal. */
function faultVerdict(call: Call, cause: unknown): Refused {
  const error = cause instanceof GovernanceError
    ? cause
    : refusals.checkFailed(cause, errorMessage(cause));
  return refuse(error instanceof AbortedError && call.ctx ? "signal" : call.gate, error);
}

/** What the gates say of a call, for `gov.check` and for an approver's edit. Nothing is written. */
export async function previewCall(
  call: Call,
  services: Services,
  asksObserved: boolean,
): Promise<Verdict> {
  try {
    await identify(call, services);
    const verdict = await evaluate(call, services);
    if (asksObserved && call.tool.observe && verdict.status !== "refused") {
      await observe(call, services);
      await call.observing;
    }
    return verdict.status === "allowed" ? await previewAdmission(call, verdict) : verdict;
  } catch (cause) {
    return faultVerdict(call, cause);
  }
}

/**
 * For a framework that asks whether a call needs approval before it makes the call. If approval is
 * needed, this opens the request. Otherwise it writes no entry, and the call itself records the
 * verdict later.
 */
export async function openRequestIfNeeded(
  call: Call,
  services: Services,
): Promise<Pending | undefined> {
  try {
    await identify(call, services);
    const verdict = await evaluate(call, services);
    if (verdict.status !== "unapproved") return undefined;
    if (call.tool.observe) await observe(call, services);
    // In a chat the user can answer in words, and "never mail x" must not vouch for x.
    if (services.containment) await noteUnconfirmed(call, services.containment);
    const answer = await seekApproval(call, verdict, services.approval);
    return answer.status === "pending" ? answer : undefined;
  } catch {
    return undefined;
  }
}
