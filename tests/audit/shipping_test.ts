import { assert, assertEquals, assertRejects, assertStringIncludes } from "@std/assert";
import { recoverChain } from "../../lib/admin.ts";
import { type AuditLog, KvAuditLog, shipLog, type Shipped } from "../../lib/audit.ts";
import { govern, GovernanceConfigError, type Governor } from "../../mod.ts";
import { eventually, fail, input, range, sleep, tempDir, user } from "../support/basics.ts";
import { tamper } from "../support/dashboard.ts";
import { countedRoundTrips } from "../support/round_trips.ts";

const by = user("ops", { roles: ["admin"], tenantId: "*" });
const byTenant = { chain: (ctx: { tenantId: string }) => ctx.tenantId };

const label = ({ chain, entry, notice }: Shipped) =>
  entry ? `${chain} ${entry.seq}` : `${chain} ${notice.kind} at ${notice.seq}`;

async function ship(log: AuditLog, cursor: string): Promise<Shipped[]> {
  const all: Shipped[] = [];
  await shipLog(log, { cursor, write: (records) => all.push(...records) });
  return all;
}

async function add(gov: Governor, tenantId: string, count = 1, more = {}) {
  for (const _ of range(count)) await gov.chain(tenantId).append(input({ tenantId, ...more }));
}

async function setUp(options = {}) {
  const dir = tempDir();
  const [path, cursor] = [`${dir.path}/a.db`, `${dir.path}/cursor`];
  const gov = govern({ kv: path, ...byTenant, ...options });
  const kv = await Deno.openKv(path);
  const log = new KvAuditLog({ kv });
  return {
    dir: dir.path,
    path,
    cursor,
    gov,
    kv,
    log,
    next: async () => (await ship(log, cursor)).map(label),
    async [Symbol.asyncDispose]() {
      await Promise.all([gov.close(), log.close()]);
      kv.close();
      dir[Symbol.dispose]();
    },
  };
}

Deno.test("every chain is shipped once and in order, with new chains, and without the HMAC key", async () => {
  await using db = await setUp({ hmacKey: "a key that the shipper does not have" });
  await add(db.gov, "acme", 2);
  await add(db.gov, "__proto__");
  assertEquals(await db.next(), ["__proto__ 0", "acme 0", "acme 1"]);
  assertEquals(await db.next(), []);

  // Large enough to be stored in chunks, and to need several turns.
  await add(db.gov, "acme", 4, { result: "x".repeat(900_000) });
  await add(db.gov, "globex");
  const records = await ship(db.log, db.cursor);
  assertEquals(records.map(label), ["acme 2", "acme 3", "acme 4", "globex 0", "acme 5"]);
  assertEquals(records.at(-1)!.entry, (await db.gov.chain("acme").entries()).at(-1));
});

Deno.test("the cursor does not pass records whose write failed", async () => {
  await using db = await setUp();
  await add(db.gov, "acme", 2);
  const write = () => sleep(1).then(() => fail("the SIEM is down"));
  await assertRejects(() => shipLog(db.log, { cursor: db.cursor, write }), Error, "SIEM is down");
  assertEquals(await db.next(), ["acme 0", "acme 1"]);
});

Deno.test("a prune is reported only if it dropped entries that were not shipped", async () => {
  await using db = await setUp();
  const prune = () => db.gov.prune({ before: new Date(Date.now() + 1000), chain: "acme" }, { by });
  await add(db.gov, "acme", 2);
  await db.next();
  await prune();
  assertEquals(await db.next(), ["acme 2", "default 0"]);
  await add(db.gov, "acme", 3);
  await prune();
  const records = await ship(db.log, db.cursor);
  assertEquals(records.map(label), ["acme pruned at 3", "acme 6", "default 1"]);
  assertEquals(records[0].notice?.count, 3);
  assertEquals(await db.next(), []);
});

Deno.test("an erasure ships its record and no erased body, and is no rewrite", async () => {
  await using db = await setUp();
  await add(db.gov, "acme");
  await db.next();
  await add(db.gov, "acme");
  await db.gov.erase({ actorId: "alice", tenantId: "acme" }, { by });
  const records = (await ship(db.log, db.cursor)).filter(({ chain }) => chain === "acme");
  assertEquals(records.map(label), ["acme 1", "acme 2"]);
  assertEquals(records[1].entry?.erases, [[0, 1]]);
  assert(!JSON.stringify(records).includes("alice"));
});

