import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { gunzipSync } from "node:zlib";
import { diagnose } from "../../lib/admin.ts";
import { createCheckpoint, generateSigningKeys } from "../../lib/audit.ts";
import { damperCommand } from "../../lib/values/command_line.ts";
import { govern, type Governor } from "../../mod.ts";
import {
  boss,
  dump,
  fail,
  fakeClock,
  keyed,
  refundTool,
  refused,
  tempDir,
  user,
} from "../support/basics.ts";
import { tamper } from "../support/dashboard.ts";
import { inRepo, run } from "../support/process.ts";

const { signingKey } = generateSigningKeys("example.com/audit");
const operator = { actor: { id: "ops", roles: ["admin"] }, tenantId: "*" };
const levels = async (gov: Governor) =>
  Object.fromEntries((await diagnose(gov)).map(({ id, level }) => [id, level]));

Deno.test("doctor finds each forgotten setting, names no person, and changes nothing", async () => {
  using kv = await Deno.openKv(":memory:");
  {
    await using app = govern({ kv });
    refundTool(app, { name: "open", scope: undefined, unsafeAllowUnauthorized: true });
    const gated = refundTool(app, { name: "gated", approval: true, ...keyed });
    await refundTool(app, { ...keyed, execute: () => fail() }).call().catch(() => {});
    const { ref } = await refused(gated.call(), "approval_pending");
    await app.approvals.decide(ref, { by: boss, approve: true });
    await app.call(gated.tool, { id: "o-2", cents: 1 }).catch(() => {});
  }
  const before = await dump(kv);
  await using gov = govern({ kv });
  assertEquals(await levels(gov), {
    no_hmac_key: "unsafe",
    no_gate: "unsafe",
    no_checkpoint: "warning",
    approved_not_run: "warning",
    held_keys: "warning",
    no_idempotency_key: "warning",
  });
  assert(!/alice|boss|o-1/.test(JSON.stringify(await diagnose(gov))));
  assertEquals(await dump(kv), before);

  for (const tool of ["open", "gated"]) await gov.disable({ tool }, { by: operator });
  assertEquals(await levels(gov), {
    no_hmac_key: "unsafe",
    no_checkpoint: "warning",
    approved_but_off: "warning",
    held_keys: "warning",
  });
});

Deno.test("doctor says how old a checkpoint is, and warns once entries wait a day for the next", async () => {
  const time = fakeClock();
  await using gov = govern({ kv: ":memory:", hmacKey: "k", clock: time.clock });
  const { call } = refundTool(gov, keyed);
  await call();
  await createCheckpoint(gov.audit, { signingKey });
  time.now += 72 * 3_600_000;
  await call();
  const [{ level, message }, ...others] = await diagnose(gov);
  assertEquals({ level, others }, { level: "note", others: [] });
  assertStringIncludes(message, "up to 3 days ago. Later entries are not signed yet.");
  time.now += 25 * 3_600_000;
  assertEquals(await levels(gov), { old_checkpoint: "warning" });
});

Deno.test("doctor finds a tenant's broken chain, and takes a missing HMAC key for no break", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv, hmacKey: "k", chain: ({ tenantId }) => tenantId });
  const { call } = refundTool(gov, keyed);
  for (const tenantId of ["acme", "globex"]) await call(undefined, user("alice", { tenantId }));
  await using keyless = govern({ kv });
  assertEquals(await levels(keyless), { needs_hmac_key: "unchecked", no_checkpoint: "warning" });
  await tamper(kv, 0, "alice", "other", "globex");
  const [{ id, message, commands }] = await diagnose(gov, { kv: "a b.db" });
  assertEquals(id, "broken_chain");
  assertStringIncludes(message, '"globex" is broken at seq 0');
  assertStringIncludes(commands![0], "--kv 'a b.db' --chain globex");
});

Deno.test("doctor does not upgrade an older database", async () => {
  using dir = tempDir();
  const path = `${dir.path}/old.db`;
  Deno.writeFileSync(path, gunzipSync(Deno.readFileSync(inRepo("tests/fixtures/format_1.db.gz"))));
  using kv = await Deno.openKv(path);
  const before = await dump(kv);
  const { code, out } = await run("lib/cli/mod.ts", ["doctor", "--json", "--kv", path]);
  const ids = JSON.parse(out).findings.map(({ id }: { id: string }) => id).slice(0, 2);
  assertEquals({ code, ids }, { code: 1, ids: ["no_hmac_key", "not_upgraded"] });
  assertEquals(await dump(kv), before);
});

Deno.test("a printed command holds no password", () => {
  for (
    const [kv, printed] of [
      ["postgres://app:s3@cr:et@db:5432/app", "postgres://app@db:5432/app"],
      ["postgres://app@db/app?password=s3&schema=a", "'postgres://app@db/app?schema=a'"],
      ["postgres://db:5432/app", "postgres://db:5432/app"],
    ]
  ) assertEquals(damperCommand("claims", { kv }), `damper claims --kv ${printed}`);
});

Deno.test("doctor suggests a new signing key only where none is set", async () => {
  using dir = tempDir();
  const kv = `${dir.path}/a.db`;
  await using gov = govern({ kv });
  await refundTool(gov, keyed).call();
  const suggestsKey = async (env: Record<string, string>) =>
    (await run("lib/cli/mod.ts", ["doctor", "--kv", kv], { env })).out.includes("signing.key");
  assertEquals({
    unset: await suggestsKey({}),
    set: await suggestsKey({ DAMPER_SIGNING_KEY: signingKey }),
  }, { unset: true, set: false });
});
