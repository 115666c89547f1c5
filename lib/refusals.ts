import type { Facts } from "./audit/facts.ts";
import {
  AccessDeniedError,
  ApprovalDeniedError,
  ApprovalPendingError,
  AuditUnavailableError,
  AuthorizationDeniedError,
  GovernanceConfigError,
  GovernanceError,
  IdempotencyConflictError,
  IdempotencyMismatchError,
  InvalidArgumentsError,
  LimitExceededError,
  MissingContextError,
  OutcomeUnknownError,
  ScopeViolationError,
  ToolDisabledError,
} from "./errors.ts";
import { noticeWords } from "./notice_words.ts";
import { credentialMasker, orWithheld } from "./redaction/redactors.ts";
import { errorMessage } from "./values/thrown.ts";
import { waitText } from "./values/time_text.ts";

// Every word that Damper says to a model is here. Each message says what to do next, and none holds
// the actor's grants or a gate's exception: those go in `detail`, which only the log gets.

const GIVE_UP = "Do not retry it or work around it. Tell the user that it is not permitted.";

/** A call that was stopped by its signal, which is a refusal and not a fault. */
export class AbortedError extends GovernanceError {}

/** A gate's verdict against a call. */
export interface Refused {
  status: "refused";
  gate: string;
  error: GovernanceError;
  facts?: Facts;
  /** The call's idempotency key is held until a person settles it. */
  isKeyHeld?: boolean;
}

/** The verdict of `gate` against a call. */
export function refuse(gate: string, error: GovernanceError, facts?: Facts): Refused {
  return { status: "refused", gate, error, facts };
}

export const refusals = {
  noIdentity: (fix: string): GovernanceError =>
    new MissingContextError(
      "The caller is not identified, so nothing was done. Do not retry. Tell the user that the " +
        `assistant is not set up for this. For the developer: ${fix}`,
      { detail: fix },
    ),
  invalidArguments: (problem: string, detail: string = problem): GovernanceError =>
    new InvalidArgumentsError(`The arguments are invalid: ${problem}. Fix them and call again.`, {
      cause: problem,
      detail,
    }),
  aborted: (): GovernanceError =>
    new AbortedError("The call was cancelled before it ran. Nothing was done.", {
      detail: "Its signal was aborted.",
    }),
  role: (detail: string): GovernanceError =>
    new AccessDeniedError(`This user may not use this tool. ${GIVE_UP}`, { detail }),
  scope: (detail: string): GovernanceError =>
    new ScopeViolationError(
      "This user may not access that resource. Check the id with the user, and do not guess others.",
      { detail },
    ),
  authorize: (detail: string): GovernanceError =>
    new AuthorizationDeniedError(`This user may not do that with these arguments. ${GIVE_UP}`, {
      detail,
    }),
  disabled: (detail: string): GovernanceError =>
    new ToolDisabledError(
      "This tool has been switched off, so nothing was done. Do not retry it or work around it. " +
        "Tell the user that it is unavailable for now.",
      { detail },
    ),
  checkFailed: (cause: unknown, detail: string): GovernanceError =>
    new GovernanceError(
      "A safety check could not be made, so nothing was done. Tell the user to try again later.",
      { cause, detail },
    ),
  pending: (ref: string): ApprovalPendingError =>
    new ApprovalPendingError(
      "This call needs a person's approval, and has not run. Tell the user that it is waiting, " +
        "and do not call it again until you are told the decision.",
      ref,
    ),
  notApproved: (detail: string): GovernanceError =>
    new ApprovalDeniedError(
      "This call has no valid approval, and has not run. Do not retry it. Tell the user.",
      { detail },
    ),
  rejected: (detail: string, message: string | undefined): GovernanceError =>
    new ApprovalDeniedError(
      "A person has rejected this call, and it has not run. Do not retry it. Tell the user." +
        noticeWords.fromApprover(message),
      { detail },
    ),
  approvalExpired: (detail: string): GovernanceError =>
    new ApprovalDeniedError(
      "This call's approval request has expired, so it has not run. Tell the user, who may ask again.",
      { detail },
    ),
  approvalLost: (detail: string): GovernanceError =>
    new ApprovalDeniedError(
      "This call was approved and began earlier, and may or may not have taken effect. Do not retry " +
        "it. Tell the user that a person has to check.",
      { detail },
    ),
  approvalSpent: (detail: string): GovernanceError =>
    new ApprovalDeniedError(
      "This call's approval has already been used, so it was not run again. Do not retry it.",
      { detail },
    ),
  overLimit: (detail: string, retryAfterMs?: number): GovernanceError =>
    new LimitExceededError(
      retryAfterMs === undefined
        ? "This call's cost can never fit in a usage limit, so it has not run. Do not retry it or " +
          "split it up. Tell the user."
        : "This call would pass a usage limit, and has not run. Do not retry it now or split it up. " +
          `Tell the user that it can be tried again in ${waitText(retryAfterMs)}.`,
      { detail, retryAfterMs },
    ),
  tooManyRequests: (max: number, retryAfterMs: number): GovernanceError =>
    new LimitExceededError(
      "Too many of this user's calls already wait for approval, so this one was not sent. Do not " +
        "retry it now. Tell the user that it can be tried again once one of them is decided, or " +
        `in ${waitText(retryAfterMs)}.`,
      { detail: `${max} of the actor's approval requests are already waiting.`, retryAfterMs },
    ),
  mismatch: (detail: string): GovernanceError =>
    new IdempotencyMismatchError(
      "This operation was already requested with other details, so nothing was done. Do not " +
        "retry it. Tell the user.",
      { detail },
    ),
  stillRunning: (detail: string): GovernanceError =>
    new IdempotencyConflictError(
      "The same operation is still running. Wait, then call again to get its result.",
      { detail },
    ),
  alreadyDone: (detail: string): GovernanceError =>
    new IdempotencyConflictError(
      "This operation was already done, and was not run again. Its result is not available. " +
        "Tell the user that it is done.",
      { detail },
    ),
  outcomeUnknown: (detail: string): GovernanceError =>
    new OutcomeUnknownError(
      "An earlier try of this operation may or may not have taken effect. Do not retry it. Tell " +
        "the user that a person has to check.",
      { detail },
    ),
  notRecorded: (cause: unknown, effect: keyof typeof NOT_RECORDED): GovernanceError =>
    // A wrong HMAC key or path is for the developer to fix, and must not look like an outage.
    cause instanceof GovernanceConfigError && effect === "none"
      ? cause
      : new AuditUnavailableError(NOT_RECORDED[effect], {
        cause,
        detail: errorMessage(cause),
        executed: effect === "done" || effect === "unknown",
      }),
  noOutput: (cause: unknown): GovernanceError =>
    new GovernanceError(
      "The call was carried out, but its result cannot be shown. Do not call it again.",
      { cause },
    ),
};

