// The packed `npx damper proxy` on Node, between the official clients and the reference servers.
import { assertEquals } from "@std/assert";
import { govern } from "../../mod.ts";
import { tempDir } from "../support/basics.ts";
import { inRepo } from "../support/process.ts";
import { sh } from "./support.ts";

const PACKAGES = ["sdk@1", "client@2", "server-everything@2026.8.31", "server-filesystem@2026.8.31"]
  .map((name) => `@modelcontextprotocol/${name}`).join(" ");

Deno.test("through the packed proxy, every answer equals the direct one", async (t) => {
  using dir = tempDir();
  const at = (path: string) => `${dir.path}/${path}`;
  await sh(dir.path, "mkdir home proxy clients");
  await sh(at("proxy"), `deno task --config ${inRepo("deno.json")} pack --output ${at("a.tgz")}`);
  await sh(at("proxy"), "npm init -y && npm install ../a.tgz");
  await sh(at("proxy"), "test ! -e node_modules/@modelcontextprotocol");
  await sh(at("clients"), `npm init -y && npm install ${PACKAGES}`);
  await sh(at("clients"), `cp ${inRepo("tests/support/programs/mcp_compare.mjs")} .`);

  for (const version of [1, 2]) {
    await t.step(`with the client of SDK ${version}`, async () => {
      const env = `HOME=${at("home")} npm_config_offline=true`;
      await sh(at("clients"), `${env} node mcp_compare.mjs ${version} ${at("proxy")}`);
    });
  }

  await using gov = govern({ kv: at("home/.damper/damper.db") });
  const entries = await gov.audit.entries();
  const outcomes = (name: string) =>
    entries.filter(({ tool, outcome }) => tool === name && outcome !== "executing")
      .map(({ outcome }) => outcome);
  assertEquals(outcomes("mcp__files__write_file"), ["success", "error", "success", "error"]);
  assertEquals(outcomes("mcp__all1__simulate-research-query"), ["success"]);
  assertEquals(await gov.audit.verify(), { valid: true });
});
