// The findings of `damper doctor`. They span all tenants, so only an operator sees them.
import { resolve } from "node:path";
import { html } from "hono/html";
import { databaseLocation, diagnose, type Finding, START } from "../../lib/admin.ts";
import { isFile } from "../../lib/runtime/kv.ts";
import { deadline } from "../../lib/runtime/time.ts";
import { visible } from "../../lib/values/visible.ts";
import type { Visit } from "../site.ts";
import { page } from "./layout.ts";
import { problemPage } from "./notices.ts";
import type { Html } from "./parts.ts";

/** The overview waits no longer for the findings. */
const WAIT_MS = 2000;
/** After a check that took longer than this, the overview reuses it for `REST` times as long. */
const SLOW_MS = 250;
const REST = 20;

const LEVELS: Record<Finding["level"], [label: string, tone: string]> = {
  unsafe: ["Unsafe", "refused"],
  unchecked: ["Not checked", "failed"],
  warning: ["Warning", "waiting"],
  note: ["Note", "neutral"],
};

/** Each governor's latest check. `restsUntil` is unset while it runs. */
const checks = new WeakMap<object, { findings: Promise<Finding[]>; restsUntil?: number }>();

/** A database file's path, which works from any folder. A URL is not shown. */
function databaseFile(gov: object): string | undefined {
  const location = databaseLocation(gov);
  return isFile(location) ? resolve(location) : undefined;
}

/** Joins a check that is under way. Breaks come from the dashboard's own verification. */
function check({ var: { home, view } }: Visit, mayBeOld: boolean): Promise<Finding[]> {
  const last = checks.get(home.gov);
  const startedAt = Date.now();
  if (last && (last.restsUntil === undefined || (mayBeOld && startedAt < last.restsUntil))) {
    return last.findings;
  }
  const faults = new Map(
    view.visible.map(({ log, monitor }) => [log.chain, monitor.current.fault]),
  );
  const findings = diagnose(home.gov, {
    kv: databaseFile(home.gov),
    // No monitor watches the access chain.
    faultOf: (log) =>
      log.chain && log.chain === home.access.log.chain
        ? log.check({ ...START })
        : faults.get(log.chain),
  });
  checks.set(home.gov, { findings });
  function end(): void {
    const took = Date.now() - startedAt;
    checks.set(home.gov, { findings, restsUntil: took > SLOW_MS ? Date.now() + REST * took : 0 });
  }
  findings.then(end, end);
  return findings;
}

/** A file that is viewed without its database has no state and no tools to check. */
function maySee({ var: { viewer, home, view } }: Visit): boolean {
  return viewer.tenantId === undefined && view.sites.length === view.visible.length &&
    home.hasInbox;
}

function headline({ level, message }: Finding): Html {
  const [label, tone] = LEVELS[level];
  return html`<p><span class="badge ${tone}">${label}</span> ${visible(message)}</p>`;
}

/** The overview's card of what needs fixing, if anything does. */
export async function findingsCard(c: Visit): Promise<Html | string> {
  if (!maySee(c)) return "";
  const findings = await deadline(check(c, true), WAIT_MS).catch(() => undefined);
  // The overview says these in its own words.
  const shown = findings?.filter(({ id, level }) =>
    level !== "note" && !["no_entries", "broken_chain", "needs_hmac_key"].includes(id)
  );
  if (shown?.length === 0) return "";
  return html`
    <section id="findings" class="card">
      <h2>Findings</h2>
      ${shown?.map(headline) ?? html`<p class="soft">The check has not finished.</p>`}
      <p><a href="${c.var.base}/findings">See how to fix each finding</a></p>
    </section>
  `;
}

/** Every finding, with the step that fixes it. */
export async function findingsPage(c: Visit): Promise<Response> {
  if (!maySee(c)) {
    return await problemPage(
      c,
      403,
      "Findings are for an operator, and cover all chains of an app.",
    );
  }
  const findings = await check(c, false);
  const cards = findings.map(({ step, commands, ...finding }) =>
    html`
      <section class="card">
        ${headline(finding)} ${step ? html`<p>${visible(step)}</p>` : ""} ${commands?.length
          ? html`<pre tabindex="0">${commands.map(visible).join("\n")}</pre>`
          : ""}
      </section>
    `
  );
  const summary = c.var.view.inState("verifying").length
    ? "The audit log is still being verified, so a break may yet be found."
    : findings.every(({ level }) => level === "note")
    ? "Nothing needs fixing."
    : databaseFile(c.var.home.gov)
    ? ""
    : "To run a command, set DAMPER_KV to this dashboard's database.";
  return await page(
    c,
    "Findings",
    html`
      <div class="stack">
        <h1>Findings</h1>
        <p class="soft">This is what <code>damper doctor</code> checks. ${summary}</p>
        ${cards}
      </div>
    `,
    { updatesFrom: false },
  );
}
