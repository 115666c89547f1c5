// Pages stay true after an erasure, a prune, a restore, a recovery and a change of HMAC key.
import { assert, assertEquals, assertMatch } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import { backUp, recordRestore, recoverChain, restore } from "../../lib/admin.ts";
import { govern, type GovernOptions } from "../../mod.ts";
import {
  alice,
  boss,
  fail,
  keyed,
  order,
  refundTool,
  refused,
  tempDir,
  user,
} from "../support/basics.ts";
import { browserOf, rowsOf, stage, tamper, TOKEN, words } from "../support/dashboard.ts";
import { dashboardOf, OPS, PER_TENANT, tomorrow } from "../tenants/support.ts";

type Browser = ReturnType<typeof browserOf>;

const AS_OPS = { by: OPS, reason: "PRIVATE" };
const gus = user("gus", { tenantId: "globex" });
const read = async (browser: Browser, path: string) => words((await browser.get(path)).text);

function assertNotMatch(text: string, pattern: RegExp): void {
  assertEquals(pattern.exec(text)?.[0], undefined);
}

/** The badge of each call, oldest first. */
async function badges(browser: Browser): Promise<string[]> {
  const { text } = await browser.get("/calls");
  return [...text.matchAll(/class="outcome">\s*<span[^>]*>([^<]*)/g)].map(([, word]) => word)
    .reverse();
}

/** An app with a tool that needs approval, and one whose idempotency key is held. */
async function shop(options: GovernOptions = {}) {
  const s = await stage({}, options);
  const gated = refundTool(s.gov, { approval: true });
  const flaky = refundTool(s.gov, { name: "flaky", ...keyed, execute: () => fail() });
  return Object.assign(s, {
    flaky: () => flaky.call().catch(() => {}),
    ask: async (id: string) =>
      (await refused(gated.call({ id, cents: 1 }), "approval_pending")).ref,
    decide: (ref: string, approve = true) => s.gov.approvals.decide(ref, { by: boss, approve }),
    settle: async () =>
      await s.gov.claims.settle((await s.gov.claims.list())[0].id, { by: boss, done: true }),
    erase: (actorId: string) => s.gov.erase({ tenantId: "acme", actorId }, AS_OPS),
  });
}

Deno.test("an erased settlement leaves its call's result unknown, and a retry a call of its own", async () => {
  await using s = await shop();
  await s.flaky();
  await s.settle();
  await s.flaky();
  const viewer = s.as("viewer");
  assertEquals(await badges(viewer), ["Settled as done", "Refused"]);
  await s.erase("boss");
  assertEquals(await badges(viewer), ["Settled", "Refused"]);
  const { entries } = await viewer.json("/api/entries?result=all");
  assertEquals(entries.map(({ callResult }: { callResult: string }) => callResult), [
    "refused",
    "unknown",
  ]);
  const page = await read(viewer, "/calls/0");
  assertMatch(page, /Whether the call took effect is unknown/);
  assertNotMatch(page, /an operator/);
  assertMatch(await read(viewer, "/"), /Failed ?0 .*Unknown ?1/);
});

Deno.test("erasing an approver does not undo their approval, or erase the requester", async () => {
  await using s = await shop();
  const [ran, approved] = [await s.ask("a"), await s.ask("b")];
  await s.decide(ran);
  await s.gov.approvals.resume(ran);
  await s.decide(approved);
  await s.erase("boss");
  const viewer = s.as("viewer");
  assertEquals(await badges(viewer), ["Yet to run", "Allowed"]);
  assertMatch(await read(viewer, "/calls/0"), /A later entry of this call was erased.*alice/);
  const page = await read(viewer, "/calls/1");
  assertMatch(page, /Whether it is approved is unknown/);
  assertNotMatch(page, /until a person decides|Answered/);
});

Deno.test("a request that an erasure cancelled is not said to be unapproved", async () => {
  await using s = await shop(PER_TENANT);
  const ref = await s.ask("a");
  await s.decide(ref);
  await s.erase("alice");
  const admin = s.as("admin");
  assertEquals(await badges(admin), ["Ended"]);
  for (const path of ["/calls", "/calls/0", "/entries/2"]) {
    assertNotMatch(await read(admin, path), /Not approved|Refused at|who did that/);
  }
  assertMatch(await read(admin, "/entries/0"), /Entry \d records the erasure/);
  assertMatch(await read(s.as("boss"), `/approvals/${ref}`), /no such request.*erased/);
});

Deno.test("an erased entry links to its erasure's record only for those who may open that", async () => {
  await using s = await shop();
  await s.flaky();
  await s.erase("alice");
  assertMatch(await read(s.as("viewer"), "/entries/0"), /Entry \d records the erasure/);
  assertNotMatch(await read(s.as("admin"), "/entries/0"), /Entry \d records/);
});

