import { assertEquals, assertMatch } from "@std/assert";
import { caller, govern } from "../../mod.ts";
import { alice, order, refundTool, refused, user } from "../support/basics.ts";
import { stage, words } from "../support/dashboard.ts";

const stranger = user("zed", { tenantId: "globex" });

Deno.test("the Tools page shows another process's gates, counts and budgets, each tenant its own", async () => {
  await using site = await stage();
  {
    await using gov = govern({ kv: site.kv });
    const { call } = refundTool(gov, {
      observe: {
        authorize: caller((a: typeof order) => a.cents < 900),
        approval: (a: typeof order) => a.cents > 600,
      },
      limits: [
        {
          budget: "<b>payouts",
          max: 5000,
          windowMs: 86_400_000,
          cost: (a: typeof order) => a.cents,
        },
        { max: 9, windowMs: 60_000, key: (a: typeof order) => `PRIVATE-${a.id}` },
      ],
    });
    for (const cents of [500, 700, 1000]) await call({ ...order, cents });
    await refused(call({ ...order, id: "*" }), "scope_violation");
    await call(order, stranger);
  }
  const all = words((await site.as("viewer").get("/tools")).text);
  assertMatch(
    all,
    /refund Side effect scope &lt;b&gt;payouts: 5,000 in 1 day 9 in 1 minute observes authorize caller observes may ask 5 1 0 1 ?2 /,
  );
  assertMatch(
    all,
    /payouts, shared, for alice in acme 2,200 of 5,000 in 1 day refund for a withheld key in acme 3 of 9/,
  );
  assertEquals(/PRIVATE|Switch off/.test(all), false);
  const theirs = words((await site.as("globex").get("/tools")).text);
  assertEquals([/may ask 1 0 0 0 ?0 .*zed in globex/.test(theirs), /acme|alice/.test(theirs)], [
    true,
    false,
  ]);
  assertMatch(
    words((await site.as("viewer").get("/calls?observed=deny")).text),
    /Observed authorize: deny/,
  );
});

Deno.test("only an admin moves a switch in the dashboard, and a tenant's admin only in that tenant", async () => {
  await using site = await stage();
  const { call } = refundTool(site.gov);
  const post = async (who: string, action: string, form: Record<string, string>) =>
    (await site.as(who).post(`/tools/${action}`, form)).status;
  assertEquals(await post("auditor", "disable", { tool: "refund" }), 403);
  assertEquals(await post("admin", "disable", { tool: "refund", tenantId: "globex" }), 403);
  assertEquals(await post("admin", "disable", { tool: " ", actorId: "" }), 400);
  assertEquals(await post("admin", "disable", { tool: "refund", reason: "Odd refunds" }), 303);
  await refused(call(order, alice), "tool_disabled");
  assertMatch(words((await site.as("viewer").get("/")).text), /1 off switch is in force/);
  await call(order, stranger);
  assertMatch(
    words((await site.as("admin").get("/tools")).text),
    /By acme-admin, .*Odd refunds”\. Switch on/,
  );
  assertEquals(/acme/.test(words((await site.as("globex").get("/tools")).text)), false);

  assertEquals(await post("admin", "enable", { tool: "refund", tenantId: "acme" }), 303);
  await call();
  assertEquals(await post("admin", "disable", { tool: "*" }), 303);
  await refused(call(), "tool_disabled");
  assertEquals(await post("token", "disable", { tenantId: "acme", reason: "PRIVATE" }), 303);
  assertEquals(await post("admin", "enable", { tenantId: "acme" }), 403);
  assertEquals(/PRIVATE|Switch on/.test(words((await site.as("admin").get("/tools")).text)), false);
});
