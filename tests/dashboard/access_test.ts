import { assert, assertEquals, assertMatch, assertStringIncludes, assertThrows } from "@std/assert";
import { Hono } from "../npm/hono.ts";
import { createDashboard } from "../../dashboard/mod.ts";
import { InMemoryAuditLog, KvAuditLog, verifyChain } from "../../lib/audit.ts";
import { govern, GovernanceConfigError } from "../../mod.ts";
import {
  capturedErrors,
  dump,
  fail,
  input,
  keyed,
  order,
  refundTool,
  refused,
  user,
} from "../support/basics.ts";
import { browserOf, stage, tamper, TOKEN } from "../support/dashboard.ts";

const READS = [
  "/",
  "/calls",
  "/entries",
  "/entries/0",
  "/entries/1",
  "/api/status",
  "/api/entries",
  "/export",
  "/export?format=csv",
];

Deno.test("nothing but /healthz is answered without authentication", async () => {
  assertThrows(() => createDashboard({ kv: ":memory:" }), GovernanceConfigError, "token");
  assertThrows(
    () => createDashboard({ kv: ":memory:", token: "" }),
    GovernanceConfigError,
    "token",
  );
  await using s = await stage();
  await s.gov.audit.append(input({ tool: "MARKER" }));
  const stranger = s.as();
  stranger.jar.set("damper_session", `${Date.now() + 1e6}.${"0".repeat(64)}`);
  const paths = [
    ...READS,
    "/calls/0",
    "/pulse",
    "/approvals",
    "/approvals/0",
    "/claims/0",
    "/verify",
    "/reveal",
    "/export/log",
    "/nowhere",
  ];
  for (const [method, path] of paths.flatMap((path) => [["GET", path], ["POST", path]])) {
    const url = `${path}?token=wrong`;
    const { status, text, headers } = await (method === "POST"
      ? stranger.post(url)
      : stranger.get(url, { headers: { authorization: "Bearer x" } }));
    assertEquals([path, status, text.includes("MARKER"), headers.get("cache-control")], [
      path,
      401,
      false,
      "no-store",
    ]);
    assertMatch(
      headers.get("content-security-policy")!,
      /^default-src 'none'; style-src 'sha256-\S+'; script-src 'sha256-\S+';/,
    );
  }
  assertEquals((await stranger.get("/healthz")).text, "ok");
});

Deno.test("the token becomes a cookie that holds across isolates, under any mount", async () => {
  await using one = await stage();
  await using two = await stage();
  await two.gov.audit.append(input());
  const [first, second] = [one, two].map(({ app }) =>
    browserOf(new Hono().route("/admin/:org/audit", app).get("/other", (c) => c.text("mine")))
  );
  const { status, headers } = await first.get(`/admin/x/audit?token=${TOKEN}`);
  assertEquals([status, headers.get("location")], [303, "/admin/x/audit"]);
  assertMatch(headers.get("set-cookie")!, /Path=\/admin\/x\/audit; HttpOnly; SameSite=Lax/);
  assert(!headers.get("set-cookie")!.includes(TOKEN));
  assertEquals((await second.get("/other")).text, "mine");
  for (const cookie of first.jar) second.jar.set(...cookie);
  for (const path of ["", "/entries", "/entries/0"]) {
    const links = [
      ...(await second.get(`/admin/x/audit${path}`)).text.matchAll(/(?:href|action)="(\/[^"]*)"/g),
    ];
    assert(links.length > 3 && links.every(([, link]) => link.startsWith("/admin/x/audit")));
  }
  assertEquals(
    (await second.post("/admin/x/audit/logout", { from: "//evil.example" })).headers.get(
      "location",
    ),
    "/admin/x/audit",
  );
  assertEquals((await second.get("/admin/x/audit")).status, 401);
});

Deno.test("a request from another site changes nothing", async () => {
  await using s = await stage();
  const { ref } = await refused(refundTool(s.gov, { approval: true }).call(), "approval_pending");
  const withCookie = s.as();
  await withCookie.post("/login", { token: TOKEN });
  const foreign: HeadersInit[] = [{}, { origin: "http://evil.example" }, {
    "sec-fetch-site": "same-site",
    origin: "http://localhost",
  }];
  for (const victim of [withCookie, s.as("boss")]) {
    for (const headers of foreign) {
      assertEquals(
        (await victim.post(`/approvals/${ref}`, { choice: "approve" }, headers)).status,
        403,
      );
    }
  }
  assertEquals((await s.gov.approvals.list()).length, 1);
  assertEquals(
    (await withCookie.post(`/approvals/${ref}`, { choice: "approve" }, {
      origin: "http://localhost",
    })).status,
    303,
  );
  assertEquals((await s.gov.audit.entries())[1].approver, "dashboard-token");
});

