import { assertEquals, assertRejects } from "@std/assert";
import { govern } from "../../mod.ts";
import { input, range, sleep, tempDir } from "../support/basics.ts";
import { wrapped } from "../support/stores.ts";

const TENANTS = range(40).map((n) => `tenant-${n}`);

/** A replica, whose `round` writes to each tenant's chain and says what that asked of the store. */
function replica(path: string) {
  let counts = { endsRead: 0, commitsLost: 0 };
  const kv = wrapped(path, (real) => ({
    list(range, limit, reverse) {
      if (reverse && TENANTS.includes(`${range.start[1]}`)) counts.endsRead++;
      return real.list(range, limit, reverse);
    },
    async commit(commit) {
      const version = await real.commit(commit);
      if (!version) counts.commitsLost++;
      return version;
    },
  }));
  const gov = govern({ kv, chain: (ctx) => ctx.tenantId });
  const add = (tenantId: string) => gov.chain(tenantId).append(input({ tenantId }));
  async function round() {
    await sleep(30);
    counts = { endsRead: 0, commitsLost: 0 };
    await Promise.all(TENANTS.map(add));
    return counts;
  }
  return { gov, add, round, [Symbol.asyncDispose]: gov.close };
}

Deno.test("a replica reads its chains' ends before a commit only while others write to them", async () => {
  using dir = tempDir();
  await using one = replica(`${dir.path}/a.db`);
  await using other = replica(`${dir.path}/a.db`);
  await one.round();
  assertEquals(await one.round(), { endsRead: 0, commitsLost: 0 });

  for (const each of [other, one, other]) await each.round();
  assertEquals(await one.round(), { endsRead: TENANTS.length, commitsLost: 0 });

  for (const _ of range(4)) await one.round();
  assertEquals(await one.round(), { endsRead: 0, commitsLost: 0 });
  for await (const log of one.gov.chains()) assertEquals(await log.verify(), { valid: true });
});

Deno.test("a replica that reads ahead still refuses a cut tail, and only on that chain", async () => {
  using dir = tempDir();
  await using one = replica(`${dir.path}/a.db`);
  await using other = replica(`${dir.path}/a.db`);
  for (const each of [one, other, one, other]) await each.round();
  using kv = await Deno.openKv(`${dir.path}/a.db`);
  await kv.delete(["damper", TENANTS[0], "entry", 3]);
  const [, entry] = await Promise.all([
    assertRejects(() => one.add(TENANTS[0]), Error, "seq 3 is missing"),
    one.add(TENANTS[1]),
  ]);
  assertEquals(entry.seq, 4);
});
