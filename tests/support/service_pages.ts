// The dashboard's pages for a service with a chain for each tenant, on any kind of database.
import { assert, assertEquals, assertMatch, assertStringIncludes } from "@std/assert";
import { createDashboard, type DashboardOptions } from "../../dashboard/mod.ts";
import { openStore } from "../../lib/store/open.ts";
import { govern } from "../../mod.ts";
import type { Hono } from "../npm/hono.ts";
import {
  alice,
  boss,
  eventually,
  fail,
  fakeClock,
  keyed,
  order,
  range,
  refundTool,
  refused,
  user,
} from "./basics.ts";
import { browserOf, rowsOf, TOKEN, totalOf, words } from "./dashboard.ts";

/** Makes an empty database, which is removed with `stack`, and gives its path or URL. */
export type NewDatabase = (
  stack: { defer(cleanUp: () => unknown): void },
) => string | Promise<string>;

/** An app with a chain for each tenant, and the way to start dashboards on its database. */
export async function openService(newDatabase: NewDatabase) {
  const cleanUps: (() => unknown)[] = [];
  const kv = await newDatabase({ defer: (one) => cleanUps.push(one) });
  const time = fakeClock(Date.now() - 3_600_000);
  const hmacKey = "a key";
  const gov = govern({ kv, hmacKey, clock: time.clock, chain: (ctx) => ctx.tenantId });
  cleanUps.push(() => gov.close());
  function dashboard(options: DashboardOptions = {}) {
    const authenticate = (request: Request) => {
      const tenantId = request.headers.get("x-login");
      return tenantId ? { id: "staff", roles: ["viewer"], tenantId } : undefined;
    };
    const app = createDashboard<Hono>({ kv, hmacKey, token: TOKEN, authenticate, ...options });
    cleanUps.push(() => app.close());
    return { ...browserOf(app, "token"), as: (tenantId: string) => browserOf(app, tenantId) };
  }
  /** Rewrites or deletes some of a chain's values, as someone with the database could. */
  async function change(chain: string, edit: (text: string, key: unknown[]) => string | undefined) {
    const store = await openStore(kv);
    const items = await store.list(
      { start: ["damper", chain], end: ["damper", `${chain}\0`] },
      400,
    );
    const writes = items.map(({ key, value }) => {
      const text = edit(new TextDecoder().decode(value), [...key]);
      return { key, value: text === undefined ? undefined : new TextEncoder().encode(text) };
    });
    await store.commit({ checks: [], writes });
    await store.close();
  }
  return {
    kv,
    gov,
    time,
    dashboard,
    change,
    async [Symbol.asyncDispose]() {
      for (const cleanUp of cleanUps.reverse()) await cleanUp();
    },
  };
}

