// Containment's two steps in a call: checking the targets before the call runs, and updating the
// conversation's state with the result.
import { type Demand, withConfirmation } from "../../approvals/policy.ts";
import type { AllowList } from "../../containment/allow_list.ts";
import {
  addExposure,
  addVouched,
  type Conversations,
  type ConversationState,
  removeUnconfirmed,
} from "../../containment/conversations.ts";
import { type Hold, judge, toList } from "../../containment/rule.ts";
import { readingsOf, targetDigest } from "../../containment/unconfirmed.ts";
import { ownerOf } from "../../identity/context.ts";
import { printFailure } from "../../runtime/time.ts";
import type { Plan } from "../../store/transaction.ts";
import { errorMessage } from "../../values/thrown.ts";
import type { Call } from "../call.ts";

/** The settings and state of containment. A governor has them only if containment is on. */
export interface Containment {
  mode: "enforce" | "observe";
  allow: AllowList;
  conversations: Conversations;
}

/**
 * Assigns to the call's actor the text that was vouched for before the conversation had a caller.
 */
export async function claimUnclaimedWords(
  call: Call,
  { conversations }: Containment,
): Promise<void> {
  // A read that failed is reported by the gate that needs it.
  if (!(await call.conversationState!.catch(() => undefined))?.unclaimed) return;
  call.gate = "containment";
  call.conversationState = conversations.claim(
    call.request.principal.conversation!,
    ownerOf(call.ctx),
  );
  await call.conversationState;
}

async function findHold(call: Call, allow: AllowList): Promise<Hold | undefined> {
  const { sideEffect = false, targets } = call.tool;
  const state = await call.conversationState;
  if (state && !state.exposure) return undefined;
  const declared = typeof targets === "function"
    ? toList(await call.ask("containment", targets))
    : targets;
  return judge({ sideEffect, declared, args: call.plainArgs }, state, allow);
}

/**
 * Adds the user's confirmation to `demand` if containment requires it. In observe mode, it only
 * marks the audit entry.
 */
export async function contain(
  call: Call,
  { mode, allow }: Containment,
  demand: Demand | undefined,
  role: string,
): Promise<Demand | undefined> {
  call.gate = "containment";
  if (mode === "observe") {
    const hold = await findHold(call, allow).catch(() => ({
      reason: "Its targets could not be worked out.",
    }));
    if (hold) call.containment = { mark: "would_hold", detail: call.loggedText(hold.reason) };
    return demand;
  }
  const hold = await findHold(call, allow);
  if (!hold) return demand;
  call.containment = { mark: "held" };
  call.askedDigests = hold.newDigests;
  return withConfirmation(demand, role, hold);
}

/**
 * Stores the targets before the user is asked to confirm them, so that a typed reply cannot vouch
 * for them.
 */
export async function noteUnconfirmed(call: Call, { conversations }: Containment): Promise<void> {
  const { conversation } = call.request.principal;
  if (!conversation || !call.askedDigests?.length) return;
  await conversations.addUnconfirmed(conversation, ownerOf(call.ctx), call.askedDigests);
}

/**
 * Plans the changes that a call's result makes to its conversation. The plan joins the outcome's
 * commit, so it is stored before the model gets the result. `end` is unset after an error, and an
 * error is untrusted whatever the tool's `source` says.
 */
export async function planConversationUpdate(
  call: Call,
  end: { result: unknown } | undefined,
): Promise<Plan | undefined> {
  const { tool: { name, source, vouches }, request: { principal: { conversation } } } = call;
  call.isUntrusted = !(end && source === "trusted");
  // The handler has run, so a failed read must not lose the outcome. Assume no earlier exposure.
  const state = await call.conversationState?.catch((): ConversationState => ({}));
  if (!conversation || !state) return undefined;
  const confirmed = call.confirmedTargets?.flatMap(readingsOf).map(targetDigest) ?? [];
  const named = [...call.confirmedTargets ?? []];
  try {
    if (end && vouches) {
      named.push(
        ...toList(await call.bounded(vouches(end.result))).filter((value) =>
          typeof value === "string"
        ),
      );
    }
  } catch (error) {
    printFailure(`the "vouches" of ${name}`)(call.loggedText(errorMessage(error)));
  }
  const known = new Set(state.vouched?.values);
  const values = named.filter((value) => !known.has(value));
  const exposes = !state.exposure && call.isUntrusted;
  if (exposes) call.containment = { mark: "exposed" };
  if (!exposes && !values.length && !confirmed.length) return undefined;
  const owner = ownerOf(call.ctx);
  return (tx) => {
    if (exposes) addExposure(tx, conversation, owner, { source: name });
    if (confirmed.length) removeUnconfirmed(tx, conversation, owner, confirmed);
    if (values.length) addVouched(tx, conversation, owner, { values }, call.ledger.now());
  };
}
