import { assertEquals } from "@std/assert";
import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { TABLES } from "../lib/core/tables.ts";
import { inRepo } from "./support/process.ts";

const read = (path: string) => Deno.readTextFileSync(inRepo(path));
const filesIn = (folder: string) =>
  readdirSync(inRepo(folder), { recursive: true }).map((name) => `${folder}/${name}`).filter((
    path,
  ) => path.endsWith(".ts"));
const SOURCE = ["mod.ts", ...filesIn("lib"), ...filesIn("dashboard")];

/** What a file imports: paths in the checkout, and names of packages. */
function imports(path: string, { typesToo = true } = {}): string[] {
  return [...read(path).matchAll(/^(?:import|export)( type)?\b[^;=(`]*?from "([^"]+)";/gm)]
    .filter(([, isType]) => typesToo || !isType)
    .map(([, , target]) => target.startsWith(".") ? join(dirname(path), target) : target);
}

function reachable(from: string, options?: { typesToo: boolean }): Set<string> {
  const found = new Set(imports(from, options));
  for (const path of found) {
    if (SOURCE.includes(path)) imports(path, options).forEach((next) => found.add(next));
  }
  return found;
}

Deno.test("mod.ts loads no framework", () => {
  const packages = [...reachable("mod.ts", { typesToo: false })].filter((name) =>
    !SOURCE.includes(name) && !name.startsWith("node:")
  );
  assertEquals(packages.sort(), ["@std/crypto/timing-safe-equal", "tldts", "valibot"]);
});

Deno.test("the types that the package exports need no Flue, except those of ./flue", () => {
  // This function wires Flue in, but its signature has only types that mod.ts exports too.
  const wiring = "lib/govern.ts";
  const { exports } = JSON.parse(read("deno.json"));
  const found = new Set(
    Object.keys(exports).filter((name) => name !== "./flue").map((name) => join(exports[name])),
  );
  for (const path of found) {
    if (SOURCE.includes(path) && path !== wiring) imports(path).forEach((next) => found.add(next));
  }
  const importers = SOURCE.filter((path) =>
    found.has(path) && imports(path).some((target) => target.startsWith("@flue/"))
  );
  assertEquals(importers, []);
});

Deno.test("no import runs in a circle, a type's included", () => {
  assertEquals(SOURCE.filter((path) => reachable(path).has(path)), []);
});

Deno.test("a folder imports only those above it in the architecture page, and only integrations know a framework", () => {
  const layers = [...read("docs/architecture.md").matchAll(/^\| `(\w+)\/`/gm)].map(([, name]) =>
    name
  );
  const level = (path: string) => layers.indexOf(/^lib\/(\w+)\//.exec(path)?.[1] ?? "");
  const breaches = filesIn("lib").filter((path) =>
    /^lib\/\w+\//.test(path) && !path.startsWith("lib/cli/")
  ).flatMap((path) =>
    imports(path)
      .filter((target) =>
        level(path) < 0 || level(target) > level(path) ||
        (/^(?:@flue|@modelcontext|@opentelemetry|hono|ai$)/.test(target) &&
          !path.startsWith("lib/integrations/"))
      )
      .map((target) => `${path} imports ${target}`)
  );
  assertEquals(breaches, []);
});

Deno.test("the dashboard and the command line reach data only through what the package exports", () => {
  const exported = Object.values<string>(JSON.parse(read("deno.json")).exports).map((path) =>
    join(path)
  );
  // The last two folders are plumbing: files, text and option checks.
  const inner = [...filesIn("dashboard"), ...filesIn("lib/cli")].flatMap((path) => imports(path))
    .filter((target) =>
      target.startsWith("lib/") && !exported.includes(target) &&
      !/^lib\/(?:cli|runtime|values)\//.test(target)
    );
  assertEquals(inner, []);
});

Deno.test("every test that the trust page names exists", () => {
  const named = [...read("docs/trust.md").matchAll(/`([\w/]+)`: "([^"]+)"/g)];
  // A suite that runs on several stores is written once, in a file that each store's test imports.
  const source = (file: string) =>
    [`tests/${file}_test.ts`, ...imports(`tests/${file}_test.ts`)]
      .filter((path) => path.startsWith("tests/")).map(read).join();
  const missing = named.filter(([, file, name]) => !source(file).includes(name));
  assertEquals([named.length > 15, missing.map(([text]) => text)], [true, []]);
});

Deno.test("every record is in a declared table, and every table is listed", () => {
  const declared = SOURCE.flatMap((path) => [...read(path).matchAll(/\bdefineTable\(\{/g)]);
  assertEquals(new Set(TABLES.map(({ name }) => name)).size, declared.length);
  const outsideStore = SOURCE.filter((path) => !/^lib\/(?:store|migrations)\//.test(path));
  assertEquals(
    outsideStore.filter((path) => /\b(?:rawA|a)ddress(?:<.*>)?\("/.test(read(path))),
    [],
  );
});
