// The two lists: calls, each with its final result, and the raw entries.
import { html } from "hono/html";
import type { Meta } from "../meta.ts";
import type { Check, Checked } from "../reader.ts";
import { type Filter, parseCount } from "../search/filter.ts";
import { readPositions, searchMeta, withoutPayloads } from "../search/search.ts";
import type { Visit } from "../site.ts";
import { filterForm, listCard, listQuery, PAGE_SIZE, readFilter } from "./filters.ts";
import { page } from "./layout.ts";
import { otherChains } from "./chains.ts";
import { firstSteps } from "./notices.ts";
import {
  badge,
  checkMark,
  entriesUrl,
  filterLink,
  type Html,
  marks,
  resultBadge,
  text,
  time,
  worst,
} from "./parts.ts";

const headings = (
  fifth: string,
): string[] => ["Seq", "Time (UTC)", "Actor", "Tool", fifth, "Scope or refusal"];

function why(
  { requestedScopes: [scope, ...others], unreadable }: Meta,
  { code, gate, decision }: Meta,
): Html | string {
  if (unreadable) return html`This entry ${unreadable}.`;
  if (code && decision !== "defer") {
    return html`${code} ${gate ? html`<span class="soft">at ${text(gate, 20)}</span>` : ""}`;
  }
  if (scope === undefined) return "";
  return html`<span class="soft">${text(scope, 48)}${
    others.length ? ` +${others.length}` : ""
  }</span>`;
}

/** One row. `last` is the entry that says how it ended. */
function row(c: Visit, meta: Meta, last: Meta, result: Html, check: Check): Html {
  const { path } = c.req;
  const actor = meta.erased === undefined
    ? filterLink(c, "actor", meta.actorId, path)
    : html`<em>Erased</em>`;
  return html`
    <tr data-check="${check}">
      <td
        class="seq"><a href="${c.var.base}${path}/${meta.seq}" aria-label="Open ${meta.seq}">${meta
          .seq}</a></td>
      <td class="when soft">${time(meta.ts)}</td>
      <td class="actor">${actor} <span class="soft">${text(meta.tenantId, 60)}</span></td>
      <td class="tool">${filterLink(c, "tool", meta.tool, path)}</td>
      <td class="outcome">${check === "failed" ? "" : result} ${checkMark(check)} ${marks(
        meta,
        last,
      )}</td>
      <td class="why mono">${why(meta, last)}</td>
    </tr>
  `;
}

async function entryList(c: Visit, filter: Filter): Promise<Html> {
  const before = parseCount("before", c.req.query("before"));
  const { items, next } = await searchMeta(c.var.site, filter, { before, limit: PAGE_SIZE });
  const rows = items.map(({ meta, check }) => row(c, meta, meta, badge(meta), check));
  return listCard(c, "entries", { headings: headings("Outcome"), rows, next, cursor: "before" });
}

/** Where a conversation first took in untrusted text. That need not be a call. */
async function exposure(c: Visit, { terms, tenantId }: Filter): Promise<Html | string> {
  const filter: Filter = {
    terms: [...terms.filter(([field]) => field === "conversation"), ["containment", "exposed"]],
    tenantId,
  };
  const { items: [first] } = await searchMeta(c.var.site, filter, { after: -1, limit: 1 });
  if (!first) return "";
  const { seq, tool } = first.meta;
  const source = tool === "damper.input" ? "a message" : text(tool);
  return html`
    <p
      class="callout failed">This conversation first took in untrusted text from ${source}, at <a href="${c
        .var.base}/entries/${seq}">entry ${seq}</a>.</p>
  `;
}

async function callList(c: Visit, filter: Filter): Promise<Html> {
  const { site } = c.var;
  const { index, current: { count } } = site.monitor;
  // A conversation reads from its start.
  const cursor = c.req.query("conversation") ? "after" : "before";
  const at = parseCount(cursor, c.req.query(cursor));
  const paging = { ...cursor === "after" ? { after: at ?? -1 } : { before: at }, limit: PAGE_SIZE };
  const { items, next } = await searchMeta(
    site,
    { ...filter, calls: filter.calls ?? "all" },
    paging,
  );
  const calls = items.map(({ meta }) => index.call(meta.seq)!);
  const later = calls.flatMap(({ last }, i) => last === items[i].meta.seq ? [] : [last]);
  const lasts = await readPositions<Checked>(site, later, true, withoutPayloads);
  const rows = items.map((first, i) => {
    const last = lasts.get(calls[i].last) ?? first;
    return row(
      c,
      first.meta,
      last.meta,
      resultBadge(calls[i].result, last.meta),
      worst([first, last]),
    );
  });
  return html`
    ${index.count < count
      ? html`
        <p
          class="callout neutral">The log is still being read, so newer calls are missing here. Entries has them.</p>
      `
      : ""}
    ${cursor === "after" ? await exposure(c, filter) : ""}
    ${listCard(c, "calls", { headings: headings("Result"), rows, next, cursor })}
  `;
}

async function listPage(
  c: Visit,
  title: string,
  list: typeof callList,
  tools: Html | string,
): Promise<Response> {
  const { site } = c.var;
  const filter = readFilter(c);
  const isBad = typeof filter === "string";
  const others = otherChains(c);
  const results = isBad
    ? ""
    : site.monitor.current.state === "empty"
    ? others ? "" : firstSteps(site.name)
    : await list(c, filter);
  const body = html`
    <div class="row spread"><h1>${title}</h1>${tools}</div>
    ${filterForm(c, filter)}
    <div id="results" class="stack" data-live>${others}${results}</div>
  `;
  return await page(c, title, body, {
    status: isBad ? 400 : 200,
  });
}

/** Calls, newest first, or a conversation's in order. */
export function callsPage(c: Visit): Promise<Response> {
  return listPage(c, "Calls", callList, "");
}

/** The raw entries, newest first. */
export function entriesPage(c: Visit): Promise<Response> {
  const report = (format: string): Html =>
    html`<a class="button" href="${
      entriesUrl(c, { ...listQuery(c), format }, "/export")
    }">Report as ${format.toUpperCase()}</a>`;
  return listPage(
    c,
    "Entries",
    entryList,
    html`<div class="row">${report("csv")} ${report("jsonl")}</div>`,
  );
}
