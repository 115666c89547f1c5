// What is kept of a request: its versions, voided votes and outcome, and the search that finds it.
import { assert, assertEquals } from "@std/assert";
import * as v from "valibot";
import { recoverChain } from "../../lib/admin.ts";
import { type ApprovalQuery, govern, type Governor } from "../../mod.ts";
import {
  boss,
  dump,
  eventually,
  fail,
  fakeClock,
  keyed,
  type order,
  range,
  refundTool,
  refused,
  sweep,
  user,
} from "../support/basics.ts";

const DAY_MS = 86_400_000;
const [fay, gus] = ["fay-voter", "gus"].map((id) => user(id, { roles: ["finance"] }));
const admin = { by: user("ops", { roles: ["admin"] }) };
const pending = async (call: Promise<unknown>) => (await refused(call, "approval_pending")).ref;
const twoPeople = {
  ...keyed,
  parameters: v.object({ id: v.string(), cents: v.number(), to: v.optional(v.string()) }),
  approval: ({ cents }: typeof order) =>
    cents > 10_000 && { reason: "Over $100.", approvers: 2, role: "finance" },
};
const large = { id: "o-1", cents: 900_000, to: "password=SECRET-1" };

async function found(gov: Governor, query: Partial<ApprovalQuery> = {}): Promise<string[]> {
  const { requests } = await gov.approvals.search({ approver: "boss", ...query });
  return requests.map(({ args, loggedArgs }) => Object(args ?? loggedArgs).id);
}

Deno.test("a request keeps every version redacted, its voided votes and its result for 30 days", async () => {
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  await using gov = govern({ kv, clock: time.clock });
  const { approvals } = gov;
  const ref = await pending(refundTool(gov, twoPeople).call(large));
  await approvals.decide(ref, { by: fay, approve: true, reason: "Checked." });
  await approvals.decide(ref, { by: gus, args: { ...large, cents: 400_000 }, reason: "Half." });
  await approvals.decide(ref, {
    by: gus,
    args: { ...large, cents: 5000, to: "password=SECRET-2" },
  });
  for (const by of [fay, gus]) await approvals.decide(ref, { by, approve: true });
  await approvals.resumeDecided(() => {});

  const { request, versions, result } = (await approvals.history(ref))!;
  assertEquals(
    versions.map(({ args, reason, changed, edit, votes }) => ({
      cents: Object(args).cents,
      reason,
      changed: changed.join(),
      editor: edit?.by,
      voters: votes.map(({ by }) => by).join(),
    })),
    [
      { cents: 900_000, reason: "Over $100.", changed: "", editor: undefined, voters: "fay-voter" },
      { cents: 400_000, reason: "Over $100.", changed: "cents", editor: "gus", voters: "" },
      {
        cents: 5000,
        reason: undefined,
        changed: "cents,to",
        editor: "gus",
        voters: "fay-voter,gus",
      },
    ],
  );
  assertEquals({ reason: request.reason, result }, {
    reason: undefined,
    result: { refunded: 5000 },
  });
  assert(!(await dump(kv)).includes("SECRET"));

  time.now += 30 * DAY_MS;
  assertEquals(await found(gov, { text: "5000" }), ["o-1"]);
  time.now += 2 * DAY_MS;
  assertEquals(await found(gov), []);
  await sweep(kv, time);
  assert(!/\b(version|edit|outcome)\n/.test(await dump(kv)));
  assertEquals(await approvals.history(ref), undefined);
});

Deno.test("onRequest is told of every edit", async () => {
  await using gov = govern({ kv: ":memory:" });
  const told: number[] = [];
  gov.approvals.onRequest(({ args }) => told.push(Object(args).cents), { everyMs: 10 });
  const ref = await pending(refundTool(gov, twoPeople).call(large));
  await eventually(() => told.length === 1);
  await gov.approvals.decide(ref, { by: gus, approve: true, args: { ...large, cents: 700_000 } });
  await eventually(() => told.length === 2);
  assertEquals(told, [900_000, 700_000]);
});

Deno.test("an answer that is sent twice counts once, and never approves a later edit", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { approvals } = gov;
  const ref = await pending(refundTool(gov, twoPeople).call(large));
  const answer = { by: fay, id: "form-1", approve: true, args: { ...large, cents: 700_000 } };
  await Promise.all(range(3).map(() => approvals.decide(ref, answer)));
  await refused(approvals.decide(ref, { by: fay, id: "form-2", approve: true }), "approval_denied");
  await approvals.decide(ref, { by: gus, id: "form-1", args: { ...large, cents: 600_000 } });
  await approvals.decide(ref, answer);
  const { revision, votes } = (await approvals.get(ref))!;
  assertEquals({ revision, votes }, { revision: 2, votes: [] });
  for (const _ of range(2)) await approvals.cancel(ref, { by: gus, id: "form-3", message: "No." });
  const actions = (await gov.audit.entries()).map(({ args }) => Object(args).action);
  assertEquals(actions.filter(Boolean), ["edit", "approve", "edit", "cancel"]);
});

