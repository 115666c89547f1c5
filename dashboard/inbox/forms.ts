// What the pages of the inbox share.
import { html } from "hono/html";
import { can } from "../auth.ts";
import { chainPath } from "../pages/chains.ts";
import type { PageOptions } from "../pages/layout.ts";
import { duration, entriesUrl, type Html, text, time } from "../pages/parts.ts";
import type { Visit } from "../site.ts";
import { type Draft, keepDraft } from "./drafts.ts";

/** The URL of a page of the inbox, which keeps the way back to the list. */
export function inboxUrl(c: Visit, path: string, query: Record<string, string> = {}): string {
  return entriesUrl(c, { list: c.req.query("list") ?? "", ...query }, path);
}

/** The query of the list that the viewer came from. */
export function listQuery(c: Visit): Record<string, string> {
  return Object.fromEntries(new URLSearchParams(c.req.query("list")));
}

/** A time as "5 minutes ago" or "in 3 hours", with the exact time beside it. */
export function when(iso: string): Html {
  const ms = Date.now() - Date.parse(iso);
  if (Number.isNaN(ms)) return html`Unknown`;
  // Another process's clock may be a little ahead.
  const words = ms > -5000 ? `${duration(ms)} ago` : `in ${duration(-ms)}`;
  return html`${words} <span class="soft exact">${time(iso)} UTC</span>`;
}

/** The top of the page: the way back, and the tool. */
export function heading(c: Visit, tool: string, badge: Html, description?: string): Html {
  return html`
    <div id="heading">
      <a href="${entriesUrl(c, listQuery(c), "/approvals")}">Back to the inbox</a>
      <div class="row"><h1>${text(tool)}</h1>${badge}</div>
      ${description ? html`<p class="soft">${text(description.replace(/\s+/g, " "), 501)}</p>` : ""}
    </div>
  `;
}

/** Says that the store did not confirm an answer, which it may yet store. */
export const UNCONFIRMED: Html = html`
  <p id="unconfirmed" class="callout waiting" role="alert">
    <strong>It is not known yet whether your answer was saved.</strong>
    The database did not answer in time. This page will show your answer if it arrives, and it is safe to answer again.
  </p>
`;

/** Says why the viewer's answer was refused, if it was. */
export function problemAlert({ problem }: Draft): Html | string {
  if (!problem) return "";
  return html`
    <p id="problem" class="callout refused" role="alert">
      <strong>Your answer was not saved.</strong> ${text(problem.message, 600)}
    </p>
  `;
}

/** The options of the page at `path`, which keep a refused form through the page's updates. */
export function keepRefused(c: Visit, path: string, refused?: Draft): PageOptions | undefined {
  return refused && {
    status: refused.problem?.status,
    updatesFrom: inboxUrl(c, path, { draft: keepDraft(c, refused) }),
  };
}

/** An actor, and their tenant. */
export function caller({ actorId, tenantId }: { actorId: string; tenantId: string }): Html {
  return html`${text(actorId)} <span class="soft">in ${text(tenantId)}</span>`;
}

/** A form that posts a `choice`. Enter presses a form's first button, so the first does nothing. */
export function choiceForm(c: Visit, path: string, content: Html): Html {
  return html`
    <form class="decide" method="post" action="${inboxUrl(c, path)}">
      <button hidden disabled>Choose</button>
      ${content}
    </form>
  `;
}

export function choice(value: string, label: string, kind = ""): Html {
  return html`<button name="choice" value="${value}" class="${kind}">${label}</button>`;
}

/** A line of text. `typed` is what an earlier form had in it. */
export function textField(name: string, label: string, typed = "", isRequired = false): Html {
  return html`<label>${label} <input name="${name}" value="${typed}" maxlength="2000" autocomplete="off" ${
    isRequired ? html`required pattern=".*\\S.*" title="Write at least one word."` : ""
  }></label>`;
}

/** A link to a call's entries, for those who may read them. */
export function entriesLink(c: Visit, call: string, chain = c.var.home.name): Html | false {
  const base = chain === c.var.site.name ? c.var.base : chainPath(c, chain);
  const path = entriesUrl(c, { call }).slice(c.var.base.length);
  return can(c.var.viewer, "viewer") && html`<a href="${base + path}">Show entries</a>`;
}
