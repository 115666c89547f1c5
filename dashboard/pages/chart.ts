import { html } from "hono/html";
import { type Result, RESULTS } from "../meta.ts";
import {
  addCounts,
  type Counts,
  HOUR_MS,
  noCounts,
  OTHER_TOOLS,
  sumCounts,
  type Tally,
} from "../search/tally.ts";
import type { Visit } from "../site.ts";
import { entriesUrl, type Html, number, plural, RESULT_WORDS, text, toolName } from "./parts.ts";

const TOP = 5;
/** The results that are named only where some call has them. */
const RARE = ["running", "unknown"];

const named = (counts: Counts): Result[] =>
  RESULTS.filter((result) => counts[result] || !RARE.includes(result));

/** The last 48 hours that end with a call, or the last 30 days if the log goes back further. */
function toColumns({ hours }: Tally): { step: number; first: number; columns: Counts[] } {
  const sorted = Float64Array.from(hours.keys()).sort();
  const last = sorted.at(-1) ?? Math.floor(Date.now() / HOUR_MS);
  const [step, length] = last - (sorted[0] ?? last) < 48 ? [1, 48] : [24, 30];
  const first = Math.floor(last / step) - length + 1;
  const columns = Array.from({ length }, noCounts);
  for (const [hour, counts] of hours) {
    const column = columns[Math.floor(hour / step) - first];
    if (column) addCounts(column, counts);
  }
  return { step, first, columns };
}

/** Calls over time, stacked by how they ended. */
export function chart(c: Visit, tally: Tally): Html {
  const { step, first, columns } = toColumns(tally);
  const totals = columns.reduce(addCounts, noCounts());
  const peak = Math.max(1, ...columns.map(sumCounts));
  const unit = step === 1 ? "hour" : "day";
  const start = (i: number): string =>
    new Date((first + i) * step * HOUR_MS).toISOString().slice(0, 16);
  const label = (i: number): string =>
    step === 1 ? start(i).replace("T", " ") : start(i).slice(0, 10);
  const summary = (counts: Counts): string =>
    named(counts).map((result) => `${number(counts[result])} ${result}`).join(", ");

  const total = (result: keyof Counts): Html =>
    html`
      <a class="${result}" href="${entriesUrl(c, { result, from: start(0) }, "/calls")}">
        <span class="key">${RESULT_WORDS[result]}</span><span class="figure">${number(
          totals[result],
        )}</span>
      </a>
    `;
  const bars = columns.map((counts, i) => {
    let top = 100;
    const stack = RESULTS.filter((result) => counts[result]).map((result) => {
      const height = 100 * counts[result] / peak;
      return html`<rect class="${result}" x="${i + 0.14}" width="0.72" y="${
        (top -= height).toFixed(2)
      }" height="${height.toFixed(2)}" />`;
    });
    const name = `${label(i)}: ${summary(counts)}`;
    const url = entriesUrl(c, { from: start(i), to: start(i + 1) }, "/calls");
    return stack.length
      ? html`
        <a href="${url}"
          aria-label="${name}"><title>${name}</title><rect class="whole" x="${i}" width="1" height="100" />${stack}</a>
      `
      : "";
  });
  return html`
    <section id="calls" class="card">
      <div class="row spread">
        <h2>Calls</h2>
        <span class="soft">${plural(columns.length, unit)}, in UTC</span>
      </div>
      <div class="totals">
        ${named(totals).map(total)}
      </div>
      <div>
        <p class="axis">${number(peak)} ${step === 1 ? "an" : "a"} ${unit}</p>
        <svg class="chart" viewBox="0 0 ${columns
          .length} 100" preserveAspectRatio="none" role="group"
          aria-label="Calls by the ${unit}: ${summary(totals)}">
          <line x2="${columns.length}" y1="0.4" y2="0.4" /><line x2="${columns
            .length}" y1="50" y2="50" />
          ${bars}
        </svg>
        <p class="axis row spread"><span>${label(0)}</span><span>${label(
          columns.length - 1,
        )}</span></p>
      </div>
    </section>
  `;
}

/** The tools with the most calls of some kind. */
export function ranking(c: Visit, { tools }: Tally, kind: "busiest" | "refused"): Html {
  const top = [...tools].map(([tool, counts]) => ({
    tool,
    count: kind === "refused" ? counts.result.refused : counts.calls,
  }))
    .filter(({ count }) => count).sort((a, b) => b.count - a.count || (a.tool < b.tool ? -1 : 1))
    .slice(0, TOP);
  const link = (tool: string): Html =>
    html`<a href="${entriesUrl(c, { tool, result: kind === "refused" ? kind : "" }, "/calls")}">${
      toolName(tool, 60)
    }</a>`;
  const items = top.map(({ tool, count }) =>
    html`
      <li class="${kind === "refused" ? "refused" : "neutral"}">
        <div class="row spread">
          ${tool === OTHER_TOOLS ? text(tool) : link(tool)}
          <span>${number(count)}</span>
        </div>
        <svg class="meter" aria-hidden="true">
          <rect height="5" rx="2.5" width="${(100 * count / top[0].count).toFixed(1)}%" />
        </svg>
      </li>
    `
  );
  return html`
    <section class="card">
      <h2>${kind === "refused" ? "Most refused tools" : "Busiest tools"}</h2>
      ${items.length ? html`<ol>${items}</ol>` : html`<p class="soft">None so far.</p>`}
    </section>
  `;
}
