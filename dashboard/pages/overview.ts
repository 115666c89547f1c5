import { html } from "hono/html";
import type { ApprovalFilter } from "../../mod.ts";
import { can } from "../auth.ts";
import { ifEncrypted } from "../encrypted.ts";
import { reasonFor } from "../entry_view.ts";
import { tenantFilter } from "../inbox/held_keys.ts";
import type { ChainState } from "../monitor.ts";
import type { Site, Visit } from "../site.ts";
import { describeBreak, nextSteps, replacement } from "./breaks.ts";
import { chainPath } from "./chains.ts";
import { chart, ranking } from "./chart.ts";
import { findingsCard } from "./findings.ts";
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
/** The headline gives the age of a full pass that is older than this. */
const RECENT_MS = 60_000;
/** How many broken chains the overview names. */
const NAMED = 5;
/** Requests and held keys are counted up to here. */
const MAX_COUNT = 1000;

const sum = (c: Visit, of: (site: Site) => number): number =>
  c.var.view.sites.reduce((total, site) => total + of(site), 0);

function describeBreaks(c: Visit): [title: string, Html] {
  const { view } = c.var;
  const broken = view.inState("broken");
  if (view.sites.length === 1) {
    const { fault } = broken[0].monitor.current;
    return [`The chain is broken at seq ${fault!.at}`, html`<p>${describeBreak(c, broken[0])}</p>`];
  }
  const lines = broken.slice(0, NAMED).map((site) =>
    html`<p><a href="${chainPath(c, site.name)}"><strong>${text(site.name, 80)}</strong></a>: ${
      describeBreak(c, site)
    }</p>`
  );
  return [
    `${number(broken.length)} of ${plural(view.sites.length, "chain")} ${
      broken.length > 1 ? "are" : "is"
    } broken`,
    html`${lines}${
      broken.length > NAMED ? html`<p><a href="${c.env.root}/chains">See them all.</a></p>` : ""
    }`,
  ];
}

