import { type Ending, outputOf } from "../calls/execution.ts";
import { wordsForModel } from "../calls/refusals.ts";
import { GovernanceConfigError, isApprovalPending } from "../errors.ts";
import type { Json } from "../values/json.ts";
import { visible } from "../values/visible.ts";

/**
 * How a call ends for the model: with its output, with a pending result that ends the turn, or with
 * an error that holds no credential. The error has no cause, since Flue stores what it is thrown.
 */
export async function answerModel(
  call: Promise<Ending>,
): Promise<{ output?: Json; terminate?: true }> {
  let ending: Ending | undefined;
  try {
    return { output: outputOf(ending = await call) };
  } catch (error) {
    // A handler may throw the pending error of a call that it made. That is its failure.
    if (!ending && isApprovalPending(error)) {
      const { code: status, ref, message } = error;
      return { output: { status, ref, message }, terminate: true };
    }
    if (error instanceof GovernanceConfigError) console.error(`Damper: ${visible(error.message)}`);
    throw new Error(wordsForModel(error));
  }
}
