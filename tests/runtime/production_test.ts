import { assertEquals, assertStringIncludes } from "@std/assert";
import { tempDir } from "../support/basics.ts";
import { run } from "../support/process.ts";
import { CLI, shell } from "../support/shell.ts";

const CALLS = "tests/support/programs/calls.ts";

Deno.test("in production, the database must be chosen", async () => {
  using dir = tempDir();
  const app = (calls: number, env: Record<string, string>) =>
    run(CALLS, [JSON.stringify({ options: {}, calls })], { cwd: dir.path, env });
  const NODE_ENV = "production";
  // A build loads the app, and makes no call.
  const [build, forgotten] = await Promise.all([app(0, { NODE_ENV }), app(1, { NODE_ENV })]);
  assertEquals({ code: build.code, files: [...Deno.readDirSync(dir.path)] }, {
    code: 0,
    files: [],
  });
  assertStringIncludes(forgotten.out + forgotten.err, "DAMPER_KV=.damper/damper.db");

  await app(1, { NODE_ENV, DAMPER_KV: ".damper/damper.db" });
  const verify = (...args: string[]) =>
    run(CLI, ["verify", ...args], { cwd: dir.path, env: { NODE_ENV } });
  const [unnamed, named] = await Promise.all([verify(), verify("--kv", ".damper/damper.db")]);
  assertStringIncludes(unnamed.err, "must be chosen");
  assertStringIncludes(named.out, "Valid: 2 entries");
});

Deno.test("DENO_ENV marks production where NODE_ENV may not be read", async () => {
  using sh = shell();
  assertStringIncludes(await sh.damper(2, "verify", { DENO_ENV: "production" }), "must be chosen");
});
