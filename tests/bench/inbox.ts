// The inbox's pages with 10,000 requests waiting.
import { createDashboard } from "../../dashboard/mod.ts";
import type { Hono } from "../npm/hono.ts";
import { boss } from "../support/basics.ts";
import { browserOf, TOKEN } from "../support/dashboard.ts";
import { app, KEYED, load, median, row, table } from "./measure.ts";
import { target } from "./targets.ts";

const WAITING = 10_000;
const PAGES = {
  "The list": "/approvals",
  "A search with one match": "/approvals?q=customer-9999",
  "A search with 1,111 matches": "/approvals?q=customer-4",
  "A search that matches all": "/approvals?q=customer",
};

export async function inbox(): Promise<void> {
  await using shop = app({ ...KEYED, inbox: { maxPerActor: WAITING + 100 } }, { approval: true });
  const refs: string[] = [];
  let n = 0;
  const ask = () => shop.write(`customer-${n++}`).catch(({ ref }) => refs.push(ref));
  await load(64, WAITING, ask)();
  await using dashboard = createDashboard<Hono>({ kv: shop.kv, ...KEYED, token: TOKEN });
  const { get, json } = browserOf(dashboard, "token");
  while ((await json("/api/status")).state !== "verified") {
    await new Promise((resolve) => setTimeout(resolve, 100));
  }

  async function visit(path: string): Promise<number> {
    const start = performance.now();
    const { status, text } = await get(path);
    if (!text.includes("customer-")) throw new Error(`${path} gave ${status}, and no request.`);
    return performance.now() - start;
  }
  table(
    "The inbox, with 10,000 requests waiting and an HMAC key",
    "Page",
    "First visit, ms",
    "After another process has decided one and opened one, ms",
    "First ÷ later",
  );
  for (const [name, path] of Object.entries(PAGES)) {
    const [first, later] = [await visit(path), [] as number[]];
    while (later.length < 9) {
      await shop.gov.approvals.decide(refs.shift()!, { by: boss, approve: false });
      await ask();
      later.push(await visit(path));
    }
    row(name, first, median(later), first / median(later));
    target(`Inbox: ${name.toLowerCase()}, ms`, median(later), 200, "at most");
  }
}
