import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import {
  createCheckpoint,
  generateSigningKeys,
  HashChainAuditLog,
  KvAuditLog,
  verifyEntryProof,
} from "../../lib/audit.ts";
import {
  boss,
  eventually,
  fail,
  input,
  keyed,
  order,
  range,
  refundTool,
  refused,
  seeded,
  tempDir,
} from "../support/basics.ts";
import { browserOf, stage, tamper, TOKEN, words } from "../support/dashboard.ts";

const verdict = ({ valid, count, brokenAt }: Record<string, unknown>) => ({
  valid,
  count,
  brokenAt,
});

Deno.test("the chain is never green for entries that were not checked", async () => {
  await using s = await stage();
  await Promise.all(range(9000).map(() => s.gov.audit.append(input())));
  await tamper(s.kv, 8990);
  const viewer = s.as("viewer");
  assertMatch(words((await viewer.get("/")).text), /Still verifying [\d,]+ of 9,000 entries/);
  const status = await eventually(async () => {
    const status = await viewer.json("/api/status");
    assert(status.valid !== true);
    return status.valid === false && status;
  });
  assertEquals(verdict(status), { valid: false, count: 9000, brokenAt: 8990 });
  assertMatch(
    (await viewer.get("/")).text,
    /Entry 8990 was changed[^]*href="\/entries\/8990"[^]*Calls still run/,
  );
});

Deno.test("an edit of an old entry is found on request and at intervals, and a cut tail at once", async () => {
  for (const verifyEveryMs of [undefined, 50]) {
    await using s = await stage({ verifyEveryMs });
    const viewer = s.as("viewer");
    const brokenAt = async () => (await viewer.json("/api/status")).brokenAt;
    for (const _ of range(4)) await s.gov.audit.append(input());
    assertEquals(verdict(await viewer.json("/api/status")), {
      valid: true,
      count: 4,
      brokenAt: null,
    });
    await tamper(s.kv, 1);
    if (!verifyEveryMs) await viewer.post("/verify");
    assertEquals(await eventually(brokenAt), 1);
    await tamper(s.kv, 1, "other", "alice");
    await viewer.post("/verify");
    assertEquals(await brokenAt(), null);
    await s.kv.delete(["damper", "default", "entry", 3]);
    assertEquals(await brokenAt(), 3);
  }
});

Deno.test("a file that is replaced by another valid log turns red", async () => {
  using dir = tempDir();
  const [file, other] = [`${dir.path}/a.jsonl`, `${dir.path}/b.jsonl`];
  for (const path of [file, other]) await new HashChainAuditLog({ path }).append(input());
  await using app = createDashboard({ file, token: TOKEN });
  const viewer = browserOf(app, "token");
  assertEquals((await viewer.json("/api/status")).valid, true);
  await viewer.post("/reveal");
  assertStringIncludes(Deno.readTextFileSync(`${dir.path}/a.access.jsonl`), "damper.reveal");
  Deno.renameSync(other, file);
  await viewer.post("/verify");
  assertEquals((await viewer.json("/api/status")).valid, false);
});

Deno.test("an undecodable, missing or ill-typed entry is shown as broken, and not as a 500", async () => {
  await using s = await stage();
  for (const _ of range(5)) await s.gov.audit.append(input());
  const key = (seq: number) => ["damper", "default", "entry", seq];
  const odd = {
    ts: {},
    tool: 5,
    actorId: [],
    outcome: "constructor",
    decision: null,
    requestedScopes: [null],
    error: {},
    origin: 1,
  };
  await s.kv.atomic().delete(key(0)).set(key(1), 7).set(key(2), new Uint8Array([255])).set(
    key(3),
    new TextEncoder().encode(JSON.stringify(odd)),
  ).commit();
  for (
    const path of [
      "/",
      "/entries",
      "/entries?tool=5",
      "/api/entries",
      "/export?format=csv",
      ...range(5).map((n) => `/entries/${n}`),
    ]
  ) {
    assertEquals((await s.as("token").get(path)).status, 200, path);
  }
  assertStringIncludes(words((await s.as("token").get("/entries/2")).text), "This entry is broken");
});

