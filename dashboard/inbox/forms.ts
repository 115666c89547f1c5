// What the page of a request and the page of a held key share.
import { html } from "hono/html";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { can } from "../auth.ts";
import { chainPath } from "../pages/chains.ts";
import { entriesUrl, type Html, text } from "../pages/parts.ts";
import type { Visit } from "../site.ts";

/** Why an answer was not taken. */
export interface Problem {
  status: ContentfulStatusCode;
  message: string;
}

/** The URL of a page of the inbox, which keeps the way back to the list. */
export function inboxUrl(c: Visit, path: string): string {
  return entriesUrl(c, { list: c.req.query("list") ?? "" }, path);
}

/** The top of the page: the way back, the tool, and why an answer was not taken. */
export function heading(c: Visit, tool: string, badge: Html, problem?: Problem): Html {
  const list = Object.fromEntries(new URLSearchParams(c.req.query("list")));
  return html`
    <div>
      <a href="${entriesUrl(c, list, "/approvals")}">Back to the inbox</a>
      <div class="row"><h1>${text(tool)}</h1>${badge}</div>
    </div>
    ${problem
      ? html`<p class="callout refused" role="alert"><strong>Your answer was not taken.</strong> ${
        text(problem.message, 600)
      }</p>`
      : ""}
  `;
}

/** A form that posts a `choice`. Enter presses a form's first button, so the first does nothing. */
export function choiceForm(c: Visit, path: string, fields: Html, buttons: (Html | false)[]): Html {
  return html`
    <form class="decide" method="post" action="${inboxUrl(c, path)}">
      <button hidden disabled>Choose</button>
      ${fields}
      <div class="row">${buttons.filter(Boolean)}</div>
    </form>
  `;
}

export function choice(value: string, label: string, kind = ""): Html {
  return html`<button name="choice" value="${value}" class="${kind}">${label}</button>`;
}

/** A line of text. `typed` is what an earlier form had in it. */
export function textField(name: string, label: string, typed = "", isRequired = false): Html {
  return html`<label>${label} <input name="${name}" value="${typed}" maxlength="2000" autocomplete="off" ${
    isRequired ? "required" : ""
  }></label>`;
}

/** A link to a call's entries, for those who may read them. */
export function history(c: Visit, call: string, chain = c.var.home.name): Html | false {
  const base = chain === c.var.site.name ? c.var.base : chainPath(c, chain);
  const path = entriesUrl(c, { call }).slice(c.var.base.length);
  return can(c.var.viewer, "viewer") && html`<a href="${base + path}">Its entries</a>`;
}
