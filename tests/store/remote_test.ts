import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { KvAuditLog } from "../../lib/audit.ts";
import { delay } from "../../lib/runtime/time.ts";
import { MAX_WAITING } from "../../lib/store/queue.ts";
import { govern } from "../../mod.ts";
import {
  alice,
  assertPortable,
  eventually,
  fakeClock,
  input,
  keyed,
  range,
  refundTool,
  refused,
  seeded,
  tempDir,
  trail,
} from "../support/basics.ts";
import { FAULTS, serveKv } from "../support/kv_server.ts";
import { program } from "../support/process.ts";
import { promptRelay } from "../support/relay.ts";

for (const fault of FAULTS) {
  Deno.test(`after a ${fault} fault, each write is stored once and is known as the writer's own`, async () => {
    using dir = tempDir();
    let writes = 0;
    await using server = serveKv({ onWrite: () => writes++ % 2 ? undefined : fault });
    for (const options of [{}, { audit: `${dir.path}/a.jsonl` }]) {
      await using gov = govern({ kv: server.url, ...options });
      const name = `refund${Object.keys(options)}`;
      const { call, effects } = refundTool(gov, {
        ...keyed,
        name,
        limits: [{ max: 1, windowMs: 1e6 }],
      });
      writes = 0;
      assertEquals([await call(), await call(), effects.length], [{ refunded: 500 }, {
        refunded: 500,
      }, 1]);
      assertEquals(await trail(gov), ["allow/executing", "allow/success", "allow/replayed"]);
      assertEquals(await gov.audit.verify(), { valid: true });
    }
  });
}

Deno.test("4 processes making 10,000 calls, with one write in ten faulted, lose and repeat nothing", async () => {
  using dir = tempDir();
  const random = seeded(5);
  let faults = 0;
  await using server = serveKv({
    onWrite: () => random() < 0.1 ? FAULTS[faults++ % FAULTS.length] : undefined,
  });
  using relay = promptRelay(server.url);
  const settings = {
    options: { kv: relay.url, deadlineMs: 60_000 },
    effects: `${dir.path}/effects`,
    calls: 2500,
    callers: 90,
  };
  const endings = await Promise.all(
    range(4).map((n) => program("calls", { ...settings, prefix: `${n}-` })),
  );
  assertEquals(endings, range(4).map(() => ({ ok: 2500 })));
  const effects = Deno.readTextFileSync(settings.effects).trim().split("\n");
  await using log = new KvAuditLog({ kv: server.url });
  const entries = await log.entries();
  const distinct = new Set(entries.map((entry) => `${entry.idempotencyKey} ${entry.outcome}`));
  assertEquals([effects.length, new Set(effects).size, entries.length, distinct.size], [
    10_000,
    10_000,
    20_000,
    20_000,
  ]);
  assertEquals(await log.verify(), { valid: true });
  assert(faults >= 20);
});

for (const extraMs of [0, 100]) {
  Deno.test(`a writer that is always busy does not starve others that are ${extraMs} ms farther away`, async () => {
    await using server = serveKv({
      latencyMs: 5,
      onWrite: async (body) => void (body.includes("quiet") && await delay(extraMs)),
    });
    const [busy, ...others] = range(4).map(() => new KvAuditLog({ kv: server.url }));
    let isOver = false;
    await busy.append(input());
    const hog = (async () => {
      while (!isOver) await busy.append(input());
    })();
    try {
      for (const _ of range(2)) {
        await Promise.all(others.map((log) => log.append(input({ tool: "quiet" }))));
      }
    } finally {
      isOver = true;
      await hog;
    }
    assertEquals((await busy.entries()).filter((entry) => entry.tool === "quiet").length, 6);
    await Promise.all([busy, ...others].map((log) => log.close()));
    await assertPortable(server.url);
  });
}

Deno.test("a side effect takes two commits, and calls that wait together share them", async () => {
  await using server = serveKv({ latencyMs: 10 });
  await using gov = govern({ kv: server.url });
  const { call } = refundTool(gov, { ...keyed, limits: [{ max: 99, windowMs: 1e6 }] });
  await call();
  assertEquals(server.commits(), 2);
  await Promise.all(range(50).map((n) => call({ id: `${n}`, cents: 1 })));
  assert(server.commits() <= 8, `${server.commits()} commits for 102 entries`);
});

Deno.test("a store that takes only 10 checks a commit still serves many callers", async () => {
  await using server = serveKv({ maxChecks: 10 });
  await using gov = govern({ kv: server.url });
  const { call, effects } = refundTool(gov, keyed);
  await Promise.all(range(50).map((n) => call({ id: `${n}`, cents: 1 })));
  assertEquals([effects.length, await gov.audit.verify()], [50, { valid: true }]);
});

Deno.test("with only 10 checks a commit, two writers still keep a call's many budgets exactly", async () => {
  await using server = serveKv({ maxChecks: 10 });
  await using one = govern({ kv: server.url });
  await using two = govern({ kv: server.url });
  const limits = range(12).map((n) => ({ max: 20 - n, windowMs: 1e6 + n }));
  const tools = [one, two].map((gov) => refundTool(gov, { ...keyed, limits }));
  const ends = await Promise.all(
    range(14).map((n) =>
      tools[n % 2].call({ id: `${n}`, cents: 1 }).then(() => "ran", (error) => error.code)
    ),
  );
  assertEquals(ends.sort(), [
    ...range(5).map(() => "limit_exceeded"),
    ...range(9).map(() => "ran"),
  ]);
});