for (const added of [0, 2, 3]) {
  Deno.test(`a chain that was rolled back is reported and shipped again (${added} new entries)`, async () => {
    await using db = await setUp();
    await add(db.gov, "acme");
    const head = await db.kv.get(["damper", "acme", "head"]);
    await add(db.gov, "acme", 2);
    await db.next();
    for (const seq of [1, 2]) await db.kv.delete(["damper", "acme", "entry", seq]);
    await db.kv.set(head.key, head.value);
    await using restarted = govern({ kv: db.kv, ...byTenant });
    await add(restarted, "acme", added);
    assertEquals(await db.next(), [
      "acme rewritten at 2",
      ...range(1 + added).map((n) => `acme ${n}`),
    ]);
    assertEquals(await db.next(), []);
  });
}

Deno.test("a deleted chain, a gap and a damaged entry are reported, and hold up nothing else", async () => {
  await using db = await setUp();
  await add(db.gov, "acme");
  await add(db.gov, "globex");
  await db.next();
  await add(db.gov, "globex", 5);
  for await (const { key } of db.kv.list({ prefix: ["damper", "acme"] })) await db.kv.delete(key);
  await db.kv.delete(["damper", "globex", "entry", 1]);
  await tamper(db.kv, 3, "{", "[", "globex");
  await tamper(db.kv, 5, '"prevHash":"', '"prevHash":"0', "globex");
  assertEquals(await db.next(), [
    "acme rewritten at 0",
    "globex missing at 1",
    "globex 2",
    "globex broken at 3",
    "globex 4",
    "globex broken at 5",
    "globex 5",
  ]);
  assertEquals(await db.next(), []);
});

Deno.test("an archived chain is reported once, and its successor is shipped", async () => {
  await using db = await setUp();
  await add(db.gov, "acme", 2);
  await db.next();
  await add(db.gov, "acme");
  await recoverChain(db.gov, { from: "acme", to: "acme-2", by: "ops" });
  await recoverChain(db.gov, { from: "acme", to: "acme-2", by: "ops", archive: `${db.dir}/old` });
  assertEquals(await db.next(), ["acme archived at 2", "acme-2 0", "acme-2 1"]);
  assertEquals(await db.next(), []);
});

Deno.test("another database's cursor, or a file that is no cursor, is refused and left as it is", async () => {
  await using db = await setUp();
  await using other = await setUp();
  await add(db.gov, "acme", 2);
  await db.next();
  const saved = Deno.readTextFileSync(db.cursor);
  for (const _ of range(4)) {
    await assertRejects(
      () => ship(other.log, db.cursor),
      GovernanceConfigError,
      "another database",
    );
    await add(other.gov, "acme");
  }
  assertEquals(Deno.readTextFileSync(db.cursor), saved);
  Deno.writeTextFileSync(db.cursor, saved.slice(0, 40));
  await assertRejects(db.next, GovernanceConfigError, "not a cursor file");
  assertEquals(Deno.readTextFileSync(db.cursor), saved.slice(0, 40));
});

Deno.test("following idle chains costs one read a poll, finds a new chain, and keeps a second shipper out", async () => {
  await using db = await setUp();
  await Promise.all(range(500).map((n) => add(db.gov, `tenant-${n}`)));
  const { kv, count } = countedRoundTrips(db.path);
  await using log = new KvAuditLog({ kv });
  const [stop, seen] = [new AbortController(), [] as string[]];
  const write = (records: Shipped[]) => seen.push(...records.map(label));
  const following = shipLog(log, { cursor: db.cursor, write, follow: true, signal: stop.signal });
  try {
    await eventually(() => seen.length === 500);
    assertStringIncludes((await assertRejects(db.next, Error)).message, "Another shipper");
    const idle = await count(() => sleep(600));
    assert(idle <= 3, `${idle} requests`);
    const busy = await count(async () => {
      await Promise.all([add(db.gov, "tenant-7"), add(db.gov, "new")]);
      await eventually(() => seen.length === 502);
    });
    assert(busy < 150, `${busy} requests`);
  } finally {
    stop.abort();
  }
  assertEquals(await following, { entries: 502, notices: 0 });
  assertEquals(seen.slice(500).sort(), ["new 0", "tenant-7 1"]);
});