function describeState(c: Visit): [title: string, Html] {
  const { view, view: { sites, census: { state, passEndedAt } }, viewer } = c.var;
  const isOne = sites.length === 1;
  switch (state) {
    case "verified": {
      const [subject, is, was] = isOne
        ? ["The chain", "is", "was"]
        : [`All ${number(sites.length)} chains`, "are", "were"];
      return [
        Date.now() - passEndedAt! < RECENT_MS
          ? `${subject} ${is} verified`
          : `${subject} ${was} verified ${ago(passEndedAt!)}`,
        html`<p>New entries are checked as they arrive, and older ones whenever they are shown and at each full pass.</p>`,
      ];
    }
    case "empty":
    case "verifying": {
      const checked = sum(c, ({ monitor }) => monitor.current.checked);
      const count = sum(c, ({ monitor }) => monitor.current.count);
      const percent = Math.floor(100 * checked / Math.max(count, checked, 1));
      const done = viewer.tenantId === undefined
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
    case "needs_key": {
      const locked = view.inState(state);
      return [
        `${isOne ? "The chain" : plural(locked.length, "chain")} cannot be verified here`,
        html`<p>${
          text(reasonFor(c, locked[0].monitor.current.fault!))
        }. Set <code>DAMPER_HMAC_KEY</code>. Until then this dashboard is read-only.</p>`,
      ];
    }
    case "broken":
      return describeBreaks(c);
  }
}

/** What can be said only of one chain. */
function chainFacts(c: Visit, { monitor }: Site): Parameters<typeof facts>[0] {
  const { headHash, checkpoint } = monitor.current;
  const { pruned } = monitor.index.removed;
  const isWhole = c.var.viewer.tenantId === undefined;
  const covered = isWhole ? `Covers ${plural(checkpoint ?? 0, "entry", "entries")}` : "Signed";
  return [
    ["Pruned", isWhole && pruned > 0 && `Before entry ${pruned}`],
    ["Head", isWhole && html`<span class="mono">${text(headHash, 12)}</span>`],
    ["Last checkpoint", checkpoint === undefined ? "None" : covered],
  ];
}

function stateCard(c: Visit): Html {
  const { site, home, view, view: { sites, census: { state, passEndedAt } }, viewer } = c.var;
  const isOne = sites.length === 1;
  const [title, words] = describeState(c);
  const mayExport = isOne && (viewer.tenantId === undefined || site !== home) &&
    can(viewer, "auditor") && !site.monitor.isReadOnly;
  const unkeyed = sum(
    c,
    ({ monitor: { current } }) => Number(!current.isKeyed && current.count > 0),
  );
  const isKeyed = sites.some(({ monitor }) => monitor.current.isKeyed);
  const mode = !isKeyed
    ? "No key, SHA-256"
    : unkeyed
    ? `Keyed, except ${plural(unkeyed, "chain")}`
    : "Keyed, HMAC-SHA256";
  return html`
    <section id="state" class="card state ${STATES[state][1]}">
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
        ["Chains", !isOne && html`<a href="${c.env.root}/chains">${number(sites.length)}</a>`],
        ["Entries", number(view.count())],
        ...isOne ? chainFacts(c, site) : [],
        ["Mode", mode],
        [
          isOne ? "Last full pass ended" : "Oldest full pass ended",
          passEndedAt ? time(passEndedAt) : "Not yet",
        ],
      ], "figures")}
    </section>
  `;
}

/** How many requests and held keys of each kind wait in the viewer's tenants. */
function countWaiting(c: Visit): Promise<[words: string, tone: string, count: number][]> {
  const { approvals, claims } = c.var.site.gov;
  const filter = { ...tenantFilter(c), limit: MAX_COUNT };
  const row = async (words: string, tone: string, count: Promise<number>) =>
    [words, tone, await count] as [string, string, number];
  const requests = (more: ApprovalFilter): Promise<number> =>
    approvals.count({ ...filter, ...more });
  return Promise.all([
    row("Calls waiting for approval", "waiting", requests({ needsApprovers: true })),
    row("Calls waiting for their user to confirm", "waiting", requests({ needsApprovers: false })),
    row("Calls approved but not run", "neutral", requests({ state: "approved" })),
    row(
      "Calls with an unknown outcome",
      "failed",
      claims.list(filter).then(({ length }) => length),
    ),
  ]);
}

/** The counts have no links, since Calls lacks what was pruned, and an inbox has only one person's share. */
async function needsAPerson(c: Visit): Promise<Html | string> {
  const { site, view, viewer, base } = c.var;
  if (!site.hasInbox) return "";
  const rows = site.monitor.isReadOnly ? undefined : await countWaiting(c).catch(ifEncrypted);
  const items = (rows ?? []).filter(([, , count]) => count).map(([words, tone, count]) => {
    const figure = `${number(count)}${count === MAX_COUNT ? "+" : ""}`;
    return html`<li class="callout row spread ${tone}">${words}<strong>${figure}</strong></li>`;
  });
  const nothing = rows
    ? "Nothing needs an approver."
    : "The inbox cannot be read without the app's HMAC key.";
  return html`
    <section id="people" class="card">
      <div class="row spread">
        <h2>Needs a person${view.sites.length === view.visible.length ? "" : ", in all chains"}</h2>
        ${can(viewer, "approver") ? html`<a href="${base}/approvals">Open the inbox</a>` : ""}
      </div>
      ${items.length ? html`<ul>${items}</ul>` : html`<p class="soft">${nothing}</p>`}
    </section>
  `;
}

/** The state of the chains, the calls over time, and what waits for a person. */
export async function overviewPage(c: Visit): Promise<Response> {
  const { site, view } = c.var;
  const tally = view.tally();
  const broken = view.inState("broken");
  const body = view.state === "empty" ? firstSteps(site.name) : html`
    ${stateCard(c)} ${broken.length === 1 ? nextSteps(c, broken[0]) : ""}
    ${view.isBehind ? html`<p class="soft">The counts below are still being added up.</p>` : ""}
    ${await findingsCard(c)} ${chart(c, tally)}
    <div class="columns">${await needsAPerson(c)} ${ranking(c, tally, "busiest")} ${ranking(
      c,
      tally,
      "refused",
    )}</div>
  `;
  return await page(c, "Overview", html`${replacement(c)}${await offNotice(c)}${body}`);
}
