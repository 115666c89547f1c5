import {
  assert,
  assertEquals,
  assertRejects,
  assertStrictEquals,
  assertStringIncludes,
  assertThrows,
} from "@std/assert";
import * as v from "valibot";
import { covers } from "../../lib/core/gates/scopes.ts";
import {
  always,
  caller,
  govern,
  GovernanceConfigError,
  isGovernanceDenial,
  never,
  trusted,
} from "../../mod.ts";
import { fc } from "../npm/fast_check.ts";
import { z } from "../npm/zod.ts";
import {
  alice,
  bob,
  eventually,
  fail,
  keyed,
  order,
  refundTool,
  refused,
  sleep,
  tempDir,
  trail,
  user,
} from "../support/basics.ts";

const memory = { kv: ":memory:" };

Deno.test("a read writes one entry, and a side effect its intent and its outcome", async () => {
  await using gov = govern(memory);
  await refundTool(gov, { sideEffect: false }).call(order, { ...alice, requestId: "r-1" });
  const execute = async () => assertEquals(await trail(gov), ["allow/success", "allow/executing"]);
  await refundTool(gov, { execute }).call();
  const [read, intent, outcome] = await gov.audit.entries();
  const {
    ts: _ts,
    hash: _hash,
    prevHash: _prev,
    bodyHash: _body,
    salt: _salt,
    callId,
    durationMs,
    ...rest
  } = read;
  assertEquals(rest, {
    seq: 0,
    actorId: "alice",
    tenantId: "acme",
    tool: "refund",
    decision: "allow",
    outcome: "success",
    requestId: "r-1",
    requestedScopes: ["order:o-1"],
    args: order,
    result: { refunded: 500 },
  });
  assert(durationMs! >= 0 && intent.callId === outcome.callId && intent.callId !== callId);
});

Deno.test("govern opens nothing until first use", async () => {
  using dir = tempDir();
  await using gov = govern({ kv: `${dir.path}/a.db`, audit: `${dir.path}/a.jsonl` });
  refundTool(gov);
  await sleep(5);
  assertEquals([...Deno.readDirSync(dir.path)], []);
});

Deno.test("a spec that would fail open cannot be defined", () => {
  const gov = govern(memory);
  const ungated = { scope: undefined };
  for (
    const [spec, message] of [
      [ungated, "needs a gate"],
      [{ ...ungated, approval: () => true }, "needs a gate"],
      [{ ...ungated, approval: never() }, "needs a gate"],
      [{ ...ungated, limits: [{ max: 1, windowMs: 1 }], ...keyed }, "needs a gate"],
      [{ requireRoles: [] }, "requireRoles"],
      [{ requireRoles: "admin" }, "requireRoles"],
      [{ requireRole: ["admin"] }, '"requireRole"'],
      [{ sideEffect: "true" }, "sideEffect"],
      [{ kind: "primitive" }, "egressControlled"],
      [{ kind: "primitve" }, "kind"],
      [{ authorize: () => true }, "caller()"],
      [{ authorize: trusted("toString", () => true) }, '"toString"'],
      [{ idempotency: { key: () => "k", ttl: 1 } }, '"ttl"'],
      [{ limits: [{ max: NaN, windowMs: 1 }] }, '"max"'],
      [{ durable: true }, "idempotency"],
      [{ parameters: {} }, "Standard Schema"],
      [{ annotations: { bogus: 1 } }, "bogus"],
      [{ name: "damper.key" }, "Damper's own"],
    ] as const
  ) assertThrows(() => refundTool(gov, spec), GovernanceConfigError, message);
  for (
    const gate of [{ approval: true }, { approval: always() }, { unsafeAllowUnauthorized: true }, {
      requireRoles: ["a"],
    }]
  ) {
    refundTool(gov, { ...ungated, ...gate });
  }
});

Deno.test("unknown options and malformed contexts are errors that name the key", () => {
  assertThrows(() => govern({ hmackey: "k" } as never), GovernanceConfigError, '"hmackey"');
  assertThrows(() => govern({ rbac: {} } as never), GovernanceConfigError, '"rbac"');
  const gov = govern(memory);
  for (
    const [context, key] of [
      [{ ...alice, actor: { id: "a", roles: "not-admin" } }, '"roles"'],
      [{ actor: alice.actor }, '"tenantId"'],
      [{ ...alice, actor: { id: "", roles: [] } }, '"id"'],
      [{ ...alice, scopes: "*" }, '"scopes"'],
      [{ ...alice, scope: [] }, '"scope"'],
      [undefined, "context"],
    ] as [never, string][]
  ) {
    assertThrows(() => gov.run(context, () => {}), GovernanceConfigError, key);
    assertThrows(() => gov.withContext(context), GovernanceConfigError, key);
  }
});

