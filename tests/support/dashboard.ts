import { createDashboard, type DashboardOptions, type DashboardUser } from "../../dashboard/mod.ts";
import { govern, type GovernOptions } from "../../mod.ts";
import type { Hono } from "../npm/hono.ts";

export const TOKEN = "a-token-for-tests";

const LOGINS: Record<string, DashboardUser> = {
  viewer: { id: "viewer", roles: ["viewer"] },
  auditor: { id: "auditor", roles: ["auditor"] },
  boss: { id: "boss", roles: ["approver"], tenantId: "acme" },
  alice: { id: "alice", roles: ["approver"] },
  globex: { id: "globex-admin", roles: ["auditor", "approver"], tenantId: "globex" },
  admin: { id: "acme-admin", roles: ["admin"], tenantId: "acme" },
  nobody: { id: "nobody", roles: [] },
};

/** A client with a cookie jar. `who` is one of the logins above, or `"token"` for the bearer. */
export function browserOf(
  app: { request: (path: string, init: RequestInit) => Response | Promise<Response> },
  who?: string,
) {
  const jar = new Map<string, string>();
  async function send(path: string, init: RequestInit = {}) {
    const headers = new Headers(init.headers);
    if (who === "token") headers.set("authorization", `Bearer ${TOKEN}`);
    else if (who) headers.set("x-login", who);
    headers.set("cookie", [...jar].map((pair) => pair.join("=")).join("; "));
    const response = await app.request(path, { ...init, headers, redirect: "manual" });
    for (const cookie of response.headers.getSetCookie()) {
      jar.set(...cookie.split(";")[0].split("=") as [string, string]);
    }
    return { status: response.status, headers: response.headers, text: await response.text() };
  }
  return {
    jar,
    get: send,
    json: async (path: string) => JSON.parse((await send(path)).text),
    post: (
      path: string,
      form: Record<string, string> = {},
      headers: HeadersInit = { "sec-fetch-site": "same-origin" },
    ) => send(path, { method: "POST", body: new URLSearchParams(form), headers }),
  };
}

/** A governor and a dashboard on one database. */
export async function stage(options: DashboardOptions = {}, govOptions: GovernOptions = {}) {
  const kv = await Deno.openKv(":memory:");
  const gov = govern({ kv, ...govOptions });
  const authenticate = (request: Request) => LOGINS[request.headers.get("x-login") ?? ""];
  const app = createDashboard<Hono>({ kv, token: TOKEN, authenticate, ...options });
  return {
    kv,
    gov,
    app,
    as: (who?: string) => browserOf(app, who),
    [Symbol.asyncDispose]: () => Promise.all([app.close(), gov.close()]).then(() => kv.close()),
  };
}

/** Changes a stored entry's text in place. */
export async function tamper(
  kv: Deno.Kv,
  seq: number,
  from = "alice",
  to = "other",
  chain = "default",
): Promise<void> {
  const key = ["damper", chain, "entry", seq];
  const text = new TextDecoder().decode((await kv.get<Uint8Array>(key)).value!);
  await kv.set(key, new TextEncoder().encode(text.replace(from, to)));
}

/** The text of a page's main part. */
export function words(page: string): string {
  return page.slice(page.indexOf("<main")).replace(/<[^>]*>/g, "").replace(/\s+/g, " ");
}

/** The text of each row of a list. */
export function rowsOf(page: string): string[] {
  return [...page.matchAll(/<tr id=[^]*?<\/tr>/g)].map(([row]) => words(`<main>${row}`).trim());
}

/** The count above a list. */
export function totalOf(page: string): number {
  return Number(/id="total">([\d,]+)/.exec(page)![1].replaceAll(",", ""));
}
