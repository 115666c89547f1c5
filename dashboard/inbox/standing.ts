// Where a request stands, in a word and in a sentence, and what one viewer may see of it.
import { html } from "hono/html";
import type { ApprovalQuery, ApprovalRequest, ApprovalState, HeldClaim } from "../../mod.ts";
import { can } from "../auth.ts";
import { type Html, text } from "../pages/parts.ts";
import type { Visit } from "../site.ts";
import { inboxUrl } from "./forms.ts";
import { maySeeClaim, tenantFilter } from "./held_keys.ts";

type Status = [word: string, tone: string, meaning: string];

const STATES: Record<ApprovalState, Status> = {
  waiting: ["Waiting", "waiting", "It has not run."],
  approved: [
    "Approved",
    "allowed",
    "It has not run yet, and is waiting for the application to run it.",
  ],
  rejected: ["Rejected", "refused", "It will not run."],
  cancelled: ["Cancelled", "refused", "It will not run."],
  expired: ["Expired", "neutral", "Its time ran out, and it will not run."],
  done: ["Done", "allowed", "It has run."],
  failed: ["Failed", "failed", "It did not take effect."],
};

function statusOf({ state, running, damaged, outcomeUnknown, claimId }: ApprovalRequest): Status {
  if (damaged) return ["Damaged", "failed", "It cannot be read in full."];
  if (running) return ["Running", "allowed", "It has started, and has not finished yet."];
  if (outcomeUnknown) {
    const meaning =
      "It may have taken effect. Check the system that it calls before you repeat it.";
    return ["Outcome unknown", "failed", meaning];
  }
  if (!claimId) return STATES[state];
  return state === "done"
    ? ["Settled as done", "allowed", "It took effect."]
    : ["Settled as not done", "failed", STATES.failed[2]];
}

/** How many people other than the requester have voted. */
function approverVotes({ votes, actorId }: ApprovalRequest): number {
  return votes.filter(({ by }) => by !== actorId).length;
}

/** Whether a request still lacks the vote of someone other than its requester. */
export function lacksApprovers(request: ApprovalRequest): boolean {
  return request.state === "waiting" && approverVotes(request) < request.approvers;
}

export function requestBadge(request: ApprovalRequest): Html {
  const { state, approvers } = request;
  const [word, tone] = statusOf(request);
  const count = approverVotes(request);
  const progress = state === "waiting" && approvers > 1 ? `, ${count} of ${approvers}` : "";
  return html`<span class="badge ${tone}">${word}${progress}</span>`;
}

/** What has become of a request that no longer waits, with a link to its held key. */
export function standing(c: Visit, request: ApprovalRequest, claim?: HeldClaim): Html | string {
  const { state, actorId, needsRequester, votes } = request;
  if (state === "waiting") {
    if (!needsRequester || votes.some(({ by }) => by === actorId)) return "";
    const words = html`${text(actorId)} must confirm it, in their conversation.`;
    return html`<p class="callout neutral" role="status">${words}</p>`;
  }
  const [word, tone, meaning] = statusOf(request);
  const link = claim && maySeeClaim(c, claim) &&
    html`<a href="${inboxUrl(c, `/claims/${claim.id}`)}">${
      claim.settled ? "See how it was settled." : "Record what happened."
    }</a>`;
  const title = claim?.settled ? html`${word} by ${text(claim.settled.by, 80)}` : word;
  return html`
    <p id="standing" class="callout ${tone}" role="status">
      <strong>${title}.</strong> ${meaning} ${link || ""}
    </p>
  `;
}

/** Only those who must judge the arguments see them. */
export function maySeeArguments(c: Visit, { approvers, roles }: ApprovalRequest): boolean {
  return approvers > 0 && roles.every((role) => can(c.var.viewer, role));
}

/** The arguments of a request, open or ended, if this viewer may see them. */
export function argumentsFor(c: Visit, request: ApprovalRequest): ApprovalRequest["args"] {
  if (!maySeeArguments(c, request)) return undefined;
  return request.ended ? request.loggedArgs : request.args;
}

/** The part of a search query that confines it to this viewer's inbox. */
export function ownInbox(c: Visit): ApprovalQuery {
  const { viewer } = c.var;
  return {
    approver: viewer.id,
    includeOtherRoles: can(viewer, "approver"),
    ...viewer.by === "application" && { roles: viewer.roles },
    ...tenantFilter(c),
  };
}
