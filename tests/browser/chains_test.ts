import { assertEquals } from "@std/assert";
import { govern } from "../../mod.ts";
import { order, range, refundTool, tempDir, user } from "../support/basics.ts";
import { tamper } from "../support/dashboard.ts";
import { serve } from "../support/process.ts";
import { inspect, launch } from "./support.ts";

Deno.test(
  "in a browser: find the broken one among tenants' chains, and a tenant by its id",
  { sanitizeOps: false, sanitizeResources: false },
  async () => {
    using dir = tempDir();
    const path = `${dir.path}/a.db`;
    await using gov = govern({ kv: path, chain: (ctx) => ctx.tenantId });
    const { call } = refundTool(gov);
    const long = "A tenant whose id is a whole company's name, Inc.";
    for (const tenantId of ["acme", "globex", long, ...range(5).map((n) => `shop-${n}`)]) {
      await call(order, user("pat", { tenantId }));
    }
    using kv = await Deno.openKv(path);
    await tamper(kv, 0, "pat", "eve", "globex");
    await using server = await serve("dashboard/main.ts", ["--kv", path, "--port", "0"]);
    await using browser = await launch();
    const page = await browser.newPage();
    const see = (text: string) => page.getByText(text).first().waitFor();

    await page.goto(server.url);
    await see("1 chain broken");
    await inspect(page, "one-broken");
    await page.getByRole("link", { name: "Chains", exact: true }).click();
    await inspect(page, "chains");
    await page.locator("td.name a").first().click();
    await see("damper recover --to globex-2");
    await inspect(page, "tenant-broken");

    await page.goBack();
    await page.getByLabel("Name or tenant").fill(long);
    await page.getByRole("button", { name: "Search" }).click();
    await see("1 chain.");
    await page.locator("td.name a").click();
    await see("The chain is verified");
    assertEquals(page.url().split("/").at(-1), gov.chain(long).chain);
  },
);