Deno.test("payloads are withheld until an auditor asks, on the record, even if the chain is broken", async () => {
  await using s = await stage();
  await s.gov.audit.append(
    {
      ...input({ args: { a: "MARKER" }, result: "MARKER", error: "MARKER", detail: "MARKER" }),
      custom: "MARKER",
    } as never,
  );
  await s.gov.audit.append(
    input({ decision: "deny", outcome: "denied", error: "scope_violation:MARKER", gate: "scope" }),
  );
  await tamper(s.kv, 0);
  const [auditor, viewer] = [s.as("auditor"), s.as("viewer")];
  const leaks = async (who: typeof viewer) =>
    (await Promise.all(READS.map((path) => who.get(path)))).filter(({ text }) =>
      text.includes("MARKER")
    ).length;
  assertEquals(await leaks(auditor), 0);
  const [refusal, call] = (await viewer.json("/api/entries")).entries;
  assertEquals([refusal.error, refusal.gate, call.args, call.error], ["scope_violation", "scope", {
    a: "[redacted]",
  }, "[redacted]"]);

  for (const path of ["/reveal", "/export/log", "/entries/0/proof"]) {
    assertEquals((await viewer.post(path)).status, 403);
  }
  await auditor.post("/reveal");
  assertEquals(await leaks(auditor), 4);
  for (const other of [viewer, s.as("token")]) {
    other.jar.set("damper_reveal", auditor.jar.get("damper_reveal")!);
    assertEquals(await leaks(other), 0);
  }
  await auditor.post("/withhold");
  assertEquals(await leaks(auditor), 0);
  const lines = (await auditor.post("/export/log")).text.trimEnd().split("\n");
  assertEquals((await verifyChain(lines.map((line) => JSON.parse(line)))).brokenAt, 0);
  await using access = new KvAuditLog({ kv: s.kv, chain: "default.access" });
  assertEquals((await access.entries()).map(({ actorId, tool }) => `${actorId} ${tool}`), [
    "auditor damper.reveal",
    "auditor damper.report",
    "auditor damper.report",
    "auditor damper.export",
  ]);
});

Deno.test("a custom wire policy decides what every view shows", async () => {
  await using s = await stage({ wire: (kind, payload) => kind === "tool_args" ? payload : fail() });
  await s.gov.audit.append(input({ args: "SHOWN", result: "MARKER" }));
  for (const path of ["/entries/0", "/api/entries", "/export"]) {
    const { text } = await s.as("viewer").get(path);
    assert(text.includes("SHOWN") && !text.includes("MARKER"));
  }
});

Deno.test("a tenant confines every page, count, export and decision", async () => {
  await using s = await stage();
  const { ref } = await refused(
    refundTool(s.gov, { name: "ACME-tool", approval: true }).call(),
    "approval_pending",
  );
  await refundTool(s.gov, { name: "ACME-flaky", ...keyed, execute: () => fail() }).call().catch(
    () => {},
  );
  await refundTool(s.gov, { sideEffect: false }).call(order, user("gil", { tenantId: "globex" }));
  const globex = s.as("globex");
  await globex.post("/reveal");
  for (
    const path of [
      ...READS,
      "/approvals",
      "/entries/3",
      "/api/entries?tenant=acme",
      `/entries?call=${ref}`,
    ]
  ) {
    assert(!/ACME|alice/.test((await globex.get(path)).text), path);
  }
  const { count, headHash } = await globex.json("/api/status");
  assertEquals([count, headHash, (await globex.json("/api/entries")).entries.length], [
    1,
    undefined,
    1,
  ]);
  const [{ id }] = await s.gov.claims.list();
  assertEquals(
    [
      await globex.get("/entries/0"),
      await globex.post("/entries/0/proof"),
      await globex.post("/export/log"),
      await globex.post(`/approvals/${ref}`, { choice: "approve" }),
      await globex.post(`/claims/${id}`, { choice: "not-done" }),
    ].map(({ status }) => status),
    [404, 404, 403, 404, 404],
  );
});

