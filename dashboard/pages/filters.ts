// What the list of calls and the list of entries share: their filters, and their paging.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import { RESULTS, VERDICTS } from "../meta.ts";
import { type Filter, normalize, parseFilter } from "../search/filter.ts";
import type { Visit } from "../site.ts";
import { entriesUrl, type Html, text } from "./parts.ts";

export const PAGE_SIZE = 50;

/** Each filter's name, its label, and its input's type or its choices. */
type Control = [name: string, label: string, kind?: string | readonly string[]];

const WHO: Control[] = [["actor", "Actor"], ["tenant", "Tenant"], ["tool", "Tool"]];
const ENDINGS: Record<string, Control[]> = {
  "/calls": [["result", "Result", RESULTS]],
  "/entries": [
    ["decision", "Decision", ["allow", "deny", "defer"]],
    ["outcome", "Outcome", ["success", "executing", "replayed", "pending", "denied", "error"]],
  ],
};
const MORE: Control[] = [
  ["from", "From (UTC)", "datetime-local"],
  ["to", "Before (UTC)", "datetime-local"],
  ["conversation", "Conversation"],
  ["requestId", "Request id"],
  ["idempotencyKey", "Idempotency key"],
  ["scope", "Scope"],
  ["call", "Call id or approval ref"],
  ["containment", "Containment", ["held", "would_hold", "exposed"]],
  ["observed", "An observed gate said", VERDICTS],
];

/** The URL's filters, without its place in the list. */
export function listQuery(c: Visit): Record<string, string> {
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

function control(query: Record<string, string>, [name, label, kind = "text"]: Control): Html {
  const value = normalize(query[name] ?? "");
  if (typeof kind === "string") {
    // A browser would drop a time in any other form, and with it the filter.
    const type = kind !== "text" && !/^(?:.{10}T\d\d:\d\d)?$/.test(value) ? "text" : kind;
    return html`<label>${label} <input name="${name}" type="${type}" value="${value}"></label>`;
  }
  const options = [...new Set([...kind, value])].filter(Boolean).map((choice) =>
    html`<option ${choice === value ? "selected" : ""}>${choice}</option>`
  );
  return html`<label>${label} <select name="${name}"><option value="">Any</option>${options}</select></label>`;
}

/** The form, which has a field for every filter that is set. */
export function filterForm(c: Visit, filter: Filter | string): Html {
  const [query, { path }] = [listQuery(c), c.req];
  const endings = Object.values(ENDINGS).flat().filter((one) =>
    ENDINGS[path].includes(one) || query[one[0]]
  );
  const main = [
    ...WHO.filter(([name]) =>
      name !== "tenant" || c.var.viewer.tenantId === undefined || query.tenant
    ),
    ...endings,
  ];
  return html`
    <form class="card" method="get" action="${c.var.base}${path}" aria-label="Filters">
      <div class="fields">
        ${main.map((item) => control(query, item))}
        <div class="row"><button class="primary">Filter</button><a class="button" href="${c.var
          .base}${path}">Clear</a></div>
      </div>
      <details ${MORE.some(([name]) => query[name]) ? "open" : ""}>
        <summary>More filters</summary>
        <div class="fields wide">${MORE.map((item) => control(query, item))}</div>
      </details>
      ${typeof filter === "string"
        ? html`<p class="callout waiting" role="alert">${text(filter, 600)}</p>`
        : ""}
    </form>
  `;
}

/** A page of a list, with the way to the next. `cursor` is the name of its place in the URL. */
export function listCard(
  c: Visit,
  noun: string,
  { headings, rows, next, cursor }: {
    headings: string[];
    rows: Html[];
    next?: number;
    cursor: "before" | "after";
  },
): Html {
  const url = (more = {}): string => entriesUrl(c, { ...listQuery(c), ...more }, c.req.path);
  const [first, further] = cursor === "before" ? ["newest", "Older"] : ["oldest", "Later"];
  const nothing = next
    ? `Nothing matches in this stretch. There may be more ${noun} further on.`
    : `No ${noun} match. A filter must match a whole value, and case matters.`;
  const table = html`
    <table>
      <thead>
        <tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr>
      </thead>
      <tbody>${rows}</tbody>
    </table>
  `;
  return html`
    <section class="card table" aria-label="The ${noun}">
      ${rows.length ? table : html`<p class="soft">${nothing}</p>`}
      <div class="row spread">
        <span class="soft">${c.req.query(cursor)
          ? html`<a href="${url()}">Back to the ${first}</a>`
          : `The ${first} first`}</span>
        ${next
          ? html`<a class="button" rel="next" href="${
            url({ [cursor]: `${next}` })
          }">${further} ${noun}</a>`
          : ""}
      </div>
    </section>
  `;
}