/** Follows every count that links to a list of calls, and gives the counts by their links. */
export async function followCounts(viewer: ReturnType<typeof browserOf>) {
  const counts: Record<string, number> = {};
  for (const path of ["/", "/tools", "/chains"]) {
    const { text } = await viewer.get(path);
    const links =
      /href="([^"]*\/calls(?:\?[^"]*)?)">(?:([\d,]+)<|\s*<span class="key">.*?"figure">([\d,]+))/g;
    for (const [, link, bare, figure] of text.matchAll(links)) {
      const href = link.replaceAll("&amp;", "&");
      counts[href] = Number((bare ?? figure).replaceAll(",", ""));
      const list = (await viewer.get(href)).text;
      assertEquals(
        { href, total: totalOf(list), rows: rowsOf(list).length },
        { href, total: counts[href], rows: Math.min(50, counts[href]) },
      );
    }
  }
  return counts;
}

export function testServicePages(name: string, newDatabase: NewDatabase): void {
  Deno.test(`${name}: the overview, the lists, reports and the API cover every chain`, async () => {
    await using s = await openService(newDatabase);
    const { call } = refundTool(s.gov, {
      execute: (a: typeof order) => a.cents === 13 ? fail() : 1,
    });
    for (const n of range(60)) {
      s.time.now += n % 3 ? 1000 : 0;
      const as = user(`u${n}`, { tenantId: `t${n % 12}` });
      await call({ id: `o-${n}`, cents: n % 13 ? 1 : 13 }, as).catch(() => {});
    }
    const operator = s.dashboard();
    assertStringIncludes((await operator.get("/")).text, "All 13 chains are verified");
    const failed = "?tool=refund&result=failed";
    assertEquals(rowsOf((await operator.get(`/calls${failed}`)).text).length, 5);
    assertEquals((await operator.get(`/export${failed}`)).text.trim().split("\n").length, 5);
    assertEquals(totalOf((await operator.get(`/calls${failed}&chain=t1`)).text), 1);
    assertMatch(rowsOf((await operator.get("/calls?q=o-14")).text).join(), /^\d+ .* u14 t2 /);
    assertEquals((await followCounts(operator))["/calls?tool=refund"], 60);
    assertEquals((await followCounts(operator.as("t1")))["/calls?tool=refund"], 5);
    assertEquals((await operator.as("t1").get("/calls?chain=t2")).status, 404);

    const seen: { chain: string; seq: number; ts: string }[] = [];
    for (let before: string | null = ""; before !== null;) {
      const page = await operator.json(`/api/entries?limit=17&before=${before}`);
      seen.push(...page.entries);
      before = page.next;
    }
    assertEquals(new Set(seen.map(({ chain, seq }) => `${chain} ${seq}`)).size, 120);
    assertEquals(seen.map(({ ts }) => ts), seen.map(({ ts }) => ts).sort().reverse());
    assertEquals([seen.length, (await operator.json("/api/status")).count], [120, 120]);
  });

  Deno.test(`${name}: a chain that is rolled back or wiped is broken on every page`, async () => {
    await using s = await openService(newDatabase);
    const { call } = refundTool(s.gov);
    const callAs = (tenantId: string) => call(order, user("u", { tenantId }));
    for (const tenantId of ["back", "wiped", "whole"]) await callAs(tenantId);
    const earlier = new Map<string, string>();
    await s.change("back", (text, key) => (earlier.set(`${key}`, text), text));
    await callAs("back");
    const operator = s.dashboard();
    assertEquals((await operator.json("/api/status")).valid, true);

    await s.change("back", (_, key) => earlier.get(`${key}`));
    await s.change("wiped", () => undefined);
    assertStringIncludes((await operator.get("/")).text, "2 of 4 chains are broken");
    for (
      const [viewer, chain] of [[operator, "back"], [operator, "wiped"], [
        s.dashboard(),
        "wiped",
      ]] as const
    ) {
      assertStringIncludes((await viewer.get(`/chains/${chain}`)).text, "The chain is broken at");
      assertEquals((await viewer.as(chain).json("/api/status")).valid, false);
      assertMatch(words((await viewer.get("/chains")).text), new RegExp(`${chain} Broken`));
    }
    assertEquals((await operator.as("whole").json("/api/status")).valid, true);
  });

  Deno.test(`${name}: a call is found by any of its entries, and listed where it ran`, async () => {
    await using s = await openService(newDatabase);
    const gated = refundTool(s.gov, { ...keyed, approval: () => "It is large." });
    const { ref } = await refused(gated.call(), "approval_pending");
    s.time.now += 60_000;
    await refundTool(s.gov, { name: "lookup" }).call();
    s.time.now += 180_000;
    await s.gov.approvals.decide(ref, { by: boss, approve: true });
    await gated.call(order, { ...alice, requestId: "the-run" });
    await Promise.all(range(45).map(() => gated.call()));

    const operator = s.dashboard();
    const list = async (query: string) => rowsOf((await operator.get(`/calls?${query}`)).text);
    const run = (await s.gov.chain("acme").entries()).findLast((e) =>
      e.outcome === "success" && e.tool === "refund"
    )!;
    for (const query of ["requestId=the-run", "q=the-run", "actor=boss", `call=${run.callId}`]) {
      assertMatch((await list(query)).at(-1)!, /^0 .*Allowed after waiting 4 minutes for approval/);
    }
    assertMatch((await list("")).slice(-2).join(), /refund Allowed.*lookup Allowed/);
    assertMatch(
      words((await operator.get("/chains/acme/calls/0")).text),
      /Approval requested.*Approved by boss.*Intent recorded.*Completed.*Replayed.*24 earlier replays/,
    );

    await s.change("acme", (text, key) => key[3] === run.seq ? text.replace("alice", "eve") : text);
    assertMatch((await list("requestId=the-run"))[0], /refund Fails its check/);
    const page = words((await operator.get("/chains/acme/calls/0")).text);
    assert(page.includes("refund Fails its check") && !page.includes("Allowed"), page);
  });

  Deno.test(`${name}: counts are of calls, and after an erasure are those of a new dashboard`, async () => {
    await using s = await openService(newDatabase);
    const { call } = refundTool(s.gov, { observe: { approval: true } });
    for (const id of ["ann", "ann", "ann", "bob", "bob"]) await call(order, user(id));
    const operator = s.dashboard();
    const wouldAsk = "/calls?tool=refund&observed=ask";
    assertEquals((await followCounts(operator))[wouldAsk], 5);
    await s.gov.erase({ actorId: "ann", tenantId: "acme" }, {
      by: user("root", { roles: ["admin"] }),
    });
    await eventually(async () => (await operator.json("/api/status")).valid);
    const counts = await followCounts(operator);
    assertEquals(counts[wouldAsk], 2);
    assertEquals(counts, await followCounts(s.dashboard()));
    assertEquals(totalOf((await operator.get("/calls?q=ann")).text), 0);
  });
}
