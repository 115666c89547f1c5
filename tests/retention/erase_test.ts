import { assert, assertEquals, assertRejects, assertStringIncludes } from "@std/assert";
import { gunzipSync } from "node:zlib";
import { accessLog } from "../../lib/admin.ts";
import {
  createCheckpoint,
  generateSigningKeys,
  proveEntry,
  verifyChain,
  verifyCheckpoint,
  verifyEntryProof,
} from "../../lib/audit.ts";
import { govern, GovernanceConfigError, type Governor } from "../../mod.ts";
import {
  alice,
  bob,
  boss,
  dump,
  fail,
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
import { inRepo, run } from "../support/process.ts";

const by = user("root", { roles: ["admin"] });
const { signingKey, verifierKey } = generateSigningKeys("example.com/log");
const damper = (...args: string[]) => run("lib/cli/mod.ts", args);

/** Everything that one person can leave behind, with `name` in each field. */
async function leaveTraces(gov: Governor, name: string) {
  const who = user(name, { requestId: name, attributes: { name } });
  const limits = [{ max: 99, windowMs: 1e6 }];
  const spec = { idempotency: { key: (a: typeof order) => a.id, ttlMs: 1e7 }, limits };
  const large = refundTool(gov, {
    name: "large",
    ...spec,
    execute: (a: typeof order) => `${a.id} `.repeat(20_000),
  });
  const flaky = refundTool(gov, {
    name: "flaky",
    ...keyed,
    execute: (a: typeof order) => fail(a.id),
  });
  const gated = refundTool(gov, { name: "gated", ...keyed, approval: (a: typeof order) => a.id });
  const args = (n: number) => ({ id: `${name}-${n}`, cents: 1 });
  await gov.bind({ agent: "Support", id: `${name}-chat` }, who);
  for (const _ of range(2)) await large.call(args(0), who);
  await refused(large.call({ id: `${name}*`, cents: 1 }, who), "scope_violation");
  for (const n of range(2)) await flaky.call(args(n), who).catch(() => {});
  const { id } = (await gov.claims.list()).find(({ key }) => key === `refund:${name}-0`)!;
  await gov.claims.settle(id, { by: boss, done: true, reason: name });
  for (const n of range(3)) {
    const { ref } = await refused(gated.call(args(n), who), "approval_pending");
    if (n) {
      await gov.approvals.decide(ref, { by: boss, approve: n === 1, reason: name, message: name });
    }
    if (n === 1) await gov.approvals.resume(ref);
  }
  await accessLog(gov.audit).append(input({ actorId: name, tool: "damper.reveal" }));
  return {
    again: () => [
      large.call(args(0), who),
      flaky.call(args(0), who),
      flaky.call(args(1), who),
      gated.call(args(1), who),
    ],
    tools: [large, flaky, gated],
  };
}

for (const selector of [["--tenant", "acme", "--actor", "MARKER"], ["--contains", "MARKER"]]) {
  Deno.test(`a marker in every erasable field is in no byte of the folder after erase ${selector.at(-2)}`, async () => {
    using dir = tempDir();
    const kv = `${dir.path}/a.db`;
    await using gov = govern({ kv });
    const [other, erased] = [await leaveTraces(gov, "OTHER"), await leaveTraces(gov, "MARKER")];
    const checkpoint = await createCheckpoint(gov.audit, { signingKey });
    const proof = await proveEntry(gov.audit, 2);
    const before = await gov.audit.entries();
    const command = ["erase", "--kv", kv, ...selector, "--by", "ops", "--reason", "MARKER asked"];
    assertEquals([(await damper(...command)).code, (await damper(...command, "--dry-run")).code], [
      2,
      0,
    ]);
    assertEquals(await gov.audit.entries(), before);

    // Without every permission, Deno does not let SQLite run VACUUM.
    const flags = selector.includes("--actor")
      ? ["-A"]
      : [`-R=${dir.path}`, `-W=${dir.path}`, "-E"];
    const { code, out, err } = await run("lib/cli/mod.ts", [...command, "--yes"], { flags });
    assertEquals(code, 0, err);
    assertStringIncludes(out, "compacted");
    // By another process, since closing one of these files here would drop SQLite's locks.
    const grep = (text: string) =>
      new Deno.Command("grep", { args: ["-rlF", text, dir.path] }).outputSync().success;
    assertEquals([grep("MARKER"), grep("OTHER")], [false, true]);

    const entries = await gov.audit.entries();
    const valid = { valid: true };
    assertEquals([
      await gov.audit.verify(),
      await verifyChain(entries),
      await verifyCheckpoint(gov.audit, checkpoint, verifierKey),
    ], [valid, valid, {
      ...valid,
      unauthenticated: before.filter(({ seq }) => entries[seq].erased).length,
    }]);
    await verifyEntryProof(proof, verifierKey);
    assertEquals(entries.slice(0, before.length / 2), before.slice(0, before.length / 2));
    const { actorId, detail } = entries[entries[before.length - 1].erased!];
    assertEquals([actorId, detail], ["ops", "[erased] asked"]);

    const effects = () => erased.tools.map(({ effects }) => effects.length);
    const had = effects();
    const codes = await Promise.all(
      erased.again().map((call) => call.catch((error) => error.code)),
    );
    assertEquals([codes, effects()], [[
      "idempotency_conflict",
      "idempotency_conflict",
      "outcome_unknown",
      "idempotency_conflict",
    ], had]);
    assertEquals([
      (await gov.approvals.list()).map(({ actorId }) => actorId),
      (await Promise.allSettled(other.again()))[0].status,
    ], [["OTHER"], "fulfilled"]);
  });
}

Deno.test("contains finds a stored result whose entry has the text masked, only in the admin's tenant", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  const { call } = refundTool(gov, { ...keyed, execute: () => "pat@example.com" });
  await call();
  await call(order, { ...bob, tenantId: "globex" });
  await gov.erase({ contains: "pat@example.com" }, { by });
  assertEquals((await dump(kv)).split("pat@example.com").length - 1, 1);
  await refused(call(), "idempotency_conflict");
});

