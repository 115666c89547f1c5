// With `-- <folder>`, it also saves a screenshot of every page there, in each theme and width.
import { assert, assertEquals } from "@std/assert";
import type { Governor, TrustedContext } from "../../mod.ts";
import { boss, fail, type order, range, refundTool, refused, user } from "../support/basics.ts";
import { TOKEN } from "../support/dashboard.ts";
import { onEachDevice } from "./desk.ts";
import { inspect } from "./support.ts";

const BY_TENANT = { chain: (ctx: TrustedContext) => ctx.tenantId };

/** Sixty refunds in twelve tenants, of which five fail. Then one waits and runs, and one is rejected. */
async function fill(gov: Governor): Promise<void> {
  const { call } = refundTool(gov, {
    name: "refund_customer_order_by_bank_transfer",
    approval: (a: typeof order) => a.cents > 100 && "The refund is large.",
    execute: (a: typeof order) => a.cents === 13 ? fail() : "paid",
  });
  for (const n of range(60)) {
    const as = user(`customer-${n}`, { tenantId: `shop-${n % 12}` });
    await call({ id: `o-${n}`, cents: n % 13 ? 1 : 13 }, as).catch(() => {});
  }
  for (const approve of [true, false]) {
    const { ref } = await refused(call({ id: `${approve}`, cents: 500 }), "approval_pending");
    await gov.approvals.decide(ref, { by: boss, approve, reason: "As the receipt says." });
    await gov.approvals.resumeDecided(() => {});
  }
  await refused(call({ id: "*", cents: 1 }), "scope_violation");
}

onEachDevice("search, filter, export and open the calls of every chain", async (desk) => {
  const { page, device, see } = desk;
  const link = (name: string | RegExp) => page.getByRole("link", { name }).first();
  const look = (name: string) => device === "laptop" ? inspect(page, `service-${name}`) : undefined;
  await fill(desk.gov);
  await desk.open("/");
  await see("All 14 chains are verified");
  await look("overview");
  await page.locator(".chart a").last().click();
  await see(/^\d+ calls?$/);
  await link("Clear all").click();
  await see("63 calls");
  await look("calls");

  const top = async (selector: string) => (await page.locator(selector).first().boundingBox())!.y;
  assertEquals(await top("tbody tr") < await top("#filters"), device === "phone");
  const heights = await page.locator("td :is(bdi)").evaluateAll((all) =>
    all.map((name) => Object(name).offsetHeight)
  );
  assert(Math.max(...heights) < 30, "A name is on two lines.");

  await link("Yesterday").click();
  await link(/^Last 7 days/).click();
  await link(/^Failed/).click();
  await see("5 calls");
  assertEquals(await page.locator(".chip[aria-current=true]").allTextContents(), [
    "Last 7 days",
    "Failed",
  ]);
  await look("filtered");
  const [download] = await Promise.all([page.waitForEvent("download"), link("Export CSV").click()]);
  assertEquals(Deno.readTextFileSync(await download.path()).trim().split("\n").length, 1 + 5);
  await link(/^Result Failed/).click();
  await see("63 calls");

  await page.getByLabel("Search by any id").fill("false");
  await page.keyboard.press("Enter");
  await see("1 call");
  const cell = (await page.locator("td.when").boundingBox())!;
  await page.mouse.click(cell.x + 5, cell.y + cell.height / 2);
  await see("A person turned the request down");
  await look("rejected");
  await link("Chains").click();
  await see("14 chains.");
  await look("chains");
}, BY_TENANT);

onEachDevice("the lists work without JavaScript", async ({ gov, origin, page: signedIn }) => {
  await fill(gov);
  const browser = signedIn.context().browser()!;
  const page = await browser.newPage({
    javaScriptEnabled: false,
    viewport: signedIn.viewportSize(),
  });
  await page.goto(`${origin}/calls?token=${TOKEN}`);
  await page.getByRole("link", { name: "Older calls" }).click();
  assertEquals(await page.locator("tbody tr").count(), 13);
  await page.getByText("More filters").click();
  await page.getByLabel("Tenant").fill("shop-1");
  await page.getByRole("combobox", { name: "Result" }).selectOption("Failed");
  await page.getByRole("button", { name: "Filter" }).click();
  await page.locator("tbody tr").click();
  await page.getByRole("link", { name: "customer-13" }).waitFor();
}, BY_TENANT);
