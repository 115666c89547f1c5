// One record that cannot be read.
import { assertEquals } from "@std/assert";
import { clearDamaged, listDamaged } from "../../lib/admin.ts";
import { govern } from "../../mod.ts";
import { alice, boss, fail, keyed, order, refundTool, refused, user } from "../support/basics.ts";

const admin = user("root", { roles: ["admin"], tenantId: "*" });

/** Overwrites the first record of a table. */
async function damage(kv: Deno.Kv, table: string): Promise<void> {
  const all = await Array.fromAsync(kv.list({ prefix: ["damper.state"] }));
  const { key } = all.find(({ key }) => String(key[1]).startsWith(`${table}\n`))!;
  await kv.set(key, Uint8Array.of(1, 2, 3));
}

for (const key of [{}, { hmacKey: "k" }]) {
  const mode = key.hmacKey ? "with a key" : "without a key";

  Deno.test(`a damaged claim is listed beside the others, and can be settled, ${mode}`, async () => {
    using kv = await Deno.openKv(":memory:");
    {
      await using first = govern({ kv, ...key });
      const { call } = refundTool(first, { ...keyed, execute: () => fail() });
      for (const id of ["o-1", "o-2"]) await call({ id, cents: 500 }).catch(() => {});
    }
    await damage(kv, "open");
    await using gov = govern({ kv, ...key });
    const { call, effects } = refundTool(gov, keyed);
    const claims = await gov.claims.list();
    assertEquals(claims.map(({ key, cause }) => `${key} ${cause}`), [
      "refund:o-1 damaged",
      "refund:o-2 error",
    ]);
    await call().catch(() => {});
    assertEquals(effects, []);
    await gov.claims.settle(claims[0].id, { by: boss, done: false });
    await call();
    assertEquals(effects, [order]);
  });

  Deno.test(`a damaged budget refuses calls until an admin clears it, on the record, ${mode}`, async () => {
    using kv = await Deno.openKv(":memory:");
    const spec = { limits: [{ max: 5, windowMs: 60_000 }] };
    await using first = govern({ kv, ...key });
    await refundTool(first, spec).call();
    await damage(kv, "limit");
    await using gov = govern({ kv, ...key });
    const { call, effects } = refundTool(gov, spec);
    await call().catch(() => {});
    const [{ id, table }, ...others] = await listDamaged(gov);
    assertEquals([effects, table, others], [[], "limit", []]);
    await refused(clearDamaged(gov, id, { by: alice }), "access_denied");
    await clearDamaged(gov, id, { by: admin, reason: "A bad sector." });
    const { tool, actorId } = (await gov.audit.entries()).at(-1)!;
    await call();
    assertEquals([tool, actorId, effects.length, await listDamaged(gov)], [
      "damper.clear",
      "root",
      1,
      [],
    ]);
  });

  Deno.test(`clearing a damaged spent key allows no second effect, ${mode}`, async () => {
    using kv = await Deno.openKv(":memory:");
    await using first = govern({ kv, ...key });
    await refundTool(first, keyed).call();
    await damage(kv, "done");
    await using gov = govern({ kv, ...key });
    await clearDamaged(gov, (await listDamaged(gov))[0].id, { by: admin });
    await refused(refundTool(gov, keyed).call(), "idempotency_conflict");
  });

  Deno.test(`a request with damaged arguments is listed, and can only be refused, ${mode}`, async () => {
    using kv = await Deno.openKv(":memory:");
    await using first = govern({ kv, ...key });
    const { ref } = await refused(refundTool(first, { approval: true }).call(), "approval_pending");
    await damage(kv, "held");
    await using gov = govern({ kv, ...key });
    assertEquals((await gov.approvals.list()).map(({ damaged }) => damaged), [true]);
    await refused(gov.approvals.decide(ref, { by: boss, approve: true }), "approval_denied");
    await gov.approvals.decide(ref, { by: boss, approve: false });
    assertEquals([await gov.approvals.list(), await listDamaged(gov)], [[], []]);
  });
}

Deno.test("a request whose own record is damaged is listed, until it is cleared", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  const { ref } = await refused(refundTool(gov, { approval: true }).call(), "approval_pending");
  await damage(kv, "request");
  assertEquals((await gov.approvals.list()).map((one) => [one.ref, one.actorId, one.damaged]), [[
    ref,
    "alice",
    true,
  ]]);
  await clearDamaged(gov, (await listDamaged(gov))[0].id, { by: admin });
  const left = await Array.fromAsync(kv.list({ prefix: ["damper.state"] }));
  assertEquals({
    listed: await gov.approvals.list(),
    count: await gov.approvals.count(),
    hasArguments: left.some(({ value }) =>
      new TextDecoder().decode(value as Uint8Array).includes(order.id)
    ),
  }, { listed: [], count: 0, hasArguments: false });
});

Deno.test("a damaged request leaves another process's search once it is cleared", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv });
  await using other = govern({ kv });
  const needsBoss = async () => (await other.approvals.search({ approver: "boss" })).counts.needsMe;
  await refundTool(gov, { approval: true }).call().catch(() => {});
  await damage(kv, "request");
  assertEquals(await needsBoss(), 1);
  const [{ id }] = await listDamaged(gov);
  await clearDamaged(gov, id, { by: admin });
  assertEquals(await needsBoss(), 0);
});
