import { type WireKind, type WirePolicy, withhold } from "../../lib/adapters.ts";
import { wireView } from "../../lib/admin.ts";
// Most of this file is checked by the compiler, which `deno test` runs first.
import { assertEquals, assertThrows } from "@std/assert";
import type * as flue from "@flue/runtime";
import * as v from "valibot";
import {
  always,
  caller,
  type ExecutionContext,
  govern,
  GovernanceConfigError,
  type GovernedTool,
  type Instrumentation,
  isApprovalPending,
  trusted,
} from "../../mod.ts";
import { z } from "../npm/zod.ts";
import { alice } from "../support/basics.ts";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends (<T>() => T extends B ? 1 : 2) ? true
  : false;

/** Compiles only if the value has exactly the type `Expected`. */
function is<Expected>() {
  return <Actual>(_: Actual, ..._proof: Same<Actual, Expected> extends true ? [] : [never]) => true;
}

const options = {
  kv: ":memory:",
  context: alice,
  trustedSources: { email: (a: { id: string }) => a.id },
};
const base = { name: "t", description: "d", parameters: v.object({ id: v.string() }) };

Deno.test("every callback's arguments are inferred from parameters", async () => {
  await using gov = govern(options);
  type Args = { id: string; at: Date };
  const tool = gov.tool({
    ...base,
    parameters: v.object({
      id: v.string(),
      at: v.pipe(v.string(), v.transform((text) => new Date(text))),
    }),
    scope: (a) => (is<Args>()(a), `order:${a.id}`),
    authorize: caller((a, ctx) => is<Args>()(a) && is<string>()(ctx.actor.id)),
    approval: (a) => !is<Args>()(a) && "never",
    limits: [{
      max: 1,
      windowMs: 1,
      key: (a) => (is<Args>()(a), a.id),
      cost: (a) => +is<Args>()(a),
    }],
    execute: (a) => Promise.resolve({ at: a.at, total: 1n }),
    toModelOutput: (
      result,
    ) => (is<{ at: string; total: string }>()(result), { total: result.total }),
    idempotency: { key: (a) => (is<Args>()(a), a.id) },
  });
  const result = await gov.call(tool, { id: "o-1", at: "2027-01-01" });
  is<{ total: string }>()(result);
  assertEquals(result, { total: "1" });
  tool satisfies Parameters<typeof flue.useTool>[0];

  const unkeyed = gov.tool({
    ...base,
    parameters: z.object({ id: z.string() }),
    authorize: trusted("email", (a, email) => is<{ id: string }>()(a) && is<unknown>()(email)),
    execute: () => new Date(0),
    toModelOutput: (date) => (is<Date>()(date), [date]),
  });
  is<string[]>()(await gov.call(unkeyed, { id: "a" }));
  gov.tool({
    ...base,
    approval: always(),
    durable: true,
    harness: true,
    execute: (_, ctx) => [ctx.step.do, ctx.harness],
  });
  await gov.call(gov.tool({ ...base, approval: true, execute() {} }), { id: "a" })
    .catch((error: unknown) => isApprovalPending(error) && is<string>()(error.ref));
});

Deno.test("Damper's descriptions of Flue's types fit the real ones", () => {
  type Context = ExecutionContext<true, true>;
  type Harness = Context["harness"];
  type Annotations = NonNullable<GovernedTool["annotations"]>;
  /** Compiles only if each type is assignable to the other, and both have the same members. */
  const match = <A, B>(
    ..._proof: [A, B, keyof A, keyof B] extends [B, A, keyof B, keyof A] ? [] : [never]
  ) => true;
  match<Context["log"], flue.FlueLogger>();
  match<Context["step"], flue.ToolStep>();
  match<Harness, flue.FlueHarness>();
  match<Harness["sandbox"], flue.FlueHarness["sandbox"]>();
  match<Awaited<ReturnType<Harness["prompt"]>>, flue.PromptResponse>();
  match<Annotations, NonNullable<flue.ToolDefinition["annotations"]>>();
  match<Instrumentation, flue.FlueInstrumentation>();
  void ((tool: GovernedTool): flue.ToolDefinition => tool);
  void (async ({ harness }: Context, options: Omit<flue.PromptOptions, "result">) => {
    type Described = NonNullable<Parameters<Harness["prompt"]>[1]>;
    match<Exclude<keyof typeof options, keyof Described>, never>();
    is<string>()((await harness.prompt("Hello.", options)).text);
    is<number>()((await harness.prompt("Count.", { ...options, result: v.number() })).data);
  });
});

Deno.test("a misspelt field is a compile error, and an error at run time too", () => {
  const gov = govern(options);
  const execute = () => 1;
  for (
    const define of [
      () =>
        gov.tool({
          name: "t",
          description: "d",
          parameters: base.parameters,
          // @ts-expect-error: it is `requireRoles`.
          requireRole: ["a"],
          execute,
        }),
      // @ts-expect-error: it is `ttlMs`.
      () => gov.tool({ ...base, idempotency: { key: () => "k", ttl: 1 }, execute }),
      // @ts-expect-error: a gate is made by `caller` or `trusted`.
      () => gov.tool({ ...base, authorize: () => true, execute }),
      // @ts-expect-error: it is `hmacKey`.
      () => govern({ hmackey: "k" }),
    ]
  ) assertThrows(define, GovernanceConfigError);
  // @ts-expect-error: the arguments have no `orderId`.
  gov.tool({ ...base, authorize: caller((a) => a.orderId === ""), execute });
  // @ts-expect-error: only a durable tool has `step`.
  gov.tool({ ...base, execute: (_, ctx) => ctx.step });
  // @ts-expect-error: the id is a string.
  void (() => gov.call(gov.tool({ ...base, execute }), { id: 1 }));
});

Deno.test("a wire policy's lone parameter is typed as the payload", () => {
  const lone: WirePolicy = (payload) => {
    // @ts-expect-error It is not the kind.
    const kind: WireKind = payload;
    return typeof kind;
  };
  const both: WirePolicy = (kind, payload) => withhold(kind, payload);
  assertEquals([wireView(lone, "tool_args", 7), wireView(both, "tool_args", 7)], [
    "number",
    "[redacted]",
  ]);
});
