import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { KvAuditLog } from "../../lib/audit.ts";
import { eventually, range, tempDir } from "../support/basics.ts";
import { browserOf, tamper, TOKEN } from "../support/dashboard.ts";
import { serveKv } from "../support/kv_server.ts";
import { inRepo, program, run, serve } from "../support/process.ts";

const ENTRY = JSON.parse(Deno.readTextFileSync(inRepo("deno.json"))).deploy.runtime.entrypoint;
const LOOPBACK = ["--host", "127.0.0.1", "--port", "0"];

Deno.test("on Deploy, no token, no database or a file is an error at start", async () => {
  const token = { DAMPER_DASHBOARD_TOKEN: TOKEN };
  const cases: [Record<string, string>, string[], string][] = [
    [{}, [], "DAMPER_DASHBOARD_TOKEN"],
    [token, [], "No KV database is attached"],
    [token, ["--file", inRepo("tests/fixtures/flue_guard_plain.jsonl")], "lost with each instance"],
  ];
  await Promise.all(cases.map(async ([env, args, message]) => {
    using dir = tempDir();
    const { code, err } = await run(ENTRY, [...LOOPBACK, ...args], {
      cwd: dir.path,
      env: { DENO_DEPLOY: "1", ...env },
    });
    assertEquals(code, 2);
    assertStringIncludes(err, message);
  }));
});

Deno.test("two writers and two short-lived dashboards share one remote database", async () => {
  using dir = tempDir();
  await using server = serveKv();
  const env = {
    DENO_DEPLOY: "true",
    DENO_KV_DEFAULT_PATH: server.url,
    DAMPER_HMAC_KEY: "k",
    DAMPER_DASHBOARD_TOKEN: TOKEN,
  };
  const options = { cwd: dir.path, env };
  await Promise.all(
    range(2).map((n) =>
      program("calls", { options: {}, prefix: `${n}-`, calls: 1500, callers: 90 }, options)
    ),
  );
  const boot = async () => {
    const child = await serve(ENTRY, LOOPBACK, options);
    return {
      ...child,
      ...browserOf({
        request(path, init) {
          const headers = new Headers(init.headers);
          headers.set("x-forwarded-for", "127.0.0.1");
          return fetch(new URL(path, child.url), { ...init, headers });
        },
      }),
    };
  };

  // Each isolate is killed after one request, and the next takes up its work.
  let cookie = "";
  for (let checked = 0; checked < 6000;) {
    await using isolate = await boot();
    if (cookie) isolate.jar.set("damper_session", cookie);
    else await isolate.get(`/?token=${TOKEN}`);
    cookie = isolate.jar.get("damper_session")!;
    const status = await isolate.json("/api/status");
    assert(status.checked > checked && (status.valid === null || status.checked === 6000));
    checked = status.checked;
  }

  await using one = await boot();
  await using two = await boot();
  for (const isolate of [one, two]) isolate.jar.set("damper_session", cookie);
  assertEquals([(await one.json("/api/status")).valid, (await two.json("/api/status")).valid], [
    true,
    true,
  ]);
  await eventually(async () =>
    (await two.json("/api/entries?idempotencyKey=0-7")).entries.length === 2
  );
  await one.post("/reveal");
  two.jar.set("damper_reveal", one.jar.get("damper_reveal")!);
  assertEquals(
    typeof (await two.json("/api/entries?limit=1")).entries[0].args.id.match(/^\d-\d+$/)?.[0],
    "string",
  );

  using kv = await Deno.openKv(server.url);
  await tamper(kv, 3000);
  await one.post("/verify");
  assertEquals(await eventually(async () => (await two.json("/api/status")).brokenAt), 3000);
  await using access = new KvAuditLog({ kv, chain: "default.access", hmacKey: "k" });
  assertEquals([await access.verify(), [...Deno.readDirSync(dir.path)]], [{ valid: true }, []]);
});

Deno.test("on Deploy, a dashboard alone reaches a database by a token under Damper's own name", async () => {
  const tokens = new Set<string | null>();
  await using server = serveKv({
    onConnect: (request) => tokens.add(request.headers.get("authorization")),
  });
  const env = {
    DENO_DEPLOY: "1",
    DAMPER_KV: server.url,
    DAMPER_KV_ACCESS_TOKEN: "for-the-agents-database",
    DAMPER_DASHBOARD_TOKEN: TOKEN,
  };
  await using child = await serve(ENTRY, LOOPBACK, { env });
  const { json } = browserOf(
    { request: (path, init) => fetch(new URL(path, child.url), init) },
    "token",
  );
  const { state, valid } = await json("/api/status");
  assertEquals([state, valid, [...tokens]], ["empty", null, ["Bearer for-the-agents-database"]]);
});
