// What the list of calls and the list of entries share: their search box, their filters and their paging.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import { type Filter, parseFilter } from "../search/filter.ts";
import { formatCursor, type Results } from "../search/search.ts";
import { normalize } from "../search/summary.ts";
import type { Visit } from "../site.ts";
import { entriesUrl, type Html, plural, RESULT_WORDS, text } from "./parts.ts";

export const PAGE_SIZE = 50;
const DAY_MS = 86_400_000;

type Query = Record<string, string>;

/** Each filter's label, and its input's type or the words for its choices, by its name in a URL. */
const CONTROLS: Record<string, [label: string, kind?: string | Query]> = {
  result: ["Result", RESULT_WORDS],
  tool: ["Tool"],
  actor: ["Actor"],
  tenant: ["Tenant"],
  from: ["From (UTC)", "datetime-local"],
  to: ["Before (UTC)", "datetime-local"],
  conversation: ["Conversation"],
  requestId: ["Request id"],
  idempotencyKey: ["Idempotency key"],
  scope: ["Scope"],
  call: ["Call id or approval ref"],
  containment: ["Containment", {
    held: "Held",
    would_hold: "Would be held",
    exposed: "First untrusted text",
  }],
  observed: ["An observed gate", {
    deny: "Would refuse",
    ask: "Would ask",
    error: "Threw",
    timeout: "Timed out",
    allow: "Would allow",
  }],
  decision: ["Decision", { allow: "Allowed", deny: "Refused", defer: "Sent for approval" }],
  outcome: ["Outcome", {
    success: "Completed",
    executing: "Intent",
    replayed: "Replayed",
    pending: "Sent for approval",
    denied: "Refused",
    error: "Failed",
  }],
  chain: ["Chain"],
};

/** The URL's filters, without its place in the list. */
export function listQuery(c: Visit): Query {
  const { before: _before, after: _after, ...query } = c.req.query();
  return query;
}

/** The URL's filter, or why there is none. */
export function readFilter(c: Visit): Filter | string {
  try {
    return parseFilter(listQuery(c), c.var.viewer.tenantId);
  } catch (error) {
    if (error instanceof HTTPException) return error.message;
    throw error;
  }
}

/** The present list with some filters changed. An empty value removes one. */
function listUrl(c: Visit, changes: Query = {}): string {
  return entriesUrl(c, { ...listQuery(c), ...changes }, c.req.path);
}

function wordFor(name: string, value: string): string {
  const [, kind] = CONTROLS[name] ?? [];
  if (kind === "datetime-local") return value.replace(/T00:00$/, "").replace("T", " ");
  return typeof kind === "object" && Object.hasOwn(kind, value) ? kind[value] : value;
}

function control(query: Query, name: string): Html {
  const [label, kind = "text"] = CONTROLS[name];
  const value = normalize(query[name] ?? "");
  if (typeof kind === "string") {
    // A browser would drop a time in any other form, and with it the filter.
    const type = kind !== "text" && !/^(?:.{10}T\d\d:\d\d)?$/.test(value) ? "text" : kind;
    return html`<label>${label} <input name="${name}" type="${type}" value="${value}"></label>`;
  }
  const options = [...new Set([...Object.keys(kind), value])].filter(Boolean).map((choice) =>
    html`<option value="${choice}" ${choice === value ? "selected" : ""}>${
      wordFor(name, choice)
    }</option>`
  );
  return html`<label>${label} <select name="${name}"><option value="">Any</option>${options}</select></label>`;
}

/** Carries the filters that a form has no field for. */
function hidden(query: Query, names: string[]): Html[] {
  return names.filter((name) => query[name]).map((name) =>
    html`<input type="hidden" name="${name}" value="${normalize(query[name])}">`
  );
}

/** One chip for each filter that is set. A click removes it. */
function chips(c: Visit): Html | string {
  const { root, chain } = c.env;
  const query = listQuery(c);
  const chip = (label: string, value: string, url: string): Html =>
    html`
      <a class="chip set" href="${url}"
        title="Remove this filter">${label} <strong>${text(
          value,
          80,
        )}</strong> <span aria-hidden="true">×</span></a>
    `;
  const set = ["q", ...Object.keys(CONTROLS)].filter((name) => query[name]?.trim()).map((name) =>
    chip(CONTROLS[name]?.[0] ?? "Search", wordFor(name, query[name]), listUrl(c, { [name]: "" }))
  );
  if (chain) set.unshift(chip("Chain", chain, root + listUrl(c).slice(c.var.base.length)));
  if (!set.length) return "";
  return html`
    <div id="chips"
      class="chips">${set}<a class="chip plain" href="${root}${c.req.path}">Clear all</a></div>
  `;
}

