import { assertEquals } from "@std/assert";
import { alice, order, refundTool, refused, user } from "../support/basics.ts";
import { onEachDevice } from "./desk.ts";
import { inspect } from "./support.ts";

const zed = user("zed", { tenantId: "globex" });

onEachDevice(
  "the off switch stops the tenant in view, and warns of a misspelt one",
  async (desk) => {
    const { gov, page, see, button } = desk;
    const { call } = refundTool(gov);
    for (const who of [alice, zed]) await call(order, who);
    await desk.open("/chains/t-acme/tools");
    for (const reason of ["Incident 212", "Still going on"]) {
      await page.getByLabel("Tool", { exact: true }).fill("refund");
      await button("Review…").click();
      await see("Switch off “refund” for everyone in the tenant “acme”?");
      await page.getByLabel("Reason").fill(reason);
      await button("Switch off").click();
      await see("Off: “refund”");
    }
    await refused(call(order, alice), "tool_disabled");
    await call(order, zed);
    const reasons = (await gov.audit.entries()).map(({ detail }) => detail);
    assertEquals(reasons, ["Incident 212", "Still going on"]);
    await button("Switch on").click();
    await page.getByRole("link", { name: "Switch off…" }).click();
    await see("in the tenant “acme”?");

    const review = async (fields: Record<string, string>) => {
      for (const [label, value] of Object.entries(fields)) {
        await page.getByLabel(label, { exact: true }).fill(value);
      }
      await button("Review…").click();
    };
    await review({ Tenant: "" });
    await see("in every tenant?");
    await see("This covers all chains");
    await review({ Tenant: "acme", Actor: "zed" });
    await see("The log has no call by the actor “zed” in this tenant");
    await review({ Tool: "re*" });
    await see("Tool: patterns do not work here.");
    assertEquals(await page.getByLabel("Actor").inputValue(), "zed");
    await review({ Tool: "refund", Tenant: "Acme", Actor: "" });
    await see("Did you mean “acme”?");
    await inspect(page, "switch-off");
    await page.getByLabel("Reason").fill("A typo");
    await button("Switch off").click();
    await see("The log has no call by the tenant “Acme”");
    assertEquals(await page.locator("tbody .badge").count(), 0);
    await inspect(page, "tools-switch");
    await page.getByRole("link", { name: "History" }).click();
    await see("Switched on");
    await inspect(page, "switch-history");
  },
  { chain: ({ tenantId }) => `t-${tenantId}` },
);

onEachDevice(
  "Tools counts what containment holds, and a refusal says when to retry",
  async (desk) => {
    const { gov, page, see } = desk;
    const read = refundTool(gov, { name: "read_mail", sideEffect: false, source: "untrusted" });
    const send = refundTool(gov, {
      name: "send_mail",
      source: "trusted",
      targets: () => "eve@example.com",
      limits: [{ max: 1, windowMs: 3_600_000 }],
    });
    await desk.open("/tools");
    const conversation = { agent: "support", id: "c-1" };
    const call = ({ tool }: typeof read) =>
      gov.run(alice, () => gov.call(tool, order, { conversation }));
    for (const tool of [read, read, send]) await call(tool);
    await refused(call(send), "limit_exceeded");
    await see("Some frees up in 60 minutes.");
    await see("names its targets");
    await page.getByLabel("Budget, tool").fill("alice");
    await desk.button("Search").click();
    await page.waitForURL(/budget=alice/);
    await inspect(page, "tools-containment");
    await page.locator('[data-label="Would hold"]').getByText("2").click();
    await see("Over a limit");
    assertEquals(await page.locator("tbody tr").count(), 2);

    await desk.open("/calls");
    const marked = page.locator("tbody tr").filter({ hasText: /untrusted/i });
    assertEquals(await marked.locator(".tool").allTextContents(), ["read_mail", "read_mail"]);
    assertEquals(await page.locator("tbody").getByText("First untrusted text").count(), 1);
    await inspect(page, "calls-facts");
    await page.locator("td.seq a").first().click();
    await see("had 1 of 1 in 1 hour in use. There is room for this call 60 minutes after");
    await inspect(page, "over-limit");
  },
  { containment: "observe" },
);
