import { hash } from "node:crypto";
import { html, raw } from "hono/html";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { can, hasInbox } from "../auth.ts";
import type { ChainState } from "../monitor.ts";
import type { Visit } from "../site.ts";
import { LIVE_SCRIPT } from "./live.ts";
import { action, type Html, plural, text } from "./parts.ts";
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

function navigation(c: Visit): Html {
  const { base, viewer, site, home, survey, ownChains = [] } = c.var;
  const hasChains = site !== home ||
    (viewer.tenantId === undefined ? survey.chains.size : ownChains.length) > 0;
  const tabs = [
    ...can(viewer, "viewer")
      ? [["", "Overview"], ["/calls", "Calls"], ["/entries", "Entries"], ["/tools", "Tools"]]
      : [],
    ...hasInbox(c) ? [["/approvals", "Approvals"]] : [],
    ...hasChains && can(viewer, "viewer") ? [["/chains", "Chains"]] : [],
  ];
  const section = `/${c.req.path.split("/")[1] ?? ""}`.replace("claims", "approvals");
  const others = site === home && viewer.tenantId === undefined ? survey.count("broken") : 0;
  const broken = others + Number(site.monitor.current.state === "broken");
  const [word, tone] = !c.var.isFresh
    ? ["Not checked", "neutral"]
    : others
    ? [`${plural(broken, "chain")} broken`, "refused"]
    : STATES[site.monitor.current.state];
  return html`
    <nav aria-label="Sections">
      ${tabs.map(([path, label]) =>
        html`<a href="${(path === "/chains" ? c.env.root : base) + path || "/"}" aria-current="${
          section === (path || "/") ? "page" : "false"
        }">${label}</a>`
      )}
    </nav>
    <div class="session">
      <span id="chain" data-live><span class="chain">${others
        ? ""
        : text(site.name, 40)}</span> <span class="badge ${tone}">${word}</span></span>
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
export function pageVersion({ var: { site, home, survey, viewer } }: Visit): string {
  const { state, checked, fault, passEndedAt, checkpoint } = site.monitor.current;
  const { entries } = site.monitor.index.tally(viewer.tenantId);
  const details: unknown[] = [entries, state === "verifying" && checked, passEndedAt, checkpoint];
  for (
    const chain of site === home && viewer.tenantId === undefined ? survey.chains.values() : []
  ) {
    details.push(chain.seen.count, chain.state, chain.fault?.at);
  }
  return `${state}${fault?.at ?? ""} ${hash("sha256", details.join()).slice(0, 12)}`;
}

/** The overview says it at length. */
function alarm(c: Visit): Html {
  const steps = can(c.var.viewer, "viewer")
    ? html`<a href="${c.var.base || "/"}">See what to do.</a>`
    : "Tell an operator.";
  return html`
    <p
      role="alert"><strong>The chain is broken.</strong> Entries from ${c.var.site.monitor.current
        .doubtFrom} on cannot be trusted. ${steps}</p>
  `;
}

/** Answers with a whole page. */
export async function page(
  c: Visit,
  title: string,
  body: Html,
  { status = 200, isLive = false }: { status?: ContentfulStatusCode; isLive?: boolean } = {},
): Promise<Response> {
  const { isFresh, site, base } = c.var;
  const isBroken = isFresh && site.monitor.current.state === "broken";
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
        <body class="${isLive ? "live" : ""} ${isBroken ? "broken" : ""}"
          data-pulse="${isFresh ? `${base}/pulse` : ""}" data-version="${isFresh
            ? pageVersion(c)
            : ""}">
          <header>
            <div class="bar">
              <span class="brand">${raw(MARK)}Damper</span>
              ${c.var.viewer ? navigation(c) : ""}
            </div>
            <p id="stale" role="status"></p>
            <div id="alarm" data-live>${isBroken && c.req.path !== "/" ? alarm(c) : ""}</div>
            <a id="more" class="button" href="" hidden>There is more. Show it</a>
          </header>
          ${c.var.revealed ? notice : ""}
          <main>${body}</main>
        </body>
      </html>
    `,
    status,
  );
}
