import type { Hono, MiddlewareHandler } from "hono";
import type { Env } from "../site.ts";
import { answer, settle } from "./answers.ts";
import { claimPage } from "./claim_page.ts";
import { inboxUrl } from "./forms.ts";
import { inboxPage } from "./inbox_page.ts";
import { requestPage } from "./request_page.ts";

/** The one route that reads its own form, which can hold a whole edit. */
export const LONG_FORM_PATH = "/approvals/:ref/answer";
/** The longest edit that is read. It is read only once its sender is known. */
const MAX_EDIT_BYTES = 4 * 2 ** 20;

/** The dashboard's checks that the inbox's routes go through. */
interface Guards {
  /** Lets in only a viewer who has an inbox. */
  inInbox: MiddlewareHandler<Env>;
  /** Waits until the index has every entry. */
  indexed: MiddlewareHandler<Env>;
  /** Refuses if the dashboard is read-only. */
  writes: MiddlewareHandler<Env>;
  /** Reads a form of at most `maxSize` bytes. */
  form(maxSize: number): MiddlewareHandler<Env>;
}

/** Adds the inbox's routes to `app`. */
export function addInboxRoutes(app: Hono<Env>, { inInbox, indexed, writes, form }: Guards): void {
  app.get("/approvals", inInbox, inboxPage);
  app.get("/approvals/", (c) => c.redirect(`${c.var.base}/approvals${new URL(c.req.url).search}`));
  app.get("/approvals/:ref", inInbox, (c) => requestPage(c));
  app.post("/approvals/:ref", inInbox, writes, answer);
  app.post(LONG_FORM_PATH, inInbox, writes, form(MAX_EDIT_BYTES), answer);
  // A refused answer leaves this URL in the address bar, to be reloaded or shared.
  app.get(
    LONG_FORM_PATH,
    (c) => c.redirect(inboxUrl(c, `/approvals/${encodeURIComponent(c.req.param("ref"))}`)),
  );
  app.get("/claims/:id", inInbox, indexed, (c) => claimPage(c));
  app.post("/claims/:id", inInbox, writes, settle);
}
