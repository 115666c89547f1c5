import { assert, assertEquals, assertMatch, assertRejects } from "@std/assert";
import {
  allChains,
  backUp,
  diagnose,
  eraseAgain,
  parseCheckpoint,
  recordRestore,
  restore,
} from "../../lib/admin.ts";
import {
  createCheckpoint,
  generateSigningKeys,
  ProofError,
  verifyCheckpoint,
} from "../../lib/audit.ts";
import { containsNotice } from "../../lib/notice_words.ts";
import { govern, GovernanceConfigError, type GovernOptions, type Governor } from "../../mod.ts";
import {
  alice,
  bob,
  boss,
  dump,
  keyed,
  refundTool,
  refused,
  sleep,
  tempDir,
  user,
} from "../support/basics.ts";
import { LAYOUTS, PER_TENANT, tomorrow } from "../tenants/support.ts";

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

/** An app whose refunds need approval, with a way to back it up and to open the restored copy. */
function withApprovals(options: GovernOptions) {
  const dir = tempDir();
  const [kv, file, restored] = ["a.db", "a.backup", "b.db"].map((name) => `${dir.path}/${name}`);
  const opened: Governor[] = [];
  const open = (kv: string, more?: GovernOptions) => {
    const gov = govern({ kv, hmacKey: "k", ...options, ...more });
    const { call, effects } = refundTool(gov, { ...keyed, approval: () => "Large." });
    const ask = async (id: string, as = bob) => {
      await refused(call({ id, cents: 1 }, as), "approval_pending");
      return (await gov.approvals.list()).at(-1)!.ref;
    };
    const later = async () =>
      (await Array.fromAsync(allChains(gov.audit), ({ log }) => log.entries())).flat();
    opened.push(gov);
    return { gov, call, effects, ask, later };
  };
  return {
    old: open(kv),
    restored,
    openOther: (hmacKey = "k") => open(kv, { chain: "other", hmacKey }),
    backUp: () => backUp(kv, file),
    restore: () => restore(file, restored).then(() => open(restored)),
    [Symbol.asyncDispose]: () =>
      Promise.all(opened.map((gov) => gov.close())).then(dir[Symbol.dispose]),
  };
}

for (const [layout, options] of LAYOUTS) {
  Deno.test(`erasing an approver again leaves their only requester's state, ${layout}`, async () => {
    await using app = withApprovals(options);
    const { old } = app;
    await old.gov.approvals.decide(await old.ask("o-1"), { by: boss, approve: true });
    await old.call({ id: "o-1", cents: 1 }, bob);
    const waiting = await old.ask("o-2");
    await app.backUp();
    await old.gov.erase({ tenantId: "acme", actorId: "boss" }, { by });

    const { gov, call, effects } = await app.restore();
    const { people, unresolved } = await eraseAgain(gov, await old.later(), { by });
    const entries = await Array.fromAsync(gov.chains(), (log) => log.entries());
    assertEquals({
      people,
      unresolved,
      isNamed: JSON.stringify(entries).includes("boss"),
      state: (await gov.approvals.get(waiting))?.state,
      replay: await call({ id: "o-1", cents: 1 }, bob),
      effects,
    }, {
      people: 1,
      unresolved: [],
      isNamed: false,
      state: "waiting",
      replay: { refunded: 1 },
      effects: [],
    });
  });

  Deno.test(`the erasure of someone whose entries were pruned is listed once, with its reason, ${layout}`, async () => {
    await using app = withApprovals(options);
    const { old } = app;
    await old.gov.bind({ agent: "shop", id: "idle" }, alice);
    await app.backUp();
    const shipped = await old.later();
    await old.gov.prune({ before: tomorrow(), chain: options.chain ? "acme" : "default" }, { by });
    await sleep(2);
    await old.gov.erase({ tenantId: "acme", actorId: "alice" }, { by, reason: "ticket 1" });

    const { gov } = await app.restore();
    const { unresolved } = await eraseAgain(gov, [...shipped, ...await old.later()], { by });
    assertEquals(unresolved.map(({ reason }) => reason), ["ticket 1"]);
  });

  Deno.test(`a call that was approved before a backup needs approval again, ${layout}`, async () => {
    await using app = withApprovals(options);
    const [approved, waiting] = [await app.old.ask("o-1"), await app.old.ask("o-2")];
    await app.old.gov.approvals.decide(approved, { by: boss, approve: true });
    await app.backUp();

    const { gov, effects } = await app.restore();
    await gov.approvals.resumeDecided(() => {});
    const reason = "The database was restored, so check that this call has not run already. Large.";
    for (const ref of [approved, waiting]) {
      const { state, votes, reason: shown } = (await gov.approvals.get(ref))!;
      assertEquals({ state, votes, shown }, { state: "waiting", votes: [], shown: reason });
    }
    assertEquals(effects, []);
    await gov.approvals.decide(waiting, { by: boss, args: { id: "o-2", cents: 2 } });
    assertEquals((await gov.approvals.get(waiting))?.reason, reason);

    await gov.approvals.decide(approved, { by: boss, approve: true });
    await gov.approvals.resumeDecided(() => {});
    assertEquals(effects.length, 1);
  });

  Deno.test(`an erasure in every tenant is repeated where the entries were pruned, ${layout}`, async () => {
    await using app = withApprovals(options);
    const { old } = app;
    await old.ask("o-1", user("alice", { tenantId: "globex" }));
    await old.gov.prune({ before: tomorrow(), chain: options.chain ? "globex" : "default" }, {
      by,
    });
    await old.ask("o-2", alice);
    await app.backUp();
    await old.gov.erase({ tenantId: "*", actorId: "alice" }, { by });
    const { gov } = await app.restore();
    const { unresolved } = await eraseAgain(gov, await old.later(), { by });
    assertEquals({ unresolved, open: await gov.approvals.count() }, { unresolved: [], open: 0 });
  });

  Deno.test(`an erasure that is repeated only in part is listed every time, ${layout}`, async () => {
    await using app = withApprovals(options);
    const { old } = app;
    await old.ask("o-4711");
    await app.backUp();
    await old.gov.erase({ tenantId: "acme", contains: "o-4711" }, { by, reason: "ticket 1" });
    const { gov } = await app.restore();
    for (const _ of [1, 2]) {
      const { unresolved } = await eraseAgain(gov, await old.later(), { by });
      assertEquals(unresolved.map(({ reason }) => reason), ["ticket 1"]);
    }
  });
}

