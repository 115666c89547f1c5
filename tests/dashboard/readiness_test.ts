import { assert, assertEquals } from "@std/assert";
import { createDashboard } from "../../dashboard/mod.ts";
import { capturedErrors, eventually, fail, overriding, range } from "../support/basics.ts";
import { browserOf, TOKEN } from "../support/dashboard.ts";

Deno.test("/readyz needs no login, reveals nothing, and cannot flood the store", async () => {
  using real = await Deno.openKv(":memory:");
  using errors = capturedErrors();
  let [reads, isDown] = [0, false];
  const list: Deno.Kv["list"] = (...args) => {
    reads++;
    return isDown ? fail("db.internal is down") : real.list(...args);
  };
  await using app = createDashboard({ kv: overriding(real, { list }), token: TOKEN });
  async function probe() {
    const { status, text } = await browserOf(app).get("/readyz");
    return { status, text };
  }
  const start = performance.now();
  await Promise.all(range(200).map(probe));
  assertEquals(await probe(), { status: 200, text: "ok" });
  isDown = true;
  await eventually(async () => (await probe()).status === 503);
  assertEquals(await probe(), { status: 503, text: "unavailable" });
  isDown = false;
  await eventually(async () => (await probe()).status === 200);
  assert(reads <= 1 + (performance.now() - start) / 1000, `${reads} reads`);
  assertEquals(errors.lines, ["Damper: the readiness check failed: db.internal is down"]);
});
