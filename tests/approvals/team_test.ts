// Several approvers, edits, confirmations, cancellations, and who is told.
import { assert, assertEquals, assertStringIncludes, assertThrows } from "@std/assert";
import * as v from "valibot";
import {
  always,
  type ApprovalNotice,
  govern,
  GovernanceConfigError,
  type Governor,
} from "../../mod.ts";
import {
  alice,
  bob,
  boss,
  capturedErrors,
  eventually,
  fail,
  fakeClock,
  keyed,
  order,
  range,
  refundTool,
  refused,
  user,
} from "../support/basics.ts";

const memory = { kv: ":memory:" };
const [fay, gus] = ["fay", "gus"].map((id) => user(id, { roles: ["finance"] }));
const pending = async (call: Promise<unknown>) => (await refused(call, "approval_pending")).ref;
const tiered = {
  ...keyed,
  approval: ({ cents }: typeof order) =>
    cents > 1000 ? { reason: "Large.", approvers: 2, role: "finance" } : "Any.",
};

async function notices(gov: Governor): Promise<ApprovalNotice[]> {
  const all: ApprovalNotice[] = [];
  await gov.approvals.resumeDecided((notice) => all.push(notice));
  return all;
}

Deno.test("two approvers are two different people with the role, and one rejection ends it", async () => {
  await using gov = govern(memory);
  const { approvals } = gov;
  const { call, effects } = refundTool(gov, tiered);
  const [paid, rejected] = [
    await pending(call({ id: "o-1", cents: 2000 })),
    await pending(call({ id: "o-2", cents: 2000 })),
  ];
  await refused(approvals.decide(paid, { by: boss, approve: true }), "access_denied");
  for (const ref of [paid, rejected]) await approvals.decide(ref, { by: fay, approve: true });
  await refused(approvals.decide(paid, { by: fay, approve: true }), "approval_denied");
  assertEquals([await notices(gov), effects], [[], []]);

  await approvals.decide(paid, { by: gus, approve: true });
  await approvals.decide(rejected, {
    by: gus,
    approve: false,
    reason: "PRIVATE",
    message: "Offer store credit.",
  });
  const told = await notices(gov);
  assertStringIncludes(
    told.find(({ status }) => status === "rejected")!.message,
    "Offer store credit.",
  );
  assert(!JSON.stringify(told).includes("PRIVATE"));
  const { state, votes } = (await approvals.get(paid))!;
  assertEquals([state, votes.map(({ by }) => by), effects.length], ["done", ["fay", "gus"], 1]);
  const late = await refused(
    approvals.decide(paid, { by: gus, approve: false }),
    "approval_denied",
  );
  assertEquals(late.message, "The request was already approved by fay and gus, and has run.");
});

Deno.test("a confirmation is the requester's alone, and is no gate", async () => {
  await using gov = govern(memory);
  const approval = always({ reason: "Sure?", from: "requester" });
  assertThrows(() => refundTool(gov, { approval, scope: undefined }), GovernanceConfigError);
  const { call, effects } = refundTool(gov, { approval });
  const ref = await pending(call());
  for (const by of [boss, bob, { ...alice, tenantId: "other" }]) {
    await refused(gov.approvals.decide(ref, { by, approve: true }), "access_denied");
  }
  await refused(
    gov.approvals.decide(ref, { by: alice, approve: true, args: order }),
    "access_denied",
  );
  await gov.approvals.decide(ref, { by: alice, approve: true });
  await gov.approvals.resume(ref);
  assertEquals(effects, [order]);
});

Deno.test("an edit passes the schema and the gates as the requester, and keeps its key", async () => {
  await using gov = govern(memory);
  const { call } = refundTool(gov, {
    ...tiered,
    scope: (a: typeof order) => a.cents < 0 ? "debit:1" : `order:${a.id}`,
  });
  const ref = await pending(call());
  const edit = (args: unknown, by = boss) => gov.approvals.decide(ref, { by, approve: true, args });
  await refused(edit({ id: "o-1", cents: "many" }), "invalid_arguments");
  await refused(edit({ id: "o-1", cents: -1 }, { ...boss, scopes: ["*"] }), "scope_violation");
  await refused(edit({ id: "o-2", cents: 500 }), "idempotency_mismatch");
  await refused(edit({ id: "o-1", cents: 5000 }), "access_denied");
  const { args, revision } = (await gov.approvals.get(ref))!;
  assertEquals([args, revision], [order, 0]);
});

