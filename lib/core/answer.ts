// Turns a call's result into what the application or a model receives.
import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { refusals, wordsForModel } from "../refusals.ts";
import type { Json } from "../values/json.ts";
import { visible } from "../values/visible.ts";
import type { CallResult } from "./call.ts";

let lastPrinted: string | undefined;

/** Returns the call's output, or throws its refusal, `approval_pending` or the handler's error. */
export function unwrap(result: CallResult): Json | undefined {
  if (result.status === "completed") return result.output;
  throw result.status === "pending" ? refusals.pending(result.ref) : result.error;
}

/**
 * Returns what a model receives: the output, or a pending result that ends its turn. A failure is
 * thrown with credentials masked and without a `cause`, because frameworks store what they catch.
 *
 * @param pendingWords Replaces the pending message, where the model is never told the decision.
 */
export function answerModel(
  result: CallResult,
  pendingWords?: (ref: string) => string,
): { output?: Json; terminate?: true } {
  if (result.status === "completed") return { output: result.output };
  if (result.status === "pending") {
    const { code: status, ref, message } = refusals.pending(result.ref);
    return { output: { status, ref, message: pendingWords?.(ref) ?? message }, terminate: true };
  }
  const { error } = result;
  // A framework shows a tool's error only to the model, so print the errors that a developer must
  // fix.
  if (error instanceof GovernanceConfigError || error instanceof AuditUnavailableError) {
    const problem = error.detail ?? error.message;
    if (problem !== lastPrinted) console.error(`Damper: ${visible(lastPrinted = problem)}`);
  }
  throw new Error(wordsForModel(error));
}

/** An output as a model reads it, where a framework takes only text. */
export function outputText(output: Json | undefined): string {
  return typeof output === "string" ? output : JSON.stringify(output ?? null);
}