Deno.test("another app's erasures are not listed", async () => {
  await using app = withApprovals({});
  const other = app.openOther();
  await Promise.all([app.old.ask("o-1"), other.ask("o-2", alice)]);
  await app.backUp();
  await sleep(2);
  await other.gov.erase({ tenantId: "acme", actorId: "alice" }, { by });
  const { gov } = await app.restore();
  const report = await eraseAgain(gov, await app.old.later(), { by });
  assertEquals(report, { entries: 0, people: 0, unresolved: [] });
});

Deno.test("a chain that the later log does not continue is named", async () => {
  await using app = withApprovals(PER_TENANT);
  await app.old.ask("o-1");
  await app.old.ask("o-2", user("carol", { tenantId: "globex" }));
  await app.backUp();
  const { gov } = await app.restore();
  const report = await eraseAgain(gov, await app.old.gov.chain("acme").entries(), { by });
  assertEquals(report.missingChains, ["globex"]);
});

Deno.test("a later log that ends before the last checkpoint is named, and a whole one is not", async () => {
  await using app = withApprovals(PER_TENANT);
  const { old } = app;
  await old.ask("o-1");
  await old.ask("o-2", user("carol", { tenantId: "globex" }));
  await app.backUp();
  await old.ask("o-3");
  const lagging = await old.later();
  await old.gov.erase({ actorId: "bob" }, { by: user("admin", { roles: ["admin"] }) });
  await old.ask("o-4", user("dan", { tenantId: "initech" }));
  const previous = new Map<string, string>();
  for (const chain of ["acme", "globex", "initech"]) {
    previous.set(chain, await createCheckpoint(old.gov.chain(chain), { signingKey }));
  }
  const { gov } = await app.restore();
  assertEquals((await eraseAgain(gov, lagging, { by, previous })).missingChains, ["acme"]);
  const { people, missingChains } = await eraseAgain(gov, await old.later(), { by, previous });
  assertEquals({ people, missingChains }, { people: 1, missingChains: undefined });
});

Deno.test("nobody is told that a restored request has not run", async () => {
  await using app = withApprovals({});
  const [rejected, cancelled] = [await app.old.ask("o-1"), await app.old.ask("o-2")];
  await app.backUp();
  const { gov } = await app.restore();
  await gov.approvals.decide(rejected, { by: boss, approve: false });
  await gov.approvals.cancel(cancelled, { by: bob });
  const notices: string[] = [];
  await gov.approvals.resumeDecided(({ message }) => notices.push(message));
  assertEquals(notices.length, 2);
  for (const notice of notices) {
    assertMatch(notice, /was (rejected|cancelled)\. .* it may have run before/);
    assert(containsNotice(notice));
  }
});

Deno.test("a process that starts late voids no approval that was given after the restore", async () => {
  await using app = withApprovals({});
  const ref = await app.old.ask("o-1");
  await app.backUp();
  const { gov } = await app.restore();
  // What a process sees that has read the restore's marks, and then stalls.
  using kv = await Deno.openKv(app.restored);
  const unopened = await Array.fromAsync(kv.list({ prefix: ["damper.db"] }));
  await gov.approvals.decide(ref, { by: boss, approve: true });
  for (const { key, value } of unopened) await kv.set(key, value);
  await using late = govern({ kv, hmacKey: "k" });
  assertEquals((await late.approvals.get(ref))?.state, "approved");
});

Deno.test("a restored database with two apps' HMAC keys is ready once both apps have started", async () => {
  await using app = withApprovals({});
  await Promise.all([app.old.ask("o-1"), app.openOther("other key").ask("o-2")]);
  await app.backUp();
  const { gov } = await app.restore();
  await gov.approvals.count();
  await using other = govern({ kv: app.restored, chain: "other", hmacKey: "other key" });
  await other.approvals.count();
  await using doctor = govern({ kv: app.restored, hmacKey: "k" });
  assert(!(await diagnose(doctor)).some(({ id }) => id === "not_upgraded"));
});
