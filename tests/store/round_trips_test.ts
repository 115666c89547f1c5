// A call reads its binding, its conversation and the switches in one round trip, and never from a cache.
import { assertEquals } from "@std/assert";
import { govern, type Governor } from "../../mod.ts";
import { alice, keyed, refundTool, refused, tempDir, trail, user } from "../support/basics.ts";
import { countedRoundTrips, inConversation } from "../support/round_trips.ts";

const CHAT = { agent: "Support", id: "c-1" };
const EVERY_GATE = {
  ...keyed,
  limits: [{ max: 99, windowMs: 1e6 }],
  approval: (a: { cents: number }) => a.cents > 1000,
  targets: (a: { id: string }) => [a.id],
  source: "trusted",
};

async function warm(chain?: () => string) {
  const dir = tempDir();
  const kv = `${dir.path}/a.db`;
  const counted = countedRoundTrips(kv);
  const gov = govern({ kv: counted.kv, containment: "enforce", ...chain && { chain } });
  const other = govern({ kv, containment: "enforce" });
  const { tool, effects } = refundTool(gov, EVERY_GATE);
  let n = 0;
  const refund = () => inConversation(gov, CHAT, tool, { id: `o-${++n}`, cents: 1 });
  await gov.bind(CHAT, alice);
  await refund();
  await refund();
  const close = () => Promise.all([gov.close(), other.close()]).then(dir[Symbol.dispose]);
  return { gov, other, refund, effects, count: counted.count, [Symbol.asyncDispose]: close };
}

for (const [name, chain] of [["one chain"], ["a tenant's chain", () => "acme"]] as const) {
  Deno.test(`a warm side effect with every gate takes three round trips, and a read two, on ${name}`, async () => {
    await using app = await warm(chain);
    const { tool } = refundTool(app.gov, { name: "read", sideEffect: false, source: "trusted" });
    assertEquals(await app.count(app.refund), 3);
    assertEquals(
      await app.count(() => inConversation(app.gov, CHAT, tool, { id: "o", cents: 1 })),
      2,
    );
  });
}

const CHANGES: [name: string, change: (other: Governor) => Promise<unknown>, code: string][] = [
  ["an unbind", (other) => other.unbind(CHAT), "missing_context"],
  ["a lost scope", (other) => other.bind(CHAT, user("alice", { scopes: [] })), "scope_violation"],
  [
    "the off switch",
    (other) => other.disable({ tool: "refund" }, { by: user("ops", { roles: ["admin"] }) }),
    "tool_disabled",
  ],
  ["untrusted text", (other) => {
    const { tool } = refundTool(other, { name: "mail", sideEffect: false });
    return inConversation(other, CHAT, tool, { id: "o", cents: 1 });
  }, "approval_pending"],
];

for (const [name, change, code] of CHANGES) {
  Deno.test(`${name} in another process stops the very next side effect`, async () => {
    await using app = await warm();
    await change(app.other);
    const before = (await trail(app.gov)).length;
    await refused(app.refund(), code);
    assertEquals([app.effects.length, (await trail(app.gov)).length - before], [2, 1]);
  });
}

Deno.test("a scope that another process has granted is not refused from the cache", async () => {
  await using app = await warm();
  await app.gov.bind(CHAT, user("alice", { scopes: [] }));
  await refused(app.refund(), "scope_violation");
  await app.other.bind(CHAT, alice);
  await app.refund();
  assertEquals(app.effects.length, 3);
});

Deno.test("an app's gate is asked once for a call, also when its binding has changed elsewhere", async () => {
  await using app = await warm();
  let asked = 0;
  const { tool } = refundTool(app.gov, { name: "counted", scope: () => (asked++, "order:1") });
  await app.other.bind(CHAT, user("alice", { roles: ["vip"] }));
  await inConversation(app.gov, CHAT, tool, { id: "o", cents: 1 });
  assertEquals(asked, 1);
});
