// The packed package on Node: the suites that need nothing of Deno, and a race with a Deno process.
import { assert, assertEquals } from "@std/assert";
import { govern } from "../../mod.ts";
import { range, tempDir } from "../support/basics.ts";
import { startPostgres } from "../support/postgres.ts";
import { inRepo, program } from "../support/process.ts";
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
  "store/faults",
  "store/processes",
  "audit/jsonl",
];

const PACKAGES =
  "esbuild fast-check zod pg ai@7 hono@4 @flue/runtime @earendil-works/pi-ai@1.4.0 " +
  "@earendil-works/pi-agent-core@1.4.0 @modelcontextprotocol/server @modelcontextprotocol/client";

Deno.test("on Node", async (t) => {
  using dir = tempDir();
  const cwd = `${dir.path}/package`;
  await sh(
    dir.path,
    `deno task --config ${inRepo("deno.json")} pack --output a.tgz && tar -xzf a.tgz`,
  );
  await sh(
    cwd,
    `cp -r ${inRepo("tests")} ${inRepo("docs")} . && npm install --no-save ${PACKAGES}`,
  );
  await sh(cwd, "node tests/node/transpile.mjs");

  for (const suite of SUITES) {
    await t.step(`the ${suite} suite`, async () => {
      const report = await sh(cwd, `node --test-reporter=tap tests/${suite}_test.js`);
      assert(/^# pass [1-9]/m.test(report), report);
    });
  }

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