Deno.test("a call that goes on after a recovery is listed once, as it now stands", async () => {
  let chain = "acme";
  await using s = await shop({ chain: () => chain });
  await refundTool(s.gov, { name: "plain" }).call();
  const [ran, rejected, approved] = [await s.ask("a"), await s.ask("b"), await s.ask("c")];
  await s.ask("d");
  await s.flaky();
  await tamper(s.kv, 1, "alice", "eve", "acme");
  const admin = s.as("admin");
  await admin.get("/");
  await recoverChain(s.gov, { from: chain, to: chain = "acme-2", by: "ops" });
  await s.decide(ran);
  await s.gov.approvals.resume(ran);
  await s.decide(rejected, false);
  await s.decide(approved);
  await s.settle();

  await using fresh = createDashboard({ kv: s.kv, token: TOKEN });
  for (const browser of [admin, browserOf(fresh, "token")]) {
    assertEquals((await badges(browser)).slice(1).sort(), [
      "Allowed",
      "Approved, yet to run",
      "Rejected",
      "Settled as done",
      "Waiting",
    ]);
    assertMatch(await read(browser, "/"), /Refused ?1 .*Waiting ?2 /);
    assertMatch(await read(browser, "/chains/acme/calls/3"), /Rejected by boss.*chain acme-2/);
  }
});

Deno.test("open requests still need a person after their entries are pruned", async () => {
  await using s = await shop();
  const ask = refundTool(s.gov, { name: "ask", approval: () => ({ from: "requester" }) });
  await refused(ask.call(), "approval_pending");
  await s.ask("a");
  await s.decide(await s.ask("b"));
  await s.gov.prune({ before: tomorrow() }, AS_OPS);
  const { text } = await s.as("token").get("/");
  assertMatch(words(text), /for approval ?1 ?Calls .* confirm ?1 ?Calls approved but not run ?1/);
  assertNotMatch(/id="people"[^]*?<\/section>/.exec(text)![0], /<li[^>]*><a/);
});

for (const [layout, chain] of [["its own", "acme"], ["a shared", "europe"]]) {
  Deno.test(`a tenant sees that ${layout} chain was pruned and restored, and cannot erase that`, async () => {
    using dir = tempDir();
    const options: GovernOptions = { chain: (ctx) => chain === "acme" ? ctx.tenantId : chain };
    await using lost = govern({ ...options, kv: `${dir.path}/lost.db` });
    for (const as of [alice, gus]) await refundTool(lost, { name: as.actor.id }).call(order, as);
    await lost.prune({ before: tomorrow(), chain }, AS_OPS);
    await refundTool(lost).call(order, gus);
    await lost.erase({ actorId: "gus" }, AS_OPS);
    await backUp(`${dir.path}/lost.db`, `${dir.path}/backup`);
    await restore(`${dir.path}/backup`, `${dir.path}/new.db`);
    await using gov = govern({ ...options, kv: `${dir.path}/new.db` });
    await recordRestore(gov, AS_OPS);

    await using dashboard = dashboardOf({ gov });
    const acme = dashboard.of("acme");
    await acme.post("/reveal");
    const { entries } = await acme.json("/api/entries");
    assertEquals(entries.map(({ tool }: { tool: string }) => tool), [
      "damper.restore",
      "damper.prune",
    ]);
    assertEquals(rowsOf((await acme.get("/entries")).text).length, 2);
    for (const { seq } of entries) {
      const { status, text } = await acme.get(`/entries/${seq}`);
      assertEquals(status, 200);
      assertNotMatch(words(text), /olga|PRIVATE|globex|Erase…/);
      const by = user("root", { roles: ["admin"] });
      assertEquals((await gov.erase({ chain, seqs: [seq] }, { by })).seqs, []);
    }
    assertEquals((await dashboard.of("initech").json("/api/entries")).entries, []);

    await gov.disable({ tenantId: "acme" }, AS_OPS);
    assertMatch(await read(acme, "/tools"), /The log has no call by the tenant “acme”/);
  });
}

Deno.test("an operator's status counts pruned entries, and only tenants' chains", async () => {
  await using s = await shop(PER_TENANT);
  await s.flaky();
  await s.gov.prune({ before: tomorrow(), chain: "acme" }, AS_OPS);
  const { count, chains } = await s.as("token").json("/api/status");
  assertEquals({ count, chains }, { count: 4, chains: 1 });
  assertEquals((await s.as("admin").json("/api/status")).count, 1);
});

Deno.test("a dashboard that lacks the app's new HMAC key says so", async () => {
  await using s = await stage({ hmacKey: "old" }, { ...PER_TENANT, hmacKey: "old" });
  const before = refundTool(s.gov, { approval: true });
  for (const as of [alice, gus]) await refused(before.call(order, as), "approval_pending");
  await s.gov.disable({ tool: "other" }, AS_OPS);
  await s.as("token").get("/");
  await using gov = govern({ ...PER_TENANT, kv: s.kv, hmacKey: ["new", "old"] });
  const after = refundTool(gov, { approval: true });
  const { ref } = await refused(after.call({ id: "b", cents: 1 }), "approval_pending");
  for (const who of ["globex", "boss", "token"]) {
    assertMatch(await read(s.as(who), "/approvals"), /The inbox is encrypted/);
  }
  assertMatch(await read(s.as("token"), `/approvals/${ref}`), /HMAC_KEY/);
  assertMatch(await read(s.as("token"), "/"), /cannot be verified here.*inbox cannot be read/);
  await gov.disable({ tool: "another" }, { by: user("root", { roles: ["admin"] }) });
  for (const who of ["globex", "token"]) {
    assertMatch(await read(s.as(who), "/"), /Needs a person/);
    assertEquals((await s.as(who).get("/tools")).status, 200);
  }
});

Deno.test("the page of a chain that is not found names no other chain", async () => {
  await using s = await stage({}, PER_TENANT);
  const { status, text } = await s.as("globex").get("/chains/acme");
  assert(status === 404 && !/>default<|Not checked/.test(text));
});
