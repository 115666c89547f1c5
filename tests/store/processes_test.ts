import { assertEquals, assertStringIncludes } from "@std/assert";
import { HashChainAuditLog, KvAuditLog } from "../../lib/audit.ts";
import { range, tempDir } from "../support/basics.ts";
import { program, run } from "../support/process.ts";
import { linesOf, testProcessFaults } from "../support/store_faults.ts";

const sorted = (lists: number[][]) => lists.flat().sort((a, b) => a - b);

Deno.test("8 processes on a new database append 500 entries each, densely", async () => {
  using dir = tempDir();
  const kv = `${dir.path}/a.db`;
  assertEquals(
    sorted(await Promise.all(range(8).map(() => program("append", { kv, count: 500 })))),
    range(4000),
  );
  await using log = new KvAuditLog({ kv });
  assertEquals([(await log.status()).count, await log.verify()], [4000, { valid: true }]);
});

// Node has no web workers.
if (!("isNode" in Deno)) {
  Deno.test("8 workers on a new database append 500 entries each, densely", async () => {
    using dir = tempDir();
    const kv = `${dir.path}/a.db`;
    const seqs = await Promise.all(
      range(8).map(() => {
        const worker = new Worker(import.meta.resolve("../support/programs/append.ts"), {
          type: "module",
        });
        worker.postMessage({ kv, count: 500 });
        return new Promise<number[]>((resolve) => worker.onmessage = ({ data }) => resolve(data))
          .finally(() => worker.terminate());
      }),
    );
    assertEquals(sorted(seqs), range(4000));
    await using log = new KvAuditLog({ kv });
    assertEquals(await log.verify(), { valid: true });
  });
}

Deno.test("4 processes cannot fork a JSONL file", async () => {
  using dir = tempDir();
  const path = `${dir.path}/a.jsonl`;
  assertEquals(
    sorted(await Promise.all(range(4).map(() => program("append", { path, count: 100 })))),
    range(400),
  );
  assertEquals(await new HashChainAuditLog({ path }).verify(), { valid: true });
});

for (const log of ["KV", "JSONL"]) {
  testProcessFaults(`one chain in ${log}`, () => {
    const dir = tempDir();
    const options = {
      kv: `${dir.path}/a.db`,
      ...log === "JSONL" && { audit: `${dir.path}/a.jsonl` },
    };
    const close = () => Promise.resolve(dir[Symbol.dispose]());
    return Promise.resolve({ options, [Symbol.asyncDispose]: close });
  });
}

Deno.test("the default database is a private file in the folder, which git ignores", async () => {
  using dir = tempDir();
  const settings = { options: {}, effects: `${dir.path}/effects` };
  for (const _ of range(2)) {
    assertEquals(await program("calls", settings, { cwd: dir.path }), { ok: 1 });
  }
  assertEquals(linesOf(settings.effects).length, 1);
  assertEquals(Deno.statSync(`${dir.path}/.damper`).mode! & 0o777, 0o700);
  assertEquals(Deno.statSync(`${dir.path}/.damper/damper.db`).mode! & 0o777, 0o600);
  assertEquals(Deno.readTextFileSync(`${dir.path}/.damper/.gitignore`), "*\n");
});

Deno.test("a store that would not last, or an empty variable, is an error that names the cause", async () => {
  const deploy = { DENO_DEPLOY: "true" };
  const cases: [Record<string, string>, object, string][] = [
    [{ DENO_KV_DB_MODE: "memory" }, {}, "DENO_KV_DB_MODE"],
    [{ DENO_KV_DB_MODE: "memory" }, { kv: "a.db" }, "DENO_KV_DB_MODE"],
    [deploy, {}, "No KV database is attached"],
    [{ ...deploy, DENO_KV_DEFAULT_PATH: ":memory:" }, {}, "No KV database is attached"],
    [deploy, { kv: "a.db" }, "lost with each instance"],
    [deploy, { kv: ":memory:", audit: "a.jsonl" }, "lost with each instance"],
    [{ DAMPER_HMAC_KEY: "" }, {}, "DAMPER_HMAC_KEY is empty"],
    [{ DAMPER_HMAC_KEY_FILE: "nothing" }, {}, "Cannot read DAMPER_HMAC_KEY_FILE"],
    [{ DAMPER_KV: "" }, {}, "DAMPER_KV is empty"],
  ];
  await Promise.all(cases.map(async ([env, options, message]) => {
    using dir = tempDir();
    const settings = JSON.stringify({ options, effects: "effects" });
    const { out, err } = await run("tests/support/programs/calls.ts", [settings], {
      cwd: dir.path,
      env,
    });
    assertStringIncludes(out + err, message);
    assertEquals([...Deno.readDirSync(dir.path)], []);
  }));
});

Deno.test("a key file as editors save it gives the same key as the variable", async () => {
  using dir = tempDir();
  Deno.writeTextFileSync(`${dir.path}/key`, "\ufeffnew key\r\nold key\r\n");
  const envs: Record<string, string>[] = [{ DAMPER_HMAC_KEY: "old key" }, {
    DAMPER_HMAC_KEY_FILE: "key",
  }];
  for (const env of envs) {
    assertEquals(await program("calls", { options: { kv: "a.db" } }, { cwd: dir.path, env }), {
      ok: 1,
    });
  }
  await using log = new KvAuditLog({ kv: `${dir.path}/a.db`, hmacKey: ["new key", "old key"] });
  assertEquals([(await log.status()).count, await log.verify()], [4, { valid: true }]);
});
