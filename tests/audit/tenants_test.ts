import { assert, assertEquals, assertRejects, assertThrows } from "@std/assert";
import { recoverChain } from "../../lib/admin.ts";
import { generateSigningKeys, verifyChain, verifyCheckpoint } from "../../lib/audit.ts";
import { driverOf } from "../../lib/audit/log.ts";
import { deadline } from "../../lib/runtime/time.ts";
import { govern, GovernanceConfigError, type Governor, type TrustedContext } from "../../mod.ts";
import {
  alice,
  boss,
  capturedErrors,
  dump,
  eventually,
  fail,
  fakeClock,
  input,
  keyed,
  order,
  range,
  refundTool,
  refused,
  sweep,
  tempDir,
  user,
} from "../support/basics.ts";
import { serveKv } from "../support/kv_server.ts";
import { countVerified } from "../support/store_faults.ts";
import { wrapped } from "../support/stores.ts";

const chain = (ctx: TrustedContext) => ctx.tenantId;
const gus = user("gus", { tenantId: "globex" });
const ops = user("ops", { roles: ["admin"], tenantId: "*" });
const acmeAdmin = user("root", { roles: ["admin"] });

/** The tool and outcome of each entry, by chain. */
async function trails(gov: Governor) {
  const all: Record<string, string[]> = {};
  for await (const log of gov.chains()) {
    const entries = await log.entries();
    assertEquals(await verifyChain(entries), { valid: true });
    all[log.chain!] = entries.map(({ tool, outcome }) => `${tool} ${outcome}`);
  }
  return all;
}

const breakEnd = (kv: Deno.Kv, name: string) => kv.delete(["damper", name, "head"]);

Deno.test("each tenant's entries are on their own chain, and a call with no identity on the default", async () => {
  await using gov = govern({ kv: ":memory:", chain });
  const seen: unknown[] = [], seenInAcme: unknown[] = [];
  gov.onEntry((entry, chain) => seen.push(`${chain} ${entry.seq}`));
  gov.chain("acme").onEntry(({ seq }) => seenInAcme.push(seq));
  const { tool, call } = refundTool(gov);
  await call();
  await refused(call(order, { ...gus, scopes: [] }), "scope_violation");
  await refused(gov.call(tool, order), "missing_context");
  assertEquals(await trails(gov), {
    default: ["refund denied"],
    acme: ["refund executing", "refund success"],
    globex: ["refund denied"],
  });
  await gov.close();
  assertEquals([seen, seenInAcme], [["acme 0", "acme 1", "globex 0", "default 0"], [0, 1]]);
});

Deno.test("a process without the function records every later act on the tenant's chain", async () => {
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  await using app = govern({ kv, chain, clock: time.clock });
  await using tools = govern({ kv, clock: time.clock });
  const [gated] = [app, tools].map((gov) => refundTool(gov, { approval: true }));
  const chat = { agent: "A", id: "c" };
  await app.bind(chat, alice);
  const { ref } = await refused(gated.call(), "approval_pending");
  await refused(gated.call({ id: "late", cents: 1 }), "approval_pending");
  await assertRejects(() => refundTool(app, { name: "flaky", ...keyed, execute: fail }).call());
  await refundTool(app, { name: "other", sideEffect: false }).call(order, gus);
  const before = (await trails(app)).acme.length;

  const outsider = { ...boss, tenantId: "globex" };
  await assertRejects(() => tools.approvals.decide(ref, { by: outsider, approve: true }));
  await tools.approvals.decide(ref, { by: boss, approve: true });
  await tools.approvals.resume(ref);
  await tools.claims.settle((await tools.claims.list())[0].id, { by: boss, done: true });
  await tools.unbind(chat);
  await tools.disable({ tenantId: "acme" }, { by: ops });
  await tools.disable({ tool: "refund" }, { by: ops });
  time.now += 25 * 3_600_000;
  await sweep(kv, time);
  const after = await trails(tools);
  assertEquals({ ...after, acme: after.acme.slice(before) }, {
    default: ["damper.switch success", "damper.switch success"],
    globex: ["other success", "damper.approval denied"],
    acme: [
      "damper.approval success",
      "refund executing",
      "refund success",
      "damper.claim success",
      "damper.binding success",
      "damper.switch success",
      "damper.approval denied",
    ],
  });
});