Deno.test("every filter, and any mix of them, pages through just what a scan finds", async () => {
  await using s = await stage();
  const random = seeded(3);
  const pick = (prefix: string, n: number) => `${prefix}${Math.floor(random() * n)}`;
  const start = Date.UTC(2027, 0, 1);
  const entries = await Promise.all(
    range(3000).map((n) =>
      s.gov.audit.append(input({
        ts: new Date(start + n * 60_000).toISOString(),
        tenantId: pick("t", 3),
        actorId: pick("a", 20),
        tool: pick("x", 4),
        conversation: pick("A/", 99),
        requestId: pick("r", 900),
        idempotencyKey: pick("k", 900),
        requestedScopes: [pick("s", 50), pick("s", 50)],
        ...random() < 0.1 && { decision: "deny", outcome: "denied" },
      }))
    ),
  );
  type Entry = typeof entries[0];
  const cases: [string, (entry: Entry) => boolean][] = [
    [
      "tenant=t1&tool=x2&decision=deny",
      (e) => e.tenantId === "t1" && e.tool === "x2" && e.decision === "deny",
    ],
    ["actor=a7&outcome=success", (e) => e.actorId === "a7" && e.outcome === "success"],
    ["conversation=A/5", (e) => e.conversation === "A/5"],
    [`requestId=${entries[0].requestId}`, (e) => e.requestId === entries[0].requestId],
    [
      `idempotencyKey=${entries[2999].idempotencyKey}`,
      (e) => e.idempotencyKey === entries[2999].idempotencyKey,
    ],
    ["scope=s9", (e) => e.requestedScopes.includes("s9")],
    ["from=2027-01-01T16:00&to=2027-01-01T19:00:00%2B01:00", (e) => e.seq >= 960 && e.seq < 1080],
    ["tool=", () => true],
  ];
  const viewer = s.as("viewer");
  for (const [query, test] of cases) {
    const seqs = [];
    for (let before = 1e9; before;) {
      const page = await viewer.json(`/api/entries?${query}&limit=70&before=${before}`);
      seqs.push(...page.entries.map((entry: Entry) => entry.seq));
      before = page.next;
    }
    assertEquals(seqs, entries.filter(test).map((entry) => entry.seq).reverse(), query);
    const exported = (await viewer.get(`/export?${query}`)).text.trimEnd().split("\n");
    assertEquals(exported.map((line) => JSON.parse(line).seq), seqs);
  }
  assertMatch(
    (await viewer.get("/entries?actor=a7")).text,
    /rel="next" href="\/entries\?actor=a7&amp;before=\d+"/,
  );
  for (const query of ["args=secret", "from=01/02/2027", "before=x"]) {
    assertEquals((await viewer.get(`/entries?${query}`)).status, 400);
  }
});