Deno.test("an edit voids the votes, never needs fewer people, and the log and the model have what ran", async () => {
  await using gov = govern(memory);
  const { approvals } = gov;
  const { call, effects } = refundTool(gov, tiered);
  const asked = { id: "o-1", cents: 2000 };
  const ref = await pending(call(asked));
  await approvals.decide(ref, { by: fay, approve: true });
  await approvals.decide(ref, { by: gus, approve: true, args: order });
  assertEquals([await notices(gov), (await approvals.get(ref))!.votes.length], [[], 1]);
  await refused(approvals.decide(ref, { by: fay, approve: true, revision: 0 }), "approval_denied");
  await approvals.decide(ref, { by: fay, approve: true, revision: 1 });
  assertEquals(await pending(call(asked)), ref);

  const [{ message }] = await notices(gov);
  assertStringIncludes(message, JSON.stringify(order));
  const { before, after } = (await gov.audit.entries()).map(({ args }) => Object(args)).find((
    { action },
  ) => action === "edit");
  assertEquals([effects, before, after], [[order], asked, order]);
});

Deno.test("an edit is parsed once", async () => {
  await using gov = govern(memory);
  const parameters = v.object({
    id: v.string(),
    cents: v.pipe(v.number(), v.transform((dollars) => dollars * 100)),
  });
  const { call, effects } = refundTool(gov, { approval: true, parameters });
  const ref = await pending(call({ id: "o-1", cents: 9 }));
  await gov.approvals.decide(ref, { by: boss, approve: true, args: { id: "o-1", cents: 5 } });
  await gov.approvals.resume(ref);
  assertEquals(effects, [order]);
});

Deno.test("the requester or an approver cancels, also after approval, and that is told", async () => {
  await using gov = govern(memory);
  const { call, effects } = refundTool(gov, { approval: true });
  for (const by of [alice, boss]) {
    const ref = await pending(call());
    await gov.approvals.decide(ref, { by: boss, approve: true });
    await refused(gov.approvals.cancel(ref, { by: bob }), "access_denied");
    await gov.approvals.cancel(ref, { by });
    await refused(gov.approvals.cancel(ref, { by }), "approval_denied");
    await refused(gov.approvals.resume(ref), "approval_denied");
    assertEquals((await notices(gov)).map(({ status }) => status), ["cancelled"]);
  }
  assertEquals(effects, []);
});

Deno.test("an expiry is an entry, and its notice outlives the process that failed to deliver it", async () => {
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  {
    await using first = govern({ kv, clock: time.clock });
    await pending(refundTool(first, { approval: true }).call());
    time.now += 86_400_000;
    await first.approvals.resumeDecided(() => fail()).catch(() => {});
  }
  time.now += 120_000;
  await using gov = govern({ kv, clock: time.clock });
  assertEquals([(await notices(gov)).map(({ status }) => status), await notices(gov)], [
    ["expired"],
    [],
  ]);
  assertEquals((await gov.audit.entries()).map(({ args }) => Object(args).action), [
    undefined,
    "expire",
  ]);
});

Deno.test("onRequest is told once across repeats, processes and restarts, and again if it throws", async () => {
  using _ = capturedErrors();
  using kv = await Deno.openKv(":memory:");
  const time = fakeClock();
  const start = () => govern({ kv, clock: time.clock });
  const told: string[] = [];
  let tries = 0;
  await using asker = start();
  const { call } = refundTool(asker, { approval: true });
  const [ref] = await Promise.all(range(3).map(() => pending(call())));
  for (const cents of [1, 2]) {
    await using one = start();
    await using two = start();
    for (const gov of [one, two]) {
      gov.approvals.onRequest(({ ref }) => tries++ ? told.push(ref) : fail(), { everyMs: 5 });
    }
    await call().catch(() => {});
    const next = await pending(call({ ...order, cents }));
    await eventually(() => told.includes(ref) && told.includes(next));
  }
  assertEquals([told.length, tries], [3, 4]);
});