Deno.test("any tenant's id gets a chain that is no other's", async () => {
  await using gov = govern({ kv: ":memory:", chain });
  const { call } = refundTool(gov, { sideEffect: false });
  const odd = ["Acme Inc.", "Acme_Inc_", "é".repeat(100), "default.access", "..", "a\nb", "a/b"];
  odd.push(gov.chain(odd[0]).chain!);
  for (const tenantId of odd) await call(order, user("u", { tenantId }));
  for (const tenantId of odd) {
    assertEquals((await gov.chain(tenantId).entries()).map((entry) => entry.tenantId), [tenantId]);
  }
  assertEquals(Object.keys(await trails(gov)).filter((name) => /access$|^\./.test(name)), []);
});

for (
  const [name, wrong] of Object.entries<() => unknown>({
    throws: () => fail("no such tenant"),
    "gives nothing": () => undefined,
    "is async": () => Promise.reject(new Error("late")),
  })
) {
  Deno.test(`if the function ${name}, the call is refused on the default chain`, async () => {
    await using gov = govern({ kv: ":memory:", chain: wrong as never });
    const { call, effects } = refundTool(gov);
    await refused(call(), "config_error");
    assertEquals([effects, await trails(gov)], [[], { default: ["refund error"] }]);
  });
}

Deno.test("a function does not go with another log", () => {
  assertThrows(() => govern({ chain, audit: "a.jsonl" }), GovernanceConfigError, "without");
});

Deno.test("a broken chain stops only its tenant, and recovers with its requests", async () => {
  using kv = await Deno.openKv(":memory:");
  using _errors = capturedErrors();
  const time = fakeClock();
  const start = (choose = chain, ttlMs = 1000) => {
    const gov = govern({ kv, chain: choose, clock: time.clock, inbox: { ttlMs } });
    return Object.assign(gov, { refund: refundTool(gov, { approval: true }).call });
  };
  await using first = start();
  await using patient = start(chain, 1e9);
  const { ref } = await refused(patient.refund({ id: "kept", cents: 1 }), "approval_pending");
  for (const as of [alice, gus]) await refused(first.refund(order, as), "approval_pending");
  await breakEnd(kv, "acme");

  await using gov = start();
  await Promise.all([
    refused(gov.refund({ id: "o-2", cents: 1 }), "audit_unavailable"),
    refused(gov.refund({ id: "o-2", cents: 1 }, gus), "approval_pending"),
  ]);
  assert(await gov.disable({ tenantId: "acme", tool: "other" }, { by: acmeAdmin }));
  time.now += 2000;
  await sweep(kv, time);
  assertEquals((await gov.chain("globex").status()).count, 4);

  await recoverChain(gov, { to: "acme-2", by: "ops", from: "acme" });
  await using next = start(() => "acme-2");
  await next.approvals.decide(ref, { by: boss, approve: true });
  await next.approvals.resume(ref);
  assertEquals((await next.chain("acme-2").entries()).map(({ tool }) => tool), [
    "damper.recover",
    "damper.approval",
    "refund",
    "refund",
  ]);
});

Deno.test("the tenants' chains go with the default chain's state when that is recovered", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv, chain });
  await refundTool(gov).call();
  await gov.audit.append(input());
  await recoverChain(gov, { to: "second", by: "ops" });
  await using next = govern({ kv, chain: "second" });
  assertEquals(Object.keys(await trails(next)), ["second", "acme"]);
});

