// An erasure removes one person's data and nobody else's, and says what is left.
import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { accessLog, recoverChain } from "../../lib/admin.ts";
import { govern, type Governor } from "../../mod.ts";
import {
  alice,
  boss,
  dump,
  eventually,
  fakeClock,
  input,
  keyed,
  order,
  overriding,
  range,
  refundTool,
  refused,
  tempDir,
  user,
} from "../support/basics.ts";
import { stage, tamper } from "../support/dashboard.ts";
import { run } from "../support/process.ts";

const by = user("root", { roles: ["admin"] });
const operator = { ...by, tenantId: "*" };
const chain = (ctx: { tenantId: string }) => ctx.tenantId;
const seenIn = (page: string) => /name="seen" value="(\w+)"/.exec(page)![1];

/** Starts a call, and gives the way to let its handler return. */
async function startCall(gov: Governor, spec: { approval?: boolean; [more: string]: unknown }) {
  const { promise, resolve } = Promise.withResolvers<void>();
  const { call, effects } = refundTool(gov, { ...spec, execute: () => promise });
  if (spec.approval) {
    const { ref } = await refused(call(), "approval_pending");
    await gov.approvals.decide(ref, { by: boss, approve: true });
  }
  const ended = call();
  await eventually(() => effects.length);
  return { [Symbol.asyncDispose]: async () => void (resolve(), await ended) };
}

/** `cust-4711` calls once, and an agent looks up that customer and another with a longer id. */
async function supportCalls(gov: Governor) {
  const { call } = refundTool(gov, {
    ...keyed,
    execute: (a: typeof order) => ({ customer: a.id }),
  });
  await call(order, user("cust-4711"));
  for (const id of ["cust-4711", "cust-47110"]) await call({ id, cents: 1 }, user("agent"));
  await accessLog(gov.audit).append(input({ tool: "damper.export", args: { actor: "cust-4711" } }));
  return call;
}

Deno.test("erasing a person leaves the budget of someone whose id contains theirs", async () => {
  for (
    const [id, other] of [["lee@example.com", "ann.lee@example.com"], ["user_42", "user_42_eu"]]
  ) {
    await using gov = govern({ kv: ":memory:" });
    const { call } = refundTool(gov, { limits: [{ max: 1, windowMs: 1e6 }] });
    for (const who of [id, other]) await call(order, user(who));
    await gov.erase({ actorId: id }, { by });
    await refused(call(order, user(other)), "limit_exceeded");
    await call(order, user(id));
  }
});

Deno.test("what still names an erased person is reported, and the selector mentions erases it", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  const call = await supportCalls(gov);
  const { mentions, access, records } = (await gov.erase({ actorId: "cust-4711" }, { by })).kept;
  assertEquals({ mentions, access: access.mentions, records }, {
    mentions: [2, 3],
    access: [0],
    records: 2,
  });
  const { seqs, accessSeqs } = await gov.erase({ mentions: "cust-4711" }, {
    by,
    reason: "cust-4711",
  });
  assertEquals({ seqs, accessSeqs }, { seqs: [2, 3], accessSeqs: [0] });
  assert(!/cust-4711\b/.test(await dump(kv)));
  assertEquals(await call({ id: "cust-47110", cents: 1 }, user("agent")), {
    customer: "cust-47110",
  });
});

Deno.test("stored records that name a person can be erased after their entries were pruned", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  await supportCalls(gov);
  await gov.prune({ before: new Date(Date.now() + 1000) }, { by });
  assertEquals((await gov.erase({ actorId: "cust-4711" }, { by })).kept.records, 2);
  await gov.erase({ mentions: "cust-4711" }, { by });
  assert(!/cust-4711\b/.test(await dump(kv)));
});

Deno.test("a masked text selects its call's entries by the stored result or request, wherever the erasure is cut off", async () => {
  const selector = { contains: "pat@example.com" };
  for (let limit = 0, isCut = true; isCut; limit++) {
    using real = await Deno.openKv(":memory:");
    await using gov = govern({ kv: real });
    const idempotency = { key: () => "diabetes-1", ttlMs: 1e7 };
    await refundTool(gov, { idempotency, execute: () => "pat@example.com has diabetes" }).call();
    const gated = refundTool(gov, { name: "gated", approval: true, scope: () => "order:1" });
    await refused(gated.call({ id: "diabetes of pat@example.com", cents: 1 }), "approval_pending");
    let commits = 0;
    const atomic = () => {
      if (commits++ < limit) return real.atomic();
      throw Object.assign(new Error("killed"), { name: "BadResource" });
    };
    await using dying = govern({ kv: overriding(real, { atomic }), deadlineMs: 100 });
    isCut = await dying.erase(selector, { by }).then(() => false, () => true);
    const { warning } = await gov.erase(selector, { by });
    assertStringIncludes(warning!, "cannot be searched");
    assert(!/diabetes|pat@/.test(await dump(real)), `cut off after ${limit} commits`);
  }
});

