import { assertEquals } from "@std/assert";
import * as v from "valibot";
import { createCheckpoint, generateSigningKeys } from "../../lib/audit.ts";
import { caller, govern } from "../../mod.ts";
import { axe, chromium, type Page } from "../npm/browser.ts";
import { fail, fakeClock, range, seeded, user } from "../support/basics.ts";

/** Starts the Chromium that `CHROMIUM` names, or else the one on the path. */
export function launch() {
  const onPath = Deno.env.get("PATH")!.split(":").map((folder) => `${folder}/chromium`).find(
    (path) => {
      try {
        return Deno.statSync(path).isFile;
      } catch {
        return false;
      }
    },
  );
  const executablePath = Deno.env.get("CHROMIUM") ?? onPath ??
    fail("Install Chromium, or set CHROMIUM.");
  return chromium.launch({
    executablePath,
    args: ["--disable-quic", "--disable-background-networking"],
  });
}

const [screenshots] = Deno.args;

/** Checks the page with axe, and that nothing overflows, in both themes and at both widths. */
export async function inspect(page: Page, name: string): Promise<void> {
  const size = page.viewportSize()!;
  await page.evaluate(
    `document.getAnimations().forEach((animation) => animation.finish()); ${axe.source}`,
  );
  for (const width of [390, 1280]) {
    for (const colorScheme of ["dark", "light"] as const) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ colorScheme });
      const problems = await page.evaluate(`axe.run().then(({ violations }) => [
        ...violations.map(({ id, nodes }) => id + ": " + nodes[0].html),
        ...document.documentElement.scrollWidth > innerWidth ? ["it overflows"] : [],
      ])`);
      assertEquals([name, width, colorScheme, problems], [name, width, colorScheme, []]);
      const path = `${screenshots}/${name}-${width}-${colorScheme}.png`;
      if (screenshots) await page.screenshot({ path, fullPage: true });
    }
  }
  await page.setViewportSize(size);
}

/** Two days of a made-up support agent's calls, with one request and one held key left waiting. */
export async function supportDesk(kv: string) {
  const time = fakeClock(Date.now() - 47 * 3_600_000);
  const random = seeded(7);
  const gov = govern({ kv, hmacKey: "k", clock: time.clock });
  const refunds: string[] = [];
  const spec = (name: string) => ({
    name,
    description: name,
    parameters: v.object({
      orderId: v.string(),
      cents: v.optional(v.number()),
      email: v.optional(v.string()),
    }),
    scope: (a: { orderId: string }) => `order:${a.orderId}`,
    execute: () => random() < 0.03 ? fail("The carrier did not answer.") : { status: "shipped" },
  });
  const refund = gov.tool({
    ...spec("refund_order"),
    sideEffect: true,
    approval: (a) => a.cents! > 10_000 && "The refund is over $100.",
    idempotency: { key: (a) => `refund:${a.orderId}` },
    limits: [{ budget: "payouts", max: 50_000, windowMs: 86_400_000, cost: (a) => a.cents! }],
    observe: { requireRoles: ["billing"] },
    execute: (a) => a.cents === 13 ? fail() : (refunds.push(a.orderId), { status: "refunded" }),
  });
  const reads = [
    ...range(4).map(() => gov.tool(spec("lookup_order"))),
    ...range(2).map(() => gov.tool(spec("track_parcel"))),
    gov.tool({ ...spec("change_address"), authorize: caller(() => random() < 0.75) }),
    gov.tool({ ...spec("export_invoices"), requireRoles: ["billing"], scope: undefined }),
  ];
  const call = (
    n: number,
    tool: typeof refund,
    args: { orderId: string; cents?: number; email?: string },
  ) => {
    const roles = n % 4 ? ["billing"] : [];
    const context = user(`customer-${n}`, {
      tenantId: n % 3 ? "acme" : "globex",
      roles,
      scopes: ["order:ORD-*"],
      requestId: `req-${Math.floor(time.now % 99_991)}`,
    });
    return gov.withContext(context).call(tool, args).catch((error) => error);
  };
  for (const hour of range(47)) {
    const count = Math.round(46 + 32 * Math.sin(hour / 3.8 - 1) + 14 * random());
    for (const i of range(count)) {
      time.now += 3_600_000 / count;
      const orderId = `${random() < 0.035 ? "INV" : "ORD"}-${10_000 + hour * 100 + i}`;
      const n = 100 + Math.floor(random() * 60);
      if (random() < 0.12) await call(n, refund, { orderId, cents: 1500 });
      else await call(n, reads[Math.floor(random() * reads.length)], { orderId });
    }
  }
  const big = { orderId: "ORD-20417", cents: 25_000, email: "pat@example.com" };
  const { ref } = await call(107, refund, big);
  await gov.approvals.decide(ref, {
    by: user("manager-1", { roles: ["approver"] }),
    approve: true,
  });
  for (const _ of range(2)) await call(107, refund, big);
  await call(112, refund, { orderId: "INV-20420", cents: 900 });
  await call(121, refund, { orderId: "ORD-20431", cents: 13 });
  await call(133, refund, { orderId: "ORD-20440", cents: 48_000, email: "sam@example.com" });
  await createCheckpoint(gov.audit, {
    signingKey: generateSigningKeys("example.com/audit").signingKey,
  });
  refunds.length = 0;
  return { gov, refunds, call: (orderId: string) => call(199, reads[0], { orderId }) };
}
