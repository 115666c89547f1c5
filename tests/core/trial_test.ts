// Trying a policy out: observed gates, and `gov.check`.
import { assertEquals, assertThrows } from "@std/assert";
import { always, caller, govern, type Governor, type Observed } from "../../mod.ts";
import {
  alice,
  boss,
  capturedErrors,
  dump,
  fail,
  keyed,
  order,
  refundTool,
  refused,
  user,
} from "../support/basics.ts";

const OBSERVED: Record<string, [observe: object, Observed]> = {
  "gates that pass": [
    {
      requireRoles: ["customer"],
      scope: () => "order:2",
      authorize: caller(() => true),
      approval: () => false,
    },
    { requireRoles: "allow", scope: "allow", authorize: "allow", approval: "allow" },
  ],
  "gates that object": [
    {
      requireRoles: ["staff"],
      scope: () => "invoice:2",
      authorize: caller(() => false),
      approval: true,
    },
    { requireRoles: "deny", scope: "deny", authorize: "deny", approval: "ask" },
  ],
  "a gate that throws": [{ authorize: caller(() => fail()) }, { authorize: "error" }],
  "a malformed answer": [{ approval: () => ({ approvers: 0 }) }, { approval: "error" }],
  "a gate that hangs beside one that does not": [
    { scope: () => new Promise(() => {}), approval: () => Promise.resolve("Big.") },
    { scope: "timeout", approval: "ask" },
  ],
  "a gate that changes its arguments": [
    { authorize: caller((a: typeof order) => (a.cents = 1, true)) },
    { authorize: "allow" },
  ],
};

for (const [name, [observe, expected]] of Object.entries(OBSERVED)) {
  Deno.test(`observing ${name} is recorded, and changes nothing`, async () => {
    await using gov = govern({ kv: ":memory:", deadlineMs: 500 });
    using _ = capturedErrors();
    const { call, effects } = refundTool(gov, { observe });
    assertEquals([await call(), effects], [{ refunded: 500 }, [order]]);
    const { observed, requestedScopes } = (await gov.audit.entries())[1];
    assertEquals([observed, requestedScopes], [expected, ["order:o-1"]]);
    assertEquals(await gov.approvals.list(), []);
  });
}

Deno.test("a call does not wait for a slow observed gate to run, so its signal cannot fire first", async () => {
  await using gov = govern({ kv: ":memory:" });
  const ran = Promise.withResolvers<boolean>();
  const { call } = refundTool(gov, {
    observe: { authorize: caller(() => ran.promise) },
    execute: () => ran.resolve(false),
  });
  await call();
  assertEquals((await gov.audit.entries()).map(({ observed }) => observed), [undefined, {
    authorize: "deny",
  }]);
});

Deno.test("an observed gate never counts as a gate, and is checked like one", async () => {
  await using gov = govern({ kv: ":memory:" });
  const define = (spec: object) => () => refundTool(gov, spec);
  assertThrows(
    define({ scope: undefined, observe: { approval: always() } }),
    Error,
    "needs a gate",
  );
  assertThrows(define({ observe: { authorize: () => true } }), Error, "caller() or trusted()");
  assertThrows(define({ observe: { limits: [] } }), Error, "unknown key");
  define({ observe: { requireRoles: ["staff"] } })();
  assertEquals(gov.manifest().tools[0].observe, {
    requireRoles: ["staff"],
    scope: false,
    authorize: null,
    approval: "never",
  });
});

type Tool = ReturnType<typeof refundTool>;
const decide = (approve: boolean) => async ({ call }: Tool, gov: Governor) =>
  gov.approvals.decide((await refused(call(), "approval_pending")).ref, { by: boss, approve });

const CHECKS: Record<
  string,
  { spec?: object; before?(tool: Tool, gov: Governor): unknown; gate?: string }
> = {
  "an allowed call": { spec: { ...keyed, limits: [{ max: 1, windowMs: 1e6 }] } },
  "a role": { spec: { requireRoles: ["staff"] }, gate: "roles" },
  "a scope": { spec: { scope: () => "invoice:1" }, gate: "scope" },
  "a gate that throws": { spec: { authorize: caller(() => fail()) }, gate: "authorize" },
  "an approval that is needed": { spec: { approval: true }, gate: "approval" },
  "an approval that is given": { spec: { approval: true }, before: decide(true) },
  "a rejection": { spec: { approval: true }, before: decide(false), gate: "approval" },
  "a replay past its limit": {
    spec: { ...keyed, limits: [{ max: 1, windowMs: 1e6 }] },
    before: ({ call }) => call(),
  },
  "a used key": {
    spec: keyed,
    before: ({ call }) => call({ ...order, cents: 1 }),
    gate: "idempotency",
  },
  "a spent budget": {
    spec: { limits: [{ max: 1, windowMs: 1e6 }] },
    before: ({ call }) => call(),
    gate: "limits",
  },
  "the off switch": {
    before: (_, gov) => gov.disable({ tool: "refund" }, { by: user("root", { roles: ["admin"] }) }),
    gate: "switch",
  },
};

for (const [name, { spec, before, gate }] of Object.entries(CHECKS)) {
  Deno.test(`check says what the call then does, and stores nothing: ${name}`, async () => {
    using kv = await Deno.openKv(":memory:");
    {
      await using earlier = govern({ kv });
      await before?.(refundTool(earlier, spec), earlier);
    }
    await using gov = govern({ kv });
    const { tool, call, effects } = refundTool(gov, spec);
    const stored = await dump(kv);
    const answer = await gov.withContext(alice).check(tool, order);
    assertEquals([await dump(kv), effects], [stored, []]);
    const code = await call().then(() => undefined, (error) => error.code);
    assertEquals(answer, gate ? { allowed: false, code, gate } : { allowed: !code });
    assertEquals(answer.allowed, !gate);
  });
}