Deno.test("while the store is down no handler runs, and everything recovers when it is back", async () => {
  await using server = serveKv();
  await using gov = govern({ kv: server.url, deadlineMs: 900 });
  const write = refundTool(gov, keyed), read = refundTool(gov, { sideEffect: false });
  await read.call();
  server.options.down = true;
  const [error] = await Promise.all([
    refused(write.call(), "audit_unavailable"),
    refused(gov.bind({ agent: "A", id: "c" }, alice), "audit_unavailable"),
  ]);
  await refused(read.call(), "audit_unavailable");
  assertEquals([error.executed, write.effects.length, read.effects.length], [false, 0, 1]);
  server.options.down = false;
  await Promise.all([write.call(), read.call()]);
  assertEquals([write.effects.length, read.effects.length, await gov.audit.verify()], [1, 2, {
    valid: true,
  }]);
});

Deno.test("an intent that lands after its caller gave up is retracted, and frees what it took", async () => {
  const { promise: held, resolve: release } = Promise.withResolvers<undefined>();
  await using server = serveKv({ onWrite: () => held });
  await using gov = govern({ kv: server.url, deadlineMs: 900 });
  const { call, effects } = refundTool(gov, { ...keyed, limits: [{ max: 1, windowMs: 20_000 }] });
  await refused(call(), "audit_unavailable");
  release(undefined);
  await eventually(async () => (await trail(gov)).length === 2);
  assertEquals(effects, []);
  await call();
  assertEquals(await trail(gov), [
    "allow/executing",
    "allow/error",
    "allow/executing",
    "allow/success",
  ]);
  assertEquals([effects.length, await gov.audit.verify()], [1, { valid: true }]);
});

Deno.test("a commit that was overtaken by its own retry can never land", async () => {
  const { promise: held, resolve: release } = Promise.withResolvers<undefined>();
  let writes = 0;
  await using server = serveKv({ onWrite: () => writes++ ? undefined : held });
  await using gov = govern({ kv: server.url, deadlineMs: 1500 });
  await gov.bind({ agent: "A", id: "c" }, alice);
  await gov.unbind({ agent: "A", id: "c" });
  const commits = server.commits();
  release(undefined);
  await gov.audit.status();
  assertEquals(server.commits(), commits);
});

Deno.test("an outcome that cannot be written says that the effect happened, and lands later", async () => {
  await using server = serveKv();
  await using gov = govern({ kv: server.url, deadlineMs: 900 });
  const { call, effects } = refundTool(gov, {
    ...keyed,
    execute: () => server.options.down = true,
  });
  const error = await refused(call(), "audit_unavailable");
  assertStringIncludes(error.message, "The side effect happened");
  assert(error.executed);
  server.options.down = false;
  await eventually(async () => (await trail(gov)).length === 2);
  assertEquals([await call(), effects.length], [true, 1]);
  assertEquals(await trail(gov), ["allow/executing", "allow/success", "allow/replayed"]);
});

Deno.test("one entry that the store will not take does not fail the others", async () => {
  await using server = serveKv({
    onWrite: (body) => body.includes("POISON") ? "400-before" : undefined,
  });
  await using log = new KvAuditLog({ kv: server.url, deadlineMs: 2000 });
  const results = await Promise.allSettled(
    range(20).map((n) => log.append(input({ args: n === 7 ? "POISON" : n }))),
  );
  assertEquals(results.map(({ status }) => status === "rejected"), range(20).map((n) => n === 7));
  assertEquals([(await log.status()).count, await log.verify()], [19, { valid: true }]);
});

Deno.test("the queue is bounded, and close drains it", async () => {
  using kv = await Deno.openKv(":memory:");
  const log = new KvAuditLog({ kv, deadlineMs: 60_000 });
  const waiting = Promise.all(range(MAX_WAITING).map(() => log.append({} as never)));
  assertStringIncludes(
    (await refused(log.append(input()), "audit_unavailable")).message,
    "already wait",
  );
  await log.close();
  assertEquals((await waiting).length, MAX_WAITING);
  await refused(log.append(input()), "audit_unavailable");
});

Deno.test("close waits for a handler that is running, and for its outcome", async () => {
  using kv = await Deno.openKv(":memory:");
  const gov = govern({ kv });
  const { promise, resolve } = Promise.withResolvers();
  const { call, effects } = refundTool(gov, { execute: () => promise });
  const calling = call();
  await eventually(() => effects.length);
  const closing = gov.close();
  setTimeout(() => resolve("done"), 20);
  await closing;
  await using log = new KvAuditLog({ kv });
  assertEquals([(await log.status()).count, await calling], [2, "done"]);
  await refused(call(), "audit_unavailable");
});

Deno.test("a call that is aborted during its intent does not run, and gives back only its own", async () => {
  const time = fakeClock();
  const controller = new AbortController();
  await using server = serveKv();
  await using gov = govern({ kv: server.url, clock: time.clock });
  const { call, effects } = refundTool(gov, { ...keyed, limits: [{ max: 1, windowMs: 1000 }] });
  server.options.onWrite = () => void controller.abort();
  await refused(call(undefined, alice, controller.signal), "governance_error");
  assertEquals([effects, await trail(gov)], [[], ["allow/executing", "deny/denied"]]);
  await call();

  // Its own spending has left the window, and another call's has taken its place.
  time.now += 1000;
  const late = new AbortController();
  let other;
  server.options.onWrite = () => {
    if (late.signal.aborted) return;
    late.abort();
    time.now += 1000;
    other = call({ id: "other", cents: 1 });
  };
  await refused(call({ id: "late", cents: 1 }, alice, late.signal), "governance_error");
  await other;
  await refused(call({ id: "third", cents: 1 }), "limit_exceeded");
});
