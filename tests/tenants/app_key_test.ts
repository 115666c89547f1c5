import { assertEquals } from "@std/assert";
import { gunzipSync } from "node:zlib";
import { govern, type GovernOptions } from "../../mod.ts";
import {
  capturedErrors,
  dump,
  order,
  range,
  refundTool,
  refused,
  tempDir,
} from "../support/basics.ts";
import { inRepo } from "../support/process.ts";
import { shell } from "../support/shell.ts";
import { CHAT, dashboardOf, OPS, outcome, pat, PER_TENANT } from "./support.ts";

const WITHOUT_THE_KEY = [{}, { hmacKey: "wrong" }];

function replica(kv: GovernOptions["kv"], options: GovernOptions = {}) {
  const gov = govern({ kv, ...PER_TENANT, containment: "observe", ...options });
  const { call } = refundTool(gov);
  return {
    gov,
    serve: (tenantId: string) => outcome(call(order, pat(tenantId))),
    /** The chains that verify, and those that do not. */
    async verify() {
      const found = { valid: [] as unknown[], broken: [] as unknown[] };
      for await (const log of gov.chains()) {
        if ((await log.status()).count) {
          found[(await log.verify()).valid ? "valid" : "broken"].push(log.chain);
        }
      }
      return found;
    },
    [Symbol.asyncDispose]: () => gov.close(),
  };
}

/** A keyed app whose default chain is empty. */
async function keyedApp(): Promise<Deno.Kv> {
  const kv = await Deno.openKv(":memory:");
  await using first = replica(kv, { hmacKey: "right" });
  await first.serve("acme");
  return kv;
}

Deno.test("a replica without the app's HMAC key cannot serve a new tenant, and writes nothing", async () => {
  using _ = capturedErrors();
  using kv = await keyedApp();
  const before = await dump(kv);
  for (const key of WITHOUT_THE_KEY) {
    await using stray = replica(kv, key);
    assertEquals(await stray.serve("globex"), "config_error");
    await refused(stray.gov.bind(CHAT, pat("globex")), "config_error");
    await refused(stray.gov.disable({ tool: "refund" }, { by: OPS }), "config_error");
    await refused(
      stray.gov.run(pat("globex"), () => stray.gov.vouch(CHAT, "Words")),
      "config_error",
    );
  }
  assertEquals(await dump(kv), before);
  await using right = replica(kv, { hmacKey: "right" });
  assertEquals(await right.serve("globex"), "ran");
  assertEquals(await right.verify(), { valid: ["acme", "globex"], broken: [] });
});

Deno.test("a dashboard without the app's HMAC key is read-only while the default chain is empty", async () => {
  using kv = await keyedApp();
  const before = await dump(kv);
  for (const key of WITHOUT_THE_KEY) {
    await using dashboard = dashboardOf({ kv, ...key });
    for (const browser of [dashboard.operator, dashboard.of("acme"), dashboard.of("globex")]) {
      for (const path of ["/tools/disable", "/reveal", "/export/log"]) {
        assertEquals((await browser.post(path, { tool: "refund" })).status, 403, path);
      }
      for (const path of ["/", "/tools", "/approvals", "/export"]) {
        const { status, text } = await browser.get(path);
        assertEquals({ path, status, hasForm: text.includes("Switch off") }, {
          path,
          status: 200,
          hasForm: false,
        });
      }
    }
  }
  assertEquals(await dump(kv), before);
  await using keyed = dashboardOf({ kv, hmacKey: "right" });
  assertEquals((await keyed.operator.post("/tools/disable", { tool: "refund" })).status, 303);
});

Deno.test("an HMAC key rotates with no downtime, in old chains and in new ones", async () => {
  using _ = capturedErrors();
  using kv = await Deno.openKv(":memory:");
  await using old = replica(kv, { hmacKey: "old" });
  await using stepOne = replica(kv, { hmacKey: ["old", "new"] });
  await using stepTwo = replica(kv, { hmacKey: ["new", "old"] });
  const turns = [
    [old, "a"],
    [stepOne, "a"],
    [stepOne, "b"],
    [old, "b"],
    [old, "c"],
    [stepTwo, "a"],
    [stepTwo, "d"],
    [stepOne, "d"],
    [stepOne, "a"],
    [stepOne, "e"],
    [stepTwo, "e"],
    [stepTwo, "b"],
  ] as const;
  for (const [i, [one, tenantId]] of turns.entries()) {
    assertEquals(await one.serve(tenantId), "ran", `Turn ${i}`);
  }
  assertEquals(await old.serve("f"), "config_error");
  await stepOne.gov.disable({ tool: "other" }, { by: OPS });
  assertEquals(await stepTwo.verify(), { valid: ["default", "a", "b", "c", "d", "e"], broken: [] });
});

Deno.test("adopt-key covers an app whose default chain is empty, and the chains that it has yet to start", async () => {
  using _ = capturedErrors();
  using sh = shell();
  const kv = `${sh.path}/a.db`;
  await using unkeyed = replica(kv);
  await unkeyed.serve("acme");
  {
    await using early = replica(kv, { hmacKey: "new" });
    assertEquals(await early.serve("globex"), "config_error");
  }
  await sh.damper(0, "adopt-key", { DAMPER_KV: kv, DAMPER_HMAC_KEY: "new" });
  assertEquals(await unkeyed.serve("globex"), "config_error");
  await using keyed = replica(kv, { hmacKey: "new" });
  for (const tenantId of ["acme", "globex"]) assertEquals(await keyed.serve(tenantId), "ran");
  assertEquals(await keyed.verify(), { valid: ["default", "acme", "globex"], broken: [] });
});

Deno.test("of two replicas with different HMAC keys that race to start an app, one wins all of it", async () => {
  using _ = capturedErrors();
  for (const round of range(8)) {
    using kv = await Deno.openKv(":memory:");
    await using keyed = replica(kv, { hmacKey: "right" });
    await using other = replica(kv, WITHOUT_THE_KEY[round % 2]);
    const racers = round < 4 ? [keyed, other] : [other, keyed];
    const outcomes = await Promise.all(racers.map((one, i) => one.serve(`tenant-${i}`)));
    assertEquals(outcomes.toSorted(), ["config_error", "ran"]);
    const winner = racers[outcomes.indexOf("ran")];
    for (const i of range(2)) assertEquals(await winner.serve(`tenant-${i}`), "ran");
    assertEquals(await winner.verify(), { valid: ["tenant-0", "tenant-1"], broken: [] });
  }
});

Deno.test("a keyed database of format 2 refuses a new tenant without its key, before and after its upgrade", async () => {
  using _ = capturedErrors();
  using dir = tempDir();
  const kv = `${dir.path}/a.db`;
  Deno.writeFileSync(
    kv,
    gunzipSync(Deno.readFileSync(inRepo("tests/fixtures/format_2_keyed.db.gz"))),
  );
  await using right = replica(kv, { hmacKey: "fixture-key" });
  for (const step of [() => right.gov.claims.list(), () => right.serve("initech")]) {
    for (const key of WITHOUT_THE_KEY) {
      await using stray = replica(kv, key);
      assertEquals(await stray.serve("initech"), "config_error");
    }
    await step();
  }
  assertEquals(await right.verify(), { valid: ["default", "globex", "initech"], broken: [] });
});
