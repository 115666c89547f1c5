// What a break means, and what to do about it.
import { resolve } from "node:path";
import { html } from "hono/html";
import { databaseLocation } from "../../lib/admin.ts";
import type { Fault } from "../../lib/audit.ts";
import { isFile, isPostgres, isRemote } from "../../lib/runtime/kv.ts";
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
  const { fault, doubtFrom, count } = site.monitor.current;
  const first = c.var.viewer.tenantId === undefined && doubtFrom! < count
    ? html`<a href="${baseOf(c, site)}/entries/${doubtFrom}">entry ${doubtFrom}</a>`
    : `entry ${doubtFrom}`;
  return html`${MEANINGS[fault!.kind](fault!.at)} Nothing from ${first} on can be trusted.`;
}

/** A flag and its value, as a POSIX shell reads them. */
function flag(name: string, value: string): string {
  const word = /^[\w./:@-]+$/.test(value) ? value : `'${value.replaceAll("'", `'\\''`)}'`;
  return `--${name}${value.startsWith("-") ? "=" : " "}${word}`;
}

/** The flags that name a site's log to a command, and what else the command needs. They never hold a password. */
function sourceFlags({ log, gov }: Site): [flags: string, needs?: Html] {
  if (log.chain === undefined) return [flag("file", resolve(log.path!))];
  const [location = "", chain] = [databaseLocation(gov), flag("chain", log.chain)];
  if (location && isFile(location)) return [`${flag("kv", resolve(location))} ${chain}`];
  const url = isRemote(location) && URL.parse(location);
  if (!url) {
    // Unless it is set, the shell stops, and no command falls back on the default database.
    return [
      `--kv "\${DATABASE:?}" ${chain}`,
      html`The dashboard was not told where its database is. Set <code>DATABASE</code> to its path or URL first.`,
    ];
  }
  url.password = "";
  for (const name of [...url.searchParams.keys()]) {
    if (/password|token|secret/i.test(name)) url.searchParams.delete(name);
  }
  const secret = isPostgres(location) ? "PGPASSWORD" : "DAMPER_KV_ACCESS_TOKEN";
  return [
    `${flag("kv", url.href)} ${chain}`,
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
  const [source, needs] = sourceFlags(site);
  const next = successorName(c, site.name);
  const file = site.name.replace(/\.jsonl$/, "").replace(/\W+/g, "_");
  const command = (name: string, ...flags: string[]): Html =>
    html`<pre tabindex="0">${["damper", name, source, ...flags].join(" ")}</pre>`;
  const move = site === c.var.home
    ? html`restart the app and this dashboard with <code>DAMPER_CHAIN=${next}</code>`
    : html`have the app's <code>chain</code> function give <code>${next}</code>`;
  const isRecovered = c.var.view.visible.some(({ name }) => name === next);
  const recovery = html`
    <li>${isRecovered
      ? html`The chain <code>${next}</code> has taken over from this one.`
      : html`Start a new chain, and then ${move}.${command("recover", flag("to", next))}`}</li>
    <li>Once the app has moved, take the broken chain out of the database.${command(
      "recover",
      flag("to", next),
      flag("archive", `${file}-archive.jsonl`),
    )}</li>
  `;
  return html`
    ${needs ? html`<p>${needs}</p>` : ""}
    <ol class="steps">
      <li>Keep the evidence. Export the log, and copy the database too, since only that can show a cut tail.${command(
        "export",
        flag("out", `${file}-broken.jsonl`),
      )}</li>
      <li>Find out who could write to it. If you add <code>--checkpoint</code> and a checkpoint's file, this also shows whether the entries under it are whole.${command(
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
    : "Calls still go on, and are recorded. A break this far back does not stop writers.";
  return html`
    <section id="repair" class="card">
      <h2>What to do</h2>
      <p>${isUnlisted
        ? "The chain was taken out of the database. If that was meant, an auditor of all tenants accepts it with “Verify all again”, on the record."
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
