// Which table an app uses on a real Postgres, and who else may use it.
import { assertEquals, assertRejects, assertStringIncludes, assertThrows } from "@std/assert";
import { postgres, SCHEMA } from "../../lib/store/postgres/mod.ts";
import { govern, GovernanceConfigError, type KvSource } from "../../mod.ts";
import { Pool } from "../npm/pg.ts";
import { capturedErrors, keyed, range, refundTool, tempDir } from "../support/basics.ts";
import { PASSWORD, sql, startPostgres } from "../support/postgres.ts";
import { inRepo, run } from "../support/process.ts";
import { sh } from "./support.ts";

/** The last release that found its table through the session's `search_path`. */
const FORMAT_2 = "82f68c6";
/** A shallow clone lacks it, and those tests are then reported as ignored. */
const withRelease = {
  ignore: !new Deno.Command("git", { args: ["cat-file", "-e", FORMAT_2], cwd: inRepo("") })
    .outputSync().success,
};

let server: Awaited<ReturnType<typeof startPostgres>>;
let release: { govern: typeof govern; postgres: typeof postgres; SCHEMA: string };
Deno.test.beforeAll(async () => {
  server = await startPostgres();
  for (const role of ["app", "anon"]) {
    await sql(server.url("postgres"), `CREATE ROLE ${role} LOGIN PASSWORD '${PASSWORD}'`);
  }
  if (withRelease.ignore) return;
  using dir = tempDir();
  await sh(inRepo(""), `git archive ${FORMAT_2} mod.ts lib | tar -x -C ${dir.path}`);
  release = {
    ...await import(`file://${dir.path}/mod.ts`),
    ...await import(`file://${dir.path}/lib/store/postgres/mod.ts`),
  };
});
Deno.test.afterAll(() => server[Symbol.asyncDispose]());

/** Makes the same keyed refund each time, and says whether its handler ran. */
async function refund(kv: KvSource, start = govern): Promise<"ran" | "replayed"> {
  await using gov = start({ kv });
  const { call, effects } = refundTool(gov, keyed);
  await call();
  return effects.length ? "ran" : "replayed";
}

async function database(...schemas: string[]): Promise<string> {
  const url = await server.createDatabase();
  for (const schema of schemas) await sql(url, `CREATE SCHEMA ${schema}`);
  return url;
}

/** A pool of one connection, so that a `SET` applies to Damper's next request. */
function poolOf(connectionString: string) {
  const pool = new Pool({ connectionString, max: 1 });
  return Object.assign(pool, { [Symbol.asyncDispose]: () => pool.end() });
}

const withPath = (url: string, path: string) => `${url}?options=-csearch_path%3D${path}`;
const schemasWithTable = async (url: string) =>
  (await sql(url, "SELECT schemaname FROM pg_tables WHERE tablename = 'damper_kv' ORDER BY 1"))
    .map((row) => row.schemaname);
const DEFAULT_GRANTS = `ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon;
  ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO anon`;
const rightsOf = async (url: string, role: string) =>
  (await sql(
    url,
    `SELECT has_table_privilege('${role}', 'damper_kv', 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')
      AS table, has_function_privilege('${role}', 'damper_commit'::regproc, 'EXECUTE') AS commit`,
  ))[0];

Deno.test("an app whose search_path also reaches another app's table gets its own", async () => {
  const a = await database("app_b");
  const b = withPath(a, "app_b,public");
  assertEquals({ a: await refund(a), b: await refund(b) }, { a: "ran", b: "ran" });
  assertEquals({ a: await refund(a), b: await refund(b) }, { a: "replayed", b: "replayed" });
  assertEquals(await schemasWithTable(a), ["app_b", "public"]);
});

