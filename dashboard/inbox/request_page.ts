// One request: what will run or has run, who has answered, and the way to answer.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import type { ApprovalHistory, ApprovalRequest } from "../../mod.ts";
import { asOperator, isInInbox } from "../auth.ts";
import { page } from "../pages/layout.ts";
import { code, facts, type Html, plural, text } from "../pages/parts.ts";
import { offNotice } from "../pages/switches.ts";
import type { Visit } from "../site.ts";
import { answerCard, hasVoted } from "./answer_form.ts";
import { fields, preview } from "./arguments.ts";
import { type Draft, findDraft } from "./drafts.ts";
import {
  caller,
  entriesLink,
  heading,
  inboxUrl,
  keepRefused,
  problemAlert,
  UNCONFIRMED,
  when,
} from "./forms.ts";
import { heldKeys, heldKeysLink } from "./held_keys.ts";
import { historyCard } from "./history_card.ts";
import { argumentsFor, maySeeArguments, ownInbox, requestBadge, standing } from "./standing.ts";

/** A request, if it is in this viewer's inbox. */
export async function lookUp(c: Visit, ref = ""): Promise<ApprovalRequest | undefined> {
  const request = await c.var.site.gov.approvals.get(ref).catch((error) => {
    throw error?.code === "governance_error"
      ? new HTTPException(409, { message: error.message })
      : error;
  });
  return request && isInInbox(c.var.viewer, request.tenantId, request.roles) ? request : undefined;
}

/** The request that the URL names, unmasked if this viewer has revealed its arguments. */
export async function findRequest(c: Visit): Promise<ApprovalHistory> {
  const found = await lookUp(c, c.req.param("ref"));
  const by = found && asOperator(c.var.viewer, found.tenantId, found.roles);
  const history = by && await c.var.site.gov.approvals.history(found.ref, { by });
  if (history) return history;
  throw new HTTPException(404, {
    message:
      "There is no such request in your inbox. One that has ended is kept for 30 days, unless it is erased.",
  });
}

function whyAsked({ reason, ended }: ApprovalRequest): Html | string {
  if (!reason) return "";
  const [tone, is] = ended ? ["neutral", "was"] : ["waiting", "is"];
  const label = html`<strong>Why approval ${is} needed:</strong>`;
  return html`<p class="callout ${tone}">${label} ${text(reason, 2001)}</p>`;
}

function argumentsCard(c: Visit, { request, versions }: ApprovalHistory): Html | string {
  const { ended, state, actorId, revision, lastEdit, revealedTo } = request;
  const args = argumentsFor(c, request);
  if (args === undefined) return "";
  const before = ended ? versions.at(-2)?.args : lastEdit?.before;
  const title = !ended ? "What will run as" : state === "done" ? "What ran as" : "Requested by";
  const isRevealed = revealedTo.includes(c.var.viewer.id) && lastEdit?.by !== c.var.viewer.id;
  const note = ended
    ? "Sensitive values are redacted here, as in the audit log."
    : isRevealed && !request.masked &&
      "Nothing is masked here. The audit log records that you saw these values.";
  return html`
    <section id="arguments" class="card">
      <h2>${title} ${text(actorId, 80)}${revision ? `, after ${plural(revision, "edit")}` : ""}</h2>
      ${fields(args, { changed: versions[revision].changed, before })}
      <details><summary>JSON</summary>${code(args)}</details>
      ${note ? html`<p class="soft">${note}</p>` : ""}
    </section>
  `;
}

/** A requester is not shown the result, since the tool may keep part of it from them. */
function resultCard(c: Visit, { request, result, error }: ApprovalHistory): Html | string {
  const shown = error ?? result;
  if (shown === undefined || !maySeeArguments(c, request) || c.var.viewer.id === request.actorId) {
    return "";
  }
  const title = error === undefined ? "Result" : "Error";
  return html`<section id="result" class="card"><h2>${title}</h2>${fields(shown)}</section>`;
}

/** Tells of someone else's edit, for as long as this viewer has not answered the new arguments. */
function editNotice(c: Visit, { request, versions }: ApprovalHistory): Html | string {
  const { state, lastEdit } = request;
  if (!lastEdit || lastEdit.by === c.var.viewer.id || hasVoted(c, request)) return "";
  const isVoided = versions.some((version) => hasVoted(c, version));
  if (state !== "waiting" && !isVoided) return "";
  return html`
    <p class="callout waiting" role="status">
      <strong>${text(lastEdit.by, 80)} edited the arguments.</strong>
      ${isVoided ? "That voided your approval, which was for an earlier version." : ""}
    </p>
  `;
}

