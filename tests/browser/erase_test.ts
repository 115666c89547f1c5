import { assertEquals } from "@std/assert";
import { govern } from "../../mod.ts";
import { keyed, order, refundTool, tempDir, user } from "../support/basics.ts";
import { serve } from "../support/process.ts";
import { inspect, launch } from "./support.ts";

Deno.test(
  "in a browser: erase a person, reload, erase their mentions, and erase by a text",
  { sanitizeOps: false, sanitizeResources: false },
  async () => {
    using dir = tempDir();
    const kv = `${dir.path}/a.db`;
    await using gov = govern({ kv });
    const { call } = refundTool(gov, { ...keyed, execute: () => "pat@example.com" });
    await call(order, user("cust-4711"));
    for (const id of ["cust-4711", "o-2"]) await call({ id, cents: 1 }, user("agent"));
    await gov.disable({ actorId: "cust-4711" }, { by: user("ops", { roles: ["admin"] }) });
    await using server = await serve("dashboard/main.ts", ["--kv", kv, "--port", "0"]);
    await using browser = await launch();
    const page = await browser.newPage();
    const press = (name: string) => page.getByRole("button", { name }).click();
    async function confirm() {
      await page.getByLabel("Reason, for the record").fill("ticket 4411");
      await press("Erase for good");
      await page.getByRole("heading", { name: "Erased" }).waitFor();
    }

    await page.goto(server.url);
    await page.goto(new URL("/entries/0/erase?what=actor", server.url).href);
    await inspect(page, "erase-preview");
    await confirm();
    await page.reload();
    await inspect(page, "erased");
    await press("Preview erasing the mentions");
    await confirm();

    await page.goto(new URL("/entries/4/erase", server.url).href);
    await page.getByRole("link", { name: "Whatever holds a text" }).click();
    await page.getByLabel("Text of at least").fill("pat@example.com");
    await press("Preview");
    await page.getByText("cannot be searched").waitFor();
    await inspect(page, "erase-text");
    await confirm();
    const left = (await gov.audit.entries()).filter(({ erased }) => erased === undefined);
    assertEquals(new Set(left.map(({ tool }) => tool)), new Set(["damper.erase"]));
  },
);