Deno.test("a pool that sets search_path for each tenant has one table, and a key runs once", async () => {
  const url = await database("acme", "globex");
  // Even a table of the same name at the front of the path is left alone.
  await sql(url, `SET search_path = globex; ${SCHEMA}`);
  await using pool = poolOf(url);
  await using gov = govern({ kv: postgres(pool) });
  const { call, effects } = refundTool(gov, keyed);
  for (const path of ["acme", "globex", "acme, public"]) {
    await pool.query(`SET search_path = ${path}`);
    await call();
    assertEquals(await refund(postgres(pool)), "replayed");
  }
  assertEquals(effects.length, 1);
  assertEquals(await schemasWithTable(url), ["globex", "public"]);
  assertEquals(await sql(url, "SELECT FROM globex.damper_kv"), []);
});

Deno.test("an app keeps its table when a schema appears earlier in its search_path", async () => {
  const url = await database();
  await refund(url);
  await sql(url, "CREATE SCHEMA admin");
  assertEquals(await refund(url), "replayed");
});

Deno.test("the option and the URL name the same schema, whatever characters it has", async () => {
  const url = await database();
  await using pool = poolOf(url);
  await refund(url);
  for (const schema of ["damper", `A "b'; $damper$ $body$ %s \\ é`]) {
    assertEquals(await refund(postgres(pool, { schema })), "ran");
    assertEquals(await refund(`${url}?schema=${encodeURIComponent(schema)}`), "replayed");
  }
  for (const options of [{ schema: "" }, { schema: "x".repeat(64) }, { shema: "a" }, "a"]) {
    assertThrows(() => postgres(pool, options as never), GovernanceConfigError, "schema");
  }
});

Deno.test("a renamed schema's function does not write to the table that takes the old name", async () => {
  const url = await database();
  await refund(`${url}?schema=a`);
  await sql(url, "ALTER SCHEMA a RENAME TO b");
  assertEquals(await refund(`${url}?schema=b`), "replayed");
  assertEquals(await refund(`${url}?schema=a`), "ran");
});

Deno.test("processes that start together on an empty database run a key once", async () => {
  const kv = `${await database()}?schema=damper`;
  const endings = await Promise.all(range(6).map(() => refund(kv).catch((error) => error.code)));
  const others = endings.filter((ending) => !/^(?:replayed|idempotency_.*)$/.test(ending));
  assertEquals(others, ["ran"]);
});

Deno.test("a command that only reads creates nothing, and a reader sees a table that comes later", async () => {
  const url = await database();
  const kv = `${url}?schema=damper`;
  for (const command of [["verify"], ["verify", "--all"], ["tail"]]) {
    const { err } = await run("lib/cli/mod.ts", [...command, "--kv", kv]);
    assertStringIncludes(err, " has no ");
  }
  await using reader = govern({ kv });
  assertEquals((await reader.audit.status()).count, 0);
  assertEquals(await sql(url, "SELECT FROM pg_namespace WHERE nspname = 'damper'"), []);
  assertEquals(await schemasWithTable(url), []);
  await refund(kv);
  assertEquals((await reader.audit.status()).count, 2);
});

Deno.test("default grants reach neither the table nor the function, and later grants stay", async () => {
  for (const create of [refund, (url: string) => sql(url, SCHEMA)]) {
    const url = await database();
    await sql(url, DEFAULT_GRANTS);
    await create(url);
    assertEquals(await rightsOf(url, "anon"), { table: false, commit: false });
    await sql(url, `GRANT SELECT ON damper_kv TO anon; ${SCHEMA}`);
    assertEquals(await rightsOf(url, "anon"), { table: true, commit: false });
  }
});

Deno.test("a migration whose schema does not exist says to create it", async () => {
  const url = await database();
  await assertRejects(() => sql(url, `SET search_path = s; ${SCHEMA}`), Error, "Create the schema");
});