function presets(c: Visit): Html[] {
  const query = listQuery(c);
  const day = (ago: number): string =>
    `${new Date(Date.now() - ago * DAY_MS).toISOString().slice(0, 10)}T00:00`;
  const results = c.req.path === "/calls" ? ["refused", "failed", "waiting"] : [];
  const all: [label: string, Query][] = [
    ["Today", { from: day(0), to: "" }],
    ["Yesterday", { from: day(1), to: day(0) }],
    ["Last 7 days", { from: day(6), to: "" }],
    ["Last 30 days", { from: day(29), to: "" }],
    ...results.map((result): [string, Query] => [wordFor("result", result), { result }]),
  ];
  return all.map(([label, changes]) => {
    const isSet = Object.entries(changes).every(([name, value]) => (query[name] ?? "") === value);
    return html`<a class="chip" href="${listUrl(c, changes)}" aria-current="${
      String(isSet)
    }">${label}</a>`;
  });
}

/** The search box, the chips, the presets and the form. On a phone the last two come after the rows. */
export function filterBar(c: Visit, filter: Filter | string): Html {
  const [query, { path }, { base, viewer, view }] = [listQuery(c), c.req, c.var];
  const unwanted = [
    ...path === "/calls" ? ["decision", "outcome"] : ["result"],
    viewer.tenantId !== undefined && "tenant",
    (view.visible.length < 2 || c.env.chain) && "chain",
  ];
  const names = Object.keys(CONTROLS);
  const isBad = typeof filter === "string";
  return html`
    <form id="find" class="row find" method="get" action="${base}${path}" role="search">
      <input name="q" type="search" value="${normalize(
        query.q ?? "",
      )}" aria-label="Search by any id"
        placeholder="Any id or scope">
      ${hidden(query, names)}
      <button>Search</button>
      <a class="button to-filters" href="#filters">Filters</a>
    </form>
    ${chips(c)}
    ${isBad ? html`<p class="callout waiting" role="alert">${text(filter, 600)}</p>` : ""}
    <div id="filters" class="filters">
      <div class="chips">${presets(c)}</div>
      <details ${isBad ? "open" : ""}>
        <summary>More filters</summary>
        <form class="card" method="get" action="${base}${path}" aria-label="Filters">
          <div class="fields wide">${names.filter((name) => query[name] || !unwanted.includes(name))
            .map((name) => control(query, name))}</div>
          ${hidden(query, ["q"])}
          <div class="row"><button class="primary">Filter</button></div>
        </form>
      </details>
    </div>
  `;
}

/** A page of a list, with its count and the way to the next. `cursor` is the name of its place in the URL. */
export function listCard(
  c: Visit,
  [one, many]: [one: string, many: string],
  headings: string[],
  { items, total, next }: Results<Html>,
  cursor: "before" | "after",
): Html {
  const [first, further] = cursor === "before" ? ["newest", "Older"] : ["oldest", "Later"];
  const table = html`
    <table class="list">
      <thead>
        <tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr>
      </thead>
      <tbody>${items}</tbody>
    </table>
  `;
  const isPaged = c.req.query(cursor);
  const paging = html`
    <div class="row spread">
      <span>${isPaged ? html`<a href="${listUrl(c)}">Back to the ${first}</a>` : ""}</span>
      ${next
        ? html`<a class="button" rel="next" href="${
          listUrl(c, { [cursor]: `${formatCursor(next)}` })
        }">${further} ${many}</a>`
        : ""}
    </div>
  `;
  return html`
    <section id="results" class="card table" aria-label="The ${many}">
      <p><strong id="total">${plural(total, one, many)}</strong><span class="soft">${total > 1
        ? `, the ${first} first`
        : total
        ? ""
        : ". A search or a filter must match a whole value, and case matters."}</span></p>
      ${items.length ? table : ""} ${next || isPaged ? paging : ""}
    </section>
  `;
}
