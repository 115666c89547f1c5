import { Hono, type MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { every, except } from "hono/combine";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { csrf } from "hono/csrf";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import { DatabaseReplacedError } from "../lib/admin.ts";
import { matchedPaths } from "../lib/runtime/hono.ts";
import { errorMessage } from "../lib/values/thrown.ts";
import { visible } from "../lib/values/visible.ts";
import { AccessDeniedError, AuditUnavailableError, isGovernanceError } from "../mod.ts";
import { apiEntries, apiStatus } from "./api.ts";
import {
  type Authenticator,
  can,
  cookieName,
  cookieOptions,
  hasInbox,
  requireRole,
} from "./auth.ts";
import { chooseChains, parseChainPath } from "./choose_chain.ts";
import { exportLog, exportProof, exportReport } from "./downloads.ts";
import { isEncrypted } from "./encrypted.ts";
import { addInboxRoutes, LONG_FORM_PATH } from "./inbox/routes.ts";
import { chainsPage } from "./pages/chains.ts";
import { callsPage, entriesPage } from "./pages/entries.ts";
import { callPage, entryPage } from "./pages/entry.ts";
import { erase, erasedPage, erasePage } from "./pages/erase.ts";
import { findingsPage } from "./pages/findings.ts";
import { CONTENT_SECURITY_POLICY, pageVersion } from "./pages/layout.ts";
import { encryptedPage, loginPage, problemPage, returnPath } from "./pages/notices.ts";
import { overviewPage } from "./pages/overview.ts";
import { moveSwitch } from "./pages/switch_off.ts";
import { toolsPage } from "./pages/tools.ts";
import { readiness } from "./readiness.ts";
import type { Env, Visit } from "./site.ts";
import type { Source } from "./source.ts";

/** The longest form that is read: two texts of 2,000 characters, at nine bytes each. */
const MAX_FORM_BYTES = 65_536;

/** `Origin` counts only where a browser sends no `Sec-Fetch-Site`, which says more. */
const isOwnOrigin = (origin: string, c: Visit): boolean =>
  !c.req.header("sec-fetch-site") && origin === new URL(c.req.url).origin;

/** Reads a form of at most `maxSize` bytes. */
const form = (maxSize: number): MiddlewareHandler<Env> =>
  every(bodyLimit({ maxSize }), async (c, next) => {
    await c.req.parseBody().catch(() => {
      throw new HTTPException(400, { message: "That is not a form." });
    });
    await next();
  });

/** Whatever writes needs the chain's key, or it would leave a record that nobody can verify. */
const writes: MiddlewareHandler<Env> = async (c, next) => {
  if (c.var.site.monitor.isReadOnly) {
    throw new HTTPException(403, {
      message: "This dashboard lacks the app's HMAC key, so it is read-only. Set DAMPER_HMAC_KEY.",
    });
  }
  await next();
};

/** Goes back to the page that a form or a link was for. */
async function back(c: Visit): Promise<Response> {
  return c.redirect(c.var.base + await returnPath(c) || "/", 303);
}

/** Every route, in the order in which a request meets them. */
export function routes(source: Source, auth: Authenticator): Hono<Env> {
  /** Takes a fresh look at the chains. Only a visit starts a full pass that costs something. */
  async function look(c: Visit, urgency: "poll" | "visit" | "now" = "visit"): Promise<void> {
    await source.use((watcher) => chooseChains(c, watcher, urgency));
    c.set("isFresh", true);
    const { site, viewer } = c.var;
    const isVisit = urgency !== "poll";
    c.set(
      "revealed",
      isVisit && can(viewer, "auditor") &&
        await site.access.isReveal(viewer, getCookie(c, cookieName(c, "reveal"))),
    );
  }
  const as = (role: string, urgency?: "now"): MiddlewareHandler<Env> => async (c, next) => {
    requireRole(c, role);
    await look(c, urgency);
    await next();
  };
  /** For answers that would be wrong without some of the entries. A page says so instead, and does not wait. */
  const indexed: MiddlewareHandler<Env> = (c, next) =>
    source.watcher.catchUp(c.var.view.sites).then(next);
  const inInbox: MiddlewareHandler<Env> = (c, next) =>
    hasInbox(c) ? look(c).then(next) : as("approver")(c, next);

  // Routes are matched after the mount's own path.
  const getPath = (request: Request, options?: { env?: Env["Bindings"] }): string =>
    new URL(request.url).pathname.slice(options!.env!.base.length) || "/";
  const app = new Hono<Env>({ getPath });
  app.use(async (c, next) => {
    c.set("site", source.site);
    c.set("home", source.site);
    c.set("base", c.env.base);
    await next();
    c.header("cache-control", "no-store");
  });
  // The application decides on HSTS, which would hold for its whole host.
  const headers = {
    contentSecurityPolicy: CONTENT_SECURITY_POLICY,
    referrerPolicy: "same-origin",
    xFrameOptions: "DENY",
  };
  app.use(secureHeaders({ ...headers, strictTransportSecurity: false }));
  // A browser never adds a bearer token by itself.
  app.use(except((c) => auth.hasBearer(c), csrf({ origin: isOwnOrigin })));
  app.get("/healthz", (c) => c.text("ok"));
  app.get("/readyz", readiness(source));

  app.post("*", except(LONG_FORM_PATH, form(MAX_FORM_BYTES)));
  app.post("/login", async (c) => {
    const isIn = await auth.logIn(c, (await c.req.parseBody()).token);
    return isIn ? await back(c) : await loginPage(c, auth, "That is not the token.");
  });
  app.use(async (c, next) => {
    // The link that the server prints. The redirect takes the token out of the address bar.
    if (c.req.method === "GET" && await auth.logIn(c, c.req.query("token"))) {
      return await back(c);
    }
    const viewer = await auth.identify(c);
    if (!viewer) return await loginPage(c, auth);
    c.set("viewer", viewer);
    await next();
  });
  app.post("/logout", (c) => auth.logOut(c).then(() => back(c)));
  app.get("/pulse", async (c) => {
    if (!hasInbox(c)) requireRole(c, "viewer");
    await look(c, "poll");
    return c.text(pageVersion(c));
  });

  app.get(
    "/",
    async (c, next) =>
      can(c.var.viewer, "viewer") || !hasInbox(c)
        ? await next()
        : c.redirect(`${c.var.base}/approvals`),
  );
  app.get("/", as("viewer"), overviewPage);
  app.get("/calls", as("viewer"), callsPage);
  app.get("/calls/:seq", as("viewer"), callPage);
  app.get("/entries", as("viewer"), entriesPage);
  app.get("/entries/:seq", as("viewer"), entryPage);
  app.get("/findings", as("viewer"), findingsPage);
  app.get("/tools", as("viewer"), toolsPage);
  app.get("/chains", as("viewer"), chainsPage);
  app.get("/export", as("viewer", "now"), indexed, exportReport);
  app.get("/api/status", as("viewer"), apiStatus);
  app.get("/api/entries", as("viewer"), indexed, apiEntries);
  app.post("/verify", as("viewer", "now"), async (c) => {
    const { site: { access, monitor: { isReadOnly } }, home, view, viewer } = c.var;
    const mayAccept = can(viewer, "auditor") && viewer.tenantId === undefined && !isReadOnly;
    for (const site of view.sites) {
      const { name, monitor, monitor: { seen: { count, hash }, isUnlisted } } = site;
      if (!mayAccept || !(isUnlisted || monitor.isUnaccepted)) continue;
      await access.record(viewer, "accept", { ...site !== home && { chain: name }, count, hash });
      if (isUnlisted) source.watcher.forget(site);
      else monitor.acceptReplacement();
      // The chain's own pages are gone with it.
      if (isUnlisted && site === c.var.site) return c.redirect(`${c.env.root}/chains`, 303);
    }
    for (const { monitor } of view.sites) monitor.requestPass();
    await look(c, "now");
    return await back(c);
  });

  app.post("/reveal", as("auditor"), writes, async (c) => {
    setCookie(
      c,
      cookieName(c, "reveal"),
      await c.var.site.access.reveal(c.var.viewer),
      cookieOptions(c),
    );
    return await back(c);
  });
  app.post(
    "/withhold",
    (c) => (deleteCookie(c, cookieName(c, "reveal"), cookieOptions(c)), back(c)),
  );
  app.post("/export/log", as("auditor"), writes, exportLog);
  app.post("/entries/:seq/proof", as("auditor"), writes, exportProof);

  app.post("/tools/:action{disable|enable}", as("admin"), writes, moveSwitch);
  app.get("/entries/:seq/erase", as("admin"), writes, indexed, (c) => erasePage(c));
  app.post("/entries/:seq/erase", as("admin"), writes, indexed, erase);
  app.get("/entries/:seq/erased", as("admin"), writes, erasedPage);

  addInboxRoutes(app, { inInbox, indexed, writes, form });

  app.all("*", (c) => problemPage(c, 404, "There is no such page."));
  app.onError((error, c) => {
    if (error instanceof HTTPException) {
      return problemPage(
        c,
        error.status,
        error.message ||
          (error.status === 403
            ? "The request did not come from this dashboard."
            : "That was refused."),
      );
    }
    if (isGovernanceError(error) && c.var.viewer && c.req.method === "POST") {
      const status = error instanceof AccessDeniedError
        ? 403
        : error instanceof AuditUnavailableError
        ? 503
        : 409;
      return problemPage(c, status, error.message);
    }
    if (isEncrypted(error) && c.var.isFresh) return encryptedPage(c);
    c.set("isFresh", false);
    if (error instanceof DatabaseReplacedError && c.var.viewer) {
      return problemPage(
        c,
        503,
        "The database was deleted or replaced, so nothing can be verified.",
      );
    }
    console.error(`Damper's dashboard: ${visible(errorMessage(error))}`);
    const status = error instanceof AuditUnavailableError ? 503 : 500;
    return problemPage(c, status, "The dashboard cannot answer. The server's log says why.");
  });
  return app;
}

/**
 * An app with one route, which hands each request to `inner`. When it is mounted, that route runs in
 * the application's own Hono, and all else in Damper's.
 */
export function mountable(inner: Hono<Env>): Hono {
  return new Hono().all("*", (c) => {
    const depth = matchedPaths(c)[c.req.routeIndex].replace(/\/?\*$/, "").split("/").length;
    const { pathname } = new URL(c.req.url);
    const root = pathname.split("/", depth).join("/");
    const { prefix, chain } = parseChainPath(pathname.slice(root.length));
    return inner.fetch(c.req.raw, { root, base: root + prefix, chain });
  });
}
