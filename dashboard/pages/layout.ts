import { hash } from "node:crypto";
import { html, raw } from "hono/html";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { can, hasInbox } from "../auth.ts";
import type { ChainState } from "../monitor.ts";
import type { Visit } from "../site.ts";
import { LIVE_SCRIPT } from "./live.ts";
import { action, type Html, plural, presentPath, text } from "./parts.ts";
import { STYLES } from "./styles.ts";

const allow = (source: string): string => `'sha256-${hash("sha256", source, "base64")}'`;

/** Nothing may load or run but this one style sheet and this one script, both inline. */
export const CONTENT_SECURITY_POLICY: Record<string, string[]> = {
  defaultSrc: ["'none'"],
  styleSrc: [allow(STYLES)],
  scriptSrc: [allow(LIVE_SCRIPT)],
  connectSrc: ["'self'"],
  imgSrc: ["data:"],
  formAction: ["'self'"],
  baseUri: ["'none'"],
  frameAncestors: ["'none'"],
};

const ASSETS = raw(`<style>${STYLES}</style><script type="module">${LIVE_SCRIPT}</script>`);
/** A damper plate, half open in its flue. */
const MARK =
  '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="#d9622b" ' +
  'stroke-width="2.6" stroke-linecap="round" aria-hidden="true"><circle cx="12" cy="12" r="10"/>' +
  '<path d="M7.5 15.5l9-7"/></svg>';
const ICON = `data:image/svg+xml,${encodeURIComponent(MARK)}`;

/** Each state of the chain, in a word and a colour. */
export const STATES: Record<ChainState["state"], [word: string, tone: string]> = {
  verified: ["Verified", "allowed"],
  empty: ["Empty", "neutral"],
  verifying: ["Verifying", "neutral"],
  needs_key: ["Cannot verify", "waiting"],
  broken: ["Broken", "refused"],
};

function chainState({ var: { site, view } }: Visit): Html {
  const isOne = view.sites.length === 1;
  const [word, tone] = !isOne && view.state === "broken"
    ? [`${plural(view.inState("broken").length, "chain")} broken`, "refused"]
    : STATES[view.state];
  const name = isOne ? text(site.name, 40) : "All chains";
  return html`
    <span
      id="chain"><span class="chain">${name}</span> <span class="badge ${tone}">${word}</span></span>
  `;
}

function navigation(c: Visit): Html {
  const { viewer, view, isFresh } = c.var;
  const hasChains = isFresh && view.visible.some((site) => site !== c.var.home);
  // One entry's URL names its chain, though its viewer may have come from the list of all.
  const base = /^\/(?:calls|entries)\/./.test(c.req.path) ? c.env.root : c.var.base;
  const tabs = [
    ...can(viewer, "viewer")
      ? [["", "Overview"], ["/calls", "Calls"], ["/entries", "Entries"], ["/tools", "Tools"]]
      : [],
    ...hasInbox(c) ? [["/approvals", "Approvals"]] : [],
    ...hasChains && can(viewer, "viewer") ? [["/chains", "Chains"]] : [],
  ];
  const section = `/${c.req.path.split("/")[1] ?? ""}`.replace("claims", "approvals");
  return html`
    <nav aria-label="Sections">
      ${tabs.map(([path, label]) =>
        html`<a href="${(path === "/chains" ? c.env.root : base) + path || "/"}" aria-current="${
          section === (path || "/") ? "page" : "false"
        }">${label}</a>`
      )}
    </nav>
    <div class="session">
      ${isFresh ? chainState(c) : ""}
      <span class="who">${text(viewer.id, 40)}${viewer.tenantId
        ? html`
          in ${text(viewer.tenantId, 40)}
        `
        : ""}</span>
      ${viewer.by === "cookie" ? action(c, "/logout", "Sign out", "quiet") : ""}
    </div>
  `;
}

/** Changes whenever a page would. Its first word is the chain's state. */
export function pageVersion({ var: { view } }: Visit): string {
  return `${view.state} ${view.census.version}`;
}

/** The overview says it at length. */
function alarm(c: Visit): Html {
  const steps = can(c.var.viewer, "viewer")
    ? html`<a href="${c.var.base || "/"}">See what to do.</a>`
    : "Tell an operator.";
  const { view } = c.var;
  const broken = view.inState("broken");
  const words = view.sites.length > 1
    ? html`<strong>${plural(broken.length, "chain is", "chains are")} broken.</strong>`
    : html`<strong>The chain is broken.</strong> Entries from ${
      broken[0].monitor.current.doubtFrom
    } on cannot be trusted.`;
  return html`<p role="alert">${words} ${steps}</p>`;
}

/** How often a page is fetched again while the log is quiet, if its database may charge for reads. */
const REMOTE_MAX_AGE_MS = 30_000;

export interface PageOptions {
  status?: ContentfulStatusCode;
  /**
   * The path that an open page fetches to update itself, or `false` to leave it as it is. By default
   * that is its own path and query, and the answer to a form is left as it is.
   */
  updatesFrom?: string | false;
}

/** Answers with a whole page, which keeps itself up to date as `live.ts` describes. */
export async function page(
  c: Visit,
  title: string,
  body: Html,
  { status = 200, updatesFrom = c.req.method === "GET" && c.var.base + presentPath(c) }:
    PageOptions = {},
): Promise<Response> {
  const { isFresh, site, base } = c.var;
  const isBroken = isFresh && c.var.view.state === "broken";
  const live = isFresh
    ? html`
      data-pulse="${base}/pulse" data-version="${pageVersion(c)}" data-source="${updatesFrom || ""}"
      data-max-age="${site.isLocal ? 0 : REMOTE_MAX_AGE_MS}"
    `
    : "";
  const notice = html`
    <aside class="notice" aria-label="Stored values">
      <p>You are seeing stored values. That is on the record.</p>
      ${action(c, "/withhold", "Withhold them again", "quiet")}
    </aside>
  `;
  return await c.html(
    html`
      <!DOCTYPE html>
      <html lang="en">
        <head>
          <meta charset="utf-8">
          <meta name="viewport" content="width=device-width, initial-scale=1">
          <title>${title} · Damper</title>
          <link rel="icon" href="${ICON}">
          ${ASSETS}
        </head>
        <body class="${isBroken ? "broken" : ""}" ${live}>
          <header>
            <div class="bar">
              <span class="brand">${raw(MARK)}Damper</span>
              ${c.var.viewer ? navigation(c) : ""}
            </div>
            <p id="stale" role="status"></p>
          </header>
          <div id="alarm">${isBroken && c.req.path !== "/" ? alarm(c) : ""}</div>
          ${c.var.revealed ? notice : ""}
          <main>${body}</main>
        </body>
      </html>
    `,
    status,
  );
}
