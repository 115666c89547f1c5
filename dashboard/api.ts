import { visibleJson } from "../lib/values/visible.ts";
import { readViews, reasonFor } from "./entry_view.ts";
import { parseCount, parseFilter } from "./search/filter.ts";
import { find, formatCursor, parseCursor } from "./search/search.ts";
import type { Visit } from "./site.ts";

const MAX_LIMIT = 500;

function json(c: Visit, value: unknown): Response {
  return c.body(visibleJson(value), 200, { "content-type": "application/json; charset=utf-8" });
}

/**
 * `valid` is `null` while it is not known either way. It covers every chain of the view, as `state` and
 * `count` do. `brokenAt` and `reason` are of the first chain that fails, and the rest of the request's own.
 * Unlike on the overview, an operator's `count` includes pruned entries, and `chains` leaves out the default.
 */
export function apiStatus(c: Visit): Response {
  const { site, view, viewer: { tenantId } } = c.var;
  const { sites, census, census: { state, passEndedAt } } = view;
  const { checked, headHash, isKeyed, checkpoint } = site.monitor.current;
  const [{ monitor: { current: { fault } } }] = census.inState(state);
  return json(c, {
    state,
    valid: state === "broken" ? false : state === "verified" || null,
    ...sites.length > 1 && {
      chains: sites.length - Number(sites.includes(c.var.home)),
      brokenChains: view.inState("broken").map(({ name }) => name).sort(),
    },
    count: tenantId === undefined ? census.entries : view.count(),
    brokenAt: state === "broken" ? fault!.at : null,
    reason: fault ? reasonFor(c, fault) : null,
    keyed: isKeyed || census.keyed > 0,
    ...site.monitor.replaced && { replacedAt: new Date(site.monitor.replaced.at).toISOString() },
    lastFullPassAt: passEndedAt ? new Date(passEndedAt).toISOString() : null,
    ...tenantId === undefined && { checked, headHash, checkpointSize: checkpoint ?? null },
  });
}

/** A page of entries, and the `before` of the next. */
export async function apiEntries(c: Visit): Promise<Response> {
  const { site, view, viewer } = c.var;
  const query = c.req.query();
  const filter = parseFilter(query, viewer.tenantId);
  const limit = Math.max(1, Math.min(MAX_LIMIT, parseCount("limit", query.limit) ?? 50));
  const from = parseCursor("before", query.before, site);
  const { items, next } = find(view.sites, filter, { from, limit });
  const entries = await readViews(c, items, filter);
  return json(c, { entries, next: next ? formatCursor(next) : null });
}