Deno.test("an erasure covers every chain of its tenants, also past a broken one", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv, chain });
  const { call } = refundTool(gov, keyed), gated = refundTool(gov, { name: "g", approval: true });
  const secret = { id: "Baker Street", cents: 1 };
  for (const as of [alice, gus, user("ivy", { tenantId: "initech" })]) await call(secret, as);
  await refused(gated.call(secret), "approval_pending");

  const report = await gov.erase({ contains: "Baker" }, { by: acmeAdmin });
  assertEquals([report.chains, report.cancelled], [
    { acme: { seqs: [0, 1, 2, 5], broken: [] } },
    1,
  ]);
  const foreign = await gov.erase({ seqs: [0], chain: "globex" }, { by: acmeAdmin });
  assertEquals([foreign.seqs, await countVerified(gov)], [[], 11]);

  await breakEnd(kv, "globex");
  await assertRejects(
    () => gov.erase({ contains: "Baker" }, { by: ops }),
    Error,
    'but in "globex"',
  );
  const left = (await dump(kv)).split("\n").filter((line) => line.includes("Baker"));
  assertEquals(left.map((line) => line.split("/")[1]), ["globex", "globex"]);
});

Deno.test("a tenant's admin prunes only what is all their own", async () => {
  const time = fakeClock();
  await using gov = govern({ kv: ":memory:", chain, clock: time.clock });
  const { call } = refundTool(gov);
  for (const as of [alice, gus]) await call(order, as);
  await gov.audit.append(input({ tenantId: "globex", ts: new Date(0).toISOString() }));
  const before = new Date(time.now += 1000);
  for (const chain of ["globex", "default"]) {
    await refused(gov.prune({ before, chain }, { by: acmeAdmin }), "access_denied");
  }
  await refused(gov.prune({ before, chain: "nobody" }, { by: ops }), "config_error");
  assertEquals((await gov.prune({ before, chain: "acme" }, { by: acmeAdmin })).count, 2);
  assertEquals(await gov.chain("acme").verify(), { valid: true });
});

Deno.test("of two prunes at once, the one that goes further stands", async () => {
  await using gov = govern({ kv: ":memory:" });
  for (const n of range(10)) await gov.audit.append(input({ ts: new Date(n).toISOString() }));
  const { promise: isLongerDone, resolve } = Promise.withResolvers<void>();
  const { append } = gov.audit;
  gov.audit.append = async (entry) => {
    if (Object(entry).prunes.count === 3) await isLongerDone;
    return await append.call(gov.audit, entry);
  };
  const prune = (time: number) => gov.prune({ before: new Date(time) }, { by: ops });
  await Promise.all([prune(3), prune(8).then(() => resolve())]);
  assertEquals([await gov.audit.verify(), await gov.audit.prunedCount()], [{ valid: true }, 8]);
});

Deno.test("the schedule signs each chain that has grown", async () => {
  const { signingKey, verifierKey } = generateSigningKeys("example.com/log");
  const notes = new Map<string, string>();
  const onCheckpoint = (note: string, chain: string) => notes.set(chain, note);
  await using gov = govern({
    kv: ":memory:",
    chain,
    checkpoints: { signingKey, onCheckpoint, previous: (chain) => notes.get(chain), everyMs: 20 },
  });
  const { call } = refundTool(gov, { sideEffect: false });
  for (const as of [alice, gus]) await call(order, as);
  await eventually(() => notes.size === 2);
  for (const [name, note] of notes) {
    assertEquals((await verifyCheckpoint(gov.chain(name), note, verifierKey)).valid, true);
  }
});

Deno.test("more chains than a process keeps open lose nothing", async () => {
  await using gov = govern({ kv: ":memory:", chain });
  const { call } = refundTool(gov, { sideEffect: false });
  const held = gov.chain("t0");
  await Promise.all(range(4200).map((n) => call(order, user("u", { tenantId: `t${n}` }))));
  assert(gov.chain("t0") !== held);
  await Promise.all(
    range(4).flatMap(() => [held, gov.chain("t0")].map((log) => log.append(input()))),
  );
  assertEquals([(await held.status()).count, await held.verify()], [9, { valid: true }]);
});

Deno.test("a tenant whose commit hangs holds up no other", async () => {
  const { promise: held, resolve: release } = Promise.withResolvers<undefined>();
  let isHeld = false;
  await using server = serveKv({
    onWrite: (body) => body.includes("globex") ? (isHeld = true, held) : undefined,
  });
  await using gov = govern({ kv: server.url, chain, deadlineMs: 600_000 });
  const { call, effects } = refundTool(gov);
  const slow = call(order, gus);
  await eventually(() => isHeld);
  const others = Promise.all(
    range(4).map(async (caller) => {
      for (const n of range(10)) await call(order, user("u", { tenantId: `t${caller}-${n}` }));
    }),
  );
  await deadline(others, 20_000).finally(() => release(undefined));
  assertEquals(effects.length, 40);
  await slow;
});

