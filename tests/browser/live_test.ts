import { assert, assertEquals } from "@std/assert";
import { MORPH_SCRIPT } from "../../dashboard/pages/morph.ts";
import {
  eventually,
  input,
  range,
  refundTool,
  refused,
  seeded,
  sleep,
  user,
} from "../support/basics.ts";
import { onEachDevice } from "./desk.ts";
import { launch } from "./support.ts";

onEachDevice("an open page gains rows, and keeps its place, selection and input", async (desk) => {
  const { gov, page, see } = desk;
  const write = (...names: string[]) =>
    Promise.all(names.map((tool) => gov.audit.append(input({ tool }))));
  await write(...range(25).map((n) => `old_${n}`));
  await desk.open("/entries");
  await page.evaluate(`document.querySelectorAll("details").forEach((one) => one.open = true)`);
  const field = page.locator("main input:visible").first();
  await field.fill("half typed");
  const row = page.locator("tbody").getByText("old_5", { exact: true });
  await row.evaluate((element) => element.scrollIntoView({ block: "center" }));
  // The row's link lies over its text.
  if (desk.device === "laptop") await row.hover({ force: true });
  const before = (await row.boundingBox())!.y;

  await write("new_1", "new_2", "new_3");
  await see("new_3");
  assert(Math.abs((await row.boundingBox())!.y - before) < 2, "The row moved.");
  assertEquals({
    typed: await field.inputValue(),
    focused: await page.evaluate("document.activeElement.value"),
    closed: await page.locator("details:not([open])").count(),
  }, { typed: "half typed", focused: "half typed", closed: 0 });

  await row.selectText();
  await write("new_4");
  await see("new_4");
  assertEquals(await page.evaluate("getSelection().toString()"), "old_5");
});

onEachDevice(
  "nothing changes under a pressed finger or button, or moves under a pointer",
  async (desk) => {
    const { gov, page, see } = desk;
    await gov.audit.append(input({ tool: "first" }));
    await desk.open("/entries");
    const row = page.locator("tbody").getByText("first", { exact: true });
    await row.scrollIntoViewIfNeeded();
    const { x, y } = (await row.boundingBox())!;
    const session = await page.context().newCDPSession(page);
    const touch = (type: "touchStart" | "touchCancel", touchPoints: { x: number; y: number }[]) =>
      session.send("Input.dispatchTouchEvent", { type, touchPoints });
    if (desk.device === "phone") await touch("touchStart", [{ x: 4, y }]);
    else await page.mouse.move(4, y).then(() => page.mouse.down());
    await gov.audit.append(input({ tool: "second" }));
    await sleep(4500);
    assertEquals(await page.locator("tbody").getByText("second").count(), 0);
    if (desk.device === "phone") return await touch("touchCancel", []).then(() => see("second"));
    await page.mouse.up();
    await page.mouse.move(x + 2, y + 2);
    await see("second");
    // The page is too short to scroll, so it has to make room.
    assert(Math.abs((await row.boundingBox())!.y - y) < 2, "The row moved.");
  },
);

onEachDevice(
  "a click that was aimed at the old arguments does not approve the new",
  async (desk) => {
    const { gov, page } = desk;
    const refund = refundTool(gov, { approval: true });
    const { ref } = await refused(refund.call({ id: "o-1", cents: 900 }), "approval_pending");
    await desk.open(`/approvals/${ref}`);
    await desk.button("Approve").click({ trial: true });
    // It clicks in the instant after the change, as a key press would.
    const clicked = page.evaluate(`new Promise((resolve) => new MutationObserver((_, observer) => {
    if (!document.body.textContent.includes("77777")) return;
    observer.disconnect();
    resolve(document.querySelector("button[value=approve]").click());
  }).observe(document.body, { subtree: true, childList: true, characterData: true }))`);
    const by = user("carol", { roles: ["approver"] });
    await gov.approvals.decide(ref, { by, args: { id: "o-1", cents: 77777 } });
    await clicked;
    await sleep(300);
    assertEquals(desk.requests.filter(({ method }) => method === "POST"), []);
    // The button works as soon as it stops looking disabled, however early that is.
    await page.evaluate("document.getAnimations().forEach((animation) => animation.finish())");
    await desk.button("Approve").click();
    await eventually(async () => (await gov.approvals.get(ref))!.state === "approved");
    assertEquals(desk.requests.filter(({ method }) => method === "POST").length, 1);
  },
);

onEachDevice("a hidden tab asks nothing, and a form's answer is never sent again", async (desk) => {
  const { gov, page, requests, see } = desk;
  const setHidden = (value: boolean) =>
    page.evaluate(
      `Object.defineProperty(document, "hidden", { value: ${value}, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"))`,
    );
  await desk.open("/tools");
  await setHidden(true);
  await sleep(500);
  requests.length = 0;
  await refundTool(gov, { name: "late_tool" }).call();
  await sleep(2500);
  assertEquals(requests, []);
  await setHidden(false);
  await page.locator("tbody").getByText("late_tool").waitFor();

  await page.evaluate(`document.body.appendChild(Object.assign(document.createElement("form"),
    { method: "post", action: "/tools/disable" })).submit()`);
  await page.waitForURL("**/tools/disable");
  await page.context().clearCookies();
  await see("This page is stale. You are signed out.");
  assertEquals(requests.filter(({ path }) => path === "/tools/disable").length, 1);
});

Deno.test("a morph gives exactly the new page, whatever the old one was", {
  sanitizeOps: false,
  sanitizeResources: false,
}, async () => {
  const random = seeded(3);
  const pick = <T>(...items: T[]): T => items[Math.floor(random() * items.length)];
  const tree = (depth: number): string =>
    range(pick(0, 2, 3, 5)).map(() => {
      const tag = pick("div", "section", "span");
      const id = pick("", "", ` id="${pick(..."abcdef")}"`, ` class="${pick(..."xy")}"`);
      const leaf = pick(" ", "one", "two", '<input name="q">', "<!-- -->");
      return depth && random() < 0.7 ? `<${tag}${id}>${tree(depth - 1)}</${tag}>` : leaf;
    }).join("");
  const cases = range(500).map(() => [tree(3), tree(3)]);
  await using browser = await launch();
  const page = await browser.newPage();
  const wrong = await page.evaluate(`${MORPH_SCRIPT}
    ${JSON.stringify(cases)}.filter(([before, after]) => {
      const { body } = new DOMParser().parseFromString("<body>" + after, "text/html");
      const expected = body.cloneNode(true);
      document.body.innerHTML = before;
      morph(document.body, body);
      return !document.body.isEqualNode(expected);
    })`);
  assertEquals(wrong, []);
});
