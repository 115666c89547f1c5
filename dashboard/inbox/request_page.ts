// One request: what will run, who has answered, and the way to answer.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import type { Json } from "../../lib/values/json.ts";
import { visibleJson } from "../../lib/values/visible.ts";
import type { ApprovalRequest, ApprovalState } from "../../mod.ts";
import { can, isInInbox } from "../auth.ts";
import { page } from "../pages/layout.ts";
import { code, facts, type Html, number, plural, text, time } from "../pages/parts.ts";
import { offNotice } from "../pages/switches.ts";
import type { Visit } from "../site.ts";
import {
  choice,
  choiceForm,
  heading,
  history,
  inboxUrl,
  type Problem,
  textField,
} from "./forms.ts";

/** Past this, the arguments may not fit their box. */
const LONG = { characters: 800, lines: 18 };

const REASON = "Reason, for the log and other approvers";

const STATES: Record<ApprovalState, [word: string, tone: string, meaning: string]> = {
  waiting: ["Waiting", "waiting", "It has not run."],
  approved: ["Approved", "allowed", "It runs when the application resumes it."],
  rejected: ["Rejected", "refused", "It will not run."],
  cancelled: ["Cancelled", "refused", "It will not run."],
  expired: ["Expired", "neutral", "Its time ran out, and it will not run."],
  done: ["Done", "allowed", "It has run."],
  failed: ["Failed", "failed", "It did not complete. Its entries say why."],
};

/** What one answer to a form adds to the page. */
export interface Shown {
  problem?: Problem;
  /** The arguments with nothing masked, which the viewer has just asked for. */
  unmasked?: Json;
  /** The revision from before they were asked for. After an edit they are out of date. */
  revision?: number;
  /** What was typed into the form. */
  typed?: Record<string, string | undefined>;
  /** The page is for editing, and so has no Approve. */
  isEditing?: boolean;
}

/** The request that the URL names. One that is not in this viewer's inbox is not there. */
export async function findRequest(c: Visit): Promise<ApprovalRequest> {
  const request = await c.var.site.gov.approvals.get(c.req.param("ref")!).catch((error) => {
    throw error?.code === "governance_error"
      ? new HTTPException(409, { message: error.message })
      : error;
  });
  if (request && isInInbox(c.var.viewer, request.tenantId, request.roles)) return request;
  throw new HTTPException(404, {
    message: "There is no such request in your inbox. One that has ended is kept for 30 days.",
  });
}

/** Only those who must judge the arguments see them. */
export function maySeeArguments(c: Visit, { approvers, roles }: ApprovalRequest): boolean {
  return approvers > 0 && roles.every((role) => can(c.var.viewer, role));
}

export function requestBadge(request: ApprovalRequest): Html {
  const { state, running, damaged, votes, approvers, actorId } = request;
  const [word, tone] = damaged ? ["Damaged", "failed"] : STATES[state];
  const count = votes.filter(({ by }) => by !== actorId).length;
  const progress = state === "waiting" && approvers > 1 ? `, ${count} of ${approvers}` : "";
  return html`<span class="badge ${tone}">${running ? "Running" : word}${progress}</span>`;
}

function argumentsCard(c: Visit, request: ApprovalRequest, { unmasked }: Shown): Html | string {
  if (request.args === undefined || !maySeeArguments(c, request)) return "";
  const args = unmasked ?? request.args;
  const shown = visibleJson(args, 2);
  const isLong = shown.length > LONG.characters ||
    shown.split("\n", LONG.lines + 1).length > LONG.lines;
  return html`
    <section class="card">
      <h2>What will run as ${text(request.actorId, 80)}${request.revision
        ? `, after ${plural(request.revision, "edit")}`
        : ""}</h2>
      ${isLong
        ? html`<p class="callout waiting">These are ${
          number(shown.length)
        } characters. Scroll the box to read them all.</p>`
        : ""}
      ${code(args)}
      ${request.lastEdit
        ? html`<h3>Before ${text(request.lastEdit.by, 80)} edited them</h3>${
          code(request.lastEdit.before)
        }`
        : ""}

      ${unmasked === undefined
        ? ""
        : html`<p class="soft">Nothing is masked here. That you saw it is on the record.</p>`}
    </section>
  `;
}

function answersCard({ votes, ended, state, message }: ApprovalRequest): Html | string {
  const cancelled = state === "cancelled" ? [{ ...ended!, word: "Cancelled" }] : [];
  const all = [
    ...votes.map((vote) => ({ ...vote, word: vote.approve ? "Approved" : "Rejected" })),
    ...cancelled,
  ];
  const items = all.map(({ word, by, at, reason }) =>
    html`
      <li class="${word === "Approved" ? "allowed" : "refused"}">
        <h3>${text(`${word} by ${by}`)}</h3>
        <p class="soft">${time(at)}</p>
        ${reason ? html`<p>${text(reason, 2000)}</p>` : ""}
      </li>
    `
  );
  return all.length
    ? html`
      <section class="card">
        <h2>Answers</h2>
        <ol class="timeline">${items}</ol>
        ${facts([["For the model", message && text(message, 2000)]])}
      </section>
    `
    : "";
}

/** Why this viewer cannot answer a request that is open. */
function obstacle(c: Visit, request: ApprovalRequest): Html | string | undefined {
  if (!request.approvers) {
    return "Only the person who asked can confirm this, in their conversation.";
  }
  if (c.var.viewer.id === request.actorId) {
    return "This is your own request, so someone else must decide it.";
  }
  if (!maySeeArguments(c, request)) {
    return html`Deciding this needs the role ${text(request.roles.join(" and "))}.`;
  }
}

