// With `-- <folder>`, it also saves a screenshot of every page there, in each theme and width.
import { assertEquals, assertStringIncludes } from "@std/assert";
import { eventually, tempDir } from "../support/basics.ts";
import { tamper } from "../support/dashboard.ts";
import { serve } from "../support/process.ts";
import { inspect, launch, supportDesk } from "./support.ts";

const unsanitized = { sanitizeOps: false, sanitizeResources: false };

Deno.test(
  "in a browser: log in, filter, follow, reveal, approve, and see a tampered chain turn red",
  unsanitized,
  async () => {
    using dir = tempDir();
    const path = `${dir.path}/a.db`;
    const desk = await supportDesk(path);
    await using gov = desk.gov;
    await using server = await serve("dashboard/main.ts", ["--kv", path, "--port", "0"], {
      env: { DAMPER_HMAC_KEY: "k" },
    });
    await using browser = await launch();
    const page = await browser.newPage();
    const click = (name: string, role: "link" | "button" = "button") =>
      page.getByRole(role, { name, exact: true }).first().click();
    const see = (text: string | RegExp) => page.getByText(text).first().waitFor();
    const { origin, searchParams } = new URL(server.url);

    await page.goto(origin);
    await inspect(page, "login");
    const errors: string[] = [];
    page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
    page.on("pageerror", (error) => errors.push(error.message));
    await page.getByLabel("Token").fill(searchParams.get("token")!);
    await click("Sign in");
    await see("The chain is verified");
    await inspect(page, "overview");

    await click("Tools", "link");
    await page.getByRole("row", { name: "lookup_order" }).getByText("Switch off…").click();
    await page.getByLabel("Reason").fill("Incident 212");
    await click("Switch off");
    await see("Incident 212");
    await inspect(page, "tools");
    assertEquals((await desk.call("ORD-1")).code, "tool_disabled");
    await click("Switch on");
    await see("Nothing is switched off.");

    await click("Entries", "link");
    await inspect(page, "entries");
    // A page ignores a click on a control that an update has just moved.
    await eventually(async () => {
      await page.getByText("More filters").click();
      return await page.getByLabel("Actor").isVisible();
    });
    await page.getByLabel("Actor").fill("customer-199");
    await page.getByLabel("Scope").evaluate((input) => Object(input).value = "order:INV-1");
    await click("Filter");
    await see("0 entries");
    await page.mouse.move(0, 0);
    await desk.call("INV-1");
    await see("Outside the actor's scopes");
    await page.locator("td.seq a").click();
    await see("Refused at scope");
    await inspect(page, "refusal");

    await page.goto(`${origin}/entries?idempotencyKey=refund:ORD-20417&outcome=success`);
    await page.locator("td.seq a").click();
    assertEquals((await page.content()).includes("25000"), false);
    await click("Show stored values");
    await see('"cents": 25000');
    await inspect(page, "entry");
    const [download] = await Promise.all([page.waitForEvent("download"), click("Download proof")]);
    assertStringIncludes(Deno.readTextFileSync(await download.path()), "c2sp.org/tlog-proof@v1");
    await click("Withhold them again");

    const notices: string[] = [];
    gov.approvals.watch(({ status }) => notices.push(status), { everyMs: 20 });
    await click("Approvals", "link");
    await inspect(page, "approvals");
    await page.getByText("ORD-20440").click();
    await page.getByLabel("Reason").first().fill("The parcel was lost.");
    await page.keyboard.press("Enter");
    await click("Approve");
    await see("Approved by dashboard-token");
    await eventually(() => notices.length);

    await click("Overview", "link");
    using kv = await Deno.openKv(path);
    await tamper(kv, 1200, "customer", "attacker");
    await click("Verify all again");
    await see("The chain is broken at seq 1200");
    await inspect(page, "broken");
    await click("entry 1200", "link");
    await see("This entry is broken");
    assertEquals([desk.refunds, notices, errors], [["ORD-20440"], ["completed"], []]);

    const plain = await browser.newPage({ javaScriptEnabled: false });
    await plain.goto(server.url);
    await plain.getByRole("link", { name: "Approvals" }).click();
    await plain.getByText("refund:ORD-20431").click();
    await plain.getByLabel("How you know").fill("It is on the statement.");
    await plain.getByRole("button", { name: "It happened" }).click();
    await plain.getByText("Settled as done").waitFor();
    assertEquals(await gov.claims.list(), []);
  },
);

Deno.test(
  "in a browser: an empty database, and a chain whose key is missing",
  unsanitized,
  async () => {
    using dir = tempDir();
    await using server = await serve("dashboard/main.ts", ["--port", "0"], { cwd: dir.path });
    await using browser = await launch();
    const page = await browser.newPage();
    await page.goto(server.url);
    await inspect(page, "empty");
    await (await supportDesk(`${dir.path}/.damper/damper.db`)).gov.close();
    await page.getByText("The chain cannot be verified here").waitFor();
    await inspect(page, "no-key");
  },
);
