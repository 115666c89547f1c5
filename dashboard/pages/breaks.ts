// What a break means, and what to do about it.
import { resolve } from "node:path";
import { html } from "hono/html";
import { databaseLocation } from "../../lib/admin.ts";
import type { Fault } from "../../lib/audit.ts";
import { isFile, isPostgres, isRemote } from "../../lib/runtime/kv.ts";
import { damperCommand, flag } from "../../lib/values/command_line.ts";
import { reasonFor } from "../entry_view.ts";
import type { Site, Visit } from "../site.ts";
import { baseOf } from "./chains.ts";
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
export function describeBreak(c: Visit, site: Site): Html {
  const { current: { fault, doubtFrom, count }, isUnlisted } = site.monitor;
  if (isUnlisted && !count) {
    return html`The chain is no longer in the database. It was archived or deleted.`;
  }
  const first = c.var.viewer.tenantId === undefined && doubtFrom! < count
    ? html`<a href="${baseOf(c, site)}/entries/${doubtFrom}">entry ${doubtFrom}</a>`
    : `entry ${doubtFrom}`;
  return html`${MEANINGS[fault!.kind](fault!.at)} Nothing from ${first} on can be trusted.`;
}

/** How to write a command for a site's log, and what else the command needs. */
function commandsFor({ log, gov }: Site): [write: (words: string) => string, needs?: Html] {
  const { chain, path } = log;
  if (chain === undefined) return [(words) => `damper ${words} ${flag("file", resolve(path!))}`];
  const kv = databaseLocation(gov) ?? "";
  if (kv && isFile(kv)) return [(words) => damperCommand(words, { kv: resolve(kv), chain })];
  if (!isRemote(kv)) {
    // DAMPER_KV may name another database, so the shell stops unless DATABASE is set.
    return [
      (words) => `damper ${words} --kv "\${DATABASE:?}" ${flag("chain", chain)}`,
      html`The dashboard was not told where its database is. Set <code>DATABASE</code> to its path or URL first.`,
    ];
  }
  const secret = isPostgres(kv) ? "PGPASSWORD" : "DAMPER_KV_ACCESS_TOKEN";
  return [
    (words) => damperCommand(words, { kv, chain }),
    html`These commands take the database's secret from <code>${secret}</code>.`,
  ];
}

/** A name for the chain that takes over from a broken one. */
function successorName({ var: { view } }: Visit, name: string): string {
  const [, stem, last = "1"] = /^(.*?)(?:-(\d))?$/.exec(name.replace(/~.*/, "").slice(0, 66))!;
  const isInUse = (next: string): boolean =>
    view.visible.some((site) => site.name === next && site.monitor.recoveredFrom !== name);
  let n = Number(last) + 1;
  while (isInUse(`${stem}-${n}`)) n++;
  return view.visible.find(({ monitor }) => monitor.recoveredFrom === name)?.name ?? `${stem}-${n}`;
}

function repairSteps(c: Visit, site: Site): Html {
  const [write, needs] = commandsFor(site);
  const next = successorName(c, site.name);
  const file = site.name.replace(/\.jsonl$/, "").replace(/\W+/g, "_");
  const command = (...words: string[]): Html =>
    html`<pre tabindex="0">${write(words.join(" "))}</pre>`;
  const move = site === c.var.home
    ? html`restart the app and this dashboard with <code>DAMPER_CHAIN=${next}</code>`
    : html`change the app's <code>chain</code> function to return <code>${next}</code> for this tenant`;
  const isRecovered = c.var.view.visible.some(({ name }) => name === next);
  const recovery = html`
    <li>${isRecovered
      ? html`The chain <code>${next}</code> has taken over from this one.`
      : html`Start a new chain, and then ${move}.${command("recover", flag("to", next))}`}</li>
    <li>Once the app writes to the new chain, move the broken chain to a file.${command(
      "recover",
      flag("to", next),
      flag("archive", `${file}-archive.jsonl`),
    )}</li>
    <li>Have an auditor of all tenants press “Verify all again”, which accepts that the chain is gone.</li>
  `;
  return html`
    ${needs ? html`<p>${needs}</p>` : ""}
    <ol class="steps">
      <li>Keep the evidence. Export the log, and copy the database too, because an export cannot show that the last entries were deleted.${command(
        "export",
        flag("out", `${file}-broken.jsonl`),
      )}</li>
      <li>Confirm the break, and find out who could write to the database. Add <code>--checkpoint</code> with a checkpoint's file to check the entries that it covers.${command(
        "verify",
      )}</li>
      ${site.log.chain === undefined ? html`<li>Restart the app with a new file.</li>` : recovery}
    </ol>
  `;
}

/** Whether calls go on, and the steps to take. Only an operator learns where the database is. */
export function nextSteps(c: Visit, site: Site): Html {
  const { current: { fault, count }, isUnlisted } = site.monitor;
  const calls = fault!.kind === "end" || fault!.at >= count - 1
    ? "The break is at the log's end, where Damper will not write. Calls are refused once a writer sees it."
    : fault!.kind === "history" || fault!.kind === "key"
    ? "A process that wrote to the earlier log refuses calls. A new one may go on writing to this one."
    : "Calls still run and are recorded, because only a break at the log's end stops them.";
  return html`
    <section id="repair" class="card">
      <h2>What to do</h2>
      <p>${isUnlisted
        ? "If the chain was removed on purpose, have an auditor of all tenants press “Verify all again”. That accepts the removal, and is recorded."
        : calls}</p>
      ${c.var.viewer.tenantId !== undefined
        ? html`<p>Tell an operator, whose overview has the steps to take.</p>`
        : isUnlisted
        ? ""
        : repairSteps(c, site)}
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