Deno.test("a request whose handler threw has an unknown outcome until its key is settled", async () => {
  await using gov = govern({ kv: ":memory:" });
  const execute = ({ id }: typeof order) => fail(id);
  const idempotency = { ...keyed.idempotency, releaseOn: (e: Error) => e.message === "declined" };
  const withKey = refundTool(gov, { approval: true, idempotency, execute });
  const withoutKey = refundTool(gov, { name: "other", approval: true, execute });
  const standing = async (ref: string) => {
    const { state, outcomeUnknown, claimId } = (await gov.approvals.get(ref))!;
    return { state, outcomeUnknown, hasKey: !!claimId && !!await gov.claims.get(claimId) };
  };
  const run = async ({ call }: typeof withKey, id: string) => {
    const ref = await pending(call({ id, cents: 1 }));
    await gov.approvals.decide(ref, { by: boss, approve: true });
    await gov.approvals.resume(ref).catch(() => {});
    return ref;
  };
  for (const done of [true, false]) {
    const ref = await run(withKey, `timeout-${done}`);
    assertEquals(await standing(ref), { state: "failed", outcomeUnknown: true, hasKey: true });
    await gov.claims.settle((await gov.approvals.get(ref))!.claimId!, { by: boss, done });
    const state = done ? "done" : "failed";
    assertEquals(await standing(ref), { state, outcomeUnknown: false, hasKey: true });
  }
  const failed = { state: "failed", hasKey: false };
  assertEquals(await standing(await run(withKey, "declined")), {
    ...failed,
    outcomeUnknown: false,
  });
  assertEquals(await standing(await run(withoutKey, "any")), { ...failed, outcomeUnknown: true });
});

Deno.test("a search covers every request, puts an exact match first, and sees another process's changes", async () => {
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({ kv, hmacKey: "k", inbox: { maxPerActor: 2000 } });
  await using other = govern({ kv, hmacKey: "k" });
  const { call } = refundTool(gov, { approval: true });
  const ask = (id: string) => pending(call({ id, cents: 1 }));
  await Promise.all(range(1050).map((n) => ask(`customer-4${n}`)));
  await ask("for customer-4, again");
  const ref = await ask("Customer-4");
  const search = { approver: "boss", text: "customer-4 ", limit: 600 };
  assertEquals(await found(other, { ...search, limit: 2 }), [
    "Customer-4",
    "for customer-4, again",
  ]);
  const first = await other.approvals.search(search);
  const second = await other.approvals.search({ ...search, after: first.next });
  const refs = new Set([...first.requests, ...second.requests].map(({ ref }) => ref));
  assertEquals({ count: refs.size, next: second.next }, { count: 1052, next: undefined });

  await gov.approvals.decide(ref, { by: boss, approve: false });
  assertEquals(await found(other, { ...search, list: "decided" }), ["Customer-4"]);
  const { counts } = await other.approvals.search({ approver: "boss", limit: 0 });
  assertEquals(counts, { needsMe: 1051, waitingForOthers: 0, decided: 1 });
  await refused(other.approvals.search({ approver: "boss", after: "bad" }), "config_error");
});

Deno.test("a search finds only what its approver could decide, and no masked value", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { call } = refundTool(gov, twoPeople);
  const ref = await pending(call({ ...large, to: "password=hunter2" }));
  await pending(call({ ...large, id: "o-2" }, user("zed", { tenantId: "globex" })));
  const asFay = { approver: "fay-voter", roles: ["finance"], tenantId: "acme" };
  const asBoss = { roles: ["approver"], tenantId: "acme", includeOtherRoles: true };
  assertEquals(await found(gov, { ...asFay, list: "needsMe" }), ["o-1"]);
  assertEquals(await found(gov, { ...asFay, text: "hunter2" }), []);
  assertEquals(await found(gov, { ...asBoss, list: "waitingForOthers" }), ["o-1"]);
  assertEquals(await found(gov, { ...asBoss, text: "900000" }), []);
  await gov.approvals.decide(ref, { by: fay, approve: true });
  assertEquals(await found(gov, { ...asFay, list: "waitingForOthers" }), ["o-1"]);
  await gov.approvals.decide(ref, { by: gus, approve: false });
  assertEquals(await found(gov, { ...asFay, list: "decided" }), ["o-1"]);
  assertEquals(await found(gov, asBoss), []);
});

Deno.test("an erasure removes a request's history, or a person whose vote was voided, after a recovery too", async () => {
  using kv = await Deno.openKv(":memory:");
  await using old = govern({ kv });
  const ref = await pending(refundTool(old, twoPeople).call(large));
  await old.approvals.decide(ref, { by: fay, approve: true, reason: "FAYS-WORDS" });
  await old.approvals.decide(ref, { by: gus, args: { ...large, cents: 765_432 } });
  await old.erase({ tenantId: "acme", actorId: "fay-voter" }, admin);
  assert(!/fay-voter|FAYS-WORDS/.test(await dump(kv)));
  assertEquals(await found(old), ["o-1"]);

  await recoverChain(old, { to: "next", by: "ops" });
  await using gov = govern({ kv, chain: "next" });
  assertEquals({ old: await found(old), next: await found(gov) }, { old: [], next: ["o-1"] });
  const [{ votes }, { args }] = (await gov.approvals.history(ref))!.versions;
  assertEquals({ by: votes[0].by, cents: Object(args).cents }, { by: "[erased]", cents: 765_432 });

  await gov.erase({ tenantId: "acme", actorId: "alice" }, admin);
  assertEquals((await gov.approvals.search({ approver: "boss" })).counts.decided, 0);
  const state = await Array.fromAsync(kv.list({ prefix: ["damper.state"] }), ({ key }) => key[1]);
  assertEquals(state.filter((id) => String(id).includes(ref)), []);
});
