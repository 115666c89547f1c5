// Which chain a request is about, and whether its viewer may see that one.
import type { MiddlewareHandler } from "hono";
import { HTTPException } from "hono/http-exception";
import { parseLine, type TenantChains } from "../lib/admin.ts";
import type { Env } from "./site.ts";
import type { Source } from "./source.ts";

/** Splits `/chains/<name>` off a path within the dashboard. */
export function parseChainPath(path: string): { prefix: string; chain?: string } {
  const [prefix = "", name] = /^\/chains\/((?:[\w.~-]|%(?:2F|3A|40)){1,72})(?=\/|$)/i.exec(path) ??
    [];
  return { prefix, chain: name && decodeURIComponent(name) };
}

/** Of a tenant's chains, the one that was last written to. They have several after a recovery or a move. */
async function findCurrent(chains: TenantChains, names: string[]): Promise<string | undefined> {
  if (names.length < 2) return names[0];
  const times = await Promise.all(names.map(async (name) => {
    const log = chains.log(name);
    const { count } = await log.status();
    const pages = await Array.fromAsync(
      log.rows(Math.max(0, count - 1), count, { cutLarge: true }),
    );
    return Date.parse(parseLine(pages.flat()[0]?.text).header?.ts ?? "") || 0;
  }));
  return names[times.lastIndexOf(Math.max(...times))];
}

/** The URL's chain, or else a tenant's own, or else the default. Another tenant's is not found. */
export function chooseChain(source: Source): MiddlewareHandler<Env> {
  return async (c, next) => {
    const { viewer: { tenantId }, home } = c.var;
    const { chains } = source;
    const own = tenantId === undefined ? [] : await Array.fromAsync(chains.names(tenantId));
    const name = c.env.chain ?? await findCurrent(chains, own) ?? home.name;
    const isKnown = name === home.name ||
      (tenantId === undefined ? await chains.has(name) : own.includes(name));
    c.set("ownChains", own);
    if (!isKnown) {
      c.set("base", c.env.root);
      throw new HTTPException(404, { message: "There is no such chain." });
    }
    c.set("site", source.siteFor(name));
    await next();
  };
}