Deno.test("only true allows, and async gates are awaited", async () => {
  for (const answer of [true, false, "false", "true", 1, [], { allowed: false }, undefined]) {
    const late = () => Promise.resolve(answer as boolean);
    const rbac = { can: late }, approval = { request: async () => ({ approved: await late() }) };
    await using gov = govern({ ...memory, rbac, approval, trustedSources: { s: () => 1 } });
    for (
      const [gate, code] of [
        [{ authorize: caller(late) }, "authorization_denied"],
        [{ authorize: trusted("s", late) }, "authorization_denied"],
        [{ requireRoles: ["a"] }, "access_denied"],
        [{ approval: true }, "approval_denied"],
      ] as const
    ) {
      const { call, effects } = refundTool(gov, gate);
      if (answer === true) await call();
      else assert(isGovernanceDenial(await refused(call(), code)));
      assertEquals(effects.length, answer === true ? 1 : 0);
    }
  }
});

Deno.test("a trusted source that finds nothing denies", async () => {
  for (const found of [undefined, null, ""]) {
    await using gov = govern({ ...memory, trustedSources: { owner: () => found } });
    await refused(
      refundTool(gov, { authorize: trusted("owner", () => true) }).call(),
      "authorization_denied",
    );
  }
});

Deno.test("a scope that is empty, malformed or not granted denies", async () => {
  await using gov = govern(memory);
  const all = user("root", { scopes: ["*"] });
  for (
    const scope of [
      [],
      "",
      undefined,
      [1],
      ["a", null],
      "a:*",
      "a\nb",
      "a/../b",
      "..",
      "a:undefined",
      "a\\..\\b",
    ]
  ) {
    await refused(refundTool(gov, { scope: () => scope }).call(order, all), "scope_violation");
  }
  await refused(refundTool(gov, { scope: () => ["order:1", "user:1"] }).call(), "scope_violation");
  await refused(
    refundTool(gov).call(order, user("nobody", { scopes: undefined })),
    "scope_violation",
  );
  await refundTool(gov, { scope: () => ["a..b", "undefined-1"] }).call(order, all);
});

Deno.test("a final star takes any rest, and an inner star stays within its segment", async () => {
  const text = (letters: string) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 7 });
  await fc.assert(
    fc.property(text("ab:/**"), text("aab:/"), (grant, scope) => {
      const reference = new RegExp(`^${grant.replace(/\*$/, ".+").replaceAll("*", "[^:/]+")}$`);
      assertEquals(covers(grant, scope), reference.test(scope));
    }),
    { seed: 1, numRuns: 30_000 },
  );
  assert(!covers(`${"*a".repeat(500)}b`, "a".repeat(1e6)));
});

Deno.test("a refusal tells the model nothing of grants or exceptions, and the entry has the detail", async () => {
  await using gov = govern(memory);
  const holder = user("alice", { roles: ["HIDDEN-role"], scopes: ["HIDDEN-scope"] });
  const errors = [
    await refused(refundTool(gov).call(order, holder), "scope_violation"),
    await refused(
      refundTool(gov, { requireRoles: ["HIDDEN-admin"] }).call(order, holder),
      "access_denied",
    ),
    await refused(
      refundTool(gov, { authorize: caller(() => fail("HIDDEN")) }).call(),
      "governance_error",
    ),
  ];
  assert(errors.every(({ message }) => !message.includes("HIDDEN")));
  const entries = await gov.audit.entries();
  assertEquals(entries.map((entry) => [entry.decision, entry.outcome, entry.gate, entry.error]), [
    ["deny", "denied", "scope", "scope_violation"],
    ["deny", "denied", "roles", "access_denied"],
    ["deny", "error", "authorize", "governance_error"],
  ]);
  assertStringIncludes(entries[1].detail! + entries[2].detail, "HIDDEN-role.HIDDEN");
});

Deno.test("a handler's error is recorded, and reaches a direct caller as it was thrown", async () => {
  await using gov = govern(memory);
  const thrown = new Error("declined for pat@example.com");
  assertStrictEquals(
    await assertRejects(() => refundTool(gov, { execute: () => Promise.reject(thrown) }).call()),
    thrown,
  );
  const { decision, outcome, error } = (await gov.audit.entries())[1];
  assertEquals([decision, outcome, error], ["allow", "error", "declined for [redacted]"]);
});

Deno.test("a call with no identity, or an aborted signal, is recorded and does not run", async () => {
  await using gov = govern(memory);
  const { tool, call, effects } = refundTool(gov);
  assertStringIncludes(
    (await refused(gov.call(tool, order), "missing_context")).message,
    "gov.run",
  );
  await refused(call(order, alice, AbortSignal.abort()), "governance_error");
  const controller = new AbortController();
  const slow = refundTool(gov, { authorize: caller(() => (controller.abort(), true)) });
  await refused(slow.call(order, alice, controller.signal), "governance_error");
  assertEquals([effects, slow.effects, await trail(gov)], [[], [], [
    "deny/denied",
    "deny/denied",
    "deny/denied",
  ]]);
});