const NOT_RECORDED = {
  none: "The audit log is unavailable, so the call was not carried out. Try again later.",
  read: "The audit log is unavailable, so the result is withheld. Try again later.",
  done:
    "The side effect happened, but the audit log could not record its outcome. Do not call it " +
    "again. Tell the user that it was done.",
  unknown: "The side effect was attempted and may have happened, but the audit log could not " +
    "record its outcome. Do not call it again.",
};

/**
 * The text of an error that a model may read. Credentials are masked, and a configuration error's
 * details are left out.
 */
export function wordsForModel(error: unknown): string {
  if (error instanceof GovernanceConfigError) {
    return "The tool is not set up correctly. Do not retry it. Tell the user that it is unavailable.";
  }
  return String(orWithheld(() => credentialMasker.text(errorMessage(error))));
}

/**
 * What a model is told about a call that still has no result when the user writes again, for each
 * answer that the user gave.
 */
export const unfinishedWords = {
  none: "The user wrote a message and did not confirm this call, so it has not run.",
  no: "The user declined this call, so it has not run.",
  yes: "The user confirmed this call, but its result did not reach the chat. It may have run. " +
    "Ask the user before you call it again.",
};

/** What a model is told over MCP. `inbox` is the command that opens the dashboard. */
export const mcpWords = {
  pending: (ref: string, inbox?: string): string =>
    `This call is pending: it needs a person's approval (request ${ref}), and has not run. Tell ` +
    `the user that it is waiting${
      inbox ? `, and that they can open the inbox with: ${inbox}` : ""
    }` +
    "\nDo not approve it yourself. Once it is approved, call it again with exactly the same arguments.",
  edited: (args: unknown): string =>
    "An approver has changed this call's arguments and approved it. It has not run. Call it again " +
    `now, with exactly these arguments: ${JSON.stringify(args)}`,
  unconfirmed: (canAsk: boolean): string =>
    "This call needs the user's own confirmation, and has not run. " +
    (canAsk
      ? "The user has not answered. Call it again only if they ask you to."
      : "This MCP client cannot ask for one. Do not retry it or work around it. Tell the user."),
  changed: (inbox: string): GovernanceError =>
    new AccessDeniedError(
      "This tool is new or has changed, and cannot be used until a person accepts its definition. " +
        `Do not accept it yourself. Tell the user, who can open the inbox with: ${inbox}`,
      { detail: "Its definition is not the pinned one." },
    ),
  unmatched: (patterns: string, tools: string): GovernanceError =>
    new AccessDeniedError(
      `Damper refuses all of this server's tools, because none of them matches ${patterns}. ` +
        "Tell the user to correct or remove that in the proxy's --ask, --deny or rules, and to " +
        `restart the client. The server's tools are: ${tools}`,
    ),
  heldKey: (inbox: string): string =>
    " An earlier call failed or was cut off, and holds this idempotency key. Do not settle the key " +
    `yourself. The user can settle it in the inbox, which they open with: ${inbox}`,
  cutOff: (why: string): string =>
    `The call was cut off, and may or may not have taken effect. ${why}`,
  replayedTask: (text: string): string =>
    `This operation was already done, so no task was started. Its result: ${text}`,
};
