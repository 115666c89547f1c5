import type { Claim, Replay } from "../idempotency/claim.ts";
import { resultAt, type StoredResult } from "../idempotency/claim_records.ts";
import { LARGE_BYTES } from "../redaction/log_view.ts";
import { refusals, refuse } from "../refusals.ts";
import { printFailure } from "../runtime/time.ts";
import type { Plan } from "../store/transaction.ts";
import { type Plain, toPlain } from "../values/plain.ts";
import { errorMessage } from "../values/thrown.ts";
import type { Admission } from "./admission.ts";
import type { Call, CallResult } from "./call.ts";
import { planConversationUpdate } from "./gates/containment_gate.ts";
import { runToEnd } from "./lazy_results.ts";
import { endRequest } from "./request_ending.ts";
import type { Services } from "./services.ts";

const both = (a?: Plan, b?: Plan): Plan | undefined => a && b ? (tx) => (a(tx), b(tx)) : a ?? b;

/**
 * Runs the handler. One commit then stores the outcome, and updates the idempotency key and the
 * approval request.
 */
export async function execute(
  call: Call,
  { outcomes, approval, containment }: Services,
  { claim }: Admission,
): Promise<CallResult> {
  const { ledger, tool, request } = call;
  const start = performance.now();
  let result: unknown, failure: { error: unknown } | undefined;
  try {
    const returned = await (request.execute ?? tool.execute!)(call.args(), call.context());
    result = await runToEnd(returned, request.signal, request.onProgress && reportProgress(call));
  } catch (error) {
    failure = { error };
  }
  const durationMs = Math.round(performance.now() - start);
  if (call.observing) await call.observing;
  const ending = endRequest(call, approval.requests, failure);
  const persist = !!(tool.sideEffect || claim || ending);
  let plain = toPlain(result, LARGE_BYTES);
  const isLarge = plain.truncated;

  async function store(): Promise<void> {
    if (isLarge) plain = toPlain(result);
    const logged = call.logged(plain);
    const error = failure && call.loggedText(errorMessage(failure.error));
    const intake = containment &&
      await planConversationUpdate(call, failure ? undefined : { result });
    const entry = call.entry("allow", failure ? "error" : "success", {
      durationMs,
      error,
      result: logged instanceof Promise ? await logged : logged,
    });
    const settle = claim &&
      await (failure
        ? afterError(call, claim, failure.error, error)
        : afterSuccess(call, claim, plain));
    await ledger.commit(entry, {
      plan: both(both(settle, ending?.plan(entry)), intake),
      persist,
      outlasts: isLarge,
    });
  }
  try {
    await (isLarge ? outcomes.storeLarge(store) : store());
  } catch (cause) {
    return refuse(
      "audit",
      refusals.notRecorded(cause, !tool.sideEffect ? "read" : failure ? "unknown" : "done"),
    );
  }
  const end: CallResult = failure
    ? { status: "failed", error: failure.error }
    : !tool.toModelOutput
    ? { status: "completed", output: plain.json }
    // With an idempotency key, the first answer is built from the stored JSON, so that a replay
    // equals it.
    : await modelView(call, claim ? toPlain(plain.json, Infinity).json : result);
  if (ending) await ending.report(end);
  return end;
}

/**
 * Passes each yielded value to the framework, as the model would see it. A value is skipped if
 * `toModelOutput` fails.
 */
function reportProgress(call: Call): (value: unknown) => Promise<void> {
  const { tool, ledger, request } = call;
  let isShowable = tool.source === "trusted";
  return async (value) => {
    try {
      // The framework may keep the value even if this process dies, so the exposure is stored
      // first.
      const plan = !isShowable && await planConversationUpdate(call, undefined);
      if (plan) await ledger.commit(undefined, { plan });
      isShowable = true;
      const view = await modelView(call, tool.idempotency ? toPlain(value).json : value);
      if (view.status === "completed") request.onProgress!(view.output);
    } catch (error) {
      printFailure(`reporting the progress of ${tool.name}`)(call.loggedText(errorMessage(error)));
    }
  };
}

async function afterSuccess(
  { ledger }: Call,
  claim: Claim,
  { json, bytes, truncated }: Plain,
): Promise<Plan> {
  const now = ledger.now();
  const done = { ...claim.asDone(now, true), isLarge: bytes > LARGE_BYTES || undefined };
  const stored = truncated
    ? undefined
    : await ledger.stage(resultAt(done), { json, expiresAt: done.resultUntil! }, true)
      // If the result cannot be stored, the idempotency key is still marked as done, and a retry is
      // told so.
      .catch(() => undefined);
  return (tx) => {
    claim.complete(tx, stored ? done : claim.asDone(now, false));
    if (stored) tx.put(stored);
  };
}

/**
 * Releases or holds the idempotency key after the handler threw. An aborted side effect may still
 * have happened, so its idempotency key is always held.
 */
async function afterError(
  call: Call,
  claim: Claim,
  thrown: unknown,
  error: string | undefined,
): Promise<Plan> {
  const { sideEffect, idempotency } = call.tool;
  let isHarmless = !sideEffect, isAbort = false;
  try {
    isAbort = call.request.signal?.aborted ||
      /^(?:Abort|Timeout)Error$/.test((thrown as Error | undefined)?.name ?? "");
    isHarmless ||= !isAbort && await call.bounded(idempotency!.releaseOn?.(thrown)) === true;
  } catch {
    // If `releaseOn` throws, the side effect may have happened, so the idempotency key is held.
  }
  call.isHeld = !isHarmless;
  return (tx) => isHarmless ? claim.release(tx) : claim.hold(tx, { error, isAbort });
}

/** Records a replay, and gives the stored result. */
export async function replay(
  call: Call,
  { outcomes, approval, containment }: Services,
  { claim }: Replay,
): Promise<CallResult> {
  const { ledger } = call;
  await call.observing;
  call.gate = "idempotency";
  call.origin = claim.callId;
  const ending = endRequest(call, approval.requests);
  const at = resultAt(claim);
  let stored: StoredResult | undefined;

  async function store(): Promise<void> {
    const found = claim.resultUntil === undefined ? undefined : await ledger.records.read(at);
    if (!found || ledger.now() >= found.expiresAt) return;
    const result = await call.logged(toPlain(found.json));
    // A replay does not run the handler, so containment has nothing to confirm.
    call.containment = undefined;
    const intake = containment && await planConversationUpdate(call, { result: found.json });
    const entry = call.entry("allow", "replayed", { result });
    await ledger.commit(entry, { plan: both(ending?.plan(entry), intake) });
    stored = found;
  }
  await (claim.isLarge ? outcomes.storeLarge(store) : store());
  if (!stored) {
    return refuse(
      "idempotency",
      refusals.alreadyDone(`Call ${claim.callId} is done, and has no result to replay.`),
    );
  }
  const end = await modelView(call, stored.json);
  await ending?.report(end);
  return end;
}

/**
 * Returns what the model sees of a result. If `toModelOutput` fails, the model sees none of the
 * result.
 */
async function modelView(call: Call, result: unknown): Promise<CallResult> {
  const { toModelOutput } = call.tool;
  try {
    const view = toModelOutput
      ? await call.bounded(toModelOutput(result, call.context() as never))
      : result;
    return { status: "completed", output: toPlain(view).json };
  } catch (cause) {
    return { status: "failed", error: refusals.noOutput(cause) };
  }
}
