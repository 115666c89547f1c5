// One approver's lists. They have no button that decides, so no click can land on an unread request.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import type { ApprovalList, ApprovalPage, ApprovalRequest, HeldClaim } from "../../mod.ts";
import { page } from "../pages/layout.ts";
import { encryptedPage } from "../pages/notices.ts";
import { entriesUrl, type Html, number, text } from "../pages/parts.ts";
import type { Visit } from "../site.ts";
import { preview } from "./arguments.ts";
import { when } from "./forms.ts";
import { claimBadge, heldKeys, heldKeysLink } from "./held_keys.ts";
import { lookUp } from "./request_page.ts";
import { argumentsFor, ownInbox, requestBadge } from "./standing.ts";

const PAGE_SIZE = 20;

const LISTS: Record<ApprovalList, [title: string, whenEmpty: string]> = {
  needsMe: ["Needs me", "No request needs you."],
  waitingForOthers: ["Waiting for others", "Nothing is waiting for others."],
  decided: ["Decided", "Nothing has been decided in the last 30 days."],
};

/** One row. Its link carries this list's query, so that Back to the inbox returns here. */
function item(c: Visit, path: string, title: string, badge: Html, lines: (Html | string)[]): Html {
  const list = new URL(c.req.url).search.slice(1);
  return html`
    <li id="${path}">
      <a href="${entriesUrl(c, { list }, path)}">
        <span class="row spread"><strong>${text(title, 80)}</strong>${badge}</span>${lines}
      </a>
    </li>
  `;
}

const who = ({ actorId, tenantId }: HeldClaim | ApprovalRequest, at: string): Html =>
  html`<span class="soft">${text(actorId, 80)} in ${text(tenantId, 80)} · ${when(at)}</span>`;

function requestItem(c: Visit, request: ApprovalRequest): Html {
  const { ref, tool, ended, requestedAt } = request;
  const args = argumentsFor(c, request);
  const lines = [args === undefined ? "" : preview(args), who(request, ended?.at ?? requestedAt)];
  return item(c, `/approvals/${ref}`, tool, requestBadge(request), lines);
}

function claimItem(c: Visit, claim: HeldClaim): Html {
  const key = html`<span class="mono">${text(claim.key, 140)}</span>`;
  const lines = [key, who(claim, claim.startedAt)];
  return item(c, `/claims/${claim.id}`, claim.tool, claimBadge(claim), lines);
}

/** One page of a list. `cursor` names the paging parameter in the URL, and `next` is its next value. */
function listed(
  c: Visit,
  items: Html[],
  cursor: string,
  next: string | undefined,
  nothing: string,
): Html {
  const query = c.req.query();
  const url = (at = ""): string => entriesUrl(c, { ...query, [cursor]: at }, "/approvals");
  const empty = query[cursor] ? "This page is empty. Earlier pages may still have items." : nothing;
  const paging = html`
    <div class="row spread paging">
      ${query[cursor] ? html`<a href="${url()}">Back to the first page</a>` : ""}
      ${next ? html`<a class="button" rel="next" href="${url(next)}">Next page</a>` : ""}
    </div>
  `;
  return html`
    ${items.length
      ? html`<ul class="inbox">${items}</ul>`
      : html`<p class="soft paging">${empty}</p>`}
    ${query[cursor] || next ? paging : ""}
  `;
}

async function findRequests(c: Visit, q: string, list?: ApprovalList): Promise<ApprovalPage> {
  const after = c.req.query("after") || undefined;
  const query = { ...ownInbox(c), list, text: q, after, limit: PAGE_SIZE };
  return await c.var.site.gov.approvals.search(query).catch((error) => {
    if (error?.code !== "config_error" || !error.message.startsWith("approvals.search")) {
      throw error;
    }
    throw new HTTPException(400, {
      message: "The link names a list or a page that the inbox does not have.",
    });
  });
}

async function requestsCard(c: Visit, q: string, list?: ApprovalList): Promise<Html> {
  const { requests, counts, next } = await findRequests(c, q, list);
  const tab = (view: string, title: string, count: number): Html =>
    html`<a href="${entriesUrl(c, { q, view }, "/approvals")}" aria-current="${
      view === (list ?? "") ? "page" : "false"
    }">${title} <span>${number(count)}</span></a>`;
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const items = requests.map((request) => requestItem(c, request));
  return html`
    <section id="requests" class="card table" aria-label="Requests">
      <nav class="lists" aria-label="Lists">
        ${q ? tab("", "All matches", total) : ""}
        ${Object.entries(LISTS).map(([view, [title]]) =>
          tab(view, title, counts[view as ApprovalList])
        )}
      </nav>
      ${listed(c, items, "after", next, q ? "No request matches." : LISTS[list!][1])}
    </section>
  `;
}

/** The held keys that match every word of the search. */
async function findClaims(c: Visit, q: string): Promise<HeldClaim[]> {
  const words = q.toLowerCase().split(/\s+/);
  return (await heldKeys(c)).filter(({ tool, actorId, tenantId, key }) => {
    const shown = [tool, actorId, tenantId, key].join(" ").toLowerCase();
    return words.every((word) => shown.includes(word));
  });
}

/** One page of held keys, oldest first, if there are any. */
function claimsCard(c: Visit, all: HeldClaim[]): Html | string {
  const cursor = ({ startedAt, callId }: HeldClaim): string => `${startedAt} ${callId}`;
  if (!all.length) return "";
  const rest = all.filter((claim) => cursor(claim) > (c.req.query("held") ?? ""))
    .sort((a, b) => cursor(a) < cursor(b) ? -1 : 1);
  const items = rest.slice(0, PAGE_SIZE).map((claim) => claimItem(c, claim));
  const next = rest.length > PAGE_SIZE ? cursor(rest[PAGE_SIZE - 1]) : undefined;
  return html`
    <section id="held" class="card table" aria-label="Calls to check">
      <div class="row"><h2>Calls to check</h2><span class="soft">${number(all.length)}</span></div>
      ${listed(c, items, "held", next, "")}
    </section>
  `;
}

/** The requests that need this viewer, wait for others or are decided, and the held keys to settle. */
export async function inboxPage(c: Visit): Promise<Response> {
  const { site: { monitor }, base } = c.var;
  if (monitor.isReadOnly) return await encryptedPage(c);
  const q = c.req.query("q")?.trim() ?? "";
  // A user's own confirmation is in no list, and is found only by its ref.
  const named = await lookUp(c, q);
  if (named) return c.redirect(`${base}/approvals/${named.ref}`, 303);
  // A search covers every list, until one is chosen.
  const list = (c.req.query("view") || (q ? undefined : "needsMe")) as ApprovalList | undefined;
  const [requests, claims] = await Promise.all([
    requestsCard(c, q, list),
    !list || list === "needsMe" ? findClaims(c, q) : [],
  ]);
  const body = html`
    <h1>Approvals</h1>
    ${claims.length ? html`<p id="unknown" class="callout failed">${heldKeysLink(claims)}</p>` : ""}
    <form class="row search" method="get" action="${base}/approvals" role="search">
      <label
        class="grow">Requester, tool, ref or argument <input name="q" type="search" value="${q}"></label>
      <button>Search</button>
    </form>
    ${requests} ${claimsCard(c, claims)}
  `;
  return await page(c, "Approvals", body);
}
