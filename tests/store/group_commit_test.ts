import { assert, assertEquals } from "@std/assert";
import { KvAuditLog } from "../../lib/audit.ts";
import { Keyring } from "../../lib/audit/keyring.ts";
import { KvDriver } from "../../lib/audit/kv_driver.ts";
import { Ledger } from "../../lib/audit/ledger.ts";
import { AuditLog } from "../../lib/audit/log.ts";
import { address } from "../../lib/store/address.ts";
import { Database } from "../../lib/store/database.ts";
import type { Plan } from "../../lib/store/transaction.ts";
import { fail, input, intercepted, range, seeded } from "../support/basics.ts";

const counter = (name: string) => address<{ count: number }>("test", name);
const countUp = (at: ReturnType<typeof counter>): Plan => (tx) =>
  tx.set(at, { count: (tx.get(at)?.count ?? 0) + 1 });

function ledgerOn(kv: Deno.Kv, deadlineMs?: number) {
  const database = new Database(kv, [], deadlineMs);
  const ledger = new Ledger(
    new AuditLog(new KvDriver(database, new Keyring(), "default")),
    database,
    "default",
  );
  return Object.assign(ledger, { [Symbol.asyncDispose]: () => database.close() });
}

Deno.test("each entry and its change are stored once, whatever becomes of a commit", async () => {
  using kv = await Deno.openKv(":memory:");
  await using rival = new KvAuditLog({ kv });
  const race = () => rival.append(input({ tool: "other" }));
  const faults: Record<string, Parameters<typeof intercepted>[1]> = {
    "the request is lost": () => Promise.reject(new Error("lost")),
    "the answer is lost": (commit) => commit().then(() => fail("lost")),
    "it is stored, and reported as refused": (commit) => commit().then(() => ({ ok: false })),
    "another writer comes first": (commit) => race().then(commit),
    "another writer comes next": (commit) => commit().finally(race),
  };
  const kinds = Object.values(faults);
  const random = seeded(3);
  let faulted = 0;
  const faulty = intercepted(
    kv,
    (commit) => random() < 0.2 ? kinds[faulted++ % kinds.length](commit) : commit(),
  );
  await using ledger = ledgerOn(faulty, 600_000);
  // Four callers share a counter, so some plans read what others in their commit write.
  const name = (caller: number) => caller % 100 ? `${caller}` : "shared";
  await Promise.all(
    range(400).map(async (caller) => {
      for (const n of range(10)) {
        await ledger.commit(input({ args: `${caller} ${n}` }), {
          plan: countUp(counter(name(caller))),
        });
      }
    }),
  );
  const own = (await ledger.log.entries()).filter(({ tool }) => tool !== "other");
  assertEquals([own.length, new Set(own.map(({ args }) => args)).size], [4000, 4000]);
  for (const one of range(400).map(name)) {
    assertEquals(await ledger.records.read(counter(one)), { count: one === "shared" ? 40 : 10 });
  }
  assertEquals(await ledger.log.verify(), { valid: true });
  assert(faulted >= kinds.length);
});

Deno.test("a record that a call still has stays cached, however much is written meanwhile", async () => {
  using kv = await Deno.openKv(":memory:");
  let conflicts = 0;
  await using ledger = ledgerOn(intercepted(kv, async (commit) => {
    const result = await commit();
    if (!result.ok) conflicts++;
    return result;
  }));
  const kept = counter("kept");
  await ledger.commit(undefined, { plan: countUp(kept) });
  await Promise.all(
    range(10_000).map((n) => ledger.commit(undefined, { plan: countUp(counter(`${n}`)) })),
  );
  await ledger.commit(undefined, { plan: countUp(kept) });
  assertEquals([conflicts, await ledger.records.read(kept)], [0, { count: 2 }]);
});

Deno.test("a plan sees its own writes, so two changes of one record both count", async () => {
  using kv = await Deno.openKv(":memory:");
  await using ledger = ledgerOn(kv);
  const at = counter("twice");
  await ledger.commit(undefined, { plan: (tx) => (countUp(at)(tx), countUp(at)(tx)) });
  assertEquals(await ledger.records.read(at), { count: 2 });
  await ledger.commit(undefined, { plan: (tx) => (tx.delete(at), countUp(at)(tx)) });
  assertEquals(await ledger.records.read(at), { count: 1 });
});
