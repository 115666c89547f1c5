// The list of calls, its counts, its filters and its cost.
import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { Monitor } from "../../dashboard/monitor.ts";
import { Tallies } from "../../dashboard/search/tally.ts";
import { createDashboard } from "../../dashboard/mod.ts";
import { derivedState } from "../../lib/admin.ts";
import { KvAuditLog } from "../../lib/audit.ts";
import { govern } from "../../mod.ts";
import {
  alice,
  boss,
  fail,
  input,
  keyed,
  overriding,
  range,
  refundTool,
  refused,
  sleep,
  tempDir,
} from "../support/basics.ts";
import { browserOf, stage, TOKEN } from "../support/dashboard.ts";
import { run } from "../support/process.ts";

const results = (page: string) =>
  [...page.matchAll(/class="outcome">\s*<span[^>]*>([^<]*)/g)].map(([, word]) => word);
const seqs = (page: string) =>
  [...page.matchAll(/aria-label="Open (\d+)"/g)].map(([, seq]) => Number(seq));

Deno.test("a call is one row with its final result, and every count equals the list that it links to", async () => {
  await using s = await stage();
  const { approvals, claims } = s.gov;
  const gated = refundTool(s.gov, { ...keyed, approval: true });
  const flaky = refundTool(s.gov, { name: "flaky", ...keyed, execute: () => fail() });
  const ask = async (id: string) =>
    (await refused(gated.call({ id, cents: 1 }), "approval_pending")).ref;
  const [paid, rejected, cancelled] = [
    await ask("a"),
    await ask("b"),
    await ask("c"),
    await ask("d"),
    await ask("d"),
  ];
  await approvals.decide(paid, { by: boss, approve: true });
  await approvals.decide(rejected, { by: boss, approve: false });
  await approvals.cancel(cancelled, { by: alice });
  await approvals.resumeDecided(() => {});
  await gated.call({ id: "a", cents: 1 });
  for (const id of ["e", "f"]) await flaky.call({ id, cents: 1 }).catch(() => {});
  await claims.settle((await claims.list()).find(({ key }) => key === "refund:e")!.id, {
    by: boss,
    done: true,
  });
  await refused(gated.call({ id: "*", cents: 1 }), "scope_violation");
  await s.gov.audit.append(input({ outcome: "executing" }));

  const viewer = s.as("viewer");
  const list = async (path: string) => results((await viewer.get(path)).text).reverse();
  assertEquals(await list("/calls"), [
    "Rejected",
    "Cancelled",
    "Waiting",
    "Allowed",
    "Replayed",
    "Settled as done",
    "Failed",
    "Refused",
    "No outcome yet",
  ]);
  assertEquals(await list("/calls?actor=alice&result=refused"), [
    "Rejected",
    "Cancelled",
    "Refused",
  ]);
  const overview = (await viewer.get("/")).text;
  const links = [
    ...overview.matchAll(
      /href="(\/calls\?(?:result=\w+&amp;from|tool)[^"]+)">[^]*?>(\d+)<\/span>/g,
    ),
  ];
  assertEquals(links.length, 9);
  for (const [, href, count] of links) {
    assertEquals((await list(href.replaceAll("&amp;", "&"))).length, Number(count), href);
  }
  assertMatch(
    (await viewer.get("/calls/1")).text,
    /Rejected<[^]*Approval requested[^]*Rejected by boss/,
  );
});

Deno.test("an isolate that takes up a saved index has the same calls as the one that built it", async () => {
  await using gov = govern({ kv: ":memory:", hmacKey: "k" });
  for (const outcome of ["executing", "success"] as const) {
    await Promise.all(
      range(1600).map((n) =>
        gov.audit.append(
          input({
            callId: `c-${n}`,
            outcome: n % 7 || outcome === "executing" ? outcome : "error",
          }),
        )
      ),
    );
  }
  const views = [];
  for (const _ of range(2)) {
    const context = { tallies: new Tallies(), everyMs: 1e9, lacksAppKey: false };
    const monitor = new Monitor(gov.audit, context, { shared: derivedState(gov) });
    while (await monitor.step(2048));
    views.push([
      context.tallies.of([monitor.index], undefined, "acme").tools.get("lookup")!.result,
      range(3200).map((seq) => monitor.index.call(seq)),
    ]);
  }
  assertEquals(views[1], views[0]);
  assertEquals(views[0][0], {
    allowed: 1371,
    refused: 0,
    failed: 229,
    waiting: 0,
    running: 0,
    unknown: 0,
  });
});

