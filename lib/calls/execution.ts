import { messageOf } from "../errors.ts";
import type { Plan } from "../kv/batch.ts";
import type { Json } from "../values/json.ts";
import { type Plain, toPlain } from "../values/plain.ts";
import type { Admission } from "./admission.ts";
import { discard } from "./approval_step.ts";
import type { Call } from "./call.ts";
import { type Claim, type DoneClaim, resultAddress } from "./claim.ts";
import type { Ledger } from "./ledger.ts";
import { refusals } from "./refusals.ts";

/** How a call that was let through ended: with the model's view of its result, or by a throw. */
export type Ending = { ok: true; output: Json | undefined } | { ok: false; thrown: unknown };

/** The output, or what the handler threw, as it was thrown. */
export function outputOf(ending: Ending): Json | undefined {
  if (ending.ok) return ending.output;
  throw ending.thrown;
}

/** Runs the handler, and stores its outcome together with what becomes of its claim. */
export async function execute(
  call: Call,
  ledger: Ledger,
  { claim, grant }: Admission,
): Promise<Ending> {
  const start = performance.now();
  let result, failure;
  try {
    result = await call.request.execute(call.args(), call.context());
  } catch (thrown) {
    failure = { thrown };
  }
  const durationMs = Math.round(performance.now() - start);
  const plain = toPlain(result);
  const entry = failure
    ? call.entry("allow", "error", {
      durationMs,
      error: call.loggedText(messageOf(failure.thrown)),
    })
    : call.entry("allow", "success", { durationMs, result: call.logged(plain) });
  const settle = claim &&
    await (failure ? afterError(call, claim, failure.thrown) : afterSuccess(ledger, claim, plain));
  const spent = grant && call.approvalRef;
  const plan: Plan | undefined = !spent ? settle : (tx) => {
    settle?.(tx);
    discard(tx, spent);
  };
  try {
    await ledger.commit(entry, { plan, persist: !!(call.tool.sideEffect || plan) });
  } catch (cause) {
    throw refusals.notRecorded(
      cause,
      !call.tool.sideEffect ? "read" : failure ? "unknown" : "done",
    );
  }
  if (failure) return { ok: false, thrown: failure.thrown };
  if (!call.tool.toModelOutput) return { ok: true, output: plain.json };
  // With a key, the first answer is made from what a replay will have, so that the two are equal.
  return await modelView(call, claim ? toPlain(plain.json, Infinity).json : result);
}

async function afterSuccess(
  ledger: Ledger,
  claim: Claim,
  { json, truncated }: Plain,
): Promise<Plan> {
  const now = ledger.now();
  const done = claim.done(now, true);
  const stored = truncated ? undefined : await ledger.records
    .stage(resultAddress(done), { json, expiresAt: done.resultUntil! })
    // Without its result the claim is still completed, and a retry is told that it was done.
    .catch(() => undefined);
  return (tx) => {
    claim.complete(tx, stored ? done : claim.done(now, false));
    if (stored) tx.put(stored);
  };
}

/** An abort says nothing of the effect, so it never frees a side effect's key. */
async function afterError(call: Call, claim: Claim, thrown: unknown): Promise<Plan> {
  const { sideEffect, idempotency } = call.tool;
  let isHarmless = !sideEffect;
  try {
    const isAbort = call.request.signal?.aborted ||
      /^(?:Abort|Timeout)Error$/.test((thrown as Error | undefined)?.name ?? "");
    isHarmless ||= !isAbort && await idempotency!.releaseOn?.(thrown) === true;
  } catch {
    // A `releaseOn` that throws has not said that nothing happened.
  }
  return (tx) => isHarmless ? claim.release(tx) : claim.hold(tx);
}

/** Records a replay, and gives the stored result. Throws a refusal if there is none to give. */
export async function recall(
  call: Call,
  ledger: Ledger,
  claim: DoneClaim,
): Promise<Json | undefined> {
  call.gate = "idempotency";
  call.origin = claim.callId;
  const address = resultAddress(claim);
  const stored = claim.resultUntil === undefined ? undefined : await ledger.records.read(address);
  if (!stored || ledger.now() >= stored.expiresAt) {
    if (stored) {
      await ledger.commit(undefined, { plan: (tx) => tx.get(address) && tx.delete(address) });
    }
    throw refusals.alreadyDone(`Call ${claim.callId} is done, and has no result to replay.`);
  }
  const { resumes } = call.request;
  const entry = call.entry("allow", "replayed", { result: call.logged(toPlain(stored.json)) });
  await ledger.commit(entry, { plan: resumes && ((tx) => discard(tx, resumes.ref)) });
  return stored.json;
}

/** What the model sees of a result. If `toModelOutput` fails, it sees nothing of it. */
export async function modelView(call: Call, result: unknown): Promise<Ending> {
  const { toModelOutput } = call.tool;
  try {
    const view = toModelOutput ? await toModelOutput(result, call.context() as never) : result;
    return { ok: true, output: toPlain(view).json };
  } catch (cause) {
    throw refusals.noOutput(cause);
  }
}