Deno.test("nobody settles their own held key, and its conversation is told how it was settled", async () => {
  await using gov = govern(memory);
  const { tool } = refundTool(gov, { ...keyed, execute: () => fail("The bank timed out.") });
  const conversation = { agent: "Support", id: "c-1" };
  await gov.withContext(boss).call(tool, order, { conversation }).catch(() => {});
  const [{ id, error }] = await gov.claims.list();
  await refused(gov.claims.settle(id, { by: boss, done: false }), "access_denied");
  await gov.claims.settle(id, {
    by: { ...fay, actor: { id: "fay", roles: ["approver"] } },
    done: true,
    reason: "It is on the statement.",
  });
  const [notice] = await notices(gov);
  assertEquals([notice.status, notice.conversation], ["settled", conversation]);
  assertStringIncludes(notice.message, "It took effect.");
  const { by, done, reason } = (await gov.claims.get(id))!.settled!;
  assertEquals([error, by, done, reason], [
    "The bank timed out.",
    "fay",
    true,
    "It is on the statement.",
  ]);
});

Deno.test("an edit that holds a mask, or changes nothing, is refused", async () => {
  await using gov = govern(memory);
  const { call } = refundTool(gov, { approval: true, scope: () => "order:1" });
  const ref = await pending(call({ id: "password=hunter2", cents: 9 }));
  const masked = (await gov.approvals.get(ref))!.args as object;
  const plain = await gov.approvals.reveal(ref, { by: boss }) as object;
  await refused(
    gov.approvals.decide(ref, { by: boss, args: { ...masked, cents: 5 } }),
    "invalid_arguments",
  );
  await refused(
    gov.approvals.decide(ref, { by: boss, args: { ...plain, cent: 5 } }),
    "invalid_arguments",
  );
  await gov.approvals.decide(ref, { by: boss, args: { ...plain, cents: 5 } });
  assertEquals((await gov.approvals.get(ref))!.lastEdit, { by: "boss", before: masked as never });
});

Deno.test("an edit that comes to need the user's confirmation tells them, and they can decline and ask again", async () => {
  await using gov = govern(memory);
  const { call } = refundTool(gov, {
    approval: ({ cents }: typeof order) => cents > 100 || { from: "requester" },
  });
  const ref = await pending(call());
  await gov.approvals.decide(ref, { by: boss, approve: true, args: { ...order, cents: 50 } });
  assertEquals([
    (await notices(gov)).map(({ status }) => status),
    await gov.approvals.count({ needsApprovers: true }),
  ], [["confirm"], 0]);
  await gov.approvals.decide(ref, { by: alice, approve: false });
  assert(await pending(call({ ...order, cents: 50 })) !== ref);
});

Deno.test("a notice that is delivered late neither shows nor deletes the result of a later one", async () => {
  await using gov = govern(memory);
  const { call } = refundTool(gov, {
    approval: ({ cents }: typeof order) => cents > 100 || { from: "requester" },
  });
  const ref = await pending(call());
  await gov.approvals.decide(ref, { by: boss, approve: true, args: { ...order, cents: 50 } });
  await gov.approvals.decide(ref, { by: alice, approve: true });
  const hasResult: Record<string, boolean> = {};
  await gov.approvals.resumeDecided(({ status, result }) => {
    if (status === "completed") throw new Error("The chat is down.");
    hasResult[status] = result !== undefined;
  }).catch(() => {});
  for (const { status, result } of await notices(gov)) hasResult[status] = result !== undefined;
  assertEquals(hasResult, { confirm: false, completed: true });
});

Deno.test("arguments that an edit has since replaced no longer lead to its request", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { call, effects } = refundTool(gov, { approval: (a: typeof order) => a.cents > 100 });
  const { ref } = await refused(call(), "approval_pending");
  for (const cents of [10, 300]) {
    await gov.approvals.decide(ref, { by: boss, args: { ...order, cents } });
  }
  await call({ ...order, cents: 10 });
  assertEquals([effects.length, (await gov.approvals.get(ref))!.state], [1, "waiting"]);
});