Deno.test("a conversation's calls are in order, across pages", async () => {
  await using s = await stage();
  for (const n of range(120)) await s.gov.audit.append(input({ conversation: `Support/${n % 2}` }));
  const first = (await s.as("viewer").get("/calls?conversation=Support/0")).text;
  const next = /rel="next" href="([^"]+)"/.exec(first)![1].replace("&amp;", "&");
  assertEquals(
    [...seqs(first), ...seqs((await s.as("viewer").get(next)).text)],
    range(60).map((n) => 2 * n),
  );
});

Deno.test("filters forgive spaces, keep invisible characters, and say what is wrong", async () => {
  await using s = await stage();
  for (const actorId of ["maria", "می\u200cنا", "12345678901234567890"]) {
    await s.gov.audit.append(input({ actorId }));
  }
  await s.gov.audit.append(input({ tenantId: "globex " }));
  const get = async (query: Record<string, string>) =>
    (await s.as("viewer").get(`/calls?${new URLSearchParams(query)}`)).text;
  assertEquals(seqs(await get({ actor: "maria " })), [0]);
  const [, kept] = /name="actor" type="text" value="(.*?)"/.exec(
    await get({ actor: "می\u200cنا" }),
  )!;
  assertEquals(seqs(await get({ actor: kept })), [1]);
  assertMatch(
    await get({ from: "2027-02-01T00:00", to: "2027-01-01T00:00" }),
    /value="2027-02-01T00:00"[^]*must be earlier than/,
  );
  assertStringIncludes(await get({ call: "abc" }), 'name="call" type="text" value="abc"');
  assertEquals(seqs((await s.as("globex").get("/calls")).text), []);
  assertStringIncludes(
    (await s.as("viewer").get("/export?format=csv")).text,
    `"'12345678901234567890"`,
  );
});

Deno.test("verify says that a report is one", async () => {
  using dir = tempDir();
  await using s = await stage();
  await s.gov.audit.append(input());
  Deno.writeTextFileSync(`${dir.path}/a.jsonl`, (await s.as("viewer").get("/export")).text);
  const { code, err } = await run("lib/cli/mod.ts", ["verify", `${dir.path}/a.jsonl`]);
  assertEquals([code, err.includes("is a report")], [2, true]);
});

Deno.test("an unvisited dashboard reads nothing, a poll a few keys, and a list no large payload", async () => {
  using real = await Deno.openKv(":memory:");
  await using writer = new KvAuditLog({ kv: real });
  await Promise.all(range(30).map(() => writer.append(input({ result: "x".repeat(200_000) }))));
  const read = { keys: 0, bytes: 0 };
  const count = <T extends { value: unknown }>(
    item: T,
  ) => (read.keys++, read.bytes += Object(item.value).length ?? 0, item);
  const kv = overriding(real, {
    getMany: async (keys: Deno.KvKey[]) => (await real.getMany(keys)).map(count),
    async *list(...args: Parameters<Deno.Kv["list"]>) {
      for await (const entry of real.list(...args)) yield count(entry);
    },
  });
  await using app = createDashboard({ kv, token: TOKEN, verifyEveryMs: 60_000 });
  await sleep(20);
  assertEquals(read.keys, 0);
  const viewer = browserOf(app, "token");
  await viewer.get("/");
  const cost = async (
    path: string,
  ) => (Object.assign(read, { keys: 0, bytes: 0 }), await viewer.get(path), { ...read });
  const poll = await cost("/pulse");
  assert(poll.keys <= 6 && poll.bytes < 4096, JSON.stringify(poll));
  for (const path of ["/calls", "/entries", "/entries?actor=alice"]) {
    assert((await cost(path)).bytes < 30_000, path);
  }
  assertEquals(seqs((await viewer.get("/entries?actor=alice")).text).length, 30);
});
