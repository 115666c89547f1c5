import { hash } from "node:crypto";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { HTTPException } from "hono/http-exception";
import { equalDigests, isDigest, type Key, Keyring } from "../lib/audit/keyring.ts";
import { GovernanceConfigError } from "../lib/errors.ts";
import { refuseUndefinedTenant, type TrustedContext } from "../lib/policy/context.ts";
import { checkOptions } from "../lib/values/options.ts";
import type { Visit } from "./site.ts";

/** One of the application's own logins, as the dashboard needs it. */
export interface DashboardUser {
  /** Recorded with what they do. It must be their `actor.id`, so that they cannot approve their own calls. */
  id: string;
  /** `viewer` reads entries, `auditor` may also see and export stored values, `approver` decides. */
  roles: readonly string[];
  /** Confines every page, count and export to one tenant. Left out, they see all. */
  tenantId?: string;
}

/** Maps a request to a login. */
export type Authenticate = (
  request: Request,
) => DashboardUser | undefined | null | Promise<DashboardUser | undefined | null>;

/** Who is looking. */
export interface Viewer extends DashboardUser {
  /** How they came in. The token has every role. */
  by: "bearer" | "cookie" | "application";
}

/** How long a login lasts. */
export const LOGIN_MS = 12 * 3_600_000;
const SESSION = "damper_session";
/** Names the record of this login's switch to the stored values. */
export const REVEAL = "damper_reveal";

/** Whether the viewer has `role`. An auditor is a viewer too. */
export function can({ by, roles }: Viewer, role: string): boolean {
  return by !== "application" || roles.includes(role) ||
    (role === "viewer" && roles.includes("auditor"));
}

/** Throws 403 unless the viewer has `role`. */
export function requireRole(c: Visit, role: string): void {
  if (!can(c.var.viewer, role)) {
    throw new HTTPException(403, { message: `This needs the role "${role}".` });
  }
}

/** The viewer as the one who decides something of `tenantId`'s that needs `role`. */
export function contextOf(viewer: Viewer, tenantId: string, role: string): TrustedContext {
  const roles = can(viewer, role) ? [role] : [];
  return { actor: { id: viewer.id, roles }, tenantId: viewer.tenantId ?? tenantId };
}

/** Whether a browser says that the request comes from one of these pages. */
export function isSameOrigin(c: Visit): boolean {
  const site = c.req.header("sec-fetch-site");
  return site ? site === "same-origin" : c.req.header("origin") === new URL(c.req.url).origin;
}

/** Sets a cookie for this login and this mount only, or without a value deletes it. */
export function remember(c: Visit, name: string, value?: string): void {
  const secure = c.req.url.startsWith("https:") || c.req.header("x-forwarded-proto") === "https";
  const options = { path: c.var.base || "/", httpOnly: true, sameSite: "Lax", secure } as const;
  if (value === undefined) deleteCookie(c, name, options);
  else setCookie(c, name, value, options);
}

/** Lets requests in, by the token or by the application's login. It keeps no state. */
export class Door {
  readonly #token?: { digest: string; key: Key };
  readonly #authenticate?: Authenticate;

  constructor(token: string | undefined, authenticate: Authenticate | undefined) {
    if (!token && !authenticate) {
      throw new GovernanceConfigError(
        "The dashboard needs a token (DAMPER_DASHBOARD_TOKEN) or authenticate.",
      );
    }
    if (token) this.#token = { digest: hash("sha256", token), key: new Keyring(token).current };
    this.#authenticate = authenticate;
  }

  get takesToken(): boolean {
    return !!this.#token;
  }

  async identify(c: Visit): Promise<Viewer | undefined> {
    const holder = { id: "dashboard-token", roles: [] };
    if (this.#isToken(/^Bearer (.+)$/i.exec(c.req.header("authorization") ?? "")?.[1])) {
      return { ...holder, by: "bearer" };
    }
    const [until, mac] = getCookie(c, SESSION)?.split(".") ?? [];
    if (
      this.#token && Number(until) > Date.now() &&
      isDigest(this.#token.key, `session ${until}`, mac)
    ) {
      return { ...holder, by: "cookie" };
    }
    const user = await this.#authenticate?.(c.req.raw);
    if (!user) return undefined;
    checkOptions("authenticate", user, { id: "id!", roles: "texts!", tenantId: "id" });
    refuseUndefinedTenant("authenticate", user);
    return { id: user.id, roles: user.roles, tenantId: user.tenantId, by: "application" };
  }

  /** Exchanges the token for a cookie, which any isolate with the same token accepts. */
  logIn(c: Visit, token: unknown): boolean {
    if (!this.#isToken(token)) return false;
    const until = Date.now() + LOGIN_MS;
    remember(c, SESSION, `${until}.${this.#token!.key.digest(`session ${until}`)}`);
    if (getCookie(c, REVEAL)) remember(c, REVEAL);
    return true;
  }

  logOut(c: Visit): void {
    remember(c, SESSION);
    remember(c, REVEAL);
  }

  #isToken(token: unknown): boolean {
    return !!this.#token && typeof token === "string" &&
      equalDigests(this.#token.digest, hash("sha256", token));
  }
}
