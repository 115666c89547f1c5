import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import * as v from "valibot";
import { govern } from "../../mod.ts";
import { fc } from "../npm/fast_check.ts";
import { fail, keyed, range, refundTool, refused, trail } from "../support/basics.ts";
import { hostileValues } from "../support/hostile.ts";

const memory = { kv: ":memory:" };
const MiB = 2 ** 20;
const anyArgs = { parameters: v.any(), scope: () => "order:1" };

Deno.test("recording is total: any result, argument or throw leaves a receipt that verifies", async () => {
  await using gov = govern(memory);
  const anything = fc.anything({
    withBigInt: true,
    withDate: true,
    withMap: true,
    withSet: true,
    withTypedArray: true,
    stringUnit: "binary",
  });
  const values = [
    ...Object.values(hostileValues()),
    ...await fc.sample(anything, { seed: 2, numRuns: 150 }),
  ];
  await Promise.all(values.map(async (value, n) => {
    await refundTool(gov, { name: `returns${n}`, execute: () => ({ value }) }).call();
    await refundTool(gov, { name: `throws${n}`, execute: () => Promise.reject(value) }).call()
      .catch(() => {});
    await refundTool(gov, { name: `takes${n}`, ...anyArgs, execute() {} }).call({ value })
      .catch((error) => assertEquals(error.code, "invalid_arguments"));
  }));
  const endings = (await trail(gov)).filter((step) => step !== "allow/executing");
  assertEquals([endings.length, await gov.audit.verify()], [3 * values.length, { valid: true }]);
});

Deno.test("arguments over 1 MiB are refused before anything runs", async () => {
  await using gov = govern(memory);
  const { call, effects } = refundTool(gov, { ...anyArgs, ...keyed });
  await call({ id: "a", text: "x".repeat(MiB - 100) });
  const parameters = v.pipe(v.looseObject({}), v.check(() => fail("the schema ran")));
  for (const text of ["x".repeat(MiB), "€".repeat(MiB / 2)]) {
    await refused(refundTool(gov, { parameters }).call({ text }), "invalid_arguments");
  }
  assertEquals(effects.length, 1);
  assert(JSON.stringify((await gov.audit.entries()).at(-1)).length < 5000);
});

Deno.test("arguments too deep to compare cannot be keyed or approved", async () => {
  await using gov = govern(memory);
  for (const spec of [keyed, { approval: true }]) {
    await refused(
      refundTool(gov, { ...anyArgs, ...spec }).call({ deep: hostileValues().deep }),
      "invalid_arguments",
    );
  }
});

Deno.test("a result of 8 MiB is recorded and replayed whole", async () => {
  await using gov = govern({ ...memory, hmacKey: "k" });
  const result = "€ and more ".repeat(Math.floor((8 * MiB - 2) / 13));
  const { call, effects } = refundTool(gov, { ...keyed, execute: () => result });
  assert(await call() === result && await call() === result);
  assertEquals((await gov.audit.entries()).map((entry) => entry.result === result), [
    false,
    true,
    true,
  ]);
  assertEquals([effects.length, await gov.audit.verify()], [1, { valid: true }]);
});

Deno.test("a larger result leaves its size and a redacted preview, and a retry is refused", async () => {
  await using gov = govern(memory);
  const { call, effects } = refundTool(gov, {
    ...keyed,
    execute: () => ({ password: "p", blob: "x".repeat(9 * MiB) }),
  });
  await call();
  const { truncated, bytes, preview } = (await gov.audit.entries())[1].result as Record<
    string,
    never
  >;
  assert(truncated && bytes > 9 * MiB);
  assertStringIncludes(preview, '{"password":"[redacted]","blob":"xxx');
  await refused(call(), "idempotency_conflict");
  assertEquals(effects.length, 1);
});

Deno.test("if toModelOutput throws, the model does not get the result instead", async () => {
  await using gov = govern(memory);
  const { call } = refundTool(gov, {
    ...keyed,
    execute: () => "MARKER",
    toModelOutput: (text: string) => fail(text),
  });
  for (const _ of range(2)) {
    assert(!(await refused(call(), "governance_error")).message.includes("MARKER"));
  }
  assertEquals(await trail(gov), ["allow/executing", "allow/success", "allow/replayed"]);
});

Deno.test("a tool's redactor replaces the global one, and keys and scopes stay as they are", async () => {
  await using gov = govern({ ...memory, redaction: () => "global" });
  const args = { id: "pat@example.com", cents: 1 };
  assertEquals(await refundTool(gov, { ...keyed, redact: () => "own" }).call(args), {
    refunded: 1,
  });
  await refused(refundTool(gov, { approval: () => "a reason" }).call(args), "approval_pending");
  const [, done, waiting] = await gov.audit.entries();
  assertEquals([done.args, done.result, waiting.args, waiting.detail], [
    "own",
    "own",
    "global",
    "global",
  ]);
  assertEquals([done.idempotencyKey, done.requestedScopes], ["refund:pat@example.com", [
    "order:pat@example.com",
  ]]);
});
