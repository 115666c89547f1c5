// Writes the npm package. `deno pack` strips the types, and this adds what it leaves out.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";

const { output } = parseArgs({ options: { output: { type: "string" } } }).values;
if (!output) {
  console.error("Usage: deno task pack --output FILE");
  Deno.exit(2);
}

const readJson = (path: string) => JSON.parse(fs.readFileSync(path, "utf8"));
const { name, version, license, exports, unstable, publish } = readJson("deno.json");
// The makers' npm builds of the packages that deno.json names on JSR.
const { imports } = readJson("tests/npm/imports.json");

/**
 * The application brings its own frameworks, and needs only those that it uses. A narrow range would
 * stop the install of an app that has another version for its own use, as Flue's Vite plugin has of MCP.
 */
const PEERS = {
  "@flue/runtime": "^2.1.0",
  "@modelcontextprotocol/server": "*",
  "@opentelemetry/api": "^1",
  ai: "*",
  hono: "^4.10.0 || ^5",
  pg: "^8",
};
const MANIFEST = {
  description: "Governs an AI agent's tool calls, and records every decision in a hash chain.",
  engines: { node: ">=22.13" },
  bin: { damper: "bin.js" },
  dependencies: {
    "@deno/kv": "^0.14.0",
    "@valibot/to-json-schema": "^1.5.0",
    tldts: "^7.6.0",
    valibot: "^1",
  },
  peerDependencies: PEERS,
  peerDependenciesMeta: Object.fromEntries(
    Object.keys(PEERS).map((peer) => [peer, { optional: true }]),
  ),
};
const BIN = `#!/usr/bin/env node
import { runProcess } from "./lib/cli/mod.js";

await runProcess();
`;

/**
 * Gives `ctx.harness` the type from the app's own Flue, so that it follows Flue's releases. Without
 * Flue the import fails silently and gives `any`, which the condition swaps for Damper's description.
 * The source cannot do this, because Deno downloads every package that a source file imports.
 */
const INSTALLED_HARNESS = `
// @ts-ignore: Flue is optional.
import type { FlueHarness as Imported } from "@flue/runtime";
type InstalledHarness = [unknown] extends [Imported] ? FlueHarness : Imported;
`;

const folder = fs.mkdtempSync(join(tmpdir(), "damper-pack-"));
const at = (path: string): string => join(folder, path);
const run = (command: string, ...args: string[]): unknown =>
  execFileSync(command, args, { cwd: folder, stdio: ["ignore", "ignore", "inherit"] });
try {
  for (const path of publish.include) fs.cpSync(path, at(path), { recursive: true });
  // `deno pack` leaves an alias of a built-in module as it is, and Node could not resolve it.
  for (const path of fs.globSync(at("**/*.ts"))) {
    const source = fs.readFileSync(path, "utf8");
    fs.writeFileSync(
      path,
      source.replace(/from "(@std\/crypto.*)"/g, (_, alias) => `from "${imports[alias]}"`),
    );
  }
  const npmOnly = Object.entries<string>(imports)
    .filter(([alias, target]) => target.startsWith("npm:") && !alias.endsWith("/"));
  const config = {
    name,
    version,
    license,
    exports,
    unstable,
    imports: Object.fromEntries(npmOnly),
  };
  fs.writeFileSync(at("deno.json"), JSON.stringify(config));
  run(Deno.execPath(), "pack", "--quiet", "--allow-dirty", "--no-source-maps", "--output=raw.tgz");

  run("tar", "-xzf", "raw.tgz");
  const manifest = { ...readJson(at("package/package.json")), ...MANIFEST };
  fs.writeFileSync(at("package/package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  fs.writeFileSync(at("package/bin.js"), BIN, { mode: 0o755 });
  const specPath = at("package/lib/core/tools/spec.d.ts");
  const spec = fs.readFileSync(specPath, "utf8");
  const patched = spec.replace("harness: FlueHarness;", "harness: InstalledHarness;");
  if (patched === spec) throw new Error("lib/core/tools/spec.ts no longer declares ctx.harness.");
  fs.writeFileSync(specPath, patched + INSTALLED_HARNESS);
  // Relative to where the task was called, not to the checkout.
  const target = resolve(Deno.env.get("INIT_CWD") ?? ".", output);
  run("tar", "-czf", target, "package");
  console.log(`Wrote ${target}`);
} finally {
  fs.rmSync(folder, { recursive: true });
}
