import { sh } from "../ci/support.ts";
import { inRepo } from "./process.ts";

const PACKAGES = [
  "esbuild fast-check zod pg ai@7 hono@4 @modelcontextprotocol/server @modelcontextprotocol/client",
  "linkify-it@6 linkifyjs@4",
  "@flue/runtime @earendil-works/pi-ai@1.4.0 @earendil-works/pi-agent-core@1.4.0",
].join(" ");

/** Unpacks the npm package in `dir`, with the tests as JavaScript, and gives its folder. */
export async function installForNode(dir: string): Promise<string> {
  const cwd = `${dir}/package`;
  await sh(
    dir,
    `deno task --config ${inRepo("deno.json")} pack --output ${dir}/a.tgz && tar -xzf a.tgz`,
  );
  await sh(
    cwd,
    `cp -r ${inRepo("tests")} ${inRepo("docs")} . && npm install --no-save ${PACKAGES}`,
  );
  await sh(cwd, "node tests/node/transpile.mjs");
  return cwd;
}
