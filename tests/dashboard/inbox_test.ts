import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { boss, fail, keyed, order, refundTool, refused, user } from "../support/basics.ts";
import { stage } from "../support/dashboard.ts";

Deno.test("a bad link into the inbox is refused or redirected", async () => {
  await using s = await stage();
  const expected = {
    "/approvals?after=bad": 400,
    "/approvals?view=constructor": 400,
    "/approvals?held=bad&q=%00": 200,
    "/approvals/": 302,
    "/approvals/0/answer": 302,
  };
  for (const [path, status] of Object.entries(expected)) {
    assertEquals({ path, status: (await s.as("boss").get(path)).status }, { path, status });
  }
});

Deno.test("a decided request shows its redacted arguments and result only to those who could have decided it", async () => {
  await using s = await stage();
  const { call } = refundTool(s.gov, { approval: true, execute: () => "<b>RESULT</b>" });
  const { ref } = await refused(call({ id: "o-7 password=SECRET", cents: 1 }), "approval_pending");
  await s.gov.approvals.decide(ref, { by: boss, approve: true, reason: "REASON" });
  await s.gov.approvals.resume(ref);

  assertStringIncludes((await s.as("boss").get("/approvals?q=o-7")).text, ref);
  const { text } = await s.as("boss").get(`/approvals/${ref}`);
  for (const part of ["o-7 password=[redacted]", "REASON", "&lt;b&gt;RESULT", "Refund an order."]) {
    assertStringIncludes(text, part);
  }
  assert(!text.includes("SECRET"));
  assert(!(await s.as("alice").get(`/approvals/${ref}`)).text.includes("RESULT"));
  for (const path of ["?view=decided", "?q=o-7", `/${ref}`]) {
    assert(!(await s.as("globex").get(`/approvals${path}`)).text.includes("password="));
  }
});

Deno.test("a held key is settled once, with a reason, and not by the one who called", async () => {
  await using s = await stage();
  const { call } = refundTool(s.gov, { ...keyed, execute: () => fail() });
  await call(order, user("alice")).catch(() => {});
  const path = `/claims/${(await s.gov.claims.list())[0].id}`;
  const settle = async (who: string, reason: string, choice = "done") =>
    (await s.as(who).post(path, { choice, reason })).status;
  assertStringIncludes((await s.as("alice").get(path)).text, "someone else must settle it");
  assertEquals({
    own: await settle("alice", "Paid."),
    blank: await settle("boss", "  "),
    first: await settle("boss", "Paid."),
    again: await settle("boss", "Paid."),
    contrary: await settle("boss", "Not paid.", "not-done"),
  }, { own: 403, blank: 400, first: 303, again: 303, contrary: 409 });
});

Deno.test("an approved call that threw is pointed out until it is settled, and its history then says why", async () => {
  await using s = await stage();
  const { call } = refundTool(s.gov, { ...keyed, approval: true, execute: () => fail() });
  const { ref } = await refused(call(order), "approval_pending");
  await s.gov.approvals.decide(ref, { by: boss, approve: true });
  await s.gov.approvals.resume(ref).catch(() => {});
  const warns = async (who: string, path: string) =>
    (await s.as(who).get(path)).text.includes("1 call has an unknown outcome");
  assertEquals({
    list: await warns("boss", "/approvals"),
    endOfQueue: await warns("boss", `/approvals/${ref}?decided=${ref}`),
    otherTenant: await warns("globex", "/approvals"),
  }, { list: true, endOfQueue: true, otherTenant: false });

  const [{ id }] = await s.gov.claims.list();
  await s.gov.claims.settle(id, { by: boss, done: false, reason: "Not on the statement." });
  assert(!await warns("boss", "/approvals"));
  assertStringIncludes((await s.as("boss").get(`/approvals/${ref}`)).text, "Not on the statement.");
});
