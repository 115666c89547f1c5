// The two lists: calls, each with its final result, and the raw entries.
import { html } from "hono/html";
import { describeFacts } from "../explanations.ts";
import type { Meta } from "../meta.ts";
import type { Check, Checked } from "../reader.ts";
import type { Filter } from "../search/filter.ts";
import {
  find,
  lastOf,
  parseCursor,
  readPositions,
  search,
  withoutPayloads,
} from "../search/search.ts";
import type { Visit } from "../site.ts";
import { baseOf } from "./chains.ts";
import { filterBar, listCard, listQuery, PAGE_SIZE, readFilter } from "./filters.ts";
import { page } from "./layout.ts";
import { firstSteps } from "./notices.ts";
import {
  badge,
  checkMark,
  entriesUrl,
  type Html,
  marks,
  resultBadge,
  text,
  time,
  worst,
} from "./parts.ts";
import { describeEnding, waited } from "./timeline.ts";

const headings = (
  fifth: string,
): string[] => ["Seq", "Time (UTC)", "Actor and tenant", "Tool", fifth, "Details"];

function details(
  { requestedScopes: [scope, ...others], unreadable }: Meta,
  last: Meta,
): Html | string {
  if (unreadable) return html`This entry ${unreadable}.`;
  const ending = describeEnding(last);
  // The row's marks and its ending already say what the other facts do.
  const told = !last.action && !last.facts?.untrusted && describeFacts(last);
  const target = scope === undefined
    ? ""
    : html`<span class="soft mono">${text(scope, 48)}${
      others.length ? ` +${others.length}` : ""
    }</span>`;
  if (!told) return ending && target ? html`${ending} ${target}` : ending || target;
  return html`${ending}${ending ? "." : ""} <span class="soft sentence">${
    text(told, 200)
  }</span> ${target}`;
}

interface Row {
  first: Checked;
  /** The entry that says how it ended. */
  last: Meta;
  result: Html;
  check: Check;
  when?: number;
}

/** One row. All of it is a link to its page. */
function row(c: Visit, { first: { site, meta }, last, result, check, when }: Row): Html {
  const path = `${c.req.path}/${meta.seq}`;
  const actor = meta.erased === undefined ? text(meta.actorId) : html`<em>Erased</em>`;
  return html`
    <tr id="${site.name}${path}" data-check="${check}">
      <td
        class="seq"><a class="open" href="${baseOf(c, site)}${path}" aria-label="Open ${meta
          .seq}">${meta.seq}</a></td>
      <td class="when soft">${time(when || meta.ts)}</td>
      <td class="actor">${actor} <span class="soft">${text(meta.tenantId, 60)}</span></td>
      <td class="tool">${text(meta.tool)}</td>
      <td class="outcome">${check === "failed" ? "" : result} ${checkMark(check)} ${marks(
        meta,
        last,
      )}</td>
      <td class="why">${details(meta, check === "failed" ? meta : last)}</td>
    </tr>
  `;
}

async function entryList(c: Visit, filter: Filter): Promise<Html> {
  const { site, view } = c.var;
  const paging = { from: parseCursor("before", c.req.query("before"), site), limit: PAGE_SIZE };
  const found = await search(view.sites, filter, paging, withoutPayloads, true);
  const items = found.items.map((first) =>
    row(c, { first, last: first.meta, result: badge(first.meta), check: first.check })
  );
  return listCard(c, ["entry", "entries"], headings("Outcome"), { ...found, items }, "before");
}

/** Where a conversation first took in untrusted text. That need not be a call. */
async function exposure(c: Visit, { terms, tenantId }: Filter): Promise<Html | string> {
  const filter: Filter = {
    terms: [...terms.filter(([field]) => field === "conversation"), ["containment", "exposed"]],
    tenantId,
  };
  const paging = { isOldestFirst: true, limit: 1 };
  const { items: [first] } = await search(c.var.view.sites, filter, paging, withoutPayloads, true);
  if (!first) return "";
  const { seq, tool } = first.meta;
  const source = tool === "damper.input" ? "a message" : text(tool);
  return html`
    <p
      class="callout failed">This conversation first took in untrusted text from ${source}, at <a href="${baseOf(
        c,
        first.site,
      )}/entries/${seq}">entry ${seq}</a>.</p>
  `;
}

async function callList(c: Visit, filter: Filter): Promise<Html> {
  const { site, view } = c.var;
  // A conversation reads from its start.
  const isOldestFirst = !!c.req.query("conversation");
  const cursor = isOldestFirst ? "after" : "before";
  const from = parseCursor(cursor, c.req.query(cursor), site);
  const found = find(view.sites, { ...filter, calls: true }, {
    from,
    isOldestFirst,
    limit: PAGE_SIZE,
  });
  const calls = found.items.map(({ site, seq }) => site.monitor.index.call(seq)!);
  const ends = found.items.flatMap((
    first,
    i,
  ) => [first, lastOf(calls[i], first.site, view.visible)]);
  const read = await readPositions(ends, filter.tenantId, withoutPayloads, true);
  const items = calls.flatMap((call, i) => {
    const [first, last = first] = [read[2 * i], read[2 * i + 1]];
    if (!first || !last) return [];
    const result = html`${resultBadge(call.result, last.meta)} ${waited(first.meta, call)}`;
    return [
      row(c, { first, last: last.meta, result, check: worst([first, last]), when: call.time }),
    ];
  });
  return html`
    ${isOldestFirst ? await exposure(c, filter) : ""}
    ${listCard(c, ["call", "calls"], headings("Result"), { ...found, items }, cursor)}
  `;
}

/** `always` is what its reports add to the URL's filters. */
async function listPage(
  c: Visit,
  title: string,
  list: typeof callList,
  always: Record<string, string> = {},
): Promise<Response> {
  const { site, view } = c.var;
  if (view.state === "empty") return await page(c, title, firstSteps(site.name));
  const filter = readFilter(c);
  const isBad = typeof filter === "string";
  const report = (format: string): Html =>
    html`<a class="button" href="${
      entriesUrl(c, { ...listQuery(c), ...always, format }, "/export")
    }">Export ${format.toUpperCase()}</a>`;
  const body = html`
    <div class="row spread">
      <h1>${title}</h1>
      <div class="row">${report("csv")} ${report("jsonl")}</div>
    </div>
    ${filterBar(c, filter)}
    ${view.isBehind
      ? html`<p class="callout neutral">The log is still being read, so its newest entries are missing here.</p>`
      : ""}
    ${isBad ? "" : await list(c, filter)}
  `;
  return await page(c, title, body, { status: isBad ? 400 : 200 });
}

/** Calls, newest first, or a conversation's in order. */
export function callsPage(c: Visit): Promise<Response> {
  return listPage(c, "Calls", callList, { result: c.req.query("result") || "all" });
}

/** The raw entries, newest first. */
export function entriesPage(c: Visit): Promise<Response> {
  return listPage(c, "Entries", entryList);
}
