import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { diagnose } from "../../lib/admin.ts";
import { boss, refundTool, refused } from "../support/basics.ts";
import { stage, tamper } from "../support/dashboard.ts";

Deno.test("an operator sees doctor's findings, and a tenant does not", async () => {
  await using s = await stage({}, { chain: ({ tenantId }) => tenantId });
  const { call } = refundTool(s.gov, { name: "<b>refund", approval: true });
  const { ref } = await refused(call(), "approval_pending");
  await s.gov.approvals.decide(ref, { by: boss, approve: true });

  const { text } = await s.as("viewer").get("/findings");
  const findings = await diagnose(s.gov);
  assertEquals(findings.length, 4);
  for (const { message } of findings) assertStringIncludes(text, message.split('"')[0]);
  assertStringIncludes(text, "gov.approvals.watch");
  assert(!text.includes("<b>refund"));
  assertStringIncludes((await s.as("viewer").get("/")).text, "Approved calls that have not run: 1");

  assertEquals((await s.as("globex").get("/findings")).status, 403);
  assert(!(await s.as("globex").get("/")).text.includes("refund"));

  await tamper(s.kv, 0, "alice", "other", "acme");
  await s.as("viewer").post("/verify");
  assertStringIncludes((await s.as("viewer").get("/findings")).text, "damper recover --to acme-");
});
