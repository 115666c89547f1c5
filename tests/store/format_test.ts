import { assert, assertEquals } from "@std/assert";
import { gunzipSync } from "node:zlib";
import { KvAuditLog, proveEntry, verifyEntryProof } from "../../lib/audit.ts";
import { coreOf } from "../../lib/core/core.ts";
import { govern, type GovernOptions } from "../../mod.ts";
import {
  assertPortable,
  boss,
  dump,
  fail,
  order,
  overriding,
  refused,
  tempDir,
} from "../support/basics.ts";
import { BOUND, CHAT, CLOCK, fixtureTools, FORMAT_2, GUS, LARGE } from "../support/fixture.ts";
import { inRepo } from "../support/process.ts";

// These files are what users have stored. They are never made again: a new format adds its own.
const FIXTURES = [
  { name: "format_1", count: 5 },
  { name: "format_1_keyed", count: 5 },
  { name: "format_2", count: 7 },
  { name: "format_2_keyed", count: 7 },
];

function unpack(name: string, folder: string) {
  const kv = `${folder}/a.db`;
  Deno.writeFileSync(kv, gunzipSync(Deno.readFileSync(inRepo(`tests/fixtures/${name}.db.gz`))));
  return { kv, clock: CLOCK, ...name.endsWith("keyed") && { hmacKey: "fixture-key" } };
}

async function assertWhole(name: string, count: number, options: GovernOptions) {
  await using gov = govern(options);
  const { large, flaky, gated } = fixtureTools(gov);
  const entries = await gov.audit.entries();
  assertEquals([entries.length, await gov.audit.verify()], [count, { valid: true }]);
  const verifierKey = Deno.readTextFileSync(inRepo(`tests/fixtures/${name}.pub`));
  assert(
    (await verifyEntryProof(await proveEntry(gov.audit, 1), verifierKey)).entry.result === LARGE,
  );

  assert(await large.call() === LARGE && !large.effects.length);
  await refused(large.call({ id: "o-2", cents: 1 }), "limit_exceeded");
  await refused(flaky.call(), "outcome_unknown");
  assertEquals((await gov.claims.list()).map((claim) => claim.tool), ["flaky"]);
  const [{ ref }] = await gov.approvals.list({ tenantId: "acme" });
  await gov.approvals.decide(ref, { by: boss, approve: true });
  await gov.approvals.resume(ref);
  assertEquals(gated.effects as unknown, [{ id: "o-1", at: new Date("2027-03-01") }]);
  assertEquals(await coreOf(gov).identity.lookUp(CHAT), BOUND);
  assertEquals(await gov.audit.verify(), { valid: true });
}

for (const { name, count } of FIXTURES) {
  Deno.test(`a database of ${name} opens whole`, async () => {
    using dir = tempDir();
    const options = unpack(name, dir.path);
    await assertWhole(name, count, options);
    await assertPortable(options.kv);
  });

  Deno.test(`an upgrade of ${name} that dies at any commit is finished by the next process`, async () => {
    for (let limit = 0, isCut = true; isCut; limit++) {
      using dir = tempDir();
      const options = unpack(name, dir.path);
      using real = await Deno.openKv(options.kv);
      let commits = 0;
      const atomic = () => commits++ < limit ? real.atomic() : fail("Bad resource ID");
      await using dying = govern({ ...options, kv: overriding(real, { atomic }) });
      isCut = await dying.claims.list().then(() => false, () => true);
      await assertWhole(name, count, { ...options, kv: real });
      assertEquals((await real.get(["damper.db", "format"])).value, Uint8Array.of(3));
    }
  });

  Deno.test(`two processes upgrade ${name} at once, and a verifier changes nothing`, async () => {
    using dir = tempDir();
    const options = unpack(name, dir.path);
    using kv = await Deno.openKv(options.kv);
    const before = await dump(kv);
    await using log = new KvAuditLog({ kv, ...options.hmacKey && { hmacKey: options.hmacKey } });
    assertEquals([await log.verify(), await dump(kv)], [{ valid: true }, before]);
    await using one = govern({ ...options, kv });
    await using other = govern({ ...options, kv });
    await Promise.all([one.claims.list(), other.claims.list()]);
    await assertWhole(name, count, options);
  });
}

for (const name of ["format_2", "format_2_keyed"]) {
  Deno.test(`a tenant's chain of ${name} opens whole`, async () => {
    using dir = tempDir();
    await using gov = govern({ ...unpack(name, dir.path), ...FORMAT_2 });
    const { large, flaky } = fixtureTools(gov);
    const [, log] = await Array.fromAsync(gov.chains());
    const stored = (await log.entries()).map(({ seq, erased }) => erased ? "erased" : seq);
    assertEquals(stored, [2, "erased", "erased", 5, 6, 7]);

    assert(await large.call(order, GUS) === LARGE);
    await refused(large.call({ id: "erased", cents: 1 }, GUS), "idempotency_conflict");
    await refused(flaky.call(order, GUS), "tool_disabled");
    const [{ ref }] = await gov.approvals.list({ tenantId: "globex" });
    await gov.approvals.decide(ref, { by: { ...boss, tenantId: "globex" }, approve: true });
    await gov.approvals.resume(ref);
    assertEquals([(await log.status()).count, await log.verify()], [14, { valid: true }]);
  });
}

for (const name of ["format_1_keyed", "format_2_keyed"]) {
  Deno.test(`a process with the wrong key is refused by ${name}, and loses nothing of it`, async () => {
    using dir = tempDir();
    const options = unpack(name, dir.path);
    for (const key of [{}, { hmacKey: "another" }]) {
      await using gov = govern({ kv: options.kv, clock: CLOCK, ...key });
      await refused(gov.approvals.list(), "config_error");
      await refused(fixtureTools(gov).large.call(), "config_error");
    }
    await assertWhole(name, FIXTURES.find((one) => one.name === name)!.count, options);
  });
}

Deno.test("a database of format 1 adopts a key with all its state", async () => {
  using dir = tempDir();
  const options = { ...unpack("format_1", dir.path), hmacKey: "new" };
  {
    await using log = new KvAuditLog({ kv: options.kv, hmacKey: "new" });
    await log.adoptKey();
  }
  await assertWhole("format_1", 6, options);
});
