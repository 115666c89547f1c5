import { assertEquals, assertThrows } from "@std/assert";
import { govern } from "../../mod.ts";
import {
  bob,
  fakeClock,
  keyed,
  order,
  range,
  refundTool,
  refused,
  tempDir,
  trail,
  user,
} from "../support/basics.ts";

const budget = { max: 500, windowMs: 60_000, cost: (a: typeof order) => a.cents };

Deno.test("twenty parallel refunds of 99, from two writers, cannot pass a budget of 500", async () => {
  using dir = tempDir();
  await using one = govern({ kv: `${dir.path}/a.db` });
  await using two = govern({ kv: `${dir.path}/a.db`, chain: "two" });
  const tools = [one, two].map((gov) => refundTool(gov, { ...keyed, limits: [budget] }));
  const endings = await Promise.all(
    range(20).map((n) =>
      tools[n % 2].call({ id: `${n}`, cents: 99 }).then(() => "ok", (error) => error.code)
    ),
  );
  assertEquals(endings.sort(), range(20).map((n) => n < 15 ? "limit_exceeded" : "ok"));
  assertEquals(tools.flatMap((tool) => tool.effects).length, 5);
});

Deno.test("replays and refusals spend nothing, and a refused call takes no key", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { call, effects } = refundTool(gov, {
    ...keyed,
    limits: [{ max: 2, windowMs: 60_000 }, budget],
  });
  for (const _ of range(3)) await call({ id: "a", cents: 400 });
  await refused(call({ id: "b", cents: 101 }), "limit_exceeded");
  await refused(call({ id: "*", cents: 1 }), "scope_violation");
  await call({ id: "b", cents: 100 });
  await refused(call({ id: "c", cents: 0 }), "limit_exceeded");
  assertEquals(effects.length, 2);
});

Deno.test("the window slides, so no stretch of it ever holds more than the maximum", async () => {
  const time = fakeClock();
  await using gov = govern({ kv: ":memory:", clock: time.clock });
  const { call } = refundTool(gov, { sideEffect: false, limits: [{ max: 2, windowMs: 60_000 }] });
  const start = time.now;
  for (
    const [at, isAllowed] of [[0, true], [59_000, true], [59_999, false], [60_000, true], [
      60_001,
      false,
    ], [119_000, true]] as const
  ) {
    time.now = start + at;
    await (isAllowed ? call() : refused(call(), "limit_exceeded"));
  }
  assertEquals((await trail(gov)).length, 6);
});

Deno.test("a budget is per actor unless it has a key, and never crosses tenants", async () => {
  await using gov = govern({ kv: ":memory:" });
  const own = refundTool(gov, { limits: [budget] });
  await own.call();
  await own.call(order, bob);
  const shared = refundTool(gov, { name: "shared", limits: [{ ...budget, key: () => "all" }] });
  await shared.call();
  await refused(shared.call(order, bob), "limit_exceeded");
  await shared.call(order, user("bob", { tenantId: "other" }));
});

Deno.test("a cost that is negative or not a number is refused", async () => {
  await using gov = govern({ kv: ":memory:" });
  for (const cost of [-1, NaN, Infinity, "1", undefined]) {
    await refused(
      refundTool(gov, { limits: [{ ...budget, cost: () => cost }] }).call(),
      "limit_exceeded",
    );
  }
});

for (const [max, cost, calls] of [[0.3, 0.1, 3], [1, 0.01, 100], [0.7, 0.07, 10]]) {
  Deno.test(`a budget of ${max} takes ${calls} calls that cost ${cost}`, async () => {
    await using gov = govern({ kv: ":memory:" });
    const { call, effects } = refundTool(gov, {
      limits: [{ max, windowMs: 60_000, cost: () => cost }],
    });
    await Promise.allSettled(Array.from({ length: calls + 5 }, () => call()));
    assertEquals(effects.length, calls);
  });
}

const payouts = { budget: "payouts", max: 1000, windowMs: 1e6, cost: (a: typeof order) => a.cents };

Deno.test("tools that name one budget cannot pass it together, from any handle", async () => {
  using dir = tempDir();
  await using one = govern({ kv: `${dir.path}/a.db` });
  await using other = govern({ kv: `${dir.path}/a.db` });
  const tools = [
    refundTool(one, { limits: [payouts] }),
    refundTool(one, { name: "credit", limits: [{ max: 99, windowMs: 1e6 }, payouts] }),
    refundTool(other, { name: "coupon", limits: [payouts] }),
  ];
  await Promise.allSettled(range(30).map((i) => tools[i % 3].call({ id: "o-1", cents: 100 })));
  assertEquals(tools.flatMap(({ effects }) => effects).length, 10);
  await refundTool(one, { name: "payouts", limits: [{ max: 1, windowMs: 1e6 }] }).call();
  await tools[0].call(order, user("alice", { tenantId: "globex" }));
});

Deno.test("two definitions of a budget that disagree are an error that names both", async () => {
  await using gov = govern({ kv: ":memory:" });
  refundTool(gov, { limits: [payouts] });
  for (const change of [{ max: 1 }, { windowMs: 1 }, { key: () => "all" }]) {
    const limits = [{ ...payouts, ...change }] as never;
    assertThrows(
      () => refundTool(gov, { name: "credit", limits }),
      Error,
      'for each actor in Tool "refund"',
    );
    assertThrows(() => gov.instrumentation({ rules: { bash: { limits } } }), Error, 'Rule "bash"');
  }
  assertThrows(
    () => refundTool(gov, { name: "credit", limits: [payouts, payouts] }),
    Error,
    "twice",
  );
  assertEquals(gov.manifest().tools.map(({ limits }) => limits[0].budget), ["payouts"]);
});
