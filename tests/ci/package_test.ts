// Damper as a Deno user installs it: from git by the manual, and as JSR would ship it.
import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { tempDir } from "../support/basics.ts";
import { inRepo } from "../support/process.ts";
import { codeBlocks, sh, startServer } from "./support.ts";

const samples = codeBlocks("docs/runtimes.md");
const config = JSON.parse(samples.find(({ file }) => file === "deno.json")!.text);
const PROGRAM = `
import * as v from "valibot";
import { govern } from "@damper/damper";
await using gov = govern({ context: { actor: { id: "u-1", roles: [] }, tenantId: "acme" } });
const ping = gov.tool({ name: "ping", description: "Ping.", parameters: v.object({}), execute: () => "pong" });
console.log(await gov.call(ping, {}));
`;

/** Makes a call with the fewest permissions, and finds it through the manual's dashboard task. */
async function assertWorks(cwd: string) {
  Deno.writeTextFileSync(`${cwd}/main.ts`, PROGRAM);
  const run = "deno run --check -R=.damper -W=.damper -E='DAMPER_*,DENO_*' main.ts";
  assertStringIncludes(await sh(cwd, run), "pong");
  await using server = await startServer(cwd, "deno task dashboard --port 0", /http:\/\/127\S+\n/);
  const link = new URL(server.match);
  const headers = { authorization: `Bearer ${link.searchParams.get("token")}` };
  const { valid, count } = await (await fetch(new URL("/api/status", link), { headers })).json();
  assertEquals([valid, count], [true, 1]);
}

Deno.test("the manual's install for Deno works in an empty folder", async () => {
  using dir = tempDir();
  const cwd = `${dir.path}/app`;
  Deno.mkdirSync(cwd);
  const install = samples.find(({ text }) => text.includes("npm:npm install"))!.text;
  assertEquals(install.trim().split("\n").length, 3);
  await sh(cwd, `set -e\n${install}`);
  Deno.writeTextFileSync(`${cwd}/deno.json`, JSON.stringify(config));
  await assertWorks(cwd);
  Deno.writeTextFileSync(`${cwd}/deno.json`, JSON.stringify({ ...config, unstable: [] }));
  assertStringIncludes(await sh(cwd, "deno task dashboard", 2), '"unstable": ["kv"]');

  assertEquals(
    await sh(cwd, "grep -rlE '\\bDeno\\.[A-Z]' node_modules/@damper --include=*.d.ts", 1),
    "",
  );
  await sh(cwd, "rm -r node_modules/@deno/kv-*");
  assertStringIncludes(await sh(cwd, "npx damper verify", 2), "has no SQLite binary here");
});

Deno.test("the JSR package passes a dry run, ships only what users need, and works from those files", async () => {
  using dir = tempDir();
  const at = (path: string) => `${dir.path}/${path}`;
  await sh(dir.path, 'git clone -q "$DAMPER_REPO" source && mkdir package app');
  // `deno publish` ignores --import-map, so the copy names the npm builds itself.
  const imports = Object.fromEntries(
    Object.entries<string>(
      JSON.parse(Deno.readTextFileSync(inRepo("tests/npm/imports.json"))).imports,
    )
      .filter(([name, target]) => !target.startsWith(".") && !name.endsWith("/")),
  );
  const own = JSON.parse(Deno.readTextFileSync(at("source/deno.json")));
  Deno.writeTextFileSync(at("source/deno.json"), JSON.stringify({ ...own, imports }));
  const dryRun = await sh(at("source"), "deno publish --dry-run --allow-dirty");
  const files = [...dryRun.matchAll(/file:\S+\/source\/(\S+) \(/g)].map(([, file]) => file);
  // The only warnings are of what is loaded on demand: `@deno/kv`, `pg`, and a proxy's policy file.
  const warned = [...dryRun.matchAll(/warning\[(.*)\][^]*?--> \S*\/source\/([^:]+)/g)]
    .map(([, kind, file]) => ({
      kind,
      isExpected: /(?:runtime\/packages|commands\/proxy)\.ts$/.test(file),
    }));
  for (const warning of warned) {
    assertEquals(warning, { kind: "unanalyzable-dynamic-import", isExpected: true }, dryRun);
  }
  const shipped =
    /^(?:(?:lib|dashboard)\/.*\.ts|mod\.ts|deno\.json|LICENSE|(?:README|CHANGELOG)\.md)$/;
  assertEquals([files.includes("mod.ts"), files.filter((file) => !shipped.test(file))], [true, []]);
  await sh(at("source"), `cp --parents ${files.join(" ")} ../package`);

  const linked = { ...imports, "@damper/damper": `jsr:@damper/damper@${own.version}` };
  Deno.writeTextFileSync(
    at("app/deno.json"),
    JSON.stringify({ ...config, links: ["../package"], imports: linked }).replace(
      "npm:@damper/damper",
      "@damper/damper/cli",
    ),
  );
  await assertWorks(at("app"));
});

Deno.test("every export has JSDoc", async () => {
  const { exports } = JSON.parse(Deno.readTextFileSync(inRepo("deno.json")));
  const entries = Object.values(exports).join(" ");
  const report = await sh(
    inRepo(""),
    `deno doc --lint --import-map=tests/npm/imports.json ${entries} || true`,
  );
  assertEquals(report.match(/error\[missing-[^]*?-->.*/g), null);
  const foreign =
    /Hono|Mcp|ServerContext|ModelMessage|^Tool(?:Set|ApprovalConfiguration|CallRepairFunction)?$|^InferTool|Tracer|Meter|Flue|Agent|GenericSchema/;
  const unexported = [...report.matchAll(/references private type '(.*)'/g)].map(([, name]) =>
    name
  );
  assertEquals(unexported.filter((name) => !foreign.test(name)), []);
  assert(/Checked \d+ files|documentation lint errors?/.test(report), report);
});
