import { assert, assertEquals, assertMatch } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import {
  fail,
  order,
  overriding,
  range,
  refundTool,
  refused,
  sleep,
  user,
} from "../support/basics.ts";
import { browserOf, rowsOf, stage, tamper, TOKEN, words } from "../support/dashboard.ts";

Deno.test("the rows of what needs a person add up to the chart's waiting calls", async () => {
  await using s = await stage();
  const { call } = refundTool(s.gov, {
    approval: ({ id }: typeof order) =>
      id === "a" ? "Large." : { reason: "Sure?", from: "requester" },
  });
  for (const id of ["a", "b", "c"]) await refused(call({ id, cents: 1 }), "approval_pending");
  for (const who of ["token", "admin"]) {
    assertMatch(
      words((await s.as(who).get("/")).text),
      /Waiting ?3 .*waiting for approval ?1 ?Calls waiting for their user to confirm ?2 Busiest/,
    );
  }
});

Deno.test("Tools counts a failed call, and the call's page says where its error is", async () => {
  await using s = await stage();
  await refundTool(s.gov, { execute: () => fail() }).call().catch(() => {});
  const { get } = s.as("viewer");
  assertMatch((await get("/tools")).text, /data-label="Failed"><a href="[^"]*result=failed">1</);
  assertMatch(words((await get("/calls/0")).text), /and then failed\..*an auditor can show it/);
});

Deno.test("the status and the pulse follow each chain's changes", async () => {
  await using s = await stage({}, { chain: (ctx) => ctx.tenantId });
  const { call } = refundTool(s.gov);
  const operator = s.as("token");
  const pulses = new Set<string>();
  for (const [n, tenantId] of ["a", "b", "a", "c"].entries()) {
    await call(order, user("alice", { tenantId }));
    const { count, valid } = await operator.json("/api/status");
    assertEquals({ count, valid }, { count: 2 * (n + 1), valid: true });
    pulses.add((await operator.get("/pulse")).text);
  }
  assertEquals(pulses.size, 4);
  await tamper(s.kv, 0, "alice", "eve", "b");
  await operator.get("/entries");
  assertEquals((await operator.json("/api/status")).brokenChains, ["b"]);
  assertMatch(rowsOf((await operator.get("/chains")).text)[0], /^b Broken/);
});

Deno.test("a list reads the rows of all its chains together", async () => {
  await using s = await stage({}, { chain: (ctx) => ctx.tenantId });
  const { call } = refundTool(s.gov);
  for (const n of range(40)) await call(order, user("u", { tenantId: `t${n}` }));
  let [open, most] = [0, 0];
  const kv = overriding(s.kv, {
    async *list(...args: Parameters<Deno.Kv["list"]>) {
      most = Math.max(most, ++open);
      await sleep(5);
      open--;
      yield* s.kv.list(...args);
    },
  });
  await using app = createDashboard({ kv, token: TOKEN });
  const { json } = browserOf(app, "token");
  await json("/api/entries");
  most = 0;
  assertEquals((await json("/api/entries?limit=80")).entries.length, 80);
  assert(most >= 40, `Only ${most} reads were issued together.`);
});
