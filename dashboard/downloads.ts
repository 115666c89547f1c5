import { HTTPException } from "hono/http-exception";
import { publishRaw } from "../lib/adapters.ts";
import { isUpkeep, parseLine } from "../lib/admin.ts";
import { proveEntry } from "../lib/audit.ts";
import { visible, visibleJson } from "../lib/values/visible.ts";
import { readViews } from "./entry_view.ts";
import { findEntry } from "./pages/entry.ts";
import { parseFilter } from "./search/filter.ts";
import { type Cursor, find } from "./search/search.ts";
import type { Visit } from "./site.ts";

const COLUMNS =
  ("seq check ts tenantId actorId tool decision outcome callResult error gate requestedScopes conversation " +
    "requestId idempotencyKey callId approvalRef approver args result detail hash chain facts")
    .split(
      " ",
    );

/** For the access chain, which all chains share. */
const where = ({ var: { site, home } }: Visit): { chain: string } | undefined =>
  site === home ? undefined : { chain: site.name };

function download(
  c: Visit,
  name: string,
  type: string,
  parts: AsyncIterable<string> | string[],
): Response {
  const body = ReadableStream.from<string>(parts).pipeThrough(new TextEncoderStream());
  return c.body(body, 200, {
    "content-type": `${type}; charset=utf-8`,
    "content-disposition": `attachment; filename="${name}"`,
  });
}

/** What a spreadsheet would run as a formula, or turn into a number or a date and so change. */
const NOT_TEXT = [
  /^\s*[=+\-@＝＋－＠]/,
  /^\s*(?:true|false)\s*$/i,
  // Digits among signs, the names of months, AM, PM and exponents. A short whole number stays as it is.
  new RegExp(
    String
      .raw`^(?![1-9]\d{0,10}$)(?=\D*\d)(?:[\d\s.,:/()%+\-\p{Sc}]|(?<=\d)e|(?<![a-z])(?:[ap]m?|` +
      String.raw`(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})(?![a-z]))+$`,
    "iu",
  ),
];
/** A longer text is taken for no number or date, though it can be a formula. */
const LONGEST_VALUE = 400;
/** How many entries a report looks up in the index at once, and how many it reads at once. */
const [FOUND_AT_ONCE, READ_AT_ONCE] = [20_000, 200];

/** A cell that stays text. */
function cell(value: unknown): string {
  const text = typeof value === "string" ? visible(value) : visibleJson(value);
  const start = text.replace(/^\s+/, " ").slice(0, LONGEST_VALUE);
  const wouldChange = value !== 0 &&
    NOT_TEXT.some((pattern) => pattern.test(start));
  return `"${wouldChange ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

/** A report: every entry or call that the URL's filter finds, newest first, as this viewer may see it. */
export async function exportReport(c: Visit): Promise<Response> {
  const filter = parseFilter(c.req.query(), c.var.viewer.tenantId);
  const format = c.req.query("format") ?? "jsonl";
  if (format !== "jsonl" && format !== "csv") {
    throw new HTTPException(400, { message: '"format" is jsonl or csv.' });
  }
  const { site, view, viewer, revealed } = c.var;
  if (revealed || (site.wire === publishRaw && !site.monitor.isReadOnly)) {
    await site.access.record(viewer, "report", { format, ...where(c) });
  }
  const formatRow = (view: Record<string, unknown>): string =>
    format === "csv"
      ? `${COLUMNS.map((name) => cell(view[name])).join(",")}\r\n`
      : `${visibleJson(Object.assign({ report: "damper" }, view))}\n`;
  async function* lines(): AsyncGenerator<string> {
    // The byte order mark makes spreadsheets read it as UTF-8.
    if (format === "csv") yield `\ufeff${COLUMNS.join(",")}\r\n`;
    let from: Cursor | undefined;
    do {
      const { items, next } = find(view.sites, filter, { from, limit: FOUND_AT_ONCE });
      for (let i = 0; i < items.length; i += READ_AT_ONCE) {
        const views = await readViews(c, items.slice(i, i + READ_AT_ONCE), filter);
        yield views.map(formatRow).join("");
      }
      from = next;
    } while (from);
  }
  return download(
    c,
    `report.${format}`,
    format === "csv" ? "text/csv" : "application/jsonl",
    lines(),
  );
}

/** Throws unless a chain's first `count` entries are all one tenant's, or the operator's notes to it. */
async function requireOwnChain(
  { var: { site, home } }: Visit,
  tenantId: string,
  count: number,
): Promise<void> {
  const shared = new HTTPException(403, {
    message: "This log holds every tenant that shares it. Download an entry's proof instead.",
  });
  if (site === home) throw shared;
  for await (const page of site.log.rows(0, count, { cutLarge: true })) {
    for (const { header } of page.map(({ text }) => parseLine(text))) {
      if (header && ![tenantId, "*"].includes(header.tenantId) && !isUpkeep(header)) throw shared;
    }
  }
}

/** The stored lines, for `damper verify`. A tenant gets only a chain that is theirs alone. */
export async function exportLog(c: Visit): Promise<Response> {
  const { site, viewer } = c.var;
  const { tenantId } = viewer;
  const count = tenantId === undefined ? Infinity : site.monitor.current.count;
  if (tenantId !== undefined) await requireOwnChain(c, tenantId, count);
  await site.access.record(viewer, "export", where(c));
  async function* lines(): AsyncGenerator<string> {
    // A row that has no text stays a line, so that the copy is broken where the log is.
    for await (const page of site.log.rows(0, count)) {
      yield page.map(({ text }) => `${text ?? "null"}\n`).join("");
    }
  }
  return download(c, "audit.jsonl", "application/jsonl", lines());
}

/** An entry's proof, which holds the stored entry. */
export async function exportProof(c: Visit): Promise<Response> {
  const { site, viewer } = c.var;
  const { meta: { seq }, check } = await findEntry(c);
  if (check === "failed") {
    throw new HTTPException(409, { message: "This entry is broken, and has no proof." });
  }
  if (seq >= (site.monitor.current.checkpoint ?? 0)) {
    throw new HTTPException(409, { message: "No checkpoint covers this entry yet." });
  }
  const proof = await proveEntry(site.log, seq);
  await site.access.record(viewer, "proof", { seq, ...where(c) });
  return download(c, `entry-${seq}.tlog-proof`, "text/plain", [proof]);
}