Deno.test("a login with a misspelt or undefined tenant is an error, and not a view of all", async () => {
  using _ = capturedErrors();
  for (const more of [{ tenant: "acme" }, { tenantId: undefined }]) {
    await using s = await stage({ authenticate: () => ({ id: "a", roles: ["viewer"], ...more }) });
    assertEquals((await s.as().get("/entries")).status, 500);
  }
});

Deno.test("an approver reads what will run, decides it, and settles held keys", async () => {
  await using s = await stage();
  const { call, effects } = refundTool(s.gov, { approval: true });
  const { ref } = await refused(
    call({ id: "pat@example.com password=MARKER", cents: 77 }),
    "approval_pending",
  );
  await refundTool(s.gov, { name: "flaky", ...keyed, execute: () => fail() }).call().catch(
    () => {},
  );
  const approver = s.as("boss");
  const { text } = await approver.get("/approvals");
  assertStringIncludes(text, "pat@example.com password=[redacted]");
  assertEquals([(await approver.get("/")).status, (await approver.get("/entries")).status], [
    302,
    403,
  ]);
  for (const who of ["viewer", "auditor", "nobody"]) {
    assertEquals((await s.as(who).get("/approvals")).status, 403);
  }
  for (const who of ["viewer", "alice"]) {
    assertEquals((await s.as(who).post(`/approvals/${ref}`, { choice: "approve" })).status, 403);
  }
  assertEquals((await approver.post(`/approvals/${ref}`, {})).status, 400);
  assertEquals((await approver.post(`/approvals/${ref}`, { choice: "approve" })).status, 403);
  await approver.post(`/approvals/${ref}`, { choice: "reveal" });
  assertStringIncludes((await approver.get(`/approvals/${ref}`)).text, "password=MARKER");
  assertEquals(
    (await approver.post(`/approvals/${ref}`, { choice: "approve", reason: "fine" })).status,
    303,
  );
  assertEquals((await approver.post(`/approvals/${ref}`, { choice: "reject" })).status, 409);
  await s.gov.approvals.resume(ref);
  await approver.post(/href="(\/claims\/[^"]+)"/.exec(text)![1], {
    choice: "done",
    reason: "Paid.",
  });
  assertEquals([effects.length, await s.gov.claims.list()], [1, []]);
});

Deno.test("a dashboard that lacks a keyed chain's key says so, and is read-only", async () => {
  for (const key of [{}, { hmacKey: "wrong" }]) {
    await using s = await stage(key, { hmacKey: "k" });
    const { ref } = await refused(refundTool(s.gov, { approval: true }).call(), "approval_pending");
    const before = await dump(s.kv);
    const admin = s.as("token");
    const { state, valid, brokenAt } = await admin.json("/api/status");
    assertEquals([state, valid, brokenAt], ["needs_key", null, null]);
    assertStringIncludes((await admin.get("/")).text, "cannot be verified");
    assertEquals((await admin.get("/entries/0")).status, 200);
    for (const path of ["/reveal", "/export/log", `/approvals/${ref}`]) {
      assertEquals((await admin.post(path, { choice: "approve" })).status, 403);
    }
    assertEquals(await dump(s.kv), before);
  }
});

Deno.test("the role that the application named also guards decisions in the dashboard", async () => {
  await using s = await stage({}, { inbox: { role: "finance" } });
  const { ref } = await refused(refundTool(s.gov, { approval: true }).call(), "approval_pending");
  await refundTool(s.gov, { name: "flaky", ...keyed, execute: () => fail() }).call().catch(
    () => {},
  );
  const [{ id }] = await s.gov.claims.list();
  for (const [who, status] of [["boss", 403], ["token", 303]] as const) {
    assertEquals((await s.as(who).post(`/approvals/${ref}`, { choice: "approve" })).status, status);
    assertEquals(
      (await s.as(who).post(`/claims/${id}`, { choice: "done", reason: "Paid." })).status,
      status,
    );
  }
  const malformed = {
    method: "POST",
    body: "x",
    headers: { "content-type": "multipart/form-data", "sec-fetch-site": "same-origin" },
  };
  assertEquals((await s.as().get("/login", malformed)).status, 400);
});

Deno.test("a dashboard refuses a governor whose log is neither in a database nor in a file", async () => {
  await using gov = govern({ kv: ":memory:", audit: new InMemoryAuditLog() });
  assertThrows(
    () => createDashboard({ gov, token: TOKEN }),
    GovernanceConfigError,
    "in a database or a file",
  );
});