Deno.test("an erasure needs an admin of the tenant, a selector with no unset field, and the KV log", async () => {
  using dir = tempDir();
  await using gov = govern({ kv: ":memory:" });
  await using inFile = govern({ kv: ":memory:", audit: `${dir.path}/a.jsonl` });
  await refused(gov.erase({ actorId: "bob" }, { by: alice }), "access_denied");
  await refused(gov.erase({ tenantId: "globex", actorId: "bob" }, { by }), "access_denied");
  for (
    const selector of [
      {},
      { tenantId: "acme" },
      { actorId: undefined, before: new Date() },
      { contains: " " },
      { before: "2027" },
      { actor: "bob" },
    ]
  ) {
    await assertRejects(() => gov.erase(selector as never, { by }), GovernanceConfigError);
  }
  await refused(inFile.erase({ actorId: "bob" }, { by }), "config_error");
  assertEquals(
    (await gov.audit.entries()).map(({ tool, decision }) => `${tool} ${decision}`),
    range(2).map(() => "damper.erase deny"),
  );
});

Deno.test("an entry of format 1, and one that was tampered with, are reported and kept", async () => {
  using dir = tempDir();
  const path = `${dir.path}/a.db`;
  Deno.writeFileSync(path, gunzipSync(Deno.readFileSync(inRepo("tests/fixtures/format_1.db.gz"))));
  using kv = await Deno.openKv(path);
  await using gov = govern({ kv });
  for (const _ of range(3)) await gov.audit.append(input({ args: "yes" }));
  await tamper(kv, 6, "yes", "not");
  const { kept, seqs } = await gov.erase({ actorId: "alice" }, { by });
  assertEquals([kept.format1, kept.broken, seqs.slice(0, 2), (await gov.audit.verify()).brokenAt], [
    range(5),
    [6],
    [5, 7],
    6,
  ]);
});

Deno.test("an erasure that is cut off at any write leaves a valid chain, and the next finishes it", async () => {
  for (let limit = 0, isCut = true; isCut; limit++) {
    using real = await Deno.openKv(":memory:");
    await using gov = govern({ kv: real });
    await leaveTraces(gov, "MARKER");
    let commits = 0;
    const dies = () => Object.assign(new Error("killed"), { name: "BadResource" });
    const kv = overriding(real, {
      atomic: () =>
        commits++ < limit ? real.atomic() : (() => {
          throw dies();
        })(),
    });
    await using dying = govern({ kv, deadlineMs: 300 });
    isCut = await dying.erase({ actorId: "MARKER" }, { by }).then(() => false, () => true);
    assertEquals(await gov.audit.verify(), { valid: true });
    await gov.erase({ actorId: "MARKER" }, { by });
    assert(!(await dump(real)).includes("MARKER"), `cut off after ${limit} commits`);
  }
});

