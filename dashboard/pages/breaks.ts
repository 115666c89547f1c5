// What a break means, and what to do about it.
import { html } from "hono/html";
import type { Fault } from "../../lib/audit.ts";
import { reasonFor } from "../entry_view.ts";
import type { Visit } from "../site.ts";
import { type Html, plural, text, time } from "./parts.ts";

const MEANINGS: Record<Fault["kind"], (at: number) => string> = {
  content: (at) => `Entry ${at} was changed or damaged after it was written.`,
  link: (at) =>
    at
      ? `Entry ${at} does not follow entry ${at - 1}. Either may be the one that was changed.`
      : "The first entry does not start a chain.",
  position: (at) => `Entry ${at} is missing, or another is in its place.`,
  key: () =>
    "The entries are not under the key that they should have. They may have been rewritten.",
  end: () =>
    "The log does not end where it should. Its last entries were cut off, changed or added by hand.",
  history: () =>
    "This is not the log that was verified before. It was replaced, rewritten or rolled back.",
};

/** The break in plain words, and what it puts in doubt. */
export function describeBreak(c: Visit): Html {
  const { base, site, viewer } = c.var;
  const { fault, doubtFrom, count } = site.monitor.current;
  const first = viewer.tenantId === undefined && doubtFrom! < count
    ? html`<a href="${base}/entries/${doubtFrom}">entry ${doubtFrom}</a>`
    : `entry ${doubtFrom}`;
  return html`<p>${MEANINGS[fault!.kind](fault!.at)} Nothing from ${first} on can be trusted.</p>`;
}

/** Whether calls go on, and the steps to take. */
export function nextSteps(c: Visit): Html {
  const { site: { monitor, log } } = c.var;
  const { fault, count } = monitor.current;
  const chain = log.chain === undefined ? "" : ` --chain ${log.chain}`;
  const calls = fault!.kind === "end" || fault!.at >= count - 1
    ? "The break is at the log's end, where Damper will not write. Calls are refused once a writer sees it."
    : fault!.kind === "history" || fault!.kind === "key"
    ? "A process that wrote to the earlier log refuses calls. A new one may go on writing to this one."
    : "Calls still go on, and are recorded. A break this far back does not stop writers.";
  return html`
    <section class="card">
      <h2>What to do</h2>
      <p>${calls}</p>
      <ol class="steps">
        <li>Keep the evidence: run <code>damper export${chain} --out broken.jsonl</code>, and copy the database. Only the copy can show a cut tail.</li>
        <li>Find out who could write to it. <code>damper verify${chain} --checkpoint FILE</code> shows whether the entries under a checkpoint are whole.</li>
        <li>${log.chain === undefined
          ? "Restart the app with a new file."
          : c.var.site !== c.var.home
          ? html`Run <code>damper recover${chain} --to NEW</code>, and have the app's <code>chain</code> function give the new name.`
          : html`Run <code>damper recover${chain} --to NEW</code>, and restart the app and this dashboard with <code>DAMPER_CHAIN=NEW</code>.`}</li>
        ${chain &&
          html`<li>Once the app has moved, run that again with <code>--archive FILE</code> to take this chain out of the database.</li>`}
      </ol>
      <p class="soft">The verifier's words: ${text(reasonFor(c, fault!))}.</p>
    </section>
  `;
}

/** Says that the database is not the file that the dashboard started with. */
export function replacement({ var: { site: { monitor }, viewer } }: Visit): Html | string {
  const { replaced, current } = monitor;
  if (!replaced) return "";
  const { count, hash } = replaced.seen;
  return html`
    <p class="callout waiting">
      <strong>The database was found replaced</strong> at ${time(replaced.at)} UTC.
      ${viewer.tenantId === undefined
        ? html`The earlier one had ${plural(count, "entry", "entries")}, and the head ${
          text(hash, 12)
        }.`
        : ""}
      ${current.fault?.kind === "history"
        ? "If that was meant, an auditor of all tenants accepts it with “Verify all again”, on the record."
        : ""}
    </p>
  `;
}
