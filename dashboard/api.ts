import { visibleJson } from "../lib/values/visible.ts";
import { reasonFor, searchViews } from "./entry_view.ts";
import { parseCount, parseFilter } from "./search/filter.ts";
import type { Visit } from "./site.ts";

const MAX_LIMIT = 500;

function json(c: Visit, value: unknown): Response {
  return c.body(visibleJson(value), 200, { "content-type": "application/json; charset=utf-8" });
}

/** `valid` is `null` while it is not known either way. For an operator it covers every tenant's chain. */
export function apiStatus(c: Visit): Response {
  const { site, home, survey, viewer: { tenantId } } = c.var;
  const { state, count, checked, headHash, fault, isKeyed, passEndedAt, checkpoint } =
    site.monitor.current;
  const others = site === home && tenantId === undefined ? [...survey.chains.values()] : [];
  const states = [state, ...others.map((chain) => chain.state)].filter((one) => one !== "empty");
  const isVerified = states.length > 0 && states.every((one) => one === "verified");
  const isBroken = states.includes("broken");
  return json(c, {
    state: isBroken ? "broken" : state,
    valid: isBroken ? false : isVerified || null,
    ...others.length > 0 && {
      chains: others.length,
      brokenChains: others.filter((chain) => chain.state === "broken").map(({ name }) => name),
    },
    count: tenantId === undefined ? count : site.monitor.index.tally(tenantId).entries,
    brokenAt: state === "broken" ? fault!.at : null,
    reason: fault ? reasonFor(c, fault) : null,
    keyed: isKeyed,
    ...site.monitor.replaced && { replacedAt: new Date(site.monitor.replaced.at).toISOString() },
    lastFullPassAt: passEndedAt ? new Date(passEndedAt).toISOString() : null,
    ...tenantId === undefined && { checked, headHash, checkpointSize: checkpoint ?? null },
  });
}

/** A page of entries, and the `before` of the next. */
export async function apiEntries(c: Visit): Promise<Response> {
  const query = c.req.query();
  const filter = parseFilter(query, c.var.viewer.tenantId);
  const limit = Math.max(1, Math.min(MAX_LIMIT, parseCount("limit", query.limit) ?? 50));
  const page = { before: parseCount("before", query.before), limit };
  const { items, next } = await searchViews(c, filter, page);
  return json(c, { entries: items, next: next ?? null });
}