function editCard(c: Visit, request: ApprovalRequest, { unmasked, typed }: Shown): Html {
  const path = `/approvals/${request.ref}`;
  const fields = html`
    <input type="hidden" name="revision" value="${request.revision}">
    <label>Arguments, as the tool's schema takes them
      <textarea name="args" rows="10" spellcheck="false">${typed?.args ??
        visibleJson(unmasked ?? request.args, 2)}</textarea>
    </label>
    <p
      class="soft">An edit voids earlier approvals, and is none itself. You then see what would run.</p>
  `;
  const buttons = [
    html`<a class="button" href="${inboxUrl(c, path)}">Discard</a>`,
    choice("edit", "Save the edit", "primary"),
  ];
  return html`<section class="card"><h2>Your edit</h2>${
    choiceForm(c, `${path}/edit`, fields, buttons)
  }</section>`;
}

function answerCard(c: Visit, request: ApprovalRequest, shown: Shown): Html {
  const { ref, running, damaged, masked, revision } = request;
  if (request.ended || running) return html`<div id="cancel"></div>`;
  const why = obstacle(c, request);
  if (why) return html`<p class="card soft">${why}</p>`;
  const path = `/approvals/${ref}`;
  // Folded away, so that the second click of a double click finds no button where Approve was.
  const cancel = html`
    <details>
      <summary>Cancel the request</summary>
      ${choiceForm(c, path, textField("reason", REASON), [
        choice("cancel", "Cancel it", "refused"),
      ])}
    </details>
  `;
  if (hasAnswered(c, request)) {
    return html`
      <div id="cancel" data-live>
        <section class="card">${cancel}</section>
      </div>
    `;
  }
  const isHidden = masked && shown.unmasked === undefined;
  if (shown.isEditing && (!isHidden || shown.typed?.args)) return editCard(c, request, shown);
  const fields = html`
    <input type="hidden" name="revision" value="${revision}">
    ${textField("reason", REASON, shown.typed?.reason)} ${textField(
      "message",
      "Message, for the model",
      shown.typed?.message,
    )}
  `;
  const mask =
    "Part of the arguments looks like a credential, and is masked. It runs unmasked, so you must see it before you can approve.";
  return html`
    <section class="card">
      <h2>Your answer</h2>
      ${damaged
        ? html`<p class="callout failed">Its arguments cannot be read, so it cannot be approved.</p>`
        : ""}
      ${isHidden ? html`<p class="callout refused">${mask}</p>` : ""}
      ${choiceForm(c, path, fields, [
        choice("reject", "Reject", "refused"),
        !damaged && c.var.site.hasTools && choice("start-edit", "Edit"),
        !damaged &&
        (isHidden
          ? choice("reveal", "Show masked values", "primary")
          : choice("approve", "Approve", "primary")),
      ])} ${cancel}
    </section>
  `;
}

/** Whether there is nothing more for this viewer to answer. */
function hasAnswered(c: Visit, { state, votes, actorId, approvers }: ApprovalRequest): boolean {
  const others = votes.filter(({ by }) => by !== actorId);
  return state !== "waiting" || others.length >= approvers ||
    others.some(({ by }) => by === c.var.viewer.id);
}

function standing(request: ApprovalRequest): Html | string {
  const { state, tool, actorId, running, needsRequester, votes } = request;
  const [word, tone, meaning] = STATES[state];
  if (state !== "waiting") {
    return html`
      <p class="callout ${tone}"
        role="status"><strong>${word}:</strong> ${text(tool)} for ${text(actorId)}. ${running
          ? "It is running."
          : meaning}</p>
    `;
  }
  return needsRequester && !votes.some(({ by }) => by === actorId)
    ? html`<p class="callout neutral" role="status">${
      text(actorId)
    } must confirm it, in their conversation.</p>`
    : "";
}

/** The page of one request, also after it has ended. */
export async function requestPage(c: Visit, shown: Shown = {}): Promise<Response> {
  const request = await findRequest(c);
  if (shown.revision !== request.revision) shown = { ...shown, unmasked: undefined };
  if (request.ended) shown = { problem: shown.problem };
  const { ref, tool, actorId, tenantId, conversation, approvers, roles } = request;
  const needs = [
    approvers > 0 &&
    `${plural(approvers, "person", "people")} with the role ${roles.join(" and ")}`,
    request.needsRequester && "the requester's confirmation",
  ];
  const body = html`
    <div id="standing" class="stack">${heading(
      c,
      tool,
      requestBadge(request),
      shown.problem,
    )} ${standing(request)} ${request.ended ? "" : await offNotice(c, request)}</div>
    <div class="split">
      <div class="stack">
        ${request.reason && !request.ended
          ? html`<p class="callout waiting">${text(request.reason, 2000)}</p>`
          : ""}
        ${argumentsCard(c, request, shown)} ${answersCard(request)} ${answerCard(c, request, shown)}
      </div>
      <section class="card">
        <h2>The request</h2>
        ${facts([
          ["Asked by", html`${text(actorId)} <span class="soft">in ${text(tenantId)}</span>`],
          ["Needs", text(needs.filter(Boolean).join(", and "))],
          ["Conversation", conversation && text(`${conversation.agent}/${conversation.id}`)],
          ["Asked (UTC)", time(request.requestedAt)],
          request.ended
            ? ["Ended (UTC)", time(request.ended.at)]
            : ["Expires (UTC)", time(request.expiresAt)],
          ["Ref", html`<span class="mono">${ref}</span>`],
          ["History", history(c, ref, request.chain)],
        ])}
      </section>
    </div>
  `;
  return await page(c, `Request for ${tool}`, body, { status: shown.problem?.status });
}
