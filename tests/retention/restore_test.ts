import { assert, assertEquals, assertMatch, assertRejects } from "@std/assert";
import { backUp, eraseAgain, parseCheckpoint, recordRestore, restore } from "../../lib/admin.ts";
import {
  createCheckpoint,
  generateSigningKeys,
  ProofError,
  verifyCheckpoint,
} from "../../lib/audit.ts";
import { govern, GovernanceConfigError } from "../../mod.ts";
import { alice, bob, dump, keyed, refundTool, tempDir, user } from "../support/basics.ts";

const { signingKey, verifierKey } = generateSigningKeys("example.com/audit");
const by = { actor: { id: "ops", roles: ["admin"] }, tenantId: "*" };

/** An app with calls by Alice and Bob, a checkpoint, and a copy that is restored from its backup. */
async function backedUp(key: { hmacKey?: string } = { hmacKey: "k" }) {
  const dir = tempDir();
  const [kv, file, restored] = ["a.db", "a.backup", "b.db"].map((name) => `${dir.path}/${name}`);
  const old = govern({ kv, ...key });
  const { call } = refundTool(old, keyed);
  await old.bind({ agent: "shop", id: "idle" }, alice);
  await call({ id: "o-1", cents: 1 });
  await call({ id: "o-2", cents: 1 }, bob);
  const early = await createCheckpoint(old.audit, { signingKey });
  await backUp(kv, file);
  await restore(file, restored);
  const gov = govern({ kv: restored, ...key });
  const close = () => Promise.all([old.close(), gov.close()]).then(dir[Symbol.dispose]);
  return { old, gov, call, early, restored, [Symbol.asyncDispose]: close };
}

Deno.test("a restore is on the record, changes the origin, and excuses no lost checkpoint", async () => {
  await using app = await backedUp();
  const { old, gov, early } = app;
  await app.call({ id: "o-3", cents: 1 });
  const lost = await createCheckpoint(old.audit, { signingKey });
  const sign = (previous?: string) => createCheckpoint(gov.audit, { signingKey, previous });
  await assertRejects(sign, GovernanceConfigError, "record-restore");

  const options = { by, reason: "disk lost", previous: new Map([["default", lost]]) };
  assertEquals(await recordRestore(gov, options), [{ chain: "default", seq: 5, lostEntries: 2 }]);
  assertEquals(await recordRestore(gov, options), []);
  const { tool, actorId, args } = (await gov.audit.entries())[5];
  assertEquals({ tool, actorId, lostCheckpoint: Object(args).lostCheckpoint }, {
    tool: "damper.restore",
    actorId: "ops",
    lostCheckpoint: lost,
  });

  await assertRejects(() => sign(lost), ProofError, "contradicts");
  const note = await sign();
  const { origin } = parseCheckpoint(note);
  assertMatch(origin.replace(parseCheckpoint(lost).origin, ""), /^\/restored-[\da-f]{16}$/);
  assertEquals(parseCheckpoint(await sign(early)).origin, origin);
  const holds = async (one: string) => (await verifyCheckpoint(gov.audit, one, verifierKey)).valid;
  assertEquals({ early: await holds(early), lost: await holds(lost), note: await holds(note) }, {
    early: true,
    lost: false,
    note: true,
  });
});

Deno.test("a restore that loses nothing keeps its origin, and one of another history is refused", async () => {
  await using app = await backedUp();
  await using other = await backedUp();
  const record = (note: string) =>
    recordRestore(app.gov, { by, previous: new Map([["default", note]]) });
  await assertRejects(() => record(other.early), ProofError, "contradicts the checkpoint");
  await record(app.early);
  const note = await createCheckpoint(app.gov.audit, { signingKey });
  assertEquals(parseCheckpoint(note).origin, parseCheckpoint(app.early).origin);
});

Deno.test("people who were erased since a backup are found and erased again", async () => {
  await using app = await backedUp({});
  const { old, gov } = app;
  await old.erase({ tenantId: "acme", actorId: "alice" }, { by });
  const later = await old.audit.entries();
  using kv = await Deno.openKv(app.restored);
  const report = { entries: 3, people: 1, unresolved: [] };
  assertEquals(await eraseAgain(gov, later, { by, dryRun: true }), report);
  assert((await dump(kv)).includes("alice"));
  // A log is shipped at least once.
  assertEquals(await eraseAgain(gov, [...later, ...later], { by }), report);
  const left = await dump(kv);
  assertEquals({ alice: left.includes("alice"), bob: left.includes("bob") }, {
    alice: false,
    bob: true,
  });
  assertEquals(await eraseAgain(gov, later, { by }), { entries: 0, people: 0, unresolved: [] });
  assertEquals(await gov.audit.verify(), { valid: true });
});

Deno.test("an erasure that cannot be repeated is listed, and another database's log erases nothing", async () => {
  await using app = await backedUp();
  await using other = await backedUp();
  const { old, gov } = app;
  await app.call({ id: "o-3", cents: 1 }, user("carol"));
  await old.erase({ tenantId: "acme", actorId: "carol" }, { by, reason: "ticket 1" });
  await app.call({ id: "o-4", cents: 1 }, bob);
  await old.erase({ tenantId: "acme", actorId: "alice" }, { by, reason: "ticket 2" });
  const later = await old.audit.entries();
  await assertRejects(() => eraseAgain(other.gov, later, { by }), Error, "does not go on from");

  const withGap = later.filter(({ idempotencyKey }) => idempotencyKey !== "refund:o-4");
  const { entries, unresolved } = await eraseAgain(gov, withGap, { by });
  const tickets = new Set(unresolved.map(({ reason }) => reason));
  assertEquals({ entries, tickets }, { entries: 0, tickets: new Set(["ticket 1", "ticket 2"]) });
});