Deno.test("a call that waited before its tenant had a chain ends where it began", async () => {
  using kv = await Deno.openKv(":memory:");
  await using before = govern({ kv });
  await using gov = govern({ kv, chain });
  const spec = { ...keyed, approval: true, execute: () => fail() };
  const { ref } = await refused(refundTool(before, spec).call(), "approval_pending");
  const { call } = refundTool(gov, spec);
  await refused(call(), "approval_pending");
  await gov.approvals.decide(ref, { by: boss, approve: true });
  await assertRejects(() => call());
  await gov.claims.settle((await gov.claims.list())[0].id, { by: boss, done: true });
  assertEquals([Object.keys(await trails(gov)), await countVerified(gov)], [["default"], 6]);
});

Deno.test("a chain that is written to while it is archived loses nothing", async () => {
  using dir = tempDir();
  await using gov = govern({ kv: ":memory:", chain });
  const { call } = refundTool(gov, { sideEffect: false });
  await call();
  const options = { from: "acme", to: "acme-2", by: "ops" };
  await recoverChain(gov, options);
  const next = driverOf(gov.chain("acme-2")), { append } = next;
  next.append = (...args) => call().then(() => append.apply(next, args));
  const archive = `${dir.path}/acme.jsonl`;
  await assertRejects(
    () => recoverChain(gov, { ...options, archive }),
    Error,
    "still being written",
  );
  assertEquals((await trails(gov)).acme.length, 2);
});

for (const act of ["prune", "erase"] as const) {
  Deno.test(`after ${act}, a verifier that lacks a key does not cry tampering`, async () => {
    using kv = await Deno.openKv(":memory:");
    const time = fakeClock();
    await using before = govern({ kv, hmacKey: "old", clock: time.clock });
    await refundTool(before).call();
    const selector = { before: new Date(time.now += 1000) };
    await refundTool(before).call();
    await using gov = govern({ kv, hmacKey: ["new", "old"], clock: time.clock });
    await gov[act](selector, { by: ops });
    for (const hmacKey of ["old", "new", "another"]) {
      await using verifier = govern({ kv, hmacKey });
      assertEquals([hmacKey, (await verifier.audit.verify()).needsKey], [hmacKey, true]);
    }
    assertEquals(await gov.audit.verify(), { valid: true });
  });
}

Deno.test("while a tenant's commits fail, no second read of theirs starts", async () => {
  await using server = serveKv();
  await using gov = govern({ kv: server.url, chain, deadlineMs: 600 });
  const { call, effects } = refundTool(gov, { sideEffect: false });
  await call();
  server.options.onWrite = () => "429-before";
  for (const _ of range(2)) await refused(call(), "audit_unavailable");
  // Another tenant now keeps that lane behind, and an idle one knows nothing of the fault.
  const other = refundTool(gov, { name: "write" }).call(order, gus);
  await Promise.all([other, call()].map((one) => refused(one, "audit_unavailable")));
  assertEquals(effects.length, 2);
  server.options.onWrite = undefined;
  await eventually(() => call().catch(() => false));
});

Deno.test("where a commit takes ten checks, many chains' entries are not sent in vain", async () => {
  let refusals = 0;
  const kv = wrapped(":memory:", (real) => ({
    commit: (commit) =>
      commit.checks.length > 10
        ? (refusals++, Promise.reject(new Error("Too many checks")))
        : real.commit(commit),
  }));
  await using gov = govern({ kv, chain });
  const { call } = refundTool(gov, { sideEffect: false });
  await Promise.all(range(400).map((n) => call(order, user("u", { tenantId: `t${n}` }))));
  // Each of the eight lanes finds out once.
  assertEquals([await countVerified(gov), refusals > 0 && refusals <= 8], [400, true]);
});
