// Against a real Postgres, which these tests start.
import {
  assert,
  assertEquals,
  assertRejects,
  assertStringIncludes,
  assertThrows,
} from "@std/assert";
import { inspect } from "node:util";
import { KvAuditLog } from "../../lib/audit.ts";
import { postgres, SCHEMA } from "../../lib/store/postgres/mod.ts";
import { govern, GovernanceConfigError } from "../../mod.ts";
import { Pool } from "../npm/pg.ts";
import {
  boss,
  capturedErrors,
  eventually,
  input,
  keyed,
  range,
  refundTool,
  refused,
  tempDir,
  user,
} from "../support/basics.ts";
import { faultyProxy, PASSWORD, sql, startPostgres } from "../support/postgres.ts";
import { program, run, serve } from "../support/process.ts";
import { countVerified, linesOf, testStoreFaults } from "../support/store_faults.ts";

let server: Awaited<ReturnType<typeof startPostgres>>;
Deno.test.beforeAll(async () => void (server = await startPostgres()));
Deno.test.afterAll(() => server[Symbol.asyncDispose]());

for (
  const [name, ...settings] of [
    ["Postgres"],
    ["Postgres, serializable by default", "default_transaction_isolation = serializable"],
  ]
) {
  testStoreFaults(name, async () => {
    const kv = await server.createDatabase(...settings);
    const faults = await faultyProxy(kv);
    const close = faults[Symbol.asyncDispose];
    return { options: { kv }, kv: faults.url, faults, [Symbol.asyncDispose]: close };
  });
}

Deno.test("a crash of Postgres under load loses no answered commit, and repeats no effect", async () => {
  using dir = tempDir();
  // The application's own commits may be lost. Damper's must not.
  const kv = await server.createDatabase("synchronous_commit = off");
  const effects = `${dir.path}/effects`;
  Deno.writeTextFileSync(effects, "");
  const settings = { options: { kv, deadlineMs: 60_000 }, effects, calls: 3000, callers: 30 };
  const running = Promise.all(
    range(3).map((n) => program("calls", { ...settings, prefix: `${n}`, tenants: n && 10 })),
  );
  for (const [count, mode] of [[1000, "immediate"], [3000, "fast"], [5000, "immediate"]] as const) {
    await eventually(() => linesOf(effects).length >= count);
    await server.stop(mode);
    await server.start();
  }
  assertEquals(await running, range(3).map(() => ({ ok: 3000 })));
  await using gov = govern({ kv });
  const done = linesOf(effects);
  assertEquals([done.length, new Set(done).size, await countVerified(gov)], [9000, 9000, 18_000]);
});

Deno.test("the application's pool serves approvals, large results and erasure, and stays open", async () => {
  const pool = new Pool({ connectionString: await server.createDatabase(), max: 1 });
  const large = "A large result. ".repeat(20_000);
  {
    await using gov = govern({ kv: postgres(pool), hmacKey: "k", chain: (ctx) => ctx.tenantId });
    const { call } = refundTool(gov, { ...keyed, approval: true, execute: () => large });
    const { ref } = await refused(call(), "approval_pending");
    await gov.approvals.decide(ref, { by: boss, approve: true });
    assert(await gov.approvals.resume(ref) === large && await call() === large);
    await gov.erase({ actorId: "alice" }, { by: user("ops", { roles: ["admin"] }) });
    assertEquals(await countVerified(gov), 7);
  }
  const { rows } = await pool.query("SELECT 1 FROM damper_kv WHERE position('large' IN value) > 0");
  assertEquals([rows, pool.listenerCount("error")], [[], 0]);
  await pool.end();
  assertThrows(() => postgres({ connect() {} } as never), GovernanceConfigError, "takes a Pool");
});

Deno.test("reading a log takes each row once, also before the table has statistics", async () => {
  const kv = await server.createDatabase();
  {
    await using log = new KvAuditLog({ kv });
    await sql(kv, `${SCHEMA} ALTER TABLE damper_kv SET (autovacuum_enabled = off)`);
    await Promise.all(range(5000).map(() => log.append(input())));
    assertEquals(await log.verify(), { valid: true });
  }
  // A connection reports its counts when it ends.
  const read = await eventually(async () => {
    const [{ n }] = await sql(
      kv,
      "SELECT seq_tup_read + idx_tup_fetch AS n FROM pg_stat_user_tables",
    );
    return +n >= 5000 && +n;
  });
  assert(+read < 6000, `${read} rows`);
});