Deno.test("an erasure deletes the expiry index's copy of a key whose record is gone", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  await refundTool(gov, { sideEffect: false, idempotency: { key: () => "diabetes", ttlMs: 1e7 } })
    .call();
  for await (const { key } of kv.list({ prefix: ["damper.state"] })) {
    if (String(key[1]).startsWith("done\n")) await kv.delete(key);
  }
  await gov.erase({ actorId: "alice" }, { by });
  assert(!(await dump(kv)).includes("diabetes"));
});

for (
  const [kind, spec] of Object.entries({ plain: {}, keyed, approved: { ...keyed, approval: true } })
) {
  Deno.test(`a running ${kind} side effect counts once, in any process and in a second erasure`, async () => {
    using kv = await Deno.openKv(":memory:");
    await using gov = govern({ kv });
    await using other = govern({ kv });
    const running = async (one: Governor, dryRun = false) =>
      (await one.erase({ actorId: "alice" }, { by, dryRun })).kept.running;
    {
      await using _ = await startCall(gov, spec);
      const seqs = [(await gov.audit.status()).count - 1];
      assertEquals({
        bySeq: (await other.erase({ seqs }, { by, dryRun: true })).kept.running,
        here: await running(gov, true),
        first: await running(other),
        second: await running(other),
      }, { bySeq: 1, here: 1, first: 1, second: 1 });
    }
    assertEquals(await running(other), 0);
    assert(!(await dump(kv)).includes("alice"));
  });
}

Deno.test("a call whose process is gone stops counting after a day, and its state is erased", async () => {
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  await using gone = govern({ kv, clock: fakeClock().clock });
  await using gov = govern({ kv, clock: time.clock });
  await using _ = await startCall(gone, { ...keyed, approval: true });
  time.now += 25 * 3_600_000;
  assertEquals((await gov.erase({ actorId: "alice" }, { by })).kept.running, 0);
  assert(!(await dump(kv)).includes("alice"));
});

Deno.test("a switch that names an erased person stays off, loses its reason, and is reported", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  const { call } = refundTool(gov);
  await gov.disable({ actorId: "alice" }, { by, reason: "suspected fraud" });
  const { kept } = await gov.erase({ actorId: "alice" }, { by });
  assertEquals(kept.switches, [{ tenantId: "acme", actorId: "alice" }]);
  assert(!(await dump(kv)).includes("fraud"));
  await refused(call(), "tool_disabled");
});

Deno.test("a person's words for containment are erased after their entries were pruned", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv, containment: "enforce" });
  const conversation = { agent: "Support", id: "c-1" };
  await gov.run(alice, () => gov.vouch(conversation, "clinic.example.com"));
  assertStringIncludes(await dump(kv), "clinic");
  await gov.prune({ before: new Date(Date.now() + 1000) }, { by: operator });
  await gov.erase({ actorId: "alice" }, { by });
  assert(!(await dump(kv)).includes("clinic"));
});

Deno.test("erasing an approver counts other people's entries, whose replays keep working", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  const { call, effects } = refundTool(gov, { ...keyed, approval: true });
  const { ref } = await refused(call(), "approval_pending");
  await gov.approvals.decide(ref, { by: boss, approve: true });
  const result = await call();
  assertEquals((await gov.erase({ actorId: "boss" }, { by, dryRun: true })).approvedForOthers, 2);
  await gov.erase({ actorId: "boss" }, { by });
  assert(!(await dump(kv)).includes("boss"));
  assertEquals({ result: await call(), effects: effects.length }, { result, effects: 1 });
});

Deno.test("the records that name an erased admin are reported, also when they erase themselves", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  const { call } = refundTool(gov, { sideEffect: false });
  for (const who of [alice, by]) await call(order, who);
  const earlier = await gov.erase({ actorId: "alice" }, { by });
  const { kept, recordedAt } = await gov.erase({ actorId: "root" }, { by });
  assertEquals(kept.mentions, [...earlier.recordedAt, ...recordedAt]);
  await gov.erase({ mentions: "root" }, { by: user("next", { roles: ["admin"] }) });
  assert(!(await dump(kv)).includes("root"));
  assertEquals(await gov.audit.verify(), { valid: true });
});

Deno.test("an erasure that matches nothing writes nothing, in any chain", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv, chain });
  await refundTool(gov).call();
  await gov.erase({ tenantId: "acme", actorId: "nobody" }, { by: operator });
  await gov.erase({ seqs: [99], chain: "acme" }, { by: operator });
  assert(!(await dump(kv)).includes("damper.erase"));
});

