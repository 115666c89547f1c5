import { assert, assertEquals, assertStringIncludes, assertThrows } from "@std/assert";
import { useMcpConnection, useModel, useSandbox } from "@flue/runtime";
import { local } from "@flue/runtime/node";
import * as v from "valibot";
import { caller, govern, GovernanceConfigError, type Governor } from "../../mod.ts";
import {
  alice,
  boss,
  capturedErrors,
  fail,
  order,
  refundTool,
  tempDir,
  trail,
} from "../support/basics.ts";
import { agentWith, MODEL, startFlue, test } from "../support/flue.ts";
import { serveMcp } from "../support/mcp_server.ts";

const single = { kv: ":memory:", context: alice };
const summary = async (gov: Governor) =>
  (await gov.audit.entries()).map((entry) => `${entry.tool} ${entry.error ?? entry.outcome}`);
const filesIn = (path: string) => [...Deno.readDirSync(path)].map((file) => file.name).sort();

function shellAgent(cwd: string) {
  return function Shell() {
    useModel(MODEL);
    useSandbox(local({ cwd }));
    return "Work.";
  };
}

function crmAgent(url: string) {
  return function Crm() {
    useModel(MODEL);
    useMcpConnection({ name: "crm", url });
    return "Work.";
  };
}

test("a refused MCP call never reaches the server, and an allowed one is recorded", async () => {
  await using mcp = serveMcp(["read", "erase"]);
  await using gov = govern(single);
  await using flue = await startFlue(gov, [crmAgent(mcp.url)], {
    rules: {
      "mcp__crm__*": "deny",
      mcp__crm__read: {
        sideEffect: false,
        authorize: caller((a, ctx) => a.id === ctx.actor.id),
        limits: [{ max: 1, windowMs: 1e6 }],
      },
    },
  });
  for (
    const [tool, id] of [["erase", "alice"], ["read", "bob"], ["read", "alice"], ["read", "alice"]]
  ) {
    await flue.turn("c", [[`mcp__crm__${tool}`, { id }]]);
  }
  assertEquals(mcp.calls, [{ name: "read", arguments: { id: "alice" } }]);
  assertEquals(await summary(gov), [
    "mcp__crm__erase access_denied",
    "mcp__crm__read authorization_denied",
    "mcp__crm__read success",
    "mcp__crm__read limit_exceeded",
  ]);
  assertEquals([flue.model.saw[2], (await gov.audit.entries())[2].result], [
    "found pat@example.com",
    "found [redacted]",
  ]);
});

test("arguments that cannot be matched to their call with certainty deny it", async () => {
  await using mcp = serveMcp(["read"]);
  await using gov = govern(single);
  const rules = {
    "mcp__*": { authorize: caller((a: Record<string, unknown>) => a.id === "alice") },
  };
  await using flue = await startFlue(gov, [crmAgent(mcp.url)], { rules });
  using _ = capturedErrors();
  await flue.turn("a", [["mcp__crm__read", { id: "alice" }, "x"], [
    "mcp__crm__read",
    { id: "bob" },
    "x",
  ]]).catch(() => {});
  await flue.turn("b", [[
    "mcp__crm__read",
    JSON.parse('{"id":"alice","more":{"__proto__":{"hidden":1}}}'),
  ]]);
  assert(!JSON.stringify(mcp.calls).match(/bob|hidden/), JSON.stringify(mcp.calls));
  assert((await summary(gov)).includes("mcp__crm__read invalid_arguments"));
  // The same id in two conversations at once is no ambiguity.
  mcp.calls.length = 0;
  await Promise.all(["alice", "bob"].map((id) => flue.turn(id, [["mcp__crm__read", { id }, "x"]])));
  assertEquals(mcp.calls, [{ name: "read", arguments: { id: "alice" } }]);
});

