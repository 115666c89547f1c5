import { assert, assertEquals, assertStringIncludes } from "@std/assert";
import { spawn as spawnWith } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { govern } from "../../mod.ts";
import { eventually, input, range, user } from "../support/basics.ts";
import { inRepo, RESOLUTION, spawn } from "../support/process.ts";
import { CLI, flags, shell } from "../support/shell.ts";

const SHIP = "tail --all --json --cursor cursor --kv a.db";
const TENANTS = ["acme", "globex", "initech"];
const EACH = 300;
const ALL = TENANTS.flatMap((chain) => range(EACH).map((seq) => `${chain} ${seq}`));

/** A database whose entries are far more than a pipe holds. */
async function withBacklog() {
  const sh = shell();
  const gov = govern({ kv: `${sh.path}/a.db`, chain: (ctx) => ctx.tenantId });
  const add = (tenantId: string) =>
    gov.chain(tenantId).append(input({ tenantId, result: "x".repeat(1000) }));
  await Promise.all(TENANTS.flatMap((tenantId) => range(EACH).map(() => add(tenantId))));
  return { ...sh, gov, add, [Symbol.asyncDispose]: () => gov.close().then(sh[Symbol.dispose]) };
}

function labels(text: string): string[] {
  return text.split("\n").filter(Boolean).map((line) => JSON.parse(line))
    .map(({ chain, entry, notice }) => `${chain} ${entry?.seq ?? notice.kind}`);
}

for (const ending of ["kill -9", "a closed pipe"]) {
  Deno.test(`no entry is lost or glued to a torn line after ${ending}`, async () => {
    await using sh = await withBacklog();
    const child = spawn(CLI, SHIP.split(" "), { cwd: sh.path, flags });
    const reader = child.stdout.getReader();
    await reader.read();
    if (ending === "kill -9") child.kill("SIGKILL");
    await Promise.all([reader.cancel(), new Response(child.stderr).text()]);
    assertEquals((await child.status).code, ending === "kill -9" ? 137 : 2);

    const again = await sh.damper(0, SHIP);
    assert(again.startsWith("\n"));
    assertEquals(labels(again), ALL);
    assertEquals(await sh.damper(0, SHIP), "");
  });
}

Deno.test("a follower appends to a file, keeps others off its cursor, and goes on after kill -9", async () => {
  await using sh = await withBacklog();
  const out = openSync(`${sh.path}/out`, "a");
  const args = ["run", ...RESOLUTION, ...flags, inRepo(CLI), ...SHIP.split(" "), "--follow"];
  const child = spawnWith(Deno.execPath(), args, {
    cwd: sh.path,
    stdio: ["ignore", out, "ignore"],
  });
  const ended = once(child, "exit");
  try {
    await eventually(() => sh.read("out"));
    await sh.add("new");
    await eventually(() => sh.read("cursor").includes('"new"'));
    assertStringIncludes(await sh.damper(2, SHIP), "Another shipper");
  } finally {
    child.kill("SIGKILL");
    await ended;
    closeSync(out);
  }
  assertEquals(labels(sh.read("out")), [...ALL, "new 0"]);

  await sh.add("new");
  const by = user("ops", { roles: ["admin"], tenantId: "*" });
  await sh.gov.prune({ before: new Date(Date.now() + 1000), chain: "new" }, { by });
  const printed = await sh.damper(1, SHIP);
  assertStringIncludes(printed, '{"chain":"new","notice":{"kind":"pruned","seq":1,"count":1,');
  assertStringIncludes(
    printed,
    "\nnew: The entries from seq 1 to 1 were pruned before they were shipped.",
  );
});

Deno.test("shipping refuses flags that it would ignore", async () => {
  using sh = shell();
  assertStringIncludes(await sh.damper(2, "tail --all"), "--cursor");
  assertStringIncludes(await sh.damper(2, `${SHIP} --chain acme`), "without --chain");
});
