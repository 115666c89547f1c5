import { assert, assertEquals } from "@std/assert";
import { accessLog } from "../../lib/admin.ts";
import { govern, type Governor } from "../../mod.ts";
import {
  boss,
  dump,
  fail,
  input,
  keyed,
  type order,
  range,
  refundTool,
  refused,
  seeded,
  user,
} from "../support/basics.ts";

type Order = typeof order;
const IDS = ["user_42", "user_42_eu", "x_user_42", "user_4", "user_420"];
const operator = user("root", { roles: ["admin"], tenantId: "*" });

function defineTools(gov: Governor) {
  const idempotency = { ...keyed.idempotency, ttlMs: 1e7 };
  return {
    pay: refundTool(gov, { name: "pay", idempotency, execute: (a: Order) => a.id }),
    once: refundTool(gov, { name: "once", limits: [{ max: 1, windowMs: 1e7 }] }),
    flaky: refundTool(gov, { name: "flaky", idempotency, execute: (a: Order) => fail(a.id) }),
    gated: refundTool(gov, {
      name: "gated",
      idempotency,
      approval: true,
      execute: (a: Order) => a.id,
    }),
    lookUp: refundTool(gov, { name: "look_up", idempotency, execute: (a: Order) => [a.id] }),
  };
}

async function simulate(seed: number) {
  const random = seeded(seed);
  const pick = <T>(items: T[]) => items[Math.floor(random() * items.length)];
  using kv = await Deno.openKv(":memory:");
  await using gov = govern({
    kv,
    containment: "observe",
    ...seed % 2 && { chain: (ctx) => ctx.tenantId },
    ...seed % 3 === 2 && { hmacKey: "k" },
  });
  const tools = defineTools(gov);
  // The same ids are in use in two tenants. All that a person sends holds their secret.
  const people = ["acme", "globex"].flatMap((tenantId) =>
    IDS.map((id, n) => ({
      id,
      tenantId,
      secret: `secret-${tenantId}-${n}`,
      as: user(id, { tenantId }),
    }))
  );
  type Person = typeof people[number];
  const args = ({ secret }: Person, n: number) => ({ id: `${secret}-${n}`, cents: 1 });
  await Promise.all(people.map(async (person) => {
    const { as, tenantId, id, secret } = person;
    const admin = { ...operator, tenantId };
    const conversation = { agent: "Support", id: secret };
    await gov.bind(conversation, as);
    await gov.run(as, () => gov.vouch(conversation, secret));
    for (const _ of range(2)) await tools.pay.call(args(person, 0), as);
    await tools.once.call(args(person, 0), as);
    await tools.flaky.call(args(person, 0), as).catch(() => {});
    for (const n of range(3)) {
      const { ref } = await refused(tools.gated.call(args(person, n), as), "approval_pending");
      if (n) {
        await gov.approvals.decide(ref, {
          by: { ...boss, tenantId },
          approve: n === 1,
          reason: secret,
        });
      }
      if (n === 1) await gov.approvals.resume(ref);
    }
    await gov.disable({ actorId: id, tool: "unused" }, { by: admin, reason: secret });
    await accessLog(gov.audit).append(input({ actorId: id, tenantId, args: secret }));
    await tools.lookUp.call({ id, cents: 1 }, user("agent", { tenantId }));
  }));
  const isPruned = random() < 0.4;
  for await (const { chain } of isPruned ? gov.chains() : []) {
    await gov.prune({ before: new Date(Date.now() + 1000), chain }, { by: operator });
  }

  const erased = pick(people);
  const others = people.filter((person) => person !== erased);
  const ending = (call: Promise<unknown>) => call.catch((error) => error.ref ?? error.code);
  const observe = () =>
    Promise.all(others.map(async (person) => ({
      budget: await ending(tools.once.call(args(person, 1), person.as)),
      replay: await ending(tools.pay.call(args(person, 0), person.as)),
      held: await ending(tools.flaky.call(args(person, 0), person.as)),
      request: await ending(tools.gated.call(args(person, 0), person.as)),
      approvedReplay: await ending(tools.gated.call(args(person, 1), person.as)),
      lookUp: await ending(
        tools.lookUp.call(
          { id: person.id, cents: 1 },
          user("agent", { tenantId: person.tenantId }),
        ),
      ),
    })));
  const before = await observe();

  const { id, tenantId, secret } = erased;
  const by = pick([operator, { ...operator, tenantId }]);
  const { kept, chains } = await gov.erase({ tenantId, actorId: id }, { by });
  const isNamed = (text: string) => new RegExp(`\\b${id}\\b`).test(text);
  const log = seed % 2 ? gov.chain(tenantId) : gov.audit;
  const naming = (await log.entries()).filter((entry) =>
    entry.tenantId === tenantId && isNamed(JSON.stringify(entry))
  );
  assertEquals({
    seed,
    mentions: chains?.[tenantId].mentions ?? kept.mentions,
    records: kept.records,
    switches: kept.switches,
    isSecretLeft: (await dump(kv)).includes(secret),
  }, {
    seed,
    mentions: naming.map(({ seq }) => seq),
    // The agent's idempotency key and stored result.
    records: 2,
    switches: [{ tenantId, actorId: id, tool: "unused" }],
    isSecretLeft: false,
  });

  await gov.erase({ tenantId, mentions: id }, { by });
  // Keys are never encrypted, and entries are not, so a keyed database shows these too.
  const rows = (await dump(kv)).split(/\n(?=damper)/);
  const left = rows.filter((row) => isNamed(row) && row.includes(tenantId));
  assertEquals(left.map((row) => row.split("\n")[0]), ["damper.state/off"], `seed ${seed}`);
  assertEquals(await observe(), before, `seed ${seed}`);
  for await (const one of gov.chains()) assertEquals(await one.verify(), { valid: true });
  return isPruned;
}

Deno.test("erasing one of several people with overlapping ids leaves only what is reported, and changes nobody else", async () => {
  const pruned = await Promise.all(range(8).map(simulate));
  assert(pruned.includes(true) && pruned.includes(false));
});
