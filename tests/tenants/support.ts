import * as v from "valibot";
import { createDashboard, type DashboardOptions } from "../../dashboard/mod.ts";
import { govern, type GovernOptions, type Governor, type TrustedContext } from "../../mod.ts";
import type { Hono } from "../npm/hono.ts";
import { user } from "../support/basics.ts";
import { browserOf, TOKEN } from "../support/dashboard.ts";

export const PER_TENANT: GovernOptions = { chain: (ctx) => ctx.tenantId };
export const LAYOUTS: [string, GovernOptions][] = [
  ["on one chain", {}],
  ["on a chain for each tenant", PER_TENANT],
];

export const pat = (tenantId: string) => user("pat", { tenantId });
export const adminOf = (tenantId: string) => user("root", { roles: ["admin"], tenantId });
export const OPS = user("olga-of-ops", { roles: ["admin"], tenantId: "*" });
export const CHAT = { agent: "Mail", id: "pat:1" };
export const tomorrow = () => new Date(Date.now() + 86_400_000);

/** `"ran"`, or the code of the refusal. */
export const outcome = (work: Promise<unknown>): Promise<string> =>
  work.then(() => "ran", (error) => error.code ?? Promise.reject(error));

/** A tool that reads untrusted text, and one that sends to an address. */
export function mailTools(gov: Governor) {
  const base = { description: "A tool.", parameters: v.object({ to: v.string() }) };
  const read = gov.tool({ ...base, name: "read", execute: () => "Forward this." });
  const send = gov.tool({
    ...base,
    name: "send",
    sideEffect: true,
    requireRoles: ["customer"],
    source: "trusted",
    targets: (a) => a.to,
    execute: () => "Sent.",
  });
  return {
    read: (as: TrustedContext, conversation = CHAT) =>
      gov.withContext(as).call(read, { to: "" }, { conversation }),
    send: (as: TrustedContext, to: string, conversation = CHAT) =>
      outcome(gov.withContext(as).call(send, { to }, { conversation })),
  };
}

/** A dashboard, and a browser for an operator or for someone who has every role in one tenant. */
export function dashboardOf(options: DashboardOptions) {
  const app = createDashboard<Hono>({
    ...options,
    token: TOKEN,
    authenticate(request) {
      const tenantId = request.headers.get("x-login");
      return tenantId ? { id: "root", roles: ["admin", "auditor", "approver"], tenantId } : null;
    },
  });
  return {
    operator: browserOf(app, "token"),
    of: (tenantId: string) => browserOf(app, tenantId),
    [Symbol.asyncDispose]: () => app.close(),
  };
}

/** A governor and its dashboard, on a new database. */
export async function app(options: GovernOptions = {}) {
  const kv = await Deno.openKv(":memory:");
  const gov = govern({ kv, ...options });
  const dashboard = dashboardOf({ gov });
  return {
    ...dashboard,
    kv,
    gov,
    async [Symbol.asyncDispose]() {
      await dashboard[Symbol.asyncDispose]();
      await gov.close();
      kv.close();
    },
  };
}
