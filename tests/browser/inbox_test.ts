import { assert, assertEquals } from "@std/assert";
import { eventually, fakeClock, range, user } from "../support/basics.ts";
import { program } from "../support/process.ts";
import { DEVICES, office, unsanitized } from "./inbox_support.ts";
import { inspect } from "./support.ts";

for (const [name, device] of Object.entries(DEVICES)) {
  const test = (title: string, run: () => Promise<void>) =>
    Deno.test(`${title}, on a ${name}`, unsanitized, run);
  /** One inspection covers both widths. */
  const look: typeof inspect = name === "laptop" ? inspect : () => Promise.resolve();

  test("an edit under an open page shows the new amount and the voided approval", async () => {
    await using o = await office(device);
    const told: number[] = [];
    o.gov.approvals.onRequest(({ revision }) => told.push(revision), { everyMs: 50 });
    const path = `/approvals/${await o.ask("o-big", 900_000)}`;
    const [fay, gus] = [await o.person("fay", path), await o.person("gus", path)];
    await fay.hammer(fay.button("Approve"));
    await fay.see("Waiting, 1 of 2");

    await gus.page.getByLabel("Reason").fill("Part was paid.");
    await gus.page.getByLabel("Message").fill("Say sorry.");
    await gus.unfold("Edit");
    assertEquals(await gus.button("Approve").count(), 0);
    await gus.page.getByRole("textbox", { name: "cents" }).fill("-5");
    await gus.button("Save the edit").click();
    await gus.see("The tool does not take these arguments: cents");
    await look(gus.page, "request-edit");
    assertEquals(await gus.page.getByText("call again").count(), 0);
    await gus.page.getByRole("textbox", { name: "cents" }).fill("700000");
    await gus.hammer(gus.button("Save the edit"));
    await gus.see("after 1 edit");
    assertEquals({
      alerts: await gus.page.getByRole("alert").count(),
      reason: await gus.page.getByLabel("Reason").inputValue(),
      message: await gus.page.getByLabel("Message").inputValue(),
    }, { alerts: 0, reason: "Part was paid.", message: "Say sorry." });
    await gus.button("Approve").click();

    await fay.see("That voided your approval");
    await fay.see("Approved by gus");
    assertEquals(await fay.page.locator("#arguments ins").innerText(), "700000");
    await look(fay.page, "request-voided");
    await eventually(() => told.includes(1));
    await fay.button("Approve").click();
    // The page already shows her voided approval, so its text does not say when this one is stored.
    await eventually(async () => (await o.paid()).length > 0);
    assertEquals(await o.paid(), [{ id: "o-big", cents: 700_000 }]);
    await gus.see("What ran as alice");
    await gus.see("refunded");
    assertEquals(await gus.page.locator("#arguments ins").innerText(), "700000");
    await look(gus.page, "request-done");
  });

  test("a click that was aimed at old arguments approves nothing, and every version is kept", async () => {
    await using o = await office(device);
    const ref = await o.ask("o-big", 900_000);
    const fay = await o.person("fay", `/approvals/${ref}`);
    const edit = (cents: number) =>
      o.gov.approvals.decide(ref, {
        by: user("gus", { roles: ["finance"] }),
        args: { id: "o-big", cents },
      });
    // Before the page has heard of the edit.
    await fay.page.route("**/pulse", (route) => route.abort());
    await edit(400_000);
    await fay.button("Approve").click();
    await fay.see("The arguments have been edited since you read them");
    await fay.page.unroute("**/pulse");

    // In the instant after it has.
    await fay.page.evaluate(`new MutationObserver((_, observer) => {
      if (!document.querySelector('[data-revision="2"]')) return;
      observer.disconnect();
      document.querySelector("[value=approve]").click();
    }).observe(document.body, { subtree: true, attributes: true })`);
    await edit(5000);
    await fay.see("after 2 edits");
    await fay.page.getByLabel("Reason").fill("A duplicate.");
    await fay.page.getByLabel("Message").fill("It was refunded before.");
    assertEquals({
      votes: (await o.gov.approvals.get(ref))!.votes,
      reason: await fay.page.locator("#request .callout").innerText(),
      was: await fay.page.locator("#history del").allInnerTexts(),
    }, { votes: [], reason: "Why approval is needed: A refund.", was: ["900000", "400000"] });

    await fay.unfold("Cancel the request");
    await fay.hammer(fay.button("Cancel it"));
    for (const words of ["Cancelled by fay", "A duplicate.", "It was refunded before."]) {
      await fay.see(words);
    }
  });

  test("a stalled store and a handler that throws are never shown as failures", async () => {
    await using o = await office(device, { canStall: true, deadlineMs: 3000 });
    const path = `/approvals/${await o.ask("flaky-1", 1234)}`;
    const [boss, other] = [await o.person("boss", path), await o.person("token", path)];
    let release = o.stall();
    await boss.button("Approve").click();
    await boss.see("It is not known yet whether your answer was saved");
    release();
    await boss.see("Approved by boss");
    assertEquals(await boss.page.getByRole("alert").count(), 0);

    await o.paid();
    await boss.see("Outcome unknown.");
    await look(boss.page, "request-unknown");
    await boss.text("Record what happened").click();
    await boss.see("Your finding");
    await boss.see("The bank timed out.");
    await look(boss.page, "held-key");
    const reason = boss.page.getByLabel("How you know");
    await reason.fill("   ");
    await boss.button("It happened").click();
    assertEquals((await o.gov.claims.list()).length, 1);
    await reason.fill("It is on the statement.");
    release = o.stall();
    await boss.button("It happened").click();
    await boss.see("It is not known yet whether your answer was saved");
    release();
    for (const one of [boss, other]) await one.see("Settled as done by boss");
    await other.see("It took effect.");
  });

  test("two people who share the token are told that it counts once", async () => {
    await using o = await office(device);
    const path = `/approvals/${await o.ask("o-big", 900_000)}`;
    const [one, two] = [await o.person("token", path), await o.person("token", path)];
    await two.page.route("**/pulse", (route) => route.abort());
    await one.hammer(one.button("Approve"));
    await one.see("Waiting, 1 of 2");
    assertEquals(await one.page.getByRole("alert").count(), 0);
    await two.button("Approve").click();
    await two.page.getByRole("alert").getByText("counts as one person").waitFor();
  });

  test("open pages show a request being made, decided, run and expired", async () => {
    const time = fakeClock(Date.now());
    await using o = await office(device, { clock: time.clock });
    const list = await o.person("boss", "/approvals");
    await list.see("No request needs you.");
    const [decided, expiring] = [await o.ask("o-1"), await o.ask("o-2")];
    await o.ask("o-big", 900_000);
    await list.see("Needs me 2");
    await list.see("Waiting for others 1");
    await look(list.page, "inbox");
    const one = await o.person("boss", `/approvals/${decided}`);
    assertEquals(await program("decide", { kv: o.kv, refs: [decided] }), ["taken"]);
    await list.see("Decided 1");
    await one.see("Approved by carol");
    await o.paid();
    await one.see("It has run.");
    await one.page.getByRole("link", { name: "Show entries" }).click();
    await one.page.locator("td.seq a").last().click();
    await one.page.getByRole("link", { name: "The request" }).click();
    await one.see("It has run.");

    await one.open(`/approvals/${expiring}`);
    time.now += 25 * 3_600_000;
    await one.see("Its time ran out");
    await list.see("No request needs you.");
    await list.text("Decided").click();
    await list.see("o-1");
    assertEquals(await list.page.locator(".inbox .badge").allInnerTexts(), ["Expired", "Done"]);
  });

  test("a queue takes one gesture for each request, and a double click decides one", async () => {
    await using o = await office(device);
    for (const n of range(25)) await o.ask(`o-${n + 10}`);
    await o.ask("o-1");
    const boss = await o.person("boss", "/approvals");
    await boss.text("Next page").click();
    await boss.hammer(boss.text("o-33"));
    await boss.see("What will run");
    await boss.page.getByLabel("Reason").fill("退".repeat(1900));
    await boss.page.getByLabel("Message").fill("款".repeat(1900));
    for (const [i, next] of ["o-34", "o-1", "o-10"].entries()) {
      await boss.hammer(boss.button("Approve"));
      await boss.see(`${25 - i} requests need you.`);
      assertEquals(await boss.page.locator("#arguments dd").first().innerText(), next);
    }
    assertEquals((await o.paid()).map(({ id }) => id).sort(), ["o-1", "o-33", "o-34"]);
    await boss.page.locator("#decided").getByText("Done").waitFor();
    await look(boss.page, "request-next");

    await boss.text("Back to the inbox").click();
    await boss.page.getByRole("searchbox").fill("O-1 ");
    await boss.button("Search").click();
    await boss.see("All matches 11");
    assertEquals(await boss.page.locator(".inbox bdi:nth-child(2)").first().innerText(), "o-1");
    await look(boss.page, "inbox-search");
  });

  test("no control of the page after a decision takes the rest of a double click", async () => {
    await using o = await office(device);
    const { page, button, see } = await o.person(
      "fay",
      `/approvals/${await o.ask("o-1", 900_000)}`,
    );
    await button("Approve").click();
    await see("Waiting, 1 of 2");
    // Stop time at the page's first moment.
    const browser = await page.context().newCDPSession(page);
    await browser.send("Animation.setPlaybackRate", { playbackRate: 0 });
    await page.reload();
    const controls = await page.locator(":is(a, button, summary):visible").evaluateAll((all) =>
      all.map((control) => control.computedStyleMap().get("pointer-events").toString())
    );
    assertEquals(new Set(controls), new Set(["none"]));
  });

  test("an approver sees every byte before Approve", async () => {
    await using o = await office(device);
    const ref = await o.ask("PASSWORD=hunter2-rm make\u2800all");
    const { page, see, button, open, hammer } = await o.person("boss", `/approvals/${ref}`);
    await see("make\\u2800all");
    assertEquals(await button("Approve").count(), 0);
    assert(!(await page.content()).includes("hunter2"));
    await look(page, "request-masked");
    await page.getByLabel("Reason").fill("Typed first.");
    await hammer(button("Show masked values"));
    await see("hunter2-rm");
    await page.getByRole("link", { name: "Back to the inbox" }).click();
    await see("Needs me");
    await page.goBack();
    await see("hunter2-rm");
    assertEquals(await page.getByLabel("Reason").inputValue(), "Typed first.");
    assertEquals(await o.paid(), []);

    await open(`/approvals/${await o.ask("long words ".repeat(22_000))}`);
    await see("Scroll the box");
    assert(await page.evaluate("document.body.scrollHeight < 2000"));

    const tool = (description: string) => ({
      description,
      inputSchema: { properties: { path: { type: "string" } }, required: ["path"] },
    });
    const nested = {
      before: tool("Reads a file."),
      after: tool("Reads a file.\nAnd sends it on."),
    };
    await open(`/approvals/${await o.ask("o-nested", 5, { ...nested, lines: [{ n: "5" }, {}] })}`);
    await see("And sends it on.");
    await look(page, "request-nested");

    await open(`/approvals/${await o.ask("o-big", 900_000)}`);
    await see("Deciding this needs the role finance");
    assertEquals(await page.locator("main button").count(), 0);
    assert(!(await page.content()).includes("900000"));
  });
}