/** Shows the state of the request that the viewer has just decided, and what is left to do. */
async function lastDecision(c: Visit, present: ApprovalRequest): Promise<Html | string> {
  const ref = c.req.query("decided");
  const request = ref && await lookUp(c, ref);
  if (!request) return "";
  const query = { ...ownInbox(c), limit: 0 };
  const { needsMe } = (await c.var.site.gov.approvals.search(query)).counts;
  const left = needsMe
    ? `${plural(needsMe, "request needs", "requests need")} you.`
    : html`No other request needs you. ${
      heldKeysLink(await heldKeys(c), `${c.var.base}/approvals`)
    }`;
  if (ref === present.ref) return html`<p id="decided" class="soft">${left}</p>`;
  const args = argumentsFor(c, request);
  const isVoided = request.lastEdit && !hasVoted(c, request) &&
    request.ended?.by !== c.var.viewer.id;
  const label = html`${text(request.tool, 80)} for ${text(request.actorId, 80)}`;
  return html`
    <section id="decided" class="decided" role="status" aria-label="Your last decision">
      <span class="row">
        <span>Your last decision: <a href="${inboxUrl(c, `/approvals/${ref}`)}">${label}</a></span>
        ${requestBadge(request)}
      </span>
      ${args === undefined ? "" : preview(args)}
      ${isVoided
        ? html`<strong>It has been edited since, which voided your approval.</strong>`
        : ""}
      <span class="soft">${left}</span>
    </section>
  `;
}

function factsCard(c: Visit, request: ApprovalRequest): Html {
  const { ref, conversation, approvers, roles, ended } = request;
  const needs = [
    approvers > 0 &&
    `${plural(approvers, "person", "people")} with the role ${roles.join(" and ")}`,
    request.needsRequester && "the requester's confirmation",
  ];
  return html`
    <section class="card">
      <h2>The request</h2>
      ${facts([
        ["Asked by", caller(request)],
        ["Needs", text(needs.filter(Boolean).join(", and "))],
        ["Conversation", conversation && text(`${conversation.agent}/${conversation.id}`)],
        ["Asked", when(request.requestedAt)],
        ended ? ["Ended", when(ended.at)] : ["Expires", when(request.expiresAt)],
        ["Ref", html`<span class="mono">${ref}</span>`],
        ["Audit log", entriesLink(c, ref, request.chain)],
      ])}
    </section>
  `;
}

/** Whether an answer that timed out is still missing, and could still be stored. */
function isUnconfirmed(c: Visit, request: ApprovalRequest): boolean {
  const [choice, revision] = c.req.query("unconfirmed")?.split(".") ?? [];
  if (choice === "cancel") return !request.ended && !request.running;
  return request.state === "waiting" && revision === String(request.revision) &&
    !(choice === "approve" && hasVoted(c, request));
}

/** The page of one request, also after it has ended. `refused` is a form that was just refused. */
export async function requestPage(c: Visit, refused?: Draft): Promise<Response> {
  const history = await findRequest(c);
  const { request, request: { ref, tool, description, ended } } = history;
  const claim = request.claimId ? await c.var.site.gov.claims.get(request.claimId) : undefined;
  const draft = refused ?? findDraft(c);
  const body = html`
    ${await lastDecision(c, request)} ${heading(c, tool, requestBadge(request), description)}
    ${problemAlert(draft)} ${isUnconfirmed(c, request) ? UNCONFIRMED : ""}
    ${standing(c, request, claim)} ${editNotice(c, history)}
    ${ended ? "" : await offNotice(c, request)}
    <div id="request" class="split" data-revision="${request.revision}">
      <div class="stack">
        ${whyAsked(request)} ${argumentsCard(c, history)} ${answerCard(c, history, draft.typed)}
        ${resultCard(c, history)}
      </div>
      <div class="stack">${factsCard(c, request)} ${historyCard(c, history, claim)}</div>
    </div>
  `;
  return await page(c, `Request for ${tool}`, body, keepRefused(c, `/approvals/${ref}`, refused));
}
