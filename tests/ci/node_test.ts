// The packed package on Node: the suites that need nothing of Deno, and a race with a Deno process.
import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { govern } from "../../mod.ts";
import { range, tempDir } from "../support/basics.ts";
import { installForNode } from "../support/node.ts";
import { startPostgres } from "../support/postgres.ts";
import { program } from "../support/process.ts";
import { sh } from "./support.ts";

const SUITES = [
  "core/gates",
  "core/model",
  "idempotency/retries",
  "approvals/approvals",
  "approvals/team",
  "containment/rule",
  "retention/model",
  "limits/limits",
  "limits/switches",
  "integrations/ai_sdk",
  "integrations/chat",
  "store/faults",
  "store/processes",
  "audit/jsonl",
  "dashboard/service",
];

Deno.test("on Node", async (t) => {
  using dir = tempDir();
  const cwd = await installForNode(dir.path);

  for (const suite of SUITES) {
    await t.step(`the ${suite} suite`, async () => {
      const report = await sh(cwd, `node --test-reporter=tap tests/${suite}_test.js`);
      assert(/^# pass [1-9]/m.test(report), report);
    });
  }

  await t.step("a Node that is too old is refused by name", async () => {
    await sh(dir.path, "npm install --prefix old --no-audit --no-fund node@20");
    const node = `${dir.path}/old/node_modules/node/bin/node`;
    const refusal = "Damper needs Node 22.13 or later";
    const app = `'import("@damper/damper").then(({ govern }) => govern())'`;
    assertStringIncludes(await sh(cwd, `${node} -e ${app}`, 1), refusal);
    assertStringIncludes(await sh(cwd, `${node} bin.js verify`, 2), refusal);
  });

  await using postgres = await startPostgres();
  for (const log of ["KV", "JSONL", "Postgres"]) {
    await t.step(`Node and Deno race on one database with no second effect (${log})`, async () => {
      const options = {
        kv: log === "Postgres" ? await postgres.createDatabase() : `${dir.path}/${log}.db`,
        ...log === "JSONL" && { audit: `${dir.path}/a.jsonl` },
      };
      const settings = { options, effects: `${dir.path}/${log}`, calls: 1500, callers: 4 };
      await Promise.all([
        sh(cwd, `node tests/support/programs/calls.js '${JSON.stringify(settings)}'`),
        program("calls", settings),
      ]);
      const effects = Deno.readTextFileSync(settings.effects).trim().split("\n");
      assertEquals(effects.sort(), range(1500).map(String).sort());
      await using gov = govern(options);
      assertEquals(await gov.audit.verify(), { valid: true });
    });
  }
});