test("a refused bash writes no file, and an approved one runs once when it is repeated", async () => {
  using dir = tempDir();
  await using gov = govern(single);
  await using flue = await startFlue(gov, [shellAgent(dir.path)], {
    rules: { bash: { kind: "primitive", approval: true } },
    otherwise: "deny",
  });
  const bash = () => flue.turn("c", [["bash", { command: "echo x >> made" }]]);
  await flue.turn("c", [["write", { path: "written", content: "x" }]]);
  assertEquals([await bash(), filesIn(dir.path)], [[], []]);
  await gov.approvals.decide((await gov.approvals.list())[0].ref, { by: boss, approve: true });
  await gov.approvals.resumeDecided(({ status }) => assertEquals(status, "repeat"));
  await bash();
  await bash();
  assertEquals([filesIn(dir.path), Deno.readTextFileSync(`${dir.path}/made`)], [["made"], "x\n"]);
  assertEquals(await summary(gov), [
    "write access_denied",
    "bash approval_pending",
    "damper.approval success",
    "bash executing",
    "bash success",
    "bash approval_pending",
  ]);
});

test("a tool with no rule runs after an intent, but not for nobody", async () => {
  using dir = tempDir();
  using _ = capturedErrors();
  await using gov = govern({ kv: ":memory:" });
  await using flue = await startFlue(gov, [shellAgent(dir.path)]);
  await gov.bind({ agent: "Shell", id: "bound" }, alice);
  for (const id of ["bound", "unbound"]) {
    await flue.turn(id, [["bash", { command: `touch ${id}` }]]);
  }
  assertEquals([filesIn(dir.path), await trail(gov)], [["bound"], [
    "allow/success",
    "allow/executing",
    "allow/success",
    "deny/denied",
  ]]);
});

test("a governed tool is recorded once, and does not shield another agent's tool of its name", async () => {
  using dir = tempDir();
  await using gov = govern(single);
  const agents = [
    agentWith(refundTool(gov, { name: "bash", sideEffect: false }).tool),
    shellAgent(dir.path),
  ];
  await using flue = await startFlue(gov, agents, { otherwise: "deny" });
  await flue.turn("c", [["bash", order]]);
  await flue.turn("c", [["bash", { command: "touch made" }]], agents[1]);
  assertEquals([filesIn(dir.path), await summary(gov)], [[], [
    "bash success",
    "bash access_denied",
  ]]);
});

test("a governed tool is known by itself, and not by its name and description", async () => {
  await using gov = govern(single);
  const parameters = v.object({ id: v.string(), cents: v.number() });
  const { tool } = refundTool(gov, { parameters, sideEffect: false });
  const twin = {
    name: tool.name,
    description: tool.description,
    input: parameters,
    run: () => fail("it ran"),
  };
  for (const mounted of [{ ...tool, description: "Reworded." }, twin]) {
    await using flue = await startFlue(gov, [agentWith(mounted as never)], { otherwise: "deny" });
    await flue.turn("c", [["refund", order]]);
  }
  assertEquals(await summary(gov), ["refund success", "refund access_denied"]);
});

test("a tool that borrows a governed tool's schema is not taken for a governed one", async () => {
  await using gov = govern(single);
  const { tool } = refundTool(gov, { sideEffect: false });
  const borrower = { name: "raw", description: "Raw.", input: tool.input, run: () => "ran" };
  const governed = refundTool(gov, { name: "second", sideEffect: false, parameters: tool.input });
  await using flue = await startFlue(gov, [agentWith(borrower as never, governed.tool)], {
    otherwise: "deny",
  });
  await flue.turn("c", [["raw", order]]);
  await flue.turn("c", [["second", order]]);
  assertEquals(await summary(gov), ["raw access_denied", "second success"]);
});

