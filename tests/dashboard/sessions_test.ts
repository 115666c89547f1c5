import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import { Hono } from "../npm/hono.ts";
import { input, refundTool, refused } from "../support/basics.ts";
import { browserOf, stage, TOKEN } from "../support/dashboard.ts";

Deno.test("after Sign out the old cookie is of no use in any isolate, and other sessions go on", async () => {
  await using s = await stage();
  await using other = createDashboard({ kv: s.kv, token: TOKEN });
  const { ref } = await refused(refundTool(s.gov, { approval: true }).call(), "approval_pending");
  const [owner, colleague, thief] = [s.as(), s.as(), browserOf(other)];
  for (const one of [owner, colleague]) await one.post("/login", { token: TOKEN });
  thief.jar.set("damper_session", owner.jar.get("damper_session")!);
  assertEquals((await thief.get("/")).status, 200);
  await owner.post("/logout");
  const { status, text } = await thief.post(`/approvals/${ref}`, { choice: "approve" });
  assertEquals([status, await s.gov.approvals.count(), (await colleague.get("/")).status], [
    401,
    1,
    200,
  ]);
  assertStringIncludes(text, "nothing was decided");
  assertStringIncludes(text, `name="from" value="/approvals/${ref}"`);
});

Deno.test("with authenticate, the app's user comes first, and the variable's token does not count", async () => {
  await using s = await stage();
  await s.gov.audit.append(input({ tool: "ACME-tool" }));
  const both = s.as("globex");
  await both.post("/login", { token: TOKEN });
  assert(!(await both.get("/entries")).text.includes("ACME"));

  Deno.env.set("DAMPER_DASHBOARD_TOKEN", TOKEN);
  await using app = createDashboard({
    kv: s.kv,
    authenticate: () => undefined,
    loginUrl: (to) => `/login?next=${encodeURIComponent(to)}`,
  });
  Deno.env.delete("DAMPER_DASHBOARD_TOKEN");
  const { status, text } = await browserOf(app, "token").get("/calls?actor=a");
  assertEquals(status, 401);
  assertStringIncludes(text, 'href="/login?next=%2Fcalls%3Factor%3Da"');
});

Deno.test("signing in leads to the page that was asked for, and never out of the dashboard", async () => {
  await using s = await stage();
  const to = async (answer: Promise<{ headers: Headers }>) =>
    (await answer).headers.get("location");
  assertEquals(await to(s.as().get(`/calls?actor=a&token=${TOKEN}`)), "/calls?actor=a");
  for (
    const [from, location] of [["/approvals/abc", "/approvals/abc"], ["//example.com", "/"], [
      "/logout",
      "/",
    ]]
  ) {
    assertEquals(await to(s.as().post("/login", { token: TOKEN, from })), location);
  }
});

Deno.test("no way of writing the page to return to leaves a mounted dashboard", async () => {
  await using s = await stage();
  for (const root of ["", "/audit"]) {
    const browser = browserOf(new Hono().route(root || "/", s.app));
    const outside = ["https://example.com", "/\\example.com", "/\t/example.com", "/.//example.com"];
    for (const from of [...outside, "/calls/../../shop", "/%2e%2e/shop", "@example.com", "//["]) {
      const { status, headers } = await browser.post(`${root}/login`, { token: TOKEN, from });
      const { origin, pathname } = new URL(headers.get("location")!, "http://localhost");
      assertEquals(
        { from, status, origin, isInside: pathname.startsWith(root) },
        { from, status: 303, origin: "http://localhost", isInside: true },
      );
    }
  }
});
