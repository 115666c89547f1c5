import { assert, assertEquals, assertMatch } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import { HashChainAuditLog } from "../../lib/audit.ts";
import { input, refundTool, tempDir } from "../support/basics.ts";
import { browserOf, TOKEN } from "../support/dashboard.ts";
import { runPrinted } from "../support/dashboard_commands.ts";
import { openService } from "../support/service_pages.ts";

Deno.test("the repair commands work as printed, on the database that is shown", async () => {
  using dir = tempDir();
  await using s = await openService(() => `${dir.path}/the shop's $data.db`);
  await refundTool(s.gov).call();
  await s.change("acme", (text) => text.replace("alice", "eve"));
  const operator = s.dashboard();
  assert(!(await operator.as("acme").get("/")).text.includes("data.db"));
  const said = await runPrinted((await operator.get("/")).text);
  assertMatch(
    said.join("\n"),
    /acme-broken\.jsonl[^]*mismatch at seq 0[^]*has taken over[^]*is now only in/,
  );
  assertEquals((await s.gov.chain("acme").status()).count, 0);
});

Deno.test("the repair commands of a JSONL log name its file", async () => {
  using dir = tempDir();
  const file = `${dir.path}/a b.jsonl`;
  await using log = new HashChainAuditLog({ path: file, hmacKey: "a key" });
  await log.append(input());
  Deno.writeTextFileSync(file, Deno.readTextFileSync(file).replace("alice", "eve"));
  await using app = createDashboard({ file, hmacKey: "a key", token: TOKEN });
  const said = await runPrinted((await browserOf(app, "token").get("/")).text);
  assertMatch(said.join("\n"), /a_b-broken\.jsonl[^]*mismatch at seq 0/);
});
