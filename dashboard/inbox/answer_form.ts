// The form that approves, rejects, edits or cancels a request. All four share the reason and message.
import { html } from "hono/html";
import { visibleJson } from "../../lib/values/visible.ts";
import type { ApprovalHistory, ApprovalRequest } from "../../mod.ts";
import { type Html, text } from "../pages/parts.ts";
import type { Visit } from "../site.ts";
import { inputs } from "./arguments.ts";
import type { Form } from "./drafts.ts";
import { choice, choiceForm, textField } from "./forms.ts";
import { lacksApprovers, maySeeArguments } from "./standing.ts";

/** The longest JSON that is offered for editing. Every answer posts it, at up to nine bytes a character. */
const MAX_JSON_LENGTH = 400_000;

export const TOKEN_COUNTS_ONCE =
  "The dashboard's token counts as one person, and it has already approved. Another approver must sign in with their own login.";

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

export function hasVoted(c: Visit, { votes }: Pick<ApprovalRequest, "votes">): boolean {
  return votes.some(({ by }) => by === c.var.viewer.id);
}

/** The two editors. Their ids hold the revision, so a live update drops input for older arguments. */
function editors({ args = null, revision }: ApprovalRequest, typed: Form): Html {
  const own = typed.revision === String(revision) ? typed : {};
  const editor = (kind: string, title: string, content: Html): Html =>
    html`
      <details id="${kind}-${revision}" class="editor" name="editor" ${own.choice === kind
        ? "open"
        : ""}>
        <summary>${title}</summary>
        <div class="decide">
          ${content}
          <p class="soft">Saving does not approve the request, and it voids earlier approvals. To answer without editing, close this section.</p>
          <div class="row">${choice(kind, "Save the edit", "primary")}</div>
        </div>
      </details>
    `;
  const [simple, json] = [inputs(args, own), visibleJson(args, 2)];
  const area = html`
    <label>Arguments, as JSON
      <textarea name="args" rows="10" spellcheck="false">${own.args ?? json}</textarea>
    </label>
  `;
  return html`
    ${simple.length
      ? editor("edit-fields", "Edit", html`<div class="fields wide">${simple}</div>`)
      : ""}
    ${json.length <= MAX_JSON_LENGTH ? editor("edit", "Edit as JSON", area) : ""}
  `;
}

/** Folded away, so that the second click of a double click finds no button where Approve was. */
function cancelSection(content: Html | string = ""): Html {
  const button = choice("cancel", "Cancel it", "refused");
  return html`
    <details>
      <summary>Cancel the request</summary>
      <div class="decide">${content}<div class="row">${button}</div></div>
    </details>
  `;
}

/** The card on which this viewer answers, or why they cannot. */
export function answerCard(c: Visit, history: ApprovalHistory, typed: Form = {}): Html | string {
  const { request, request: { ref, damaged, masked, revision } } = history;
  if (request.ended || request.running) return "";
  const why = obstacle(c, request);
  if (why) return html`<p class="card soft">${why}</p>`;

  // After the viewer's own edit, the form is filled with the reason and message that they gave.
  const { edit } = history.versions.at(-1)!;
  const isOwnEdit = edit?.by === c.var.viewer.id && !request.votes.length;
  const reason = typed.reason ?? (isOwnEdit ? edit.reason : "");
  const message = typed.message ?? (isOwnEdit ? request.message : "");
  const words = html`
    ${textField("reason", "Reason, for the audit log and other approvers", reason)}
    ${textField("message", "Message, for the AI agent", message)}
  `;
  // The id makes a form that is sent twice count once. It is not type="hidden", because a live
  // update that changes such an input briefly disables the buttons, and this id changes every time.
  const form = (content: Html): Html =>
    choiceForm(
      c,
      `/approvals/${ref}/answer`,
      html`
        <input hidden name="id" value="${crypto.randomUUID()}" autocomplete="off">
        <input type="hidden" name="revision" value="${revision}">
        ${content}
      `,
    );

  if (!lacksApprovers(request) || hasVoted(c, request)) {
    const note = c.var.viewer.by === "application"
      ? "You have approved. It needs someone else as well."
      : TOKEN_COUNTS_ONCE;
    return html`
      <section id="answered" class="card">
        ${lacksApprovers(request) ? html`<p>${note}</p>` : ""} ${form(cancelSection(words))}
      </section>
    `;
  }
  const mask =
    "Part of the arguments looks like a credential, and is masked. It runs unmasked, so you must see it before you can approve or edit.";
  const primary = masked
    ? choice("reveal", "Show masked values", "primary")
    : choice("approve", "Approve", "primary");
  const mayEdit = !damaged && !masked && c.var.site.hasTools;
  const reject = choice("reject", "Reject", "refused");
  return html`
    <section id="answer" class="card">
      <h2>Your answer</h2>
      ${damaged
        ? html`<p class="callout failed">Its arguments cannot be read, so it cannot be approved.</p>`
        : ""}
      ${masked ? html`<p class="callout refused">${mask}</p>` : ""}
      ${form(html`
        ${words}
        <div class="row votes">${reject} ${damaged ? "" : primary}</div>
        <div>${mayEdit ? editors(request, typed) : ""} ${cancelSection()}</div>
      `)}
    </section>
  `;
}