Deno.test("an error names the right that is missing", async () => {
  const url = await database("s");
  await sql(url, `SET search_path = s; ${SCHEMA}`);
  const kv = `${url.replace("admin", "app")}?schema=s`;
  for (
    const right of [
      'USAGE ON SCHEMA "s"',
      'SELECT, INSERT, UPDATE, DELETE ON "s".damper_kv',
      'EXECUTE ON FUNCTION "s".damper_commit',
    ]
  ) {
    await assertRejects(() => refund(kv), GovernanceConfigError, `Grant ${right}.`);
    await sql(url, `GRANT ${right} TO app`);
  }
  assertEquals(await refund(kv), "ran");
});

Deno.test("apps of the last release keep their tables", withRelease, async () => {
  const url = await database("own");
  for (const kv of [withPath(url, "own"), url]) await refund(kv, release.govern);
  for (const kv of [withPath(url, "own"), url]) assertEquals(await refund(kv), "replayed");

  for (const schema of ["public", "own"]) {
    const url = await database("own");
    await using pool = poolOf(url);
    await pool.query(`SET search_path = ${schema}`);
    await refund(release.postgres(pool), release.govern);
    assertEquals(await refund(postgres(pool)), "replayed");
    assertEquals(await schemasWithTable(url), [schema]);
  }
});

Deno.test(
  "an app that may have used another table is refused until it chooses",
  withRelease,
  async () => {
    const url = await database("app_b");
    const b = withPath(url, "app_b,public");
    await refund(url, release.govern);
    await assertRejects(() => refund(b), GovernanceConfigError, "?schema=NAME");
    // The release ignored this parameter, which Prisma's URLs have.
    await assertRejects(() => refund(`${url}?schema=app_b`), GovernanceConfigError, "one in use");
    assertEquals(await schemasWithTable(url), ["public"]);
    assertEquals(await refund(`${b}&schema=public`), "replayed");
    assertEquals(await refund(`${b}&schema=app_b`), "ran");

    await using pool = poolOf(await database("acme", "globex"));
    for (const tenant of ["acme", "globex"]) {
      await pool.query(`SET search_path = ${tenant}`);
      await refund(release.postgres(pool), release.govern);
    }
    for (const path of ["acme", "DEFAULT"]) {
      await pool.query(`SET search_path = ${path}`);
      await assertRejects(
        () => refund(postgres(pool)),
        GovernanceConfigError,
        '"acme" and "globex"',
      );
    }
    assertEquals(await refund(postgres(pool, { schema: "acme" })), "replayed");
  },
);

Deno.test(
  "a table of the last release loses its default grants, and keeps the others",
  withRelease,
  async () => {
    const url = await database();
    await sql(url, DEFAULT_GRANTS);
    await refund(url, release.govern);
    await sql(url, "GRANT SELECT, INSERT, UPDATE, DELETE ON damper_kv TO app");
    assertEquals((await run("lib/cli/mod.ts", ["verify", "--kv", url])).code, 0);
    assertEquals(await rightsOf(url, "anon"), { table: true, commit: true });
    assertEquals(await refund(url), "replayed");
    assertEquals(await rightsOf(url, "anon"), { table: false, commit: false });
    assertEquals(await rightsOf(url, "app"), { table: true, commit: true });
  },
);

Deno.test(
  "a role that may not update the last release's function stays with its table",
  withRelease,
  async () => {
    const url = await database("acme");
    await sql(url, `${release.SCHEMA} GRANT ALL ON damper_kv TO app`);
    await using pool = poolOf(url.replace("admin", "app"));
    await refund(release.postgres(pool), release.govern);
    await pool.query("SET search_path = acme");
    pool.on("connect", (client) => void client.query("SET search_path = acme"));
    using errors = capturedErrors();
    assertEquals(await refund(postgres(pool)), "replayed");
    assertEquals((await pool.query("SHOW search_path")).rows, [{ search_path: "acme" }]);
    const [printed] = errors.lines;
    assertStringIncludes(printed, "update its function");
    await sql(url, printed.slice(printed.indexOf("DO $")));
    assertEquals(await rightsOf(url, "anon"), { table: false, commit: false });
    assertEquals(await refund(postgres(pool)), "replayed");
  },
);