Deno.test("what was checked is what runs and what is logged", async () => {
  await using gov = govern(memory);
  const args = { ids: ["mine"] };
  const context = {
    ...alice,
    actor: { id: "alice", roles: [] },
    attributes: { plan: { name: "free" } },
  };
  const tool = gov.tool({
    name: "t",
    description: "t",
    parameters: v.object({ ids: v.any() }),
    sideEffect: true,
    authorize: caller((a) => a.ids.push("by the gate") > 0),
    execute(a, ctx) {
      const seen = structuredClone([a.ids, ctx.actor.id, ctx.attributes]);
      a.ids.push("by the handler");
      for (const part of [ctx, ctx.actor, ctx.actor.roles, ctx.scopes, ctx.attributes!.plan]) {
        assert(Object.isFrozen(part));
      }
      return seen;
    },
  });
  const calling = gov.run(context, () => gov.call(tool, args));
  args.ids.push("by the caller");
  context.actor.id = "bob";
  context.attributes.plan.name = "pro";
  assertEquals(await calling, [["mine"], "alice", { plan: { name: "free" } }]);
  for (const entry of await gov.audit.entries()) {
    assertEquals([entry.args, entry.actorId], [{ ids: ["mine"] }, "alice"]);
  }
});

Deno.test("any Standard Schema validates, and the log never quotes an invalid value", async () => {
  await using gov = govern({ ...memory, context: alice });
  for (
    const parameters of [
      v.object({ pin: v.string() }),
      v.objectAsync({ pin: v.string() }),
      z.object({ pin: z.string() }),
    ]
  ) {
    const tool = gov.tool({
      name: "t",
      description: "t",
      parameters,
      execute: (a) => a.pin.length,
    });
    assertEquals(await gov.call(tool, { pin: "abc" }), 3);
    assertStringIncludes(
      (await refused(gov.call(tool, { pin: 987.5 } as never), "invalid_arguments")).message,
      "pin",
    );
  }
  assert(!JSON.stringify(await gov.audit.entries()).includes("987.5"));
});

Deno.test("a nested call is by the same actor, and withContext beats gov.run", async () => {
  await using gov = govern(memory);
  const inner = refundTool(gov, { sideEffect: false, kind: "primitive" });
  const outer = refundTool(gov, { sideEffect: false, execute: () => gov.call(inner.tool, order) });
  await gov.run(alice, () => gov.withContext(bob).call(outer.tool, order));
  await gov.run(alice, () => gov.call(gov.withContext(bob).use(outer.tool), order));
  const entries = await gov.audit.entries();
  assertEquals(entries.map((entry) => entry.actorId), ["bob", "bob", "bob", "bob"]);
  assertEquals(entries.map((entry) => entry.kind), [
    "primitive",
    undefined,
    "primitive",
    undefined,
  ]);
});

Deno.test("with an application's own log, a failed intent stops the handler and frees the key", async () => {
  const stored: never[] = [];
  let failOn = "executing";
  const append = (entry: { outcome: string }) =>
    entry.outcome === failOn ? fail() : stored.push(entry as never);
  await using gov = govern({
    ...memory,
    audit: { append, entries: () => stored },
    deadlineMs: 1200,
  });
  const { call, effects } = refundTool(gov, { ...keyed, limits: [{ max: 1, windowMs: 1e6 }] });
  await refused(call(), "audit_unavailable");
  assertEquals(effects, []);
  failOn = "success";
  assert((await refused(call(), "audit_unavailable")).executed);
  assertEquals([await call(), effects.length], [{ refunded: 500 }, 1]);
  assertEquals(await trail(gov), ["allow/executing", "allow/replayed"]);
  failOn = "";
  await eventually(() => stored.length === 3);
});

Deno.test("the manifest is the same JSON whatever the order of definition", () => {
  const manifests = [["a", "b"], ["b", "a"]].map((names) => {
    const gov = govern({ ...memory, trustedSources: { s: () => 1 } });
    for (const name of names) {
      refundTool(gov, {
        name,
        ...keyed,
        requireRoles: names,
        authorize: trusted("s", () => true),
      });
    }
    gov.instrumentation({ rules: { "mcp__*": "deny", bash: { approval: true } } });
    return gov.manifest();
  });
  assertEquals(JSON.stringify(manifests[0]), JSON.stringify(manifests[1]));
  const { tools: [a], rules, otherwise } = manifests[0];
  assertEquals([a.name, a.scope, a.authorize, a.requireRoles, a.idempotency], [
    "a",
    true,
    "trusted:s",
    ["a", "b"],
    { ttlMs: null, releaseOn: false },
  ]);
  assertEquals([rules.map((rule) => "deny" in rule || rule.approval), otherwise], [
    ["always", true],
    "record",
  ]);
});

Deno.test("a gate, a limit or a key that is inherited still holds", async () => {
  await using gov = govern(memory);
  class OneAMinute {
    windowMs = 60_000;
    get max() {
      return 1;
    }
  }
  const { call, effects } = refundTool(gov, {
    limits: [new OneAMinute()],
    idempotency: Object.create({ key: (a: typeof order) => a.id }),
  });
  assertEquals(await call(), await call());
  await refused(call({ ...order, id: "o-2" }), "limit_exceeded");
  assertEquals(effects.length, 1);

  const spec = { name: "read", description: "Read.", parameters: v.object({}), execute: () => 1 };
  const tool = gov.tool(Object.assign(Object.create({ requireRoles: ["admin"] }), spec));
  await refused(gov.run(alice, () => gov.call(tool, {})), "access_denied");
});