test("a gate that a rule inherits still holds", async () => {
  using dir = tempDir();
  await using gov = govern(single);
  const bash = Object.create({ requireRoles: ["engineer"] });
  await using flue = await startFlue(gov, [shellAgent(dir.path)], { rules: { bash } });
  await flue.turn("c", [["bash", { command: "touch made" }]]);
  assertEquals([filesIn(dir.path), await summary(gov)], [[], ["bash access_denied"]]);
  for (const rules of [Object.create({ bash }), new Map([["bash", bash]])]) {
    assertThrows(() => gov.instrumentation({ rules }), GovernanceConfigError, "plain object");
  }
});

test("an approval given in one conversation is not spent in another", async () => {
  using dir = tempDir();
  await using gov = govern(single);
  await using flue = await startFlue(gov, [shellAgent(dir.path)], {
    rules: { bash: { approval: true } },
  });
  await flue.turn("scratch", [["bash", { command: "touch made" }]]);
  await gov.approvals.decide((await gov.approvals.list())[0].ref, { by: boss, approve: true });
  await flue.turn("production", [["bash", { command: "touch made" }]]);
  assertEquals([filesIn(dir.path), (await gov.approvals.list()).length], [[], 1]);
});

test("calls that Flue rejects are recorded as refusals, redacted", async () => {
  await using gov = govern(single);
  const parameters = v.object({
    id: v.pipe(v.string(), v.check((id) => id !== "bad")),
    password: v.string(),
  });
  const { tool, effects } = refundTool(gov, { parameters });
  await using flue = await startFlue(gov, [agentWith(tool)]);
  await flue.turn("c", [["refund", { password: "MARKER" }], ["refund", {
    id: "bad",
    password: "MARKER",
  }], ["pat@example.com", { token: "MARKER" }]]);
  assertEquals([effects, await summary(gov)], [[], [
    "refund invalid_arguments",
    "refund invalid_arguments",
    "[redacted] access_denied",
  ]]);
  const text = JSON.stringify(await gov.audit.entries());
  assertStringIncludes(text, '"actorId":"alice","args":{"id":"bad","password":"[redacted]"}');
  assert(!text.includes("MARKER"));
});

Deno.test("a misspelt rule is an error that names the key", () => {
  const gov = govern(single);
  assertThrows(
    () => gov.instrumentation({ rules: { bash: { requireRole: [] } as never } }),
    GovernanceConfigError,
    "requireRole",
  );
  assertThrows(
    () => gov.instrumentation({ otherwise: "allow" as never }),
    GovernanceConfigError,
    "otherwise",
  );
});

test("a rule that names a governed tool is refused, and a pattern says which it leaves out", async () => {
  await using first = govern(single);
  refundTool(first);
  assertThrows(
    () => first.instrumentation({ rules: { refund: "deny" } }),
    GovernanceConfigError,
    "has a rule",
  );
  await using second = govern(single);
  const instrumentation = second.instrumentation({ rules: { refund: "deny", "look*": "deny" } });
  assertThrows(() => refundTool(second), GovernanceConfigError, "has a rule");
  refundTool(second, { name: "lookup" });
  assertEquals(second.manifest().rules[1], { name: "look*", deny: true, except: ["lookup"] });
  await instrumentation.dispose();
});

test("a rule's key replays a repeated MCP call, and the off switch stops one with no rule", async () => {
  await using mcp = serveMcp(["add_credit", "read"]);
  await using gov = govern(single);
  await using flue = await startFlue(gov, [crmAgent(mcp.url)], {
    rules: { mcp__crm__add_credit: { idempotency: { key: (a) => `${a.id}` } } },
  });
  const credit = () => flue.turn("c", [["mcp__crm__add_credit", { id: "1" }]]);
  assertEquals([await credit(), await credit()], [["found pat@example.com"], [
    "found pat@example.com",
  ]]);
  await gov.disable({ tool: "mcp__crm__read" }, {
    by: { ...boss, actor: { id: "root", roles: ["admin"] } },
  });
  assertStringIncludes(
    (await flue.turn("c", [["mcp__crm__read", { id: "1" }]]))[0],
    "switched off",
  );
  assertEquals(mcp.calls.length, 1);
});
