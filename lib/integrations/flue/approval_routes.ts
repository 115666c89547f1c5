// The routes with which a conversation's owner lists, confirms and cancels their approval requests.
import { unescape } from "node:querystring";
import type { Approvals } from "../../approvals/approvals.ts";
import type { ApprovalRequest } from "../../approvals/view.ts";
import { AccessDeniedError, ApprovalDeniedError, AuditUnavailableError } from "../../errors.ts";
import {
  type Conversation,
  conversationLabel,
  isActor,
  type TrustedContext,
} from "../../identity/context.ts";
import { json, refusal, type Route } from "./http.ts";

export const APPROVALS = "/approvals";

/** Matches `…/<id>/approvals` and `…/<id>/approvals/<ref>`, which Damper adds to Flue's routes. */
export function matchApprovals({ url }: Request): Route | undefined {
  const [, encoded, ref] = /\/([^/]+)\/approvals(?:\/([^/]+))?$/.exec(new URL(url).pathname) ??
    [];
  const id = unescape(encoded ?? "");
  return id.trim() && id.length <= 512 ? { id, suffix: APPROVALS, ref } : undefined;
}

/**
 * The fields that a client needs to show a confirmation prompt. Approvers' names, reasons and
 * thresholds are left out.
 */
function toPrompt(request: ApprovalRequest): object {
  const {
    ref,
    tool,
    state,
    revision,
    actorId,
    votes,
    reason,
    args,
    masked,
    requestedAt,
    expiresAt,
  } = request;
  const needsConfirmation = state === "waiting" && request.needsRequester &&
    !votes.some((vote) => vote.by === actorId);
  return {
    ref,
    tool,
    state,
    revision,
    requestedAt,
    expiresAt,
    needsConfirmation,
    ...needsConfirmation && { reason, args, masked },
  };
}

/** Handles a request to these routes. The caller has checked that `by` owns `conversation`. */
export async function answerApprovals(
  approvals: Approvals,
  request: Request,
  by: TrustedContext,
  conversation: Conversation,
  ref?: string,
): Promise<Response> {
  const isOwn = (one?: ApprovalRequest): one is ApprovalRequest =>
    !!one && isActor(one, by) &&
    conversationLabel(one.conversation) === conversationLabel(conversation);
  const { method } = request;
  try {
    if (!ref) {
      if (method !== "GET") return refusal(405, "method_not_allowed", "Only GET lists requests.");
      const filter = { tenantId: by.tenantId, actorId: by.actor.id };
      const all = [
        ...await approvals.list(filter),
        ...await approvals.list({ ...filter, state: "approved" }),
      ];
      return json({ requests: all.filter(isOwn).map(toPrompt) });
    }
    if (!isOwn(await approvals.get(ref))) {
      return refusal(404, "approval_not_found", "There is no such request.");
    }
    if (method === "DELETE") await approvals.cancel(ref, { by });
    else if (method === "POST") {
      // Prevents CSRF: a form on another site cannot send this content type.
      const isJson = /^application\/json\b/i.test(request.headers.get("content-type") ?? "");
      const { approve, revision = 0, ...rest } = isJson && await request.json().catch(() =>
            undefined
          ) || {};
      if (
        typeof approve !== "boolean" || !Number.isSafeInteger(revision) || revision < 0 ||
        Object.keys(rest).length
      ) {
        return refusal(
          400,
          "invalid_request",
          'Send JSON such as {"approve":true,"revision":0}, and no other field.',
        );
      }
      await approvals.decide(ref, { by, approve, revision });
    } else if (method !== "GET") {
      return refusal(405, "method_not_allowed", "Use GET, POST or DELETE.");
    }
    return json(toPrompt((await approvals.get(ref))!));
  } catch (error) {
    if (error instanceof AccessDeniedError) return refusal(403, "forbidden", error.message);
    // The error's own message names the approvers, so it is not passed on.
    if (error instanceof ApprovalDeniedError) {
      const { state, revision } = (await approvals.get(ref!))!;
      return refusal(
        409,
        "approval_conflict",
        `The answer was not accepted. The request is ${state}, at revision ${revision}.`,
      );
    }
    if (error instanceof AuditUnavailableError) {
      return refusal(503, "runtime_unavailable", "Try again later.");
    }
    throw error;
  }
}
