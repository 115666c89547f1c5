// A request's history: each version of its arguments, and every answer to it.
import { html } from "hono/html";
import type { ApprovalHistory, ApprovalVersion, HeldClaim } from "../../mod.ts";
import { facts, type Html, text } from "../pages/parts.ts";
import type { Visit } from "../site.ts";
import { fields } from "./arguments.ts";
import { when } from "./forms.ts";
import { maySeeClaim } from "./held_keys.ts";
import { maySeeArguments } from "./standing.ts";

interface Act {
  by?: string;
  at: string;
  reason?: string;
}

function step(tone: string, word: string, { by, at, reason }: Act, more: Html | string = ""): Html {
  return html`
    <li class="${tone}">
      <h3>${word} by ${text(by)}</h3>
      <p class="soft">${when(at)}</p>
      ${reason ? html`<p>${text(reason, 2001)}</p>` : ""} ${more}
    </li>
  `;
}

/** `claim` is the held key of the request's call, whose settlement is the last step. */
export function historyCard(
  c: Visit,
  { request, versions }: ApprovalHistory,
  claim?: HeldClaim,
): Html | string {
  const { revision: last, actorId, requestedAt, state, ended, message } = request;
  if (!last && !request.votes.length && state !== "cancelled") return "";

  function content({ revision, args, reason, changed }: ApprovalVersion): Html | string {
    if (!last || args === undefined || !maySeeArguments(c, request)) return "";
    return html`
      <div class="version">
        ${fields(args, { changed, before: versions[revision - 1]?.args })}
        ${reason ? html`<p class="soft">${text(reason, 2001)}</p>` : ""}
      </div>
    `;
  }
  const steps = versions.flatMap((version) => [
    version.revision
      ? version.edit ? step("waiting", "Edited", version.edit, content(version)) : ""
      : step("neutral", "Asked", { by: actorId, at: requestedAt }, content(version)),
    ...version.votes.map((vote) =>
      version.revision < last
        ? step("neutral", "Voided: approved", vote)
        : step(vote.approve ? "allowed" : "refused", vote.approve ? "Approved" : "Rejected", vote)
    ),
  ]);
  if (state === "cancelled") steps.push(step("refused", "Cancelled", ended!));
  if (claim?.settled && maySeeClaim(c, claim)) {
    const word = claim.settled.done ? "Settled as done" : "Settled as not done";
    steps.push(step("neutral", word, claim.settled));
  }
  return html`
    <section id="history" class="card">
      <h2>History</h2>
      <ol class="timeline">${steps}</ol>
      ${message ? facts([["Message to the agent", text(message, 2001)]]) : ""}
    </section>
  `;
}
