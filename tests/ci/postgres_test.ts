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
import { faultyProxy, PASSWORD, sql, startPgBouncer, startPostgres } from "../support/postgres.ts";
import { inRepo, program, run, serve } from "../support/process.ts";
import { countVerified, linesOf, testStoreFaults } from "../support/store_faults.ts";
import { sh } from "./support.ts";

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

Deno.test("through PgBouncer in transaction mode, each key runs once", async () => {
  for (const settings of [[], ["default_transaction_isolation = serializable"]]) {
    using dir = tempDir();
    await using pooler = await startPgBouncer(await server.createDatabase(...settings));
    const [kv, effects] = [pooler.url, `${dir.path}/effects`];
    // Another client's setting stays on the server's connection, which Damper then gets.
    await sql(kv, "SET search_path = nowhere");
    const load = { options: { kv }, effects, calls: 200, callers: 20, tenants: 5 };
    await Promise.all(range(3).map(() => program("calls", load)));
    assertEquals(linesOf(effects).map(Number).sort((a, b) => a - b), range(200));
    assertEquals((await run("lib/cli/mod.ts", ["verify", "--all", "--kv", kv])).code, 0);
  }
});

Deno.test("a missing CA file and a pooler's refused login are mistakes, and not outages", async () => {
  const good = await server.createDatabase();
  await using pooler = await startPgBouncer(good);
  const cases = [
    { kv: `${good}?sslmode=verify-full&sslrootcert=missing.pem`, cause: "missing.pem" },
    { kv: `${good}?sslrootcert=system`, cause: "does not support SSL" },
    { kv: pooler.url.replace(PASSWORD, "wrong"), cause: "authentication failed" },
    { kv: pooler.url.replace("admin", "nobody"), cause: "authentication failed" },
    { kv: `${pooler.url}x`, cause: "no such database" },
    { kv: `${pooler.url}?options=-cwork_mem%3D1MB`, cause: "unsupported startup parameter" },
  ];
  for (const { kv, cause } of cases) {
    await using log = new KvAuditLog({ kv });
    await assertRejects(() => log.status(), GovernanceConfigError, cause);
  }
});

Deno.test("sslrootcert=system accepts only a certificate that the runtime trusts", async () => {
  using dir = tempDir();
  await using tls = await startPostgres();
  const url = await tls.createDatabase();
  const [{ data_directory: data }] = await sql(url, "SHOW data_directory");
  const request = "openssl req -x509 -newkey rsa:2048 -nodes";
  await sh(
    dir.path,
    `${request} -subj /CN=authority -keyout ca.key -out ca.pem &&
    ${request} -subj /CN=localhost -CA ca.pem -CAkey ca.key -keyout ${data}/server.key \
      -out ${data}/server.crt -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost &&
    chown --reference=${data} ${data}/server.*`,
  );
  await sql(url, "ALTER SYSTEM SET ssl = on");
  await tls.stop("fast");
  await tls.start();
  const kv = `${url.replace("127.0.0.1", "localhost")}?sslrootcert=system`;
  await using log = new KvAuditLog({ kv });
  await assertRejects(() => log.status(), GovernanceConfigError, "certificate");
  const env = { DENO_CERT: `${dir.path}/ca.pem`, NODE_EXTRA_CA_CERTS: `${dir.path}/ca.pem` };
  assertEquals(await program("calls", { options: { kv } }, { env }), { ok: 1 });
});

Deno.test("a pool that asks for binary results works", async () => {
  const options = { connectionString: await server.createDatabase(), binary: true };
  const pool = new Pool(options);
  for (const runs of [1, 0]) {
    await using gov = govern({ kv: postgres(pool) });
    const { call, effects } = refundTool(gov, keyed);
    assertEquals({ result: await call(), runs: effects.length }, {
      result: { refunded: 500 },
      runs,
    });
  }
  await pool.end();
});

Deno.test("under --cached-only, an app that imports pg uses each timeline's DATABASE_URL", async () => {
  using dir = tempDir();
  const { imports } = JSON.parse(Deno.readTextFileSync(inRepo("tests/npm/imports.json")));
  // Without the tests' own files, among which is `pg`.
  const packages = Object.entries<string>(imports).filter(([, target]) => target[0] !== ".");
  const config = { imports: Object.fromEntries(packages), unstable: ["kv"] };
  Deno.writeTextFileSync(`${dir.path}/deno.json`, JSON.stringify(config));
  const app = `import * as v from "valibot";
    import { govern } from "${import.meta.resolve("../../mod.ts")}";
    await using gov = govern({ kv: Deno.env.get("DATABASE_URL") });
    const tool = gov.tool({ name: "hi", description: "Greets.", parameters: v.object({}), execute: () => "hi" });
    await gov.withContext({ actor: { id: "a", roles: [] }, tenantId: "t" }).call(tool, {});
    console.log((await gov.audit.status()).count);`;
  // As on Deploy, the cache has only what the build saw the app import.
  const deno = `DENO_DIR=cache DENO_DEPLOY=true ${Deno.execPath()}`;
  async function deploy(source: string, url: string, code = 0) {
    Deno.writeTextFileSync(`${dir.path}/app.ts`, source);
    await sh(dir.path, `${deno} cache -q app.ts`);
    return await sh(dir.path, `DATABASE_URL=${url} ${deno} run -A --cached-only app.ts`, code);
  }
  const [production, preview] = [await server.createDatabase(), await server.createDatabase()];
  const line = 'import "npm:pg@^8";';
  assertStringIncludes(await deploy(app, production, 1), line);
  const count = async (url: string) => Number(await deploy(line + app, url));
  await count(production);
  assertEquals(
    { production: await count(production), preview: await count(preview) },
    { production: 2, preview: 1 },
  );
});