Deno.test("an erasure on a chain that was recovered says where its state has gone", async () => {
  await using gov = govern({ kv: ":memory:" });
  await refundTool(gov, keyed).call();
  await recoverChain(gov, { to: "next", by: "ops" });
  assertStringIncludes((await gov.erase({ actorId: "alice" }, { by })).warning!, '"next"');
});

Deno.test("the dashboard shows a tampered entry that stays in a tenant's chain with a name of 70 characters", async () => {
  const tenantId = "t".repeat(70);
  await using s = await stage({}, { chain });
  const { call } = refundTool(s.gov, { sideEffect: false });
  for (const n of range(3)) await call({ id: `o-${n}`, cents: 1 }, user("alice", { tenantId }));
  await tamper(s.kv, 1, "o-1", "o-9", tenantId);
  const admin = s.as("token");
  const path = `/chains/${tenantId}/entries/0/erase?what=actor`;
  const { text } = await admin.get(path);
  assertStringIncludes(text, "Tampered with");
  const { headers } = await admin.post(path, {
    seen: seenIn(text),
    name: "alice",
    reason: "asked",
  });
  const result = (await admin.get(headers.get("location")!)).text;
  for (const words of ["2 entries", "Tampered with"]) assertStringIncludes(result, words);
});

Deno.test("the dashboard's result survives a reload, and leads to the mentions; it also erases by a text", async () => {
  await using s = await stage();
  await supportCalls(s.gov);
  const admin = s.as("admin");
  async function erase(what: string, name: string) {
    const path = `/entries/0/erase?what=${what}`;
    const preview = (await admin.post(path, { name })).text;
    const { headers } = await admin.post(path, { name, seen: seenIn(preview), reason: "asked" });
    return { preview, location: headers.get("location")! };
  }
  const { location } = await erase("actor", "cust-4711");
  for (const _ of range(2)) {
    assertStringIncludes((await admin.get(location)).text, "erase?what=mentions");
  }
  assertEquals((await s.as("admin").get(location)).headers.get("location"), "/entries/0");
  assertStringIncludes((await erase("mentions", "cust-4711")).preview, "<bdi>agent</bdi>");
  assert(!/cust-4711\b/.test(await dump(s.kv)));
  await erase("contains", "47110");
  assert(!(await dump(s.kv)).includes("cust-"));
});

Deno.test("the command shows all that stays, and how to erase the mentions", async () => {
  using dir = tempDir();
  const kv = `${dir.path}/a.db`;
  await using gov = govern({ kv, chain });
  await supportCalls(gov);
  await gov.disable({ actorId: "cust-4711", tool: "refund" }, { by });
  const erase = async (flag: string) =>
    (await run("lib/cli/mod.ts", [
      "erase",
      "--kv",
      kv,
      "--tenant",
      "acme",
      flag,
      "cust-4711",
      "--by",
      "ops",
      "--dry-run",
    ])).out;
  const out = await erase("--actor");
  for (
    const words of [
      'naming this person, in the chain "acme": 2 entries (seq 2, 3)',
      "in the access chain: 1 entry",
      "stored records that still name this person: 2",
      "turns off refund",
      "--mentions",
    ]
  ) assertStringIncludes(out, words);
  assertStringIncludes(await erase("--mentions"), "This would erase");
});

Deno.test("the report warns of an id inside a sentence, and of mentions in a tenant's chain", async () => {
  await using gov = govern({ kv: ":memory:", chain });
  const { call } = refundTool(gov, { sideEffect: false, scope: undefined });
  for (const id of ["Called cust-1.", "Called cust-12 and ann.cust-1", "cust-1"]) {
    await call({ id, cents: 1 });
  }
  const first = await gov.erase({ actorId: "cust-1" }, { by });
  assertStringIncludes(first.warning!, "tenants' chains still name this person");
  const second = await gov.erase({ mentions: "cust-1" }, { by });
  for (const { warning } of [first, second]) assertStringIncludes(warning!, "longer text: 1.");
});

Deno.test("an erasure names the chain that a recovery replaced, until that is archived", async () => {
  using dir = tempDir();
  const [kv, by] = [`${dir.path}/a.db`, user("ops", { roles: ["admin"], tenantId: "*" })];
  await using old = govern({ kv });
  await refundTool(old).call();
  await recoverChain(old, { to: "next", by: "ops" });
  await using gov = govern({ kv, chain: "next" });
  const warning = async () => (await gov.erase({ actorId: "alice" }, { by })).warning;
  assertStringIncludes((await warning())!, 'replaced "default"');
  await recoverChain(old, { to: "next", by: "ops", archive: `${dir.path}/old.jsonl` });
  assertEquals(await warning(), undefined);
});
