// Which chains a request is about, and whether its viewer may see them.
import { HTTPException } from "hono/http-exception";
import { toChainName } from "../lib/admin.ts";
import type { Site, Visit } from "./site.ts";
import { View } from "./view.ts";
import type { Watcher } from "./watcher.ts";

/** Splits `/chains/<name>` off a path within the dashboard. */
export function parseChainPath(path: string): { prefix: string; chain?: string } {
  const [prefix = "", name] = /^\/chains\/((?:[\w.~-]|%(?:2F|3A|40)){1,72})(?=\/|$)/i.exec(path) ??
    [];
  return { prefix, chain: name && decodeURIComponent(name) };
}

/** The chains that may hold a tenant's entries: those listed for it, those that had some, and the default ones. */
async function candidatesOf(watcher: Watcher, tenantId: string): Promise<[Site[], Set<Site>]> {
  const listed = await watcher.list(tenantId);
  const had = [...watcher.sites.values()].filter(({ monitor }) => monitor.owners.has(tenantId));
  return [listed, new Set([...listed, ...had, ...watcher.defaults])];
}

/** Of a tenant's chains, the one that was last written to. They have several after a recovery or a move. */
function lastWritten(sites: Site[]): Site | undefined {
  const time = ({ monitor: { index, isBehind } }: Site): number =>
    isBehind ? 0 : index.timeOf(index.count - 1) ?? 0;
  return sites.toSorted((a, b) => time(a) - time(b)).at(-1);
}

/**
 * Takes a fresh look at the chains that a request covers, and sets its `view`. Its `site` is the chain
 * that the URL names, or else a tenant's own, or else the default. Another tenant's is not found.
 */
export async function chooseChains(
  c: Visit,
  watcher: Watcher,
  urgency: Parameters<Watcher["look"]>[1],
): Promise<void> {
  const { tenantId } = c.var.viewer;
  await watcher.findDefaults();
  const [own, candidates] = tenantId === undefined
    ? [[] as Site[]]
    : await candidatesOf(watcher, tenantId);
  const named = async (name: string): Promise<Site | undefined> =>
    candidates ? [...candidates].find((site) => site.name === name) : await watcher.named(name);
  const name = c.env.chain ?? c.req.query("chain")?.trim();
  const chosen = name ? await named(name) ?? await named(toChainName(name)) : undefined;
  if (name && !chosen) {
    c.set("base", c.env.root);
    throw new HTTPException(404, { message: "There is no such chain." });
  }
  await watcher.look(candidates ? [...candidates] : chosen && [chosen], urgency);

  const site = chosen ?? lastWritten(own) ?? watcher.home;
  const isVisible = (one: Site): boolean =>
    one === site || own.includes(one) || one.monitor.isBehind ||
    one.monitor.owners.has(tenantId!);
  const visible = candidates ? [...candidates].filter(isVisible) : watcher.census.sites;
  c.set("site", site);
  c.set("home", watcher.home);
  c.set("view", new View(watcher, tenantId, visible, chosen));
}