Deno.test("a role that may not create the table is given the SQL, which then serves it", async () => {
  const admin = await server.createDatabase();
  await sql(admin, `CREATE ROLE app LOGIN PASSWORD '${PASSWORD}'`);
  await sql(admin, "REVOKE CREATE ON SCHEMA public FROM PUBLIC");
  using errors = capturedErrors();
  await using log = new KvAuditLog({ kv: admin.replace("admin", "app") });
  await assertRejects(() => log.append(input()), GovernanceConfigError);
  const [printed] = errors.lines;
  await sql(admin, printed.slice(printed.indexOf("DO $")));
  await log.append(input());
  assertEquals(await log.verify(), { valid: true });
});

Deno.test("no URL's password reaches an error", async () => {
  const good = await server.createDatabase();
  const closed = await faultyProxy(good);
  await closed[Symbol.asyncDispose]();
  const urls = [
    good.replace(PASSWORD, `${PASSWORD}x`),
    `${good}x`,
    closed.url,
    good.replace(PASSWORD, `${PASSWORD}/#`),
    `${good.replace(`:${PASSWORD}`, "")}?password=${PASSWORD}x`,
  ];
  for (const kv of urls) {
    await using gov = govern({ kv, deadlineMs: 900 });
    const error = await assertRejects(() => refundTool(gov).call());
    const { code, out, err } = await run("lib/cli/mod.ts", ["verify", kv]);
    assertEquals([code, (inspect(error, { depth: 9 }) + out + err).includes(PASSWORD)], [2, false]);
  }
});

Deno.test("an error names its cause: the password, TLS, or a server that is not there", async () => {
  const good = await server.createDatabase();
  const closed = await faultyProxy(good);
  await closed[Symbol.asyncDispose]();
  const cases = {
    "password authentication failed": good.replace(PASSWORD, "wrong"),
    "does not support SSL": `${good}?sslmode=verify-full`,
    "ECONNREFUSED": closed.url,
  };
  for (const [cause, kv] of Object.entries(cases)) {
    await using log = new KvAuditLog({ kv, deadlineMs: 1500 });
    await assertRejects(() => log.status(), Error, cause);
  }
});

Deno.test("a backup moves Deno KV to Postgres, where the commands and the dashboard work", async () => {
  using dir = tempDir();
  const [file, kv] = [`${dir.path}/a.db`, await server.createDatabase()];
  await program("calls", { options: { kv: file }, calls: 6, tenants: 3 });
  const flags = ["-RWN", "--allow-env=DAMPER_*,DENO_*,PG*,NODE_*,USER"];
  async function damper(...args: string[]) {
    const { code, out, err } = await run("lib/cli/mod.ts", args, { cwd: dir.path, flags });
    assertEquals(code, 0, out + err);
    return out;
  }
  await damper("backup", "--kv", file, "--out", "a.backup");
  await damper("restore", "a.backup", "--kv", kv);
  const effects = `${dir.path}/effects`;
  await program("calls", { options: { kv }, effects, calls: 7, tenants: 3 });
  assertEquals(linesOf(effects), ["6"]);
  const erase = ["erase", "--kv", kv, "--tenant", "t1", "--actor", "alice", "--by", "ops", "--yes"];
  assertStringIncludes(await damper(...erase), "VACUUM FULL");
  assertStringIncludes(await damper("verify", "--all", "--kv", kv), "4 valid, 0 broken");
  const env = { DAMPER_KV: kv, DAMPER_DASHBOARD_TOKEN: "token" };
  await using dashboard = await serve("dashboard/main.ts", ["--port", "0"], { env, flags });
  const headers = { authorization: "Bearer token" };
  const status = await (await fetch(`${dashboard.url}api/status`, { headers })).json();
  assertEquals([status.valid, status.chains], [true, 3]);
});
