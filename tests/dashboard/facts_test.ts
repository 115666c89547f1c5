import { assert, assertEquals, assertMatch } from "@std/assert";
import { type order, range, refundTool, refused, user } from "../support/basics.ts";
import { stage, words } from "../support/dashboard.ts";

const operator = user("ops", { roles: ["admin"], tenantId: "*" });

Deno.test("a viewer sees which budget refused a call and when it has room, and no payload", async () => {
  await using s = await stage();
  const cost = (a: typeof order) => a.cents;
  const { call } = refundTool(s.gov, {
    limits: [{ budget: "<b>pay", max: 9000, windowMs: 3_600_000, cost, key: () => "PRIVATE" }],
  });
  await call({ id: "o-1", cents: 8000 });
  await refused(call({ id: "o-1", cents: 7654.25 }), "limit_exceeded");
  const viewer = s.as("viewer");
  for (const path of ["/calls", "/calls/2", "/entries/2"]) {
    assertMatch(
      words((await viewer.get(path)).text),
      /“&lt;b&gt;pay” had 8,000 of 9,000 in 1 hour in use\. There is room .* 60 minutes .*, at 20/,
    );
  }
  const { entries: [{ facts, gate }] } = await viewer.json("/api/entries");
  assertEquals({ gate, spent: facts.spent }, { gate: "limits", spent: 8000 });
  for (const path of ["/calls/2", "/api/entries", "/export?format=csv", "/tools"]) {
    const { text } = await viewer.get(path);
    assert(text.includes("pay") && !/PRIVATE|654\.25/.test(text), path);
  }
});

Deno.test("the history of a switch tells off from on, and keeps a second reason", async () => {
  await using s = await stage();
  const selector = { tool: "refund", tenantId: "acme" };
  const changed = [];
  for (const reason of ["PRIVATE one", "PRIVATE one", "PRIVATE two"]) {
    changed.push(await s.gov.disable(selector, { by: operator, reason }));
  }
  assertEquals(changed, [true, false, false]);
  await refused(refundTool(s.gov).call(), "tool_disabled");
  await s.gov.enable(selector, { by: operator });
  const switches = (await s.gov.audit.entries()).filter(({ tool }) => tool === "damper.switch");
  assertEquals(switches.map(({ detail }) => detail), ["PRIVATE one", "PRIVATE two", undefined]);
  const list = words((await s.as("viewer").get("/entries")).text);
  assertMatch(
    list,
    /Switched on “refund” for everyone in the tenant “acme”.*off for this tenant.*another reason.*Switched off “refund”/,
  );
  assert(!(list + words((await s.as("viewer").get("/entries/0")).text)).includes("PRIVATE"));
});

Deno.test("an entry's facts of the wrong type, or of no known name, are left out", async () => {
  await using s = await stage();
  const facts = { budget: "b", spent: {}, windowMs: "x", retryAfterMs: 1e300, card: "PRIVATE" };
  await s.gov.audit.append({
    actorId: "a",
    tenantId: "t",
    tool: "x",
    decision: "deny",
    outcome: "denied",
    requestedScopes: [],
    facts: facts as never,
  });
  const viewer = s.as("viewer");
  assertEquals((await viewer.get("/entries/0")).status, 200);
  const { entries } = await viewer.json("/api/entries");
  assertEquals(entries[0].facts, { budget: "b", retryAfterMs: 1e300 });
});

Deno.test("a search finds any budget, the exact match first, and never by a withheld key", async () => {
  await using s = await stage();
  const { call } = refundTool(s.gov, {
    limits: [{ max: 9, windowMs: 60_000 }, { max: 999, windowMs: 1e6, key: () => "PRIVATE" }],
  });
  const args = { id: "o-1", cents: 1 };
  await call(args, user("customer-4"));
  await Promise.all(range(60).map((n) => call(args, user(`customer-${400 + n % 30}`))));
  const search = async (query: string, who = s.as("viewer")) =>
    words((await who.get(`/tools?budget=${query}`)).text).split("Budgets in use")[1];
  assert(!(await search("")).includes("customer-4 "));
  assertMatch(await search("REFUND+customer-4"), /Search refund for customer-4 in acme 1 of 9/);
  assertMatch(await search("PRIV"), /No budget/);
  assertMatch(await search("acme", s.as("globex")), /No budget/);
  const auditor = s.as("auditor");
  await auditor.post("/reveal");
  assertMatch(await search("PRIV", auditor), /for PRIVATE in acme 61 of 999/);
});
