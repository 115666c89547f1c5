// What is deleted, when, and by which clock.
import { assert, assertEquals } from "@std/assert";
import * as v from "valibot";
import { govern } from "../../mod.ts";
import {
  boss,
  dump,
  fakeClock,
  keyed,
  order,
  overriding,
  range,
  refundTool,
  refused,
  sweep,
} from "../support/basics.ts";

const DAY = 86_400_000;
const count = async (kv: Deno.Kv, prefix: Deno.KvKey) =>
  (await Array.fromAsync(kv.list({ prefix }))).length;

Deno.test("records expire without KV's expireIn, which makes Deno panic on a full disk", async () => {
  using real = await Deno.openKv(":memory:");
  const options: unknown[] = [];
  function atomic() {
    const operation = real.atomic();
    const set = operation.set.bind(operation);
    return Object.assign(operation, {
      set: (...args: Parameters<typeof set>) => (options.push(args[2]), set(...args)),
    });
  }
  const kv = overriding(real, { atomic });
  const time = fakeClock();
  await using gov = govern({ kv, clock: time.clock });
  const secret = { password: "MARKER" };
  const limits = [{ max: 5, windowMs: DAY }];
  await refundTool(gov, {
    idempotency: { ...keyed.idempotency, ttlMs: DAY },
    limits,
    execute: () => secret,
  }).call();
  const parameters = v.looseObject({});
  await refused(
    refundTool(gov, { name: "gated", approval: true, parameters }).call({ ...order, ...secret }),
    "approval_pending",
  );
  for (const days of [2, 40]) {
    time.now += days * DAY;
    await sweep(kv, time);
    await sweep(kv, time);
    assert(!(await dump(kv)).includes("MARKER"));
  }
  time.now += 40 * DAY;
  await gov.approvals.resumeDecided(() => {});
  await sweep(kv, time);
  const tables = (await Array.fromAsync(real.list({ prefix: ["damper.state"] }))).map(({ key }) =>
    String(key[1]).split("\n")[0]
  );
  assertEquals([tables, options.filter(Boolean)], [["key", "manifest", "shard", "sweep"], []]);
});

Deno.test("after a call with the clock 30 days ahead, budgets and requests are whole", async () => {
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  const limits = [{ max: 3, windowMs: 60_000 }];
  await using gov = govern({ kv, clock: time.clock });
  const limited = refundTool(gov, { name: "limited", limits });
  const gated = refundTool(gov, { approval: true });
  const { ref } = await refused(gated.call(), "approval_pending");
  await limited.call();
  {
    await using wrong = govern({ kv, clock: () => time.now + 30 * DAY });
    await refundTool(wrong, { name: "limited", limits }).call();
    await wrong.approvals.list();
    await wrong.approvals.resumeDecided(() => {});
  }
  time.now += 180_000;
  await limited.call();
  time.now += 180_000;
  await sweep(kv, time);
  for (const _ of range(3)) await limited.call();
  await refused(limited.call(), "limit_exceeded");
  assertEquals((await gov.approvals.list()).map((request) => request.ref), [ref]);
  await gov.approvals.decide(ref, { by: boss, approve: true });
  await gov.approvals.resumeDecided(() => {});
  assertEquals(gated.effects, [order]);
});

Deno.test("a refusal's entry is at most 16 kB, with a digest of what was cut", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { call } = refundTool(gov, { scope: (a: typeof order) => `invoice:${a.id}` });
  await refused(call({ id: "€\u0001".repeat(200_000), cents: 1 }), "scope_violation");
  const [[row]] = await Array.fromAsync(gov.audit.rows(0, 1));
  assert(new TextEncoder().encode(row.text).length <= 16_384);
  const { cut } = JSON.parse(row.text!);
  assertEquals([
    cut.args.sha256.length,
    cut.args.bytes > 1_000_000,
    cut.requestedScopes.sha256.length,
  ], [64, true, 64]);
});

Deno.test("a replay or a refusal with large arguments leaves no chunk that nothing refers to", async () => {
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  await using gov = govern({ kv, clock: time.clock });
  const limits = [{ max: 1, windowMs: DAY }];
  const { call } = refundTool(gov, {
    scope: () => "order:1",
    idempotency: { key: (a: typeof order) => `${a.cents}` },
    limits,
  });
  const id = "word ".repeat(100_000);
  await call({ id, cents: 1 });
  await call({ id, cents: 1 });
  await refused(call({ id: `${id}!`, cents: 1 }), "idempotency_mismatch");
  await refused(call({ id, cents: 2 }), "limit_exceeded");
  time.now += DAY;
  await sweep(kv, time);
  const rows = (await Array.fromAsync(gov.audit.rows(0, Infinity))).flat();
  const chunks = (await Array.fromAsync(kv.list<Uint8Array>({ prefix: ["damper.db", "chunk"] })))
    .filter((
      { value },
    ) => value.length > 100);
  assertEquals([chunks.length > 0, chunks.length], [
    true,
    rows.reduce((sum, row) => sum + (row.chunks?.count ?? 0), 0),
  ]);
  assertEquals([await gov.audit.verify(), await count(kv, ["damper.db", "staged"])], [{
    valid: true,
  }, 0]);
});
