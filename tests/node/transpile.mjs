// Turns the copy of `tests/` in this folder into JavaScript that Node 22 can run.
import { globSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { transformSync } from "esbuild";

for (const path of globSync(["tests/**/*.ts", "docs/examples/*.ts"])) {
  const shim = path.startsWith("tests/node/")
    ? ""
    : `import { Deno } from "${resolve("tests/node/deno.ts")}";`;
  const source = (shim + readFileSync(path, "utf8"))
    .replaceAll('from "@std/assert"', `from "${resolve("tests/npm/assert.ts")}"`)
    .replace(/from "npm:(.[^@]*)@[^/"]*/g, 'from "$1')
    .replace(/(from "[./][^"]*)\.ts"/g, '$1.js"');
  const { code } = transformSync(source, { loader: "ts", target: "node22" });
  writeFileSync(path.replace(/\.ts$/, ".js"), code);
}
