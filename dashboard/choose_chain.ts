// Which chain a request is about, and whether its viewer may see that one.
import type { MiddlewareHandler } from "hono";
import { HTTPException } from "hono/http-exception";
import type { Env } from "./site.ts";
import type { Source } from "./source.ts";

/** Splits `/chains/<name>` off a path within the dashboard. */
export function parseChainPath(path: string): { prefix: string; chain?: string } {
  const [prefix = "", name] = /^\/chains\/((?:[\w.~-]|%(?:2F|3A|40)){1,72})(?=\/|$)/i.exec(path) ??
    [];
  return { prefix, chain: name && decodeURIComponent(name) };
}

/** The URL's chain, or else a tenant's own, or else the default. Another tenant's is not found. */
export function chooseChain(source: Source): MiddlewareHandler<Env> {
  return async (c, next) => {
    const { viewer: { tenantId }, home } = c.var;
    const { chains } = source;
    const own = tenantId === undefined ? [] : await Array.fromAsync(chains.names(tenantId));
    const name = c.env.chain ?? own[0] ?? home.name;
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