Deno.test("an export and a proof without bodies verify, and hold nobody's data", async () => {
  using dir = tempDir();
  const [kv, out, note] = ["a.db", "a.jsonl", "note.txt"].map((name) => `${dir.path}/${name}`);
  await using gov = govern({ kv });
  await leaveTraces(gov, "MARKER");
  Deno.writeTextFileSync(note, await createCheckpoint(gov.audit, { signingKey }));
  await gov.erase({ seqs: [1] }, { by });
  await damper("export", "--kv", kv, "--no-bodies", "--out", out);
  const verified = await damper("verify", out, "--checkpoint", note, "--verifier-key", verifierKey);
  assert(
    verified.code === 0 && verified.out.includes("WITHOUT THEIR BODIES") &&
      !Deno.readTextFileSync(out).includes("MARKER"),
  );
  assertEquals((await damper("import", out, "--kv", `${dir.path}/b.db`)).code, 2);
  const { entry } = await verifyEntryProof(
    await proveEntry(gov.audit, 2, undefined, { body: false }),
    verifierKey,
  );
  assertEquals([entry.tool, entry.actorId], ["large", undefined]);

  const mixed = (await gov.audit.entries()).with(
    3,
    JSON.parse(Deno.readTextFileSync(out).split("\n")[3]),
  );
  assertEquals((await verifyChain(mixed)).brokenAt, 3);
});

Deno.test("the dashboard erases after a preview, and shows erased and pruned entries under a green chain", async () => {
  await using s = await stage();
  const { call } = refundTool(s.gov, keyed);
  await call({ id: "o-0", cents: 1 }, bob);
  for (const id of ["o-1", "o-2"]) await call({ id, cents: 1 });
  const admin = s.as("token");
  const path = "/entries/2/erase?what=actor";
  assertEquals((await s.as("auditor").get(path)).status, 403);
  const preview = (await admin.get(path)).text;
  assertStringIncludes(preview, "4 entries");
  const [, seen] = /name="seen" value="(\w+)"/.exec(preview)!;
  assertEquals([
    (await admin.post(path, { seen: "old" })).status,
    (await admin.post(path, { seen, reason: "asked" })).status,
  ], [409, 303]);
  assertStringIncludes((await admin.get("/entries/3")).text, "data was erased");
  assert(!(await admin.get("/calls")).text.includes("alice"));

  await s.gov.prune({ before: new Date(Date.now() + 1000) }, { by: { ...by, tenantId: "*" } });
  await call({ id: "o-3", cents: 1 });
  assertEquals((await admin.get("/entries/3")).status, 410);
  for (const _ of range(2)) {
    const { entries } = await admin.json("/api/entries");
    assertEquals(
      entries.map(({ check }: { check: string }) => check),
      range(3).map(() => "verified"),
    );
    await admin.post("/verify");
  }
  assert(/Allowed<\/span>\s*<span class="figure">1</.test((await admin.get("/")).text));
});

Deno.test("an actor's results and keys are erased also after their entries were pruned", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  await leaveTraces(gov, "MARKER");
  await gov.prune({ before: new Date(Date.now() + 1000) }, { by });
  await gov.erase({ actorId: "MARKER" }, { by });
  assert(!(await dump(kv)).includes("MARKER"));
});

Deno.test("the command selects by conversation and by age, and refuses a day that does not exist", async () => {
  using dir = tempDir();
  const kv = `${dir.path}/a.db`;
  await using gov = govern({ kv });
  for (const year of [2020, 2026]) {
    await gov.audit.append(
      input({ ts: `${year}-01-01T00:00:00.000Z`, conversation: `Support/${year}/a` }),
    );
  }
  const select = (...flags: string[]) =>
    damper("erase", "--kv", kv, "--by", "ops", "--dry-run", "--json", ...flags);
  assertEquals(JSON.parse((await select("--conversation", "Support/2026/a")).out).seqs, [1]);
  assertEquals(JSON.parse((await select("--before", "2021-01-01T09:30")).out).seqs, [0]);
  assertEquals((await select("--before", "2021-02-30")).code, 2);
});
