import { Buffer } from "node:buffer";
import { gzipSync } from "node:zlib";
import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { importLog } from "../../lib/admin.ts";
import { HashChainAuditLog, InMemoryAuditLog, KvAuditLog } from "../../lib/audit.ts";
import { govern } from "../../mod.ts";
import { eventually, fail, input, keyed, range, refundTool } from "../support/basics.ts";
import { inRepo, run, serve, spawn } from "../support/process.ts";
import { CLI, flags, shell } from "../support/shell.ts";

const PLAIN = inRepo("tests/fixtures/flue_guard_plain.jsonl");
const KEYED = inRepo("tests/fixtures/flue_guard_keyed.jsonl");

Deno.test("verify exits with 0 for valid, 1 for broken, and 2 for a missing key", async () => {
  using sh = shell();
  sh.write("bad.jsonl", Deno.readTextFileSync(PLAIN).replace('"replayed"', '"success"'));
  assertStringIncludes(await sh.damper(0, ["verify", PLAIN]), "Valid: 14 entries");
  assertEquals(JSON.parse(await sh.damper(1, "verify bad.jsonl --json")), {
    valid: false,
    brokenAt: 2,
    reason: "content hash mismatch at seq 2",
  });
  const unread = spawn(CLI, ["verify", "bad.jsonl"], { cwd: sh.path, flags });
  await Promise.all([unread.stdout.cancel(), unread.stderr.cancel()]);
  assertEquals((await unread.status).code, 1);
  sh.write("empty.db", "");
  assertStringIncludes(await sh.damper(2, "verify --kv empty.db"), "not a Deno KV database");
  assertStringIncludes(await sh.damper(2, "verify bad.jsonl --verifier-key k"), "--checkpoint");
  await sh.damper(0, ["verify", KEYED], { DAMPER_HMAC_KEY: "sample-key" });
  assertStringIncludes(await sh.damper(2, "verify --checkpoint --json"), "ambiguous. Did you");
  assertStringIncludes(await sh.damper(1, ["verify", KEYED]), "set DAMPER_HMAC_KEY");
  await using log = new KvAuditLog({ kv: `${sh.path}/a.db`, hmacKey: "k" });
  await log.append(input());
  assertStringIncludes(await sh.damper(2, "verify --kv a.db"), "missing hmacKey");
  for (const command of ["verify", "tail", "adopt-key"]) {
    assertStringIncludes(await sh.damper(2, `${command} --kv a.db --chain typo`), "no entries");
  }
});

Deno.test("misuse exits with 2, names the cause, and creates nothing", async () => {
  using sh = shell();
  await Promise.all([
    ["verify", "no file at .damper"],
    ["verify nothing.jsonl", "no file at"],
    ["tail --kv nothing.db", "no file at"],
    ["import nothing.jsonl", "no file at"],
    ["claims --kv nothing.db", "no file at"],
    ["dashboard --file nothing.jsonl", "no file at"],
    ["dashboard --host 192.0.2.1", "DAMPER_DASHBOARD_TOKEN"],
    ["verify .", "a folder"],
    ["verify --hmac-key k", "hmac-key"],
    ["verify a b", '"b"'],
    ["verfy", "no command"],
  ].map(async ([args, message]) => assertStringIncludes(await sh.damper(2, args), message)));
  assertEquals([...Deno.readDirSync(sh.path)], []);
  assertMatch(await sh.damper(0, "--help"), /check-proof[^]*Examples/);
  assertMatch(await sh.damper(0, "prove --help"), /--since[^]*Examples:\n {2}damper prove/);
});

Deno.test("import keeps the hashes, can be run again, and export gives the same bytes", async () => {
  using sh = shell();
  const env = { DAMPER_HMAC_KEY: "sample-key" };
  const whole = Deno.readTextFileSync(KEYED);
  sh.write("start.jsonl", whole.split("\n").slice(0, 5).join("\n"));
  sh.write("bad.jsonl", whole.replace('"n":6', '"n":7'));
  await sh.damper(1, "import bad.jsonl", env);
  assertEquals([...Deno.readDirSync(sh.path)].length, 2);
  const counts = [];
  for (const file of ["start.jsonl", KEYED, KEYED]) {
    counts.push(JSON.parse(await sh.damper(0, ["import", file, "--json"], env)).imported);
  }
  assertEquals(counts, [5, 9, 0]);
  assertStringIncludes(await sh.damper(2, ["import", PLAIN]), "another log");

  await using log = new KvAuditLog({ kv: `${sh.path}/.damper/damper.db`, hmacKey: "sample-key" });
  await Promise.all(
    range(700).map((n) => log.append(input({ result: "é".repeat(n === 9 ? 99_000 : n) }))),
  );
  await sh.damper(0, "export --out one.jsonl", env);
  await sh.damper(2, "export --out one.jsonl", env);
  await sh.damper(0, "import one.jsonl --chain copy", env);
  assert(
    sh.read("one.jsonl").startsWith(whole) &&
      await sh.damper(0, "export --chain copy", env) === sh.read("one.jsonl"),
  );
});

