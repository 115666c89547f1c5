import { assert, assertEquals } from "@std/assert";
import { gunzipSync } from "node:zlib";
import { proveEntry, verifyEntryProof } from "../../lib/audit.ts";
import { Core } from "../../lib/core/core.ts";
import { govern } from "../../mod.ts";
import { assertPortable, boss, order, refused, tempDir } from "../support/basics.ts";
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

for (const { name, count } of FIXTURES) {
  Deno.test(`a database of ${name} opens whole`, async () => {
    using dir = tempDir();
    const options = unpack(name, dir.path);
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
    assertEquals(await Core.of(gov).identity.lookUp(CHAT), BOUND);
    assertEquals(await gov.audit.verify(), { valid: true });
    await assertPortable(options.kv);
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
