import * as v from "valibot";
import { createDashboard } from "../../dashboard/mod.ts";
import { govern, type GovernOptions } from "../../mod.ts";
import type { Hono } from "../npm/hono.ts";
import { fail, type order, refundTool, refused, sleep, tempDir } from "../support/basics.ts";
import { TOKEN } from "../support/dashboard.ts";
import { wrapped } from "../support/stores.ts";
import { launch } from "./support.ts";

export const unsanitized = { sanitizeOps: false, sanitizeResources: false };
export const DEVICES = {
  laptop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true },
};
const ROLES: Record<string, string[]> = {
  boss: ["approver", "viewer"],
  fay: ["finance"],
  gus: ["finance"],
};

/** An app with a mounted dashboard, at which several people can each have a browser. */
export async function office(
  device: typeof DEVICES["laptop"],
  { canStall, ...options }: GovernOptions & { canStall?: true } = {},
) {
  const dir = tempDir();
  const kv = `${dir.path}/a.db`;
  let stalled: Promise<void> | undefined;
  const stalling = wrapped(kv, (real) => ({
    commit: async (commit) => (await stalled, real.commit(commit)),
  }));
  const gov = govern({ kv: canStall ? stalling : kv, ...options });
  const app = createDashboard<Hono>({
    gov,
    token: TOKEN,
    authenticate({ headers }) {
      const id = headers.get("x-login");
      return id ? { id, roles: ROLES[id], tenantId: "acme" } : undefined;
    },
  });
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, app.fetch);
  const browser = await launch();
  const refund = refundTool(gov, {
    parameters: v.looseObject({ id: v.string(), cents: v.pipe(v.number(), v.minValue(1)) }),
    idempotency: { key: (a: typeof order) => `refund:${a.id.slice(0, 20)}` },
    scope: () => "order:1",
    approval: ({ cents }: typeof order) =>
      cents > 10_000 ? { reason: "Over $100.", approvers: 2, role: "finance" } : "A refund.",
    execute: (a: typeof order) =>
      a.id.startsWith("flaky") ? fail("The bank timed out.") : { refunded: a.cents },
  });

  /** A browser that is signed in as `who`, or with the token. */
  async function person(who: string, path: string) {
    const extraHTTPHeaders: Record<string, string> = who === "token"
      ? { authorization: `Bearer ${TOKEN}` }
      : { "x-login": who };
    const page = await browser.newPage({ ...device, extraHTTPHeaders });
    page.setDefaultTimeout(20_000);
    const open = (path: string) => page.goto(`http://127.0.0.1:${server.addr.port}${path}`);
    const button = (name: string) => page.getByRole("button", { name, exact: true });
    const text = (words: string | RegExp) =>
      page.getByText(words).filter({ visible: true }).first();
    await open(path);
    return {
      page,
      open,
      button,
      text,
      see: (words: string | RegExp) => text(words).waitFor(),
      unfold: (name: string) => page.getByText(name, { exact: true }).click(),
      /** Clicks one spot again and again, as fast and as slowly as people do. */
      async hammer(target: ReturnType<typeof page.locator>) {
        await target.click({ trial: true });
        const { x, y, width, height } = (await target.boundingBox())!;
        const clicks = [0, 30, 150, 400].map((ms) =>
          sleep(ms).then(() => page.mouse.click(x + width / 2, y + height / 2))
        );
        await Promise.all(clicks);
      },
    };
  }

  return {
    kv,
    gov,
    person,
    refund,
    ask: async (id: string, cents = 500, more = {}) =>
      (await refused(refund.call({ id, cents, ...more }), "approval_pending")).ref,
    paid: () => gov.approvals.resumeDecided(() => {}).then(() => refund.effects),
    /** Holds back every commit, until what it gives is called. */
    stall(): () => void {
      const { promise, resolve } = Promise.withResolvers<void>();
      stalled = promise;
      return resolve;
    },
    async [Symbol.asyncDispose]() {
      await browser.close();
      await server.shutdown();
      await app.close();
      await gov.close();
      dir[Symbol.dispose]();
    },
  };
}