Deno.test("keygen, checkpoint, prove and check-proof work from end to end", async () => {
  using sh = shell();
  const { verifierKey } = JSON.parse(
    await sh.damper(0, "keygen example.com/log --out signing.key --json"),
  );
  assertEquals(Deno.statSync(`${sh.path}/signing.key`).mode! & 0o777, 0o600);
  const outsider = { DAMPER_VERIFIER_KEY: verifierKey };
  const signer = { DAMPER_SIGNING_KEY_FILE: "signing.key", DAMPER_HMAC_KEY: "k" };
  await using log = new KvAuditLog({ kv: `${sh.path}/a.db`, hmacKey: "k" });
  for (const name of ["old.txt", "new.txt"]) {
    await Promise.all(range(3).map(() => log.append(input())));
    sh.write(name, await sh.damper(0, "checkpoint --kv a.db", signer));
  }
  sh.write("entry.txt", await sh.damper(0, "prove 4 --kv a.db"));
  sh.write("growth.txt", await sh.damper(0, "prove --since old.txt --kv a.db"));
  sh.write("forged.txt", sh.read("entry.txt").replace("index 4", "index 5"));
  sh.write(
    "cut.jsonl",
    (await log.entries()).slice(0, 4).map((entry) => JSON.stringify(entry)).join("\n"),
  );
  const [entry, , , , cut] = await Promise.all([
    sh.damper(0, "check-proof entry.txt --json", outsider),
    sh.damper(0, "check-proof growth.txt --since old.txt", outsider),
    sh.damper(1, "check-proof forged.txt", outsider),
    sh.damper(0, "verify --kv a.db --checkpoint new.txt", outsider),
    sh.damper(1, "verify cut.jsonl --checkpoint new.txt", outsider),
    sh.damper(1, "checkpoint cut.jsonl --previous new.txt", signer),
  ]);
  assertEquals(JSON.parse(entry).entry.seq, 4);
  assertStringIncludes(cut, "BROKEN at seq 4");
});

Deno.test("claims are listed and settled, and adopt-key keys the chain", async () => {
  using sh = shell();
  await using gov = govern({ kv: `${sh.path}/a.db` });
  await refundTool(gov, { ...keyed, execute: () => fail() }).call().catch(() => {});
  await sh.damper(0, "keygen --hmac --out hmac.key");
  const env = { DAMPER_KV: "a.db", DAMPER_HMAC_KEY_FILE: "hmac.key" };
  await sh.damper(0, "adopt-key", env);
  const [{ id, key }] = JSON.parse(await sh.damper(0, "claims --json", env));
  assertEquals(key, "refund:o-1");
  await sh.damper(2, `claims ${id} --by ops`, env);
  await sh.damper(0, `claims ${id} --not-done --by ops`, env);
  assertMatch(
    await sh.damper(0, "tail --lines 2", env),
    /^ +2 .*damper\.key\n +3 .*acme\/ops +damper\.claim\n$/,
  );
  assertStringIncludes(await sh.damper(0, "verify", env), "4 entries, keyed");
});

Deno.test("tail follows another process, and log text sends the terminal no escape code", async () => {
  using sh = shell();
  await using log = new KvAuditLog({ kv: `${sh.path}/a.db` });
  const hostile = "\x1b]0;owned\x07\x9b2J\u202e\r\nfake";
  await log.append(input({ tool: hostile, actorId: hostile, error: hostile, args: hostile }));
  for (const args of ["tail --kv a.db", "tail --kv a.db --json"]) {
    assertMatch(await sh.damper(0, args), /^[ -~]+\n$/);
  }
  const child = spawn(CLI, "tail --kv a.db --follow".split(" "), { cwd: sh.path, flags });
  const reader = child.stdout.pipeThrough(new TextDecoderStream()).getReader();
  await reader.read();
  await log.append(input({ tool: "later" }));
  assertStringIncludes((await reader.read()).value!, "later");
  child.kill();
  await Promise.all([child.status, reader.cancel(), child.stderr.cancel()]);
});

