// The application may use another copy of Hono than Damper, or another major version. So Damper
// never passes the application's Hono context to a Hono helper, and uses only the fields declared
// here.
import { GovernanceConfigError } from "../errors.ts";

/** The part of a Hono context that Damper uses. Any copy of Hono 4 or 5 has it. */
export interface HonoContext {
  /** The request. */
  req: {
    raw: Request;
    routeIndex: number;
    param(): unknown;
  };
  /** The response, once a later handler has made one. */
  res: Response | undefined;
}

/** Middleware for any copy of Hono 4 or 5. */
export type HonoMiddleware = (
  c: HonoContext,
  next: () => Promise<void>,
) => Promise<Response | void>;

type Route = { path: string };

/** The patterns of the routes that match a request, in the order in which they run. */
export function matchedPaths({ req }: HonoContext): string[] {
  const { matchedRoutes = fromMatchResult(req) } = req as { matchedRoutes?: Route[] };
  if (Array.isArray(matchedRoutes) && matchedRoutes.every((route) => route?.path)) {
    return matchedRoutes.map((route) => route.path);
  }
  throw new GovernanceConfigError("Damper cannot read the routes of this version of Hono.");
}

/** Hono 5 has no `matchedRoutes`. Each copy keeps the routes under a symbol of its own. */
function fromMatchResult(req: object): Route[] | undefined {
  const result = Object.getOwnPropertySymbols(Object.getPrototypeOf(req))
    .map((symbol) => Reflect.get(req, symbol))
    .find(Array.isArray) as [[[unknown, Route]][]] | undefined;
  return result?.[0].map(([[, route]]) => route);
}
