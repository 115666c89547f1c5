import { assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { accessLog, entryTenant } from "../../lib/admin.ts";
import { coreOf } from "../../lib/core/core.ts";
import { expose } from "../../lib/core/intake.ts";
import { govern } from "../../mod.ts";
import { capturedErrors, input, order, refundTool, refused, user } from "../support/basics.ts";
import {
  adminOf,
  app,
  CHAT,
  dashboardOf,
  LAYOUTS,
  OPS,
  pat,
  PER_TENANT,
  tomorrow,
} from "./support.ts";

const SECRETS = /olga-of-ops|PRIVATE/;
const AS_OPS = { by: OPS, reason: "PRIVATE" };
type Browser = ReturnType<ReturnType<typeof dashboardOf>["of"]>;

/** All that a tenant's auditor is shown, with the stored values. */
async function everything(browser: Browser): Promise<string> {
  await browser.post("/reveal");
  const paths = ["/", "/tools", "/calls", "/entries", "/api/entries", "/export?format=csv"];
  for (let seq = 0; seq < 8; seq++) paths.push(`/entries/${seq}`, `/chains/default/entries/${seq}`);
  const texts = [(await browser.post("/export/log")).text];
  for (const path of paths) texts.push((await browser.get(path)).text);
  return texts.join("\n");
}

for (const [layout, options] of LAYOUTS) {
  Deno.test(`a tenant's admin can neither prune nor erase an operator's switch, ${layout}`, async () => {
    await using site = await app(options);
    const { gov } = site;
    await gov.disable({ tool: "other" }, AS_OPS);
    await refundTool(gov).call();
    await gov.disable({ tenantId: "acme", actorId: "pat" }, AS_OPS);
    const by = adminOf("acme");
    await gov.erase({ before: tomorrow() }, { by });
    for await (const log of gov.chains()) {
      await refused(gov.prune({ before: tomorrow(), chain: log.chain }, { by }), "access_denied");
      const switches = (await log.entries()).filter(({ tool }) => tool === "damper.switch");
      assertEquals(
        switches.map(({ erased }) => erased),
        log === gov.audit ? [undefined, undefined] : [undefined],
      );
    }
    assertEquals((await gov.disabled()).map(({ reason }) => reason), ["PRIVATE", "PRIVATE"]);
  });

  Deno.test(`a tenant learns only that an operator switched, erased or pruned, ${layout}`, async () => {
    await using site = await app(options);
    const { gov } = site;
    const { call } = refundTool(gov);
    await call();
    await gov.prune({ before: tomorrow(), chain: options.chain ? "acme" : "default" }, AS_OPS);
    await call();
    await gov.erase({ tenantId: "acme", actorId: "alice" }, AS_OPS);
    await gov.disable({ tenantId: "acme" }, AS_OPS);
    await refused(call(), "tool_disabled");

    const shown = await everything(site.of("acme")) +
      JSON.stringify(await gov.disabled({ tenantId: "acme" }));
    assertStringIncludes(shown, "By an operator");
    assertEquals(shown.match(SECRETS), null);
    assertMatch((await site.operator.get("/tools")).text, /olga-of-ops[^]*PRIVATE/);
  });

  Deno.test(`a tenant's Tools page has only the tools that it has called or switched, ${layout}`, async () => {
    await using site = await app(options);
    const { gov } = site;
    await refundTool(gov).call();
    refundTool(gov, { name: "paused", requireRoles: ["globex_role"] });
    await refundTool(gov, { name: "globex_payroll" }).call(
      order,
      user("globex_gus", { tenantId: "globex" }),
    );
    await gov.disable({ tool: "paused" }, { by: adminOf("acme") });
    await gov.disable({ actorId: "globex_gus" }, AS_OPS);
    await gov.disable({ tool: "globex_payroll" }, AS_OPS);
    await gov.disable({ tool: "refund" }, AS_OPS);

    const { text } = await site.of("acme").get("/tools");
    const rows = [...text.matchAll(/class="name"><strong>(?:<[^>]*>)*(\w+)/g)].map(([, name]) =>
      name
    );
    assertEquals(rows, ["paused", "refund"]);
    assertEquals(text.match(/globex\w*/), null);
    assertStringIncludes((await site.of("acme").get("/")).text, "2 off switches are");
  });

  Deno.test(`the tenant "*" can neither call nor own a conversation, ${layout}`, async () => {
    await using site = await app(options);
    await refused(refundTool(site.gov).call(order, pat("*")), "config_error");
    await refused(site.gov.bind(CHAT, pat("*")), "config_error");
  });
}

for (const tenantId of ["damper", "unknown"]) {
  Deno.test(`only its own admin prunes the entries of a tenant named ${tenantId}`, async () => {
    await using site = await app();
    await refundTool(site.gov).call(order, pat(tenantId));
    const prune = (by: string) =>
      site.gov.prune({ before: tomorrow() }, { by: adminOf(by), dryRun: true });
    assertEquals((await prune(tenantId)).count, 2);
    await refused(prune("acme"), "access_denied");
  });

  Deno.test(`a tenant named ${tenantId} neither sees nor erases the operator's entries`, async () => {
    using _ = capturedErrors();
    await using site = await app({ hmacKey: "old" });
    const { tool, call } = refundTool(site.gov);
    await refused(site.gov.call(tool, { id: "PRIVATE", cents: 1 }), "missing_context");
    await call(order, pat(tenantId));
    await using gov = govern({ kv: site.kv, hmacKey: ["new", "old"] });
    await gov.disable({ tool: "other" }, AS_OPS);
    await using dashboard = dashboardOf({ gov });
    const browser = dashboard.of(tenantId);

    const seqs = async (one: Browser, query = "") =>
      (await one.json(`/api/entries${query}`)).entries.map(({ seq }: { seq: number }) => seq);
    assertEquals(await seqs(dashboard.operator, "?tenant=*"), [4, 3, 0]);
    assertEquals(await seqs(browser), [2, 1]);
    assertEquals((await browser.json("/api/status")).count, 2);
    for (const seq of [0, 3, 4]) assertEquals((await browser.get(`/entries/${seq}`)).status, 404);

    // The access chain gets an operator's entry in its older form, one of today, and the tenant's own.
    await using access = accessLog(gov.audit);
    await access.append(input({ tenantId: "damper", tool: "damper.export" }));
    await dashboard.operator.post("/reveal");
    assertEquals((await everything(browser)).match(SECRETS), null);
    const report = await gov.erase({ before: tomorrow() }, { by: adminOf(tenantId) });
    assertEquals({ seqs: report.seqs, access: report.accessSeqs }, {
      seqs: [1, 2],
      access: [2, 3],
    });
  });
}

Deno.test("an erased entry keeps its owner", async () => {
  await using site = await app({ containment: "enforce" });
  const core = coreOf(site.gov);
  await expose(core, core.identity.ofConversation(CHAT), { source: "an attachment" });
  await site.gov.bind(CHAT, pat("unknown"));
  await site.gov.erase({ seqs: [0, 1] }, AS_OPS);
  const [input, binding] = (await site.gov.audit.entries()).map(entryTenant);
  assertEquals({ input, binding }, { input: "*", binding: "unknown" });
});

Deno.test("a chain that is shared with a tenant named unknown cannot be exported", async () => {
  await using site = await app({ chain: () => "europe" });
  await site.gov.bind(CHAT, pat("unknown"));
  await refundTool(site.gov).call();
  assertEquals((await site.of("acme").post("/export/log")).status, 403);
});

Deno.test("an operator who erases in the dashboard is not named to the tenant", async () => {
  await using site = await app(PER_TENANT);
  await refundTool(site.gov).call();
  const path = "/chains/acme/entries/0/erase";
  const [, seen] = /name="seen" value="([^"]*)"/.exec((await site.operator.get(path)).text)!;
  await site.operator.post(path, { seen, reason: "PRIVATE" });
  assertEquals(typeof (await site.gov.chain("acme").entries())[0].erased, "number");
  assertEquals((await everything(site.of("acme"))).match(SECRETS), null);
});