Deno.test("the dashboard withholds payloads, unless it is started with --wire raw", async () => {
  using sh = shell();
  const file = `${sh.path}/audit.jsonl`;
  await using log = new HashChainAuditLog({ path: file });
  await log.append(input({ args: { note: "a marker" } }));
  for (const [flags, note] of [[[], "[redacted]"], [["--wire", "raw"], "a marker"]] as const) {
    await using server = await serve("dashboard/main.ts", [
      "--port",
      "0",
      "--file",
      file,
      ...flags,
    ]);
    const { origin, searchParams } = new URL(server.url);
    const headers = { authorization: `Bearer ${searchParams.get("token")}` };
    const { entries } = await (await fetch(`${origin}/api/entries`, { headers })).json();
    assertEquals(entries[0].args, { note });
  }
});

Deno.test("the demo runs again and again, and the dashboard finds its data with no settings", async () => {
  using sh = shell();
  const narrow = ["--allow-read=.damper", "--allow-write=.damper", "--allow-env=DAMPER_*,DENO_*"];
  await using server = await serve("dashboard/main.ts", ["--port", "0"], {
    cwd: sh.path,
    flags: [...narrow, "--allow-net=127.0.0.1"],
  });
  const { origin, searchParams } = new URL(server.url);
  const get = async (path: string) =>
    await (await fetch(origin + path, {
      headers: { authorization: `Bearer ${searchParams.get("token")}` },
    })).text();
  assertMatch(await get("/"), /No entries yet[^]*--kv[^]*--file/);
  for (const count of [16, 32]) {
    const { code, out, err } = await run("docs/examples/demo.ts", [], {
      cwd: sh.path,
      flags: narrow,
    });
    assertEquals([code, err], [0, ""]);
    assertStringIncludes(out, `2 refunds ran. The chain has ${count} entries, and is valid.`);
    assertStringIncludes(out, 'This call reaches "thief@example.net", which you did not name.');
    assertEquals(JSON.parse(await get("/api/status")).count, count);
  }
});

Deno.test("a gzipped, UTF-16 or pretty-printed log is called no JSONL, and exits with 2", async () => {
  using sh = shell();
  const text = Deno.readTextFileSync(PLAIN);
  const files = {
    gzipped: gzipSync(text),
    utf16: Buffer.from(`\ufeff${text}`, "utf16le"),
    pretty: Buffer.from(
      text.trim().split("\n").map((line) => JSON.stringify(JSON.parse(line), null, 2)).join("\n"),
    ),
    array: Buffer.from(`[${text.trim().split("\n").join(",\n")}]`),
  };
  await Promise.all(
    Object.entries(files).map(async ([name, bytes]) => {
      Deno.writeFileSync(`${sh.path}/${name}.jsonl`, bytes);
      assertStringIncludes(await sh.damper(2, `verify ${name}.jsonl`), "not JSONL");
    }),
  );
});

Deno.test("claims lists 35,000 held keys", async () => {
  using sh = shell();
  await using source = new InMemoryAuditLog();
  await Promise.all(
    range(35_000).map((n) =>
      source.append(input({ outcome: "executing", idempotencyKey: `key-${n}` }))
    ),
  );
  await using target = new KvAuditLog({ kv: `${sh.path}/a.db` });
  await importLog(source, target);
  assertEquals((await sh.damper(0, "claims --kv a.db")).match(/key-\d+/g)!.length, 35_000);
});

Deno.test("disable stops a running process's next call, and enable says what is still off", async () => {
  using sh = shell();
  await using gov = govern({ kv: `${sh.path}/a.db` });
  const { call, effects } = refundTool(gov, { sideEffect: false });
  await call();
  assertStringIncludes(await sh.damper(2, "disable --kv a.db --actor alice --by ops"), "--tenant");
  await sh.damper(0, "disable --kv a.db --tool refund --by ops");
  await sh.damper(0, "disable --kv a.db --tenant globex --by ops --reason unpaid");
  assertEquals([await call().catch((error) => error.code), effects.length], ["tool_disabled", 1]);
  assertEquals(JSON.parse(await sh.damper(0, "disabled --kv a.db --tenant acme --json")).length, 1);
  assertMatch(
    await sh.damper(0, "enable --kv a.db --tool refund --by ops"),
    /^Switched on: refund in every tenant.\nStill off:\n {2}every tool in globex, by ops .*: unpaid/,
  );
  await call();
});

Deno.test("disable warns of a name that no tool or rule matches", async () => {
  using sh = shell();
  await using gov = govern({ kv: `${sh.path}/a.db` });
  gov.instrumentation({ rules: { "mcp__mail__*": {} } });
  await refundTool(gov).call();
  async function warns(tool: string) {
    const args = ["disable", "--kv", "a.db", "--tool", tool, "--by", "ops"];
    return (await run(CLI, args, { cwd: sh.path })).err.includes("check the spelling");
  }
  await eventually(() => warns("send"));
  assertEquals({ tool: await warns("refund"), rule: await warns("mcp__mail__send") }, {
    tool: false,
    rule: false,
  });
});
