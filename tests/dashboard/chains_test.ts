import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { recoverChain } from "../../lib/admin.ts";
import { verifyChain } from "../../lib/audit.ts";
import type { TrustedContext } from "../../mod.ts";
import {
  alice,
  eventually,
  fail,
  keyed,
  order,
  range,
  refundTool,
  tempDir,
  user,
} from "../support/basics.ts";
import { stage, tamper } from "../support/dashboard.ts";

const gus = user("gus", { tenantId: "globex" });

async function twoTenants(chain = (ctx: TrustedContext) => ctx.tenantId) {
  const site = await stage({}, { chain });
  const { call } = refundTool(site.gov);
  for (const as of [alice, gus, gus]) await call(order, as);
  return Object.assign(site, { call });
}

Deno.test("a tenant's auditor exports a log that verifies alone, and sees no other chain", async () => {
  await using site = await twoTenants();
  const globex = site.as("globex");
  assertStringIncludes((await globex.get("/")).text, "Export the log");
  const { text } = await globex.post("/export/log");
  const entries = text.trim().split("\n").map((line) => JSON.parse(line));
  assertEquals([entries.length, await verifyChain(entries)], [4, { valid: true }]);
  assert(!/acme|alice/.test(text + (await globex.get("/chains")).text));
  for (const path of ["", "/entries/0", "/api/entries", "/pulse"]) {
    const [other, none] = [
      await globex.get(`/chains/acme${path}`),
      await globex.get(`/chains/x${path}`),
    ];
    assertEquals([other.status, none.status], [404, 404]);
  }
  assertEquals((await globex.post("/chains/acme/export/log")).status, 404);
  assertEquals((await globex.post("/chains/default/export/log")).status, 403);
  assertEquals((await globex.json("/chains/default/api/status")).chains, undefined);
});

Deno.test("a chain that tenants share is filtered, and neither can export it", async () => {
  await using site = await twoTenants(() => "eu/west");
  const globex = site.as("globex");
  assertEquals((await globex.json("/chains/eu%2Fwest/api/entries")).entries.length, 4);
  assertEquals((await globex.post("/export/log")).status, 403);
});

Deno.test("an operator sees all chains, the broken ones first, and the status says so", async () => {
  await using site = await twoTenants();
  for (const n of range(40)) await site.call(order, user("u", { tenantId: `t${n}` }));
  const operator = site.as("auditor");
  await eventually(async () => (await operator.json("/api/status")).valid);
  assertStringIncludes((await operator.get("/")).text, "All 43 chains are verified");

  await tamper(site.kv, 1, "gus", "eve", "globex");
  for await (const { key } of site.kv.list({ prefix: ["damper", "t7"] })) await site.kv.delete(key);
  await operator.post("/verify");
  await eventually(async () =>
    `${(await operator.json("/api/status")).brokenChains}` === "globex,t7"
  );
  assertEquals((await operator.json("/api/status")).valid, false);
  const { text } = await operator.get("/chains");
  const links = [...text.matchAll(/href="\/chains\/(\w+)"/g)].map(([, name]) => name);
  assertEquals([links.length, ...links.slice(0, 3)], [43, "globex", "t7", "acme"]);
  assertMatch((await operator.get("/chains/globex")).text, /--to globex-2 .* --chain globex</);
  assertEquals((await site.as("admin").json("/api/status")).valid, true);

  await tamper(site.kv, 1, "eve", "gus", "globex");
  await operator.post("/verify");
  await eventually(async () => `${(await operator.json("/api/status")).brokenChains}` === "t7");
});

Deno.test("a held key's page has its arguments, and an erasure its chain", async () => {
  await using site = await twoTenants();
  const flaky = refundTool(site.gov, { name: "flaky", ...keyed, execute: () => fail() });
  await flaky.call().catch(() => {});
  const [{ id }] = await site.gov.claims.list();
  const operator = site.as("token");
  const location = (await operator.get(`/claims/${id}`)).headers.get("location")!;
  assertStringIncludes((await operator.get(location)).text, "cents");

  const path = "/chains/globex/entries/0/erase";
  const [, seen] = /name="seen" value="(\w+)"/.exec((await operator.get(path)).text)!;
  await operator.post(path, { seen, reason: "asked" });
  const erased = async (name: string) =>
    (await site.gov.chain(name).entries()).filter((entry) => entry.erased).length;
  assertEquals([await erased("globex"), await erased("acme")], [2, 0]);
});

Deno.test("after a recovery the old chain's calls are found until it is archived, which an auditor accepts", async () => {
  using dir = tempDir();
  let name = "globex";
  await using site = await twoTenants((ctx) => ctx.tenantId === "globex" ? name : ctx.tenantId);
  const [operator, globex] = [site.as("auditor"), site.as("globex")];
  await site.kv.delete(["damper", "globex", "entry", 3]);
  assertStringIncludes((await globex.get("/")).text, "Tell an operator");
  const options = { from: "globex", to: name = "globex-2", by: "ops" };
  await recoverChain(site.gov, options);
  await site.call(order, gus);
  assertEquals((await globex.json("/chains/globex-2/api/status")).valid, true);
  assertStringIncludes((await globex.get("/calls")).text, ">3 calls<");
  await eventually(async () => (await operator.json("/api/status")).state === "broken");
  assertStringIncludes((await operator.get("/")).text, "globex-2</code> has taken over");

  await recoverChain(site.gov, { ...options, archive: `${dir.path}/old.jsonl` });
  await site.as("viewer").post("/verify");
  assertStringIncludes((await globex.get("/calls")).text, ">1 call<");
  assertStringIncludes((await operator.get("/chains")).text, "Taken out of the database: 1 chain");
  assertStringIncludes((await operator.get("/")).text, "It was archived or deleted.");
  assertEquals((await operator.json("/api/status")).valid, false);
  await operator.post("/verify");
  await eventually(async () => (await operator.json("/api/status")).valid);
});
