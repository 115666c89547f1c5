import { hash } from "node:crypto";
import { timingSafeEqual } from "@std/crypto/timing-safe-equal";
import { deleteCookie, getCookie, getSignedCookie, setSignedCookie } from "hono/cookie";
import { HTTPException } from "hono/http-exception";
import * as is from "../lib/values/options.ts";
import { GovernanceConfigError, type TrustedContext } from "../mod.ts";
import type { Visit } from "./site.ts";
import { type DashboardUser, LOGIN_MS, type Viewer } from "./viewer.ts";

/** Maps a request to a login. */
export type Authenticate = (
  request: Request,
) => DashboardUser | undefined | null | Promise<DashboardUser | undefined | null>;

const USER = is.fields({ tenantId: is.tenantFilter }, { id: is.id, roles: is.texts });

/**
 * The name of one of this dashboard's cookies. A browser shares cookies between ports, and between a
 * path and those below it, so the name tells two dashboards on one host apart. The cookie `reveal`
 * names the record of a login's switch to the stored values.
 */
export function cookieName(c: Visit, kind: "session" | "reveal"): string {
  // Behind a proxy, the URL may have one replica's own port, and a session must work on all of them.
  const isProxied = ["forwarded", "x-forwarded-for", "x-forwarded-proto"].some((name) =>
    c.req.header(name)
  );
  const host = c.req.header("x-forwarded-host") ?? (isProxied ? "" : new URL(c.req.url).host);
  const port = /^[^,]*:(\d+)(?:,|$)/.exec(host)?.[1];
  const mount = c.env.root && hash("sha256", c.env.root).slice(0, 8);
  return ["damper", kind, port, mount].filter(Boolean).join("_");
}

/** Whether the viewer has `role`. An auditor and an admin are viewers too. */
export function can({ by, roles }: Viewer, role: string): boolean {
  return by !== "application" || roles.includes(role) ||
    (role === "viewer" && (roles.includes("auditor") || roles.includes("admin")));
}

/** Throws 403 unless the viewer has `role`. */
export function requireRole(c: Visit, role: string): void {
  if (!can(c.var.viewer, role)) {
    throw new HTTPException(403, { message: `This needs the role "${role}".` });
  }
}

/** The viewer as the one who acts on something of `tenantId`'s that needs `roles`. */
export function asOperator(viewer: Viewer, tenantId: string, roles: string[]): TrustedContext {
  const actor = { id: viewer.id, roles: viewer.by === "application" ? viewer.roles : roles };
  return { actor, tenantId: viewer.tenantId ?? tenantId };
}

/** Whether the viewer has an inbox. A role of the application's own may be one that a tool asks for. */
export function hasInbox({ var: { site, viewer } }: Visit): boolean {
  const isOwnRole = (role: string): boolean => !["viewer", "auditor", "admin"].includes(role);
  return site.hasInbox && (can(viewer, "approver") || viewer.roles.some(isOwnRole));
}

/** Whether something of `tenantId`'s that needs `roles` is in the viewer's inbox. */
export function isInInbox(viewer: Viewer, tenantId: string, roles: string[]): boolean {
  return (viewer.tenantId ?? tenantId) === tenantId &&
    (can(viewer, "approver") || roles.every((role) => can(viewer, role)));
}

/** The options of a cookie for this login and this mount only. */
export function cookieOptions(
  c: Visit,
): { path: string; httpOnly: true; sameSite: "Lax"; secure: boolean } {
  const secure = c.req.url.startsWith("https:") || c.req.header("x-forwarded-proto") === "https";
  return { path: c.env.root || "/", httpOnly: true, sameSite: "Lax", secure };
}

/** Lets requests in, by the token or by the application's login. */
export class Authenticator {
  /** Gives the application's sign-in page, from the path to come back to. */
  readonly loginUrl?: (returnTo: string) => string;
  /** The sessions that ended here, which stay so even if the database is replaced. */
  readonly #ended = new Set<string>();
  readonly #token?: string;
  readonly #authenticate?: Authenticate;

  constructor(
    token: string | undefined,
    authenticate: Authenticate | undefined,
    loginUrl?: (returnTo: string) => string,
  ) {
    if (!token && !authenticate) {
      throw new GovernanceConfigError(
        "The dashboard needs a token (DAMPER_DASHBOARD_TOKEN) or authenticate.",
      );
    }
    this.#token = token;
    this.loginUrl = loginUrl;
    this.#authenticate = authenticate;
  }

  get takesToken(): boolean {
    return !!this.#token;
  }

  hasBearer(c: Visit): boolean {
    return this.#isToken(/^Bearer (.+)$/i.exec(c.req.header("authorization") ?? "")?.[1]);
  }

  /** The application's own user comes first, so a token never widens what they may see. */
  async identify(c: Visit): Promise<Viewer | undefined> {
    const user = await this.#authenticate?.(c.req.raw);
    if (user) {
      is.parseOptions("authenticate", USER, user);
      const tenantId = user.tenantId === "*" ? undefined : user.tenantId;
      return { id: user.id, roles: user.roles, tenantId, by: "application" };
    }
    const holder = { id: "dashboard-token", roles: [] };
    if (this.hasBearer(c)) return { ...holder, by: "bearer" };
    const session = await this.#session(c);
    if (session && !await c.var.site.endedSessions.has(session.id)) {
      return { ...holder, by: "cookie" };
    }
  }

  /** Exchanges the token for a cookie, which any isolate with the same token accepts. */
  async logIn(c: Visit, token: unknown): Promise<boolean> {
    if (!this.#isToken(token)) return false;
    await setSignedCookie(
      c,
      cookieName(c, "session"),
      `${Date.now() + LOGIN_MS}_${crypto.randomUUID()}`,
      this.#token!,
      cookieOptions(c),
    );
    const reveal = cookieName(c, "reveal");
    if (getCookie(c, reveal)) deleteCookie(c, reveal, cookieOptions(c));
    return true;
  }

  /** Ends the session for every isolate, so that a copy of its cookie is of no use. */
  async logOut(c: Visit): Promise<void> {
    const session = await this.#session(c);
    if (session) {
      await c.var.site.endedSessions.add(session.id, session.expiresAt);
      this.#ended.add(session.id);
    }
    for (const kind of ["session", "reveal"] as const) {
      deleteCookie(c, cookieName(c, kind), cookieOptions(c));
    }
  }

  async #session(c: Visit): Promise<{ id: string; expiresAt: number } | undefined> {
    const cookie = this.#token && await getSignedCookie(c, this.#token, cookieName(c, "session"));
    const [time, id] = (cookie || "").split("_");
    return id && !this.#ended.has(id) && Number(time) > Date.now()
      ? { id, expiresAt: Number(time) }
      : undefined;
  }

  #isToken(token: unknown): boolean {
    const digest = (text: string): Uint8Array => hash("sha256", text, "buffer");
    return !!this.#token && typeof token === "string" &&
      timingSafeEqual(digest(this.#token), digest(token));
  }
}
