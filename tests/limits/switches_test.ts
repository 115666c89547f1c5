import { assertEquals, assertMatch } from "@std/assert";
import { govern, type SwitchSelector } from "../../mod.ts";
import {
  alice,
  bob,
  boss,
  keyed,
  order,
  range,
  refundTool,
  refused,
  tempDir,
  trail,
  user,
} from "../support/basics.ts";

const admin = user("admin", { roles: ["admin"] });
const operator = user("operator", { roles: ["admin"], tenantId: "*" });
const by = operator;
const stranger = user("alice", { tenantId: "globex" });

const SELECTORS: Record<string, [SwitchSelector, stops: string]> = {
  "a tool": [{ tool: "refund" }, "refund:alice refund:bob refund:stranger"],
  "a tenant": [{ tenantId: "acme" }, "refund:alice refund:bob lookup:alice lookup:bob"],
  "an actor": [{ tenantId: "acme", actorId: "alice" }, "refund:alice lookup:alice"],
  "a tool in a tenant": [{ tool: "lookup", tenantId: "globex" }, "lookup:stranger"],
  "all three": [{ tool: "refund", tenantId: "acme", actorId: "bob" }, "refund:bob"],
};

for (const [name, [selector, stops]] of Object.entries(SELECTORS)) {
  Deno.test(`switching off ${name} stops the very next call on another handle, and no other`, async () => {
    using dir = tempDir();
    await using gov = govern({ kv: `${dir.path}/a.db` });
    await using other = govern({ kv: `${dir.path}/a.db` });
    const tools = {
      refund: refundTool(gov),
      lookup: refundTool(gov, { name: "lookup", sideEffect: false }),
    };
    async function stopped() {
      const found = [];
      for (const [tool, { call, effects }] of Object.entries(tools)) {
        for (const [who, context] of Object.entries({ alice, bob, stranger })) {
          effects.length = 0;
          const code = await call(order, context).then(() => undefined, (error) => error.code);
          assertEquals([code, effects.length], code ? ["tool_disabled", 0] : [undefined, 1]);
          if (code) found.push(`${tool}:${who}`);
        }
      }
      return found.join(" ");
    }
    assertEquals(await stopped(), "");
    assertEquals(await other.disable(selector, { by }), true);
    assertEquals(await stopped(), stops);
    assertEquals(await other.enable(selector, { by }), true);
    assertEquals(await stopped(), "");
  });
}

Deno.test("a call that is switched off is not replayed, opens no request, and spends nothing", async () => {
  using kv = await Deno.openKv(":memory:");
  await using other = govern({ kv });
  const limits = [{ max: 2, windowMs: 1e6 }];
  for (const args of [order, { id: "o-2", cents: 9000 }, { id: "o-3", cents: 1 }]) {
    await using gov = govern({ kv });
    const { call } = refundTool(gov, {
      ...keyed,
      limits,
      approval: (a: typeof order) => a.cents > 500,
    });
    await call();
    await other.disable({ tool: "refund" }, { by, reason: "PRIVATE" });
    const { message } = await refused(call(args), "tool_disabled");
    assertMatch(message, /^(?!.*PRIVATE).*Do not retry/);
    await other.enable({ tool: "refund" }, { by });
    if (args.cents === 1) await call(args);
  }
  assertEquals(await other.approvals.list(), []);
});

Deno.test("a switch that lands while a gate runs still stops the side effect", async () => {
  await using gov = govern({ kv: ":memory:" });
  const scope = () => gov.disable({ tool: "refund" }, { by }).then(() => "order:1");
  const { call, effects } = refundTool(gov, { scope });
  await refused(call(), "tool_disabled");
  assertEquals(effects, []);
});

Deno.test("an approved call waits while it is switched off, with no entries, and then runs once", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { call, effects } = refundTool(gov, { approval: true });
  const { ref } = await refused(call(), "approval_pending");
  await gov.disable({ tool: "refund" }, { by });
  await gov.approvals.decide(ref, { by: boss, approve: true });
  const told: string[] = [];
  const watch = () => gov.approvals.resumeDecided(({ status }) => told.push(status));
  for (const _ of range(8)) await watch();
  assertEquals((await trail(gov)).length, 3);
  await refused(gov.approvals.resume(ref), "tool_disabled");
  assertEquals([effects, told, (await gov.approvals.get(ref))!.state], [[], [], "approved"]);
  await gov.enable({ tool: "refund" }, { by });
  await watch();
  assertEquals([effects, told], [[order], ["completed"]]);
});

Deno.test("a tenant's admin switches only that tenant, and undoes nothing of an operator's", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { call } = refundTool(gov);
  await refused(gov.disable({ tool: "refund" }, { by: alice }), "access_denied");
  await refused(gov.disable({ tenantId: "globex" }, { by: admin }), "access_denied");
  await refused(gov.disable({ tenantId: "*" }, { by: admin }), "access_denied");
  await gov.disable({ tool: "refund" }, { by: admin, reason: "Mail pat@example.com" });
  await call(order, stranger);
  const [{ at: _, ...off }] = await gov.disabled({ tenantId: "acme" });
  assertEquals(off, {
    tool: "refund",
    tenantId: "acme",
    by: "admin",
    reason: "Mail [redacted]",
    locked: false,
  });
  assertEquals(await gov.disabled({ tenantId: "globex" }), []);

  assertEquals(await gov.disable({ tool: "refund" }, { by: admin }), false);
  assertEquals(await gov.disable({ tool: "refund", tenantId: "acme" }, { by: operator }), true);
  await refused(gov.enable({ tool: "refund" }, { by: admin }), "access_denied");
  await gov.disable({ actorId: "admin" }, { by: user("second", { roles: ["admin"] }) });
  await refused(gov.enable({ actorId: "admin" }, { by: admin }), "access_denied");
  assertEquals(await gov.enable({ tool: "other" }, { by: admin }), false);
  const entries = (await gov.audit.entries()).filter(({ tool }) => tool === "damper.switch");
  assertEquals(
    entries.map(({ decision }) => decision).join(),
    "deny,deny,deny,allow,allow,deny,allow,deny",
  );
});

Deno.test("a selector that could be wider or narrower than was meant is an error", async () => {
  await using gov = govern({ kv: ":memory:" });
  for (
    const selector of [{}, { tool: "a", actorId: undefined }, { tool: "mcp__*" }, { tenant: "a" }]
  ) {
    await refused(gov.disable(selector, { by }), "config_error");
  }
});

Deno.test("a switch is obeyed on every chain, also by a process that cannot read it", async () => {
  using kv = await Deno.openKv(":memory:");
  await using keyedGov = govern({ kv, chain: "ops", hmacKey: "k" });
  await keyedGov.disable({ tool: "refund" }, { by });
  await using gov = govern({ kv });
  await refused(refundTool(gov).call(), "tool_disabled");
  assertEquals(await gov.disabled(), [{ tool: "refund", tenantId: "*", locked: true }]);
});
