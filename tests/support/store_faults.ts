// One suite of faults, for every store.
import { assert, assertEquals } from "@std/assert";
import { govern, type Governor, type KvSource } from "../../mod.ts";
import {
  alice,
  eventually,
  keyed,
  range,
  refundTool,
  refused,
  seeded,
  tempDir,
  trail,
  user,
} from "./basics.ts";
import { program, run } from "./process.ts";

/** A new database. */
export interface FaultyStore extends AsyncDisposable {
  /** Options by which any process opens it. */
  options: { kv: string; audit?: string };
  /** The same database, with the faults below. */
  kv: KvSource;
  faults: {
    isDown: boolean;
    /** Says whether a commit fails, before it is stored or after. */
    onCommit(): "before" | "after" | undefined;
  };
}

export const linesOf = (path: string) => Deno.readTextFileSync(path).split("\n").filter(Boolean);

/** The number of entries in all chains, each of which must verify. */
export async function countVerified(gov: Governor): Promise<number> {
  let count = 0;
  for await (const log of gov.chains()) {
    assertEquals(await log.verify(), { valid: true });
    count += (await log.status()).count;
  }
  return count;
}

/** The faults of processes: races, and `kill -9`. */
export function testProcessFaults(
  name: string,
  open: () => Promise<Omit<FaultyStore, "kv" | "faults">>,
  tenants = 0,
): void {
  Deno.test(`${name}: 4 processes racing 200 times over 20 keys cause 20 effects`, async () => {
    using dir = tempDir();
    await using store = await open();
    const { options } = store;
    const effects = `${dir.path}/effects`;
    const settings = { options, effects, calls: 200, keys: 20, callers: 25, tenants };
    for (const endings of await Promise.all(range(4).map(() => program("calls", settings)))) {
      assertEquals(
        (endings.ok ?? 0) + (endings.idempotency_conflict ?? 0),
        200,
        JSON.stringify(endings),
      );
    }
    assertEquals(linesOf(effects).sort(), range(20).map(String).sort());
    await using gov = govern(options);
    assertEquals(await countVerified(gov), 800 + 20);
  });

  Deno.test(`${name}: kill -9 at any step causes no second effect, and none without an intent`, async () => {
    const seen = new Set();
    for (const killAt of range(8)) {
      using dir = tempDir();
      await using store = await open();
      const settings = { options: store.options, effects: `${dir.path}/effects`, tenants };
      Deno.writeTextFileSync(settings.effects, "");
      const killed = await run("tests/support/programs/calls.ts", [
        JSON.stringify({ ...settings, killAt: killAt + 1 }),
      ]);
      if (killed.signal !== "SIGKILL") break;
      const before = linesOf(settings.effects).length;
      const [ending] = Object.keys(await program("calls", settings));
      await using gov = govern(settings.options);
      const entries = await (tenants ? gov.chain("t0") : gov.audit).entries();
      const after = linesOf(settings.effects).length;
      assert(
        after <= 1 && after <= entries.filter(({ outcome }) => outcome === "executing").length,
      );
      assertEquals(await countVerified(gov), entries.length);
      seen.add(`${before} ${ending.split(":")[0]} ${after}`);
    }
    assertEquals([...seen], [
      "0 ok 1",
      "0 idempotency_conflict 0",
      "1 idempotency_conflict 1",
      "1 ok 1",
    ]);
  });
}

/** Every fault: of processes, of answers, and of the store itself. */
export function testStoreFaults(name: string, open: () => Promise<FaultyStore>): void {
  testProcessFaults(name, open, 5);

  for (const when of ["before", "after"] as const) {
    Deno.test(`${name}: a commit that fails ${when} it is stored happens once`, async () => {
      await using store = await open();
      let commits = 0;
      store.faults.onCommit = () => commits++ % 2 ? undefined : when;
      await using gov = govern({ kv: store.kv });
      const { call, effects } = refundTool(gov, { ...keyed, limits: [{ max: 1, windowMs: 1e6 }] });
      assertEquals([await call(), await call()], range(2).map(() => ({ refunded: 500 })));
      assertEquals(await trail(gov), ["allow/executing", "allow/success", "allow/replayed"]);
      assertEquals([effects.length, await countVerified(gov)], [1, 3]);
    });
  }

  Deno.test(`${name}: two writers that lose answers keep keys and budgets exactly`, async () => {
    await using store = await open();
    const random = seeded(7);
    let faults = 0;
    store.faults.onCommit = () => random() < 0.15 ? faults++ % 2 ? "before" : "after" : undefined;
    const options = { kv: store.kv, deadlineMs: 60_000 };
    await using one = govern({ ...options, chain: (ctx) => ctx.actor.id });
    await using two = govern({ ...options, chain: (ctx) => ctx.actor.id });
    const limits = [{ max: 90, windowMs: 1e6, key: () => "all" }];
    const tools = [one, two].map((gov) => refundTool(gov, { ...keyed, limits }));
    const endings: string[] = [];
    await Promise.all(
      range(12).map(async (caller) => {
        for (const n of range(10)) {
          const call = tools[caller % 2].call(
            { id: `${caller}-${n}`, cents: 1 },
            user(`u${n % 3}`),
          );
          endings.push(await call.then(() => "ran", ({ code }) => code));
        }
      }),
    );
    store.faults.onCommit = () => undefined;
    assertEquals(endings.sort(), range(120).map((n) => n < 30 ? "limit_exceeded" : "ran"));
    assertEquals(tools.flatMap(({ effects }) => effects).length, 90);
    assertEquals([await countVerified(one), faults > 1], [210, true]);
  });

  Deno.test(`${name}: in an outage no handler runs, and an outcome waits for its end`, async () => {
    await using store = await open();
    await using gov = govern({ kv: store.kv, deadlineMs: 1200 });
    const write = refundTool(gov, { ...keyed, execute: () => store.faults.isDown = true });
    const read = refundTool(gov, { name: "read", sideEffect: false });
    assert((await refused(write.call(), "audit_unavailable")).executed);
    const [error] = await Promise.all([
      refused(write.call({ id: "o-2", cents: 1 }), "audit_unavailable"),
      refused(read.call(), "audit_unavailable"),
      refused(gov.bind({ agent: "A", id: "c" }, alice), "audit_unavailable"),
    ]);
    assertEquals([error.executed, write.effects.length, read.effects.length], [false, 1, 0]);
    store.faults.isDown = false;
    await eventually(async () => (await trail(gov)).includes("allow/success"));
    assertEquals([await write.call(), write.effects.length], [true, 1]);
    assertEquals(await gov.audit.verify(), { valid: true });
  });
}