Deno.test("the overview counts calls, and an entry shows its timeline, its refusal and its proof", async () => {
  await using s = await stage();
  const { call } = refundTool(s.gov, { ...keyed, approval: true });
  const { ref } = await refused(call(), "approval_pending");
  await refused(call({ id: "*", cents: 1 }), "scope_violation");
  await s.gov.approvals.decide(ref, { by: boss, approve: true });
  await call();
  await call();
  await refundTool(s.gov, { name: "flaky", ...keyed, execute: () => fail() }).call().catch(
    () => {},
  );
  const auditor = s.as("auditor");
  const overview = words((await auditor.get("/")).text);
  assertMatch(overview, /Allowed ?2 ?Refused ?1 ?Failed ?1 ?Waiting ?0/);
  assertMatch(
    overview,
    /unknown outcome ?1 .*Busiest tools refund 3 flaky 1 .*refused tools refund 1/,
  );
  for (const seq of [0, 2, 3, 4, 5]) {
    assertMatch(
      words((await auditor.get(`/entries/${seq}`)).text),
      /Timeline Approval requested.*Approved by boss.*Intent recorded.*Completed.*Replayed/,
    );
  }
  assertMatch(
    words((await auditor.get("/entries/1")).text),
    /Refused at scope: scope_violation\. The call named a resource/,
  );

  assertEquals((await auditor.post("/entries/4/proof")).status, 409);
  const { signingKey, verifierKey } = generateSigningKeys("example.com/log");
  await createCheckpoint(s.gov.audit, { signingKey });
  assertEquals(
    (await verifyEntryProof((await auditor.post("/entries/4/proof")).text, verifierKey)).entry.args,
    order,
  );
  await using access = new KvAuditLog({ kv: s.kv, chain: "default.access" });
  assertEquals((await access.entries()).map(({ tool, args }) => [tool, args]), [["damper.proof", {
    seq: 4,
  }]]);
});

Deno.test("markup, formulas and direction overrides in any field stay visible text", async () => {
  await using s = await stage();
  const evil = '=1+1"><img src=x onerror=alert(1)>\u202e\n';
  const fields = [
    "actorId",
    "tenantId",
    "tool",
    "requestId",
    "conversation",
    "idempotencyKey",
    "approver",
    "gate",
    "error",
    "detail",
    "ts",
    "callId",
    "kind",
    evil,
  ];
  await s.gov.audit.append({
    ...input(),
    ...Object.fromEntries(fields.map((field) => [field, evil])),
    requestedScopes: [evil],
    args: { [evil]: evil },
  });
  await refused(
    refundTool(s.gov, { approval: () => evil, scope: () => "order:1" }).call({
      id: evil,
      cents: 1,
    }),
    "approval_pending",
  );
  const auditor = s.as("token");
  await auditor.post("/reveal");
  for (
    const path of [
      "/",
      "/entries",
      `/entries?actor=${encodeURIComponent(evil)}`,
      `/entries?${encodeURIComponent(evil)}`,
      "/entries/0",
      "/approvals",
    ]
  ) {
    const { text } = await auditor.get(path);
    assert(!text.includes("<img") && !text.includes("\u202e") && text.includes("\\u202e"), path);
  }
  const [, , row] = (await auditor.get("/export?format=csv")).text.split("\r\n");
  assertStringIncludes(row, `"'=1+1""><img src=x onerror=alert(1)>\\u202e\\u000a"`);
  assert(!row.includes(',"='));
});

Deno.test("a row far past the end is a break, and the pages still end", async () => {
  await using s = await stage();
  for (const _ of range(3)) await s.gov.audit.append(input());
  const forged = JSON.stringify({ ...input(), seq: 1e12, hash: { toString: 1 } });
  await s.kv.set(["damper", "default", "entry", 1e12], new TextEncoder().encode(forged));
  const viewer = s.as("viewer");
  assertEquals((await viewer.json("/api/status")).brokenAt, 3);
  const exported = (await viewer.get("/export")).text.trimEnd().split("\n");
  assertEquals(exported.map((line) => JSON.parse(line).seq), [1e12, 3, 2, 1, 0]);
});

Deno.test("an entry that was changed since the last pass is not shown as verified", async () => {
  await using s = await stage();
  for (const _ of range(3)) await s.gov.audit.append(input());
  assertEquals((await s.as("viewer").json("/api/status")).valid, true);
  await tamper(s.kv, 1);
  const page = words((await s.as("viewer").get("/entries/1")).text);
  assert(page.includes("This entry is broken") && !page.includes("Verified"));
  assertEquals((await s.as("viewer").json("/api/status")).brokenAt, 1);
  assertEquals((await s.as("globex").json("/api/status")).reason, "a check failed");
});
