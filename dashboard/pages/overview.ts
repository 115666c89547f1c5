import { html } from "hono/html";
import { can } from "../auth.ts";
import { reasonFor } from "../entry_view.ts";
import { countWaiting, MAX_COUNT } from "../inbox/inbox_page.ts";
import type { ChainState } from "../monitor.ts";
import type { Visit } from "../site.ts";
import { describeBreak, nextSteps, replacement } from "./breaks.ts";
import { otherChains } from "./chains.ts";
import { chart, ranking } from "./chart.ts";
import { page, STATES } from "./layout.ts";
import { firstSteps } from "./notices.ts";
import { action, ago, facts, type Html, number, plural, text, time } from "./parts.ts";
import { offNotice } from "./switches.ts";

const SIGNS: Record<ChainState["state"], string> = {
  verified: "M5 12.5l4.5 4.5L19 7.5",
  empty: "",
  verifying: "M12 6v6l4 3",
  needs_key: "M12 5v9m0 5v.01",
  broken: "M6.5 6.5l11 11m0-11l-11 11",
};

function describeState(
  c: Visit,
  { state, count, checked, fault, passEndedAt }: ChainState,
): [title: Html | string, Html] {
  const isWhole = c.var.viewer.tenantId === undefined;
  switch (state) {
    case "verified":
      return [
        "The chain is verified",
        html`<p>The last full pass ended ${
          ago(passEndedAt!)
        }. New entries, and each that is shown, are checked as they are read.</p>`,
      ];
    case "empty":
    case "verifying": {
      const percent = Math.floor(100 * checked / Math.max(count, checked, 1));
      const done = isWhole
        ? `${number(checked)} of ${plural(count, "entry", "entries")}`
        : `${percent}%`;
      return [
        "Still verifying",
        html`
          <p>${done} checked so far.</p><progress max="100" value="${percent}"
            aria-label="Checked"></progress>
        `,
      ];
    }
    case "needs_key":
      return [
        "The chain cannot be verified here",
        html`<p>${
          text(reasonFor(c, fault!))
        }. Set <code>DAMPER_HMAC_KEY</code>. Until then this dashboard is read-only.</p>`,
      ];
    case "broken":
      return [
        `The chain is broken at seq ${fault!.at}`,
        describeBreak(c),
      ];
  }
}

function stateCard(c: Visit): Html {
  const { site, viewer } = c.var;
  const chain = site.monitor.current;
  const { state, count, headHash, isKeyed, checkpoint, passEndedAt } = chain;
  const isWhole = viewer.tenantId === undefined;
  const { pruned } = site.monitor.index;
  const [title, words] = describeState(c, chain);
  const mayExport = (isWhole || site !== c.var.home) && can(viewer, "auditor") &&
    !site.monitor.isReadOnly;
  const covered = isWhole ? `Covers ${plural(checkpoint ?? 0, "entry", "entries")}` : "Signed";
  return html`
    <section class="card state ${STATES[state][1]}">
      <div class="verdict">
        <svg viewBox="0 0 24 24" aria-hidden="true"><path d="${SIGNS[state]}" /></svg>
        <div class="words"><h1>${title}</h1>${words}</div>
        <div class="row">
          ${action(c, "/verify", "Verify all again")} ${mayExport
            ? action(c, "/export/log", "Export the log")
            : ""}
        </div>
      </div>
      ${facts([
        [
          "Entries",
          number(isWhole ? count - pruned : site.monitor.index.tally(viewer.tenantId).entries),
        ],
        ["Pruned", isWhole && pruned > 0 && `Before entry ${pruned}`],
        ["Head", isWhole && html`<span class="mono">${text(headHash, 12)}</span>`],
        ["Mode", isKeyed ? "Keyed, HMAC-SHA256" : "No key, SHA-256"],
        ["Last checkpoint", checkpoint === undefined ? "None" : covered],
        ["Last full pass ended", passEndedAt ? time(passEndedAt) : "Not yet"],
      ], "figures")}
    </section>
  `;
}

async function needsAPerson(c: Visit): Promise<Html | string> {
  const { site, viewer, base } = c.var;
  if (!site.hasInbox) return "";
  const [requests, claims] = await countWaiting(c) ?? [];
  const item = (count: number | undefined, tone: string, words: string): Html | string => {
    if (!count) return "";
    const label = can(viewer, "approver") ? html`<a href="${base}/approvals">${words}</a>` : words;
    return html`<li class="callout row spread ${tone}">${label}<strong>${number(count)}${
      count === MAX_COUNT ? "+" : ""
    }</strong></li>`;
  };
  const nothing = claims === 0
    ? "Nothing is waiting."
    : "The inbox is encrypted with the chain's key.";
  return html`
    <section class="card">
      <h2>Needs a person${viewer.tenantId === undefined && c.var.survey.chains.size
        ? ", in all chains"
        : ""}</h2>
      ${requests || claims
        ? html`<ul>${item(requests, "waiting", "Calls waiting for approval")}${
          item(claims, "failed", "Calls with an unknown outcome")
        }</ul>`
        : html`<p class="soft">${nothing}</p>`}
    </section>
  `;
}

/** The chain's state, the calls over time, and what waits for a person. */
export async function overviewPage(c: Visit): Promise<Response> {
  const { site, viewer } = c.var;
  const { count, state } = site.monitor.current;
  const tally = site.monitor.index.tally(viewer.tenantId);
  const others = otherChains(c);
  const body = state === "empty" ? others ? await needsAPerson(c) : firstSteps(site.name) : html`
    ${stateCard(c)} ${state === "broken" ? nextSteps(c) : ""}
    ${site.monitor.index.count < count
      ? html`<p class="soft">The counts below are still being added up.</p>`
      : ""}
    ${chart(c, tally)}
    <div class="columns">${await needsAPerson(c)} ${ranking(c, tally, "busiest")} ${ranking(
      c,
      tally,
      "refused",
    )}</div>
  `;
  return await page(
    c,
    "Overview",
    html`
      <div id="overview" class="stack"
        data-live>${state === "empty" && others ? html`<h1>Overview</h1>` : ""}${replacement(
          c,
        )}${others}${await offNotice(
          c,
        )}${body}</div>
    `,
  );
}
