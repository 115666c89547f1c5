import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { govern, type LimitExceededError } from "../../mod.ts";
import {
  fakeClock,
  type order,
  range,
  refundTool,
  refused,
  seeded,
  user,
} from "../support/basics.ts";

const cost = (a: typeof order) => a.cents;
const overLimit = async (call: Promise<unknown>) =>
  await refused(call, "limit_exceeded") as unknown as LimitExceededError;

Deno.test("a retry after retryAfterMs succeeds, and one a millisecond sooner does not", async () => {
  const [time, random] = [fakeClock(), seeded(11)];
  await using gov = govern({ kv: ":memory:", clock: time.clock });
  const { call } = refundTool(gov, {
    limits: [{ max: 3, windowMs: 7001 }, { max: 1000, windowMs: 20_000, cost }],
  });
  const budgets = new Set<number | undefined>();
  for (const _ of range(80)) {
    time.now += Math.floor(random() * 1500);
    const args = { id: "o-1", cents: Math.floor(random() ** 3 * 1000) };
    const error = await call(args).then(() => undefined, (error) => error);
    if (!error) continue;
    budgets.add((await gov.audit.entries()).at(-1)!.facts!.max);
    time.now += error.retryAfterMs - 1;
    assertEquals((await overLimit(call(args))).retryAfterMs, 1);
    time.now += 1;
    await call(args);
  }
  assertEquals(budgets, new Set([3, 1000]));
});

Deno.test("retryAfterMs also holds for what a clock that was far ahead has spent", async () => {
  const time = fakeClock();
  await using gov = govern({ kv: ":memory:", clock: time.clock });
  const { call } = refundTool(gov, { limits: [{ max: 1, windowMs: 60_000 }] });
  time.now += 86_400_000;
  await call();
  time.now -= 86_400_000;
  time.now += (await overLimit(call())).retryAfterMs! - 1;
  await overLimit(call());
  time.now += 1;
  await call();
});

Deno.test("the model is told when to retry, or that the cost can never fit", async () => {
  const time = fakeClock();
  await using gov = govern({ kv: ":memory:", clock: time.clock });
  const { call } = refundTool(gov, {
    limits: [{ max: 1, windowMs: 600_000 }, { max: 900, windowMs: 1000, cost }],
  });
  await call();
  time.now += 30_000;
  assertStringIncludes((await overLimit(call())).message, "tried again in 10 minutes.");
  for (const cents of [901, -1]) {
    const error = await overLimit(call({ id: "o-1", cents }));
    assert(!("retryAfterMs" in error));
    assertStringIncludes(error.message, "can never fit");
  }
});

Deno.test("an actor with too many waiting requests is told when there is room", async () => {
  const time = fakeClock();
  await using gov = govern({ kv: ":memory:", clock: time.clock, inbox: { maxPerActor: 2 } });
  const { call } = refundTool(gov, { approval: true });
  const ask = (cents: number) => call({ id: "o-1", cents });
  for (const cents of [1, 2]) {
    await refused(ask(cents), "approval_pending");
    time.now += 5000;
  }
  time.now += (await overLimit(ask(3))).retryAfterMs! - 1;
  await overLimit(ask(3));
  time.now += 1;
  await refused(ask(3), "approval_pending");
});

Deno.test("a refusal's facts hold neither the budget's key nor the cost, and are erased", async () => {
  await using gov = govern({ kv: ":memory:", hmacKey: "k", clock: fakeClock().clock });
  const { call } = refundTool(gov, {
    limits: [{ budget: "payouts", max: 900, windowMs: 60_000, cost, key: () => "PRIVATE" }],
  });
  await call({ id: "o-1", cents: 500 });
  await overLimit(call({ id: "o-1", cents: 777 }));
  const { seq, facts } = (await gov.audit.entries()).at(-1)!;
  assertEquals(facts, {
    budget: "payouts",
    spent: 500,
    max: 900,
    windowMs: 60_000,
    retryAfterMs: 60_000,
  });
  await gov.erase({ actorId: "alice" }, { by: user("dpo", { roles: ["admin"] }) });
  assertEquals((await gov.audit.entries())[seq].facts, undefined);
  assertEquals((await gov.audit.verify()).valid, true);
});
