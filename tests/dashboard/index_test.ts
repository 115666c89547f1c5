// What the one verifier and the one index promise, beyond `service_test.ts`.
import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import { Monitor } from "../../dashboard/monitor.ts";
import { toQuery } from "../../dashboard/search/filter.ts";
import { Tallies } from "../../dashboard/search/tally.ts";
import { recoverChain } from "../../lib/admin.ts";
import { govern } from "../../mod.ts";
import {
  alice,
  boss,
  eventually,
  fakeClock,
  input,
  order,
  range,
  refundTool,
  refused,
  seeded,
  tempDir,
  user,
} from "../support/basics.ts";
import { browserOf, rowsOf, stage, tamper, TOKEN, totalOf, words } from "../support/dashboard.ts";
import { followCounts, openService } from "../support/service_pages.ts";

Deno.test("calls whose entries lie far apart are found and counted as a scan finds them", async () => {
  await using s = await stage();
  const random = seeded(5);
  const pick = <T>(...items: T[]) => items[Math.floor(random() * items.length)];
  const calls = range(1300).map((n) => ({
    callId: `c${n}`,
    tool: pick("a", "b"),
    actorId: pick("ann", "bob"),
    requestId: pick("r1", "r2", "r3"),
    verdict: pick("allow", "deny") as "allow" | "deny",
    outcome: pick("success", "error") as "success" | "error",
  }));
  const append = (more: object) => s.gov.audit.append(input(more));
  await Promise.all(
    calls.map(({ callId, tool, actorId }) =>
      append({ callId, tool, actorId, outcome: "executing" })
    ),
  );
  const viewer = s.as("viewer");
  await followCounts(viewer);
  await Promise.all(
    calls.toReversed().map(({ verdict, ...call }) =>
      append({ ...call, actorId: "cy", observed: { scope: verdict } })
    ),
  );
  await eventually(async () => (await viewer.json("/api/status")).valid);
  await followCounts(viewer);
  const query = "actor=ann&requestId=r2&observed=deny&result=failed";
  const { entries } = await viewer.json(`/api/entries?${query}&limit=500`);
  assertEquals(
    entries.map(({ callId }: { callId: string }) => callId).reverse(),
    calls.filter(({ actorId, requestId, verdict, outcome }) =>
      actorId === "ann" && requestId === "r2" && verdict === "deny" && outcome === "error"
    ).map(({ callId }) => callId),
  );
  assertEquals(totalOf((await viewer.get("/entries?actor=ann&requestId=r2")).text), 0);
});

Deno.test("an erasure counts from its record on, though the bodies are still there", async () => {
  await using gov = govern({ kv: ":memory:" });
  for (const _ of range(3)) await gov.audit.append(input());
  await gov.audit.append({
    ...input({ tool: "damper.erase", actorId: "root" }),
    ...{ erases: [[0, 1]] },
  });
  const monitor = new Monitor(gov.audit, {
    tallies: new Tallies(),
    everyMs: 1e9,
    lacksAppKey: false,
  });
  while (await monitor.step(2));
  assertEquals(monitor.index.select(toQuery({ terms: [["actor", "alice"]] })), [2]);
});

Deno.test("a rejected, a cancelled and an expired request each say what became of it", async () => {
  const time = fakeClock(Date.now());
  await using s = await stage({}, { clock: time.clock });
  const { call } = refundTool(s.gov, { approval: () => "It is large." });
  const refs = [];
  for (const id of ["a", "b", "c", "d"]) {
    refs.push((await refused(call({ id, cents: 1 }), "approval_pending")).ref);
  }
  await s.gov.approvals.decide(refs[0], { by: boss, approve: false, reason: "No receipt." });
  await s.gov.approvals.cancel(refs[1], { by: alice });
  await s.gov.approvals.decide(refs[3], { by: boss, approve: true });
  const operator = s.as("token");
  assertMatch(
    words((await operator.get("/")).text),
    /waiting for approval ?1 ?Calls approved but not run ?1/,
  );
  time.now += 400 * 86_400_000;
  await s.gov.approvals.resumeDecided(() => {});
  await operator.post("/reveal");
  const page = async (seq: number) => words((await operator.get(`/calls/${seq}`)).text);
  assertMatch(
    await page(0),
    /Rejected by boss\. A person turned[^]*Why it was rejected[^]*No receipt/,
  );
  assertMatch(await page(1), /Cancelled by alice\. The request was withdrawn/);
  assertMatch(await page(2), /The request ran out of time/);
});

Deno.test("while a local database is watched, an edit of an entry that nobody reads is found", async () => {
  using dir = tempDir();
  await using s = await openService(() => `${dir.path}/a.db`);
  const { call } = refundTool(s.gov);
  for (const _ of range(3)) await call();
  const operator = s.dashboard();
  assertEquals((await operator.json("/api/status")).valid, true);
  await s.change("acme", (text, key) => key[3] === 1 ? text.replace("alice", "eve") : text);
  await eventually(async () => (await operator.get("/pulse")).text.startsWith("broken"));
});

Deno.test("where full passes are rare, the headline says how old the last one is", async () => {
  await using s = await stage();
  await s.gov.audit.append(input());
  assertStringIncludes((await s.as("viewer").get("/")).text, "The chain is verified");
  const realNow = Date.now;
  using _clock = { [Symbol.dispose]: () => Date.now = realNow };
  Date.now = () => realNow() + 3.5 * 3_600_000;
  assertStringIncludes((await s.as("viewer").get("/")).text, "The chain was verified 3 hours ago");
});

Deno.test("after the default chain is recovered, its calls are found until it is archived", async () => {
  using dir = tempDir();
  await using s = await stage();
  await refundTool(s.gov).call();
  await tamper(s.kv, 1);
  assertStringIncludes((await s.as("viewer").get("/")).text, "${DATABASE:?}");
  const options = { to: "default-2", by: "ops" };
  await recoverChain(s.gov, options);
  await using next = govern({ kv: s.kv, chain: options.to });
  await refundTool(next).call(order, user("bob"));
  const listed = async () => {
    await using app = createDashboard({ gov: next, token: TOKEN });
    return rowsOf((await browserOf(app, "token").get("/calls")).text).length;
  };
  assertEquals(await listed(), 2);
  await recoverChain(s.gov, { ...options, archive: `${dir.path}/old.jsonl` });
  assertEquals(await listed(), 1);
});

Deno.test("a CSV cell that a spreadsheet would change stays text", async () => {
  await using s = await stage();
  const changed = ["Jan 5", "(5)", "5-Mar", "5%", "$5", "1 PM", "1e5", "007", "TRUE", " =1", "1/2"];
  const kept = ["5", "alice", "Jan", "o-5", "user 5", "e5"];
  for (const actorId of [...changed, ...kept]) await s.gov.audit.append(input({ actorId }));
  const { text } = await s.as("viewer").get("/export?format=csv");
  for (const cell of changed) assert(text.includes(`"acme","'${cell}"`), cell);
  for (const cell of kept) assert(text.includes(`"acme","${cell}"`), cell);
});
