import { assertEquals, assertMatch } from "@std/assert";
import { createHandler } from "../../docs/examples/mcp_http.ts";
import { govern } from "../../mod.ts";
import { StdioClientTransport } from "../npm/mcp.ts";
import {
  alice,
  bob,
  boss,
  fail,
  keyed,
  order,
  refundTool,
  tempDir,
  trail,
} from "../support/basics.ts";
import { test } from "../support/flue.ts";
import { connectHttp, mcpClient, mcpHandler, textOf } from "../support/hosts.ts";
import { inRepo } from "../support/process.ts";

const YES = { action: "accept", content: { confirm: true } };
const REFUND = { name: "refund", arguments: { orderId: "o-1", dollars: 5 } };
const confirms = { approval: () => ({ reason: "Sure?", from: "requester" }) };

for (const era of ["2025", "2026"]) {
  test(`the manual's stdio server asks a client of ${era} to confirm`, async () => {
    using dir = tempDir();
    const kv = `${dir.path}/a.db`;
    const asked: string[] = [];
    const client = mcpClient(({ message }) => (asked.push(message), YES), era === "2026");
    const args = ["run", "-A", "--no-check", `--import-map=${inRepo("tests/npm/imports.json")}`];
    await client.connect(
      new StdioClientTransport({
        command: Deno.execPath(),
        args: [...args, inRepo("docs/examples/mcp_stdio.ts")],
        env: { ...Deno.env.toObject(), DAMPER_KV: kv },
      }),
    );
    const result = await client.callTool(REFUND).finally(() => client.close());
    assertEquals(result.structuredContent, { refunded: 5 });
    assertEquals(asked, ['Refund $5?\n\nrefund {\n  "orderId": "o-1",\n  "dollars": 5\n}']);
    await using gov = govern({ kv });
    assertEquals((await trail(gov)).length, 4);
  });
}

test("the manual's HTTP server takes its caller from the token, and never from arguments", async () => {
  await using gov = govern({ kv: ":memory:" });
  const users = { a: alice, b: { ...bob, scopes: [] } };
  const findUser = (token: string) =>
    Promise.resolve(token === "x" ? fail("db:pw") : Object(users)[token]);
  const { fetch } = createHandler(gov, findUser);
  const told = [];
  for (const token of ["a", "b", "c", "x"]) {
    await using one = await connectHttp(fetch, mcpClient(), { authorization: `Bearer ${token}` });
    const args = { orderId: "o-1", actor: alice.actor, scopes: ["order:*"] };
    const result = await one.client.callTool({ name: "lookup_order", arguments: args });
    told.push([!!result.isError, textOf(result).slice(0, 18)]);
  }
  assertEquals(told, [
    [false, '{"id":"o-1","statu'],
    [true, "This user may not "],
    [true, "The caller is not "],
    [true, "A safety check cou"],
  ]);
  const entries = await gov.audit.entries();
  assertEquals(entries.map(({ actorId }) => actorId), ["alice", "bob", "unknown", "unknown"]);
});

const REPLIES: Record<string, [reply: object | undefined, state: string, told: RegExp]> = {
  "a decline": [{ action: "decline" }, "rejected", /person has rejected/],
  "an unticked box": [
    { action: "accept", content: { confirm: false } },
    "rejected",
    /person has rejected/,
  ],
  "an accepted form with no content": [{ action: "accept" }, "waiting", /approval_pending/],
  "an accepted form with empty content": [
    { action: "accept", content: {} },
    "waiting",
    /approval_pending/,
  ],
  "a closed form": [{ action: "cancel" }, "waiting", /approval_pending/],
  "a client that cannot ask": [
    undefined,
    "waiting",
    /approval_pending.*call it again with exactly/,
  ],
};

for (const [name, [reply, state, told]] of Object.entries(REPLIES)) {
  test(`${name} runs nothing, and leaves the request ${state}`, async () => {
    await using gov = govern({ kv: ":memory:" });
    const { tool, effects } = refundTool(gov, confirms);
    const { fetch } = mcpHandler(gov, [tool], { authenticate: () => alice });
    await using one = await connectHttp(fetch, mcpClient(reply && (() => reply)));
    assertMatch(textOf(await one.client.callTool({ name: "refund", arguments: order })), told);
    const [{ approvalRef }] = await gov.audit.entries();
    assertEquals([(await gov.approvals.get(approvalRef!))!.state, effects], [state, []]);
  });
}

test("a client that repeats its call is told of an approver's edit, and runs that once", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { tool, effects } = refundTool(gov, { approval: true });
  const { fetch } = mcpHandler(gov, [tool], { authenticate: () => alice });
  await using one = await connectHttp(fetch, mcpClient());
  const call = async (args: typeof order) =>
    textOf(await one.client.callTool({ name: "refund", arguments: args }));
  await call(order);
  const [[{ ref }], args] = [await gov.approvals.list(), { ...order, cents: 120 }];
  await gov.approvals.decide(ref, { by: boss, approve: true, args });
  assertMatch(await call(order), /exactly these arguments.*"cents":120/);
  await gov.approvals.resumeDecided(() => {});
  assertEquals({ result: await call(args), effects }, {
    result: '{"refunded":120}',
    effects: [args],
  });
});

test("a confirmation counts once, for its own user and its own arguments", async () => {
  await using gov = govern({ kv: ":memory:" });
  const { tool, effects } = refundTool(gov, confirms);
  let user = alice;
  const handler = mcpHandler(gov, [tool], { authenticate: () => user });
  let confirmed: { headers: Headers; body: string };
  const resend = async (body: string) => {
    const headers = new Headers(confirmed.headers);
    headers.delete("content-length");
    return await (await handler.fetch(new Request(one.url, { method: "POST", headers, body })))
      .text();
  };
  await using one = await connectHttp(async (request) => {
    const body = await request.clone().text();
    if (!body.includes("inputResponses")) return await handler.fetch(request);
    confirmed = { headers: new Headers(request.headers), body };
    assertMatch(await resend(body.replace('"cents":500', '"cents":900')), /no valid approval/);
    user = bob;
    assertMatch(await resend(body), /no valid approval/);
    user = alice;
    return await handler.fetch(request);
  }, mcpClient(() => YES));
  assertEquals(
    textOf(await one.client.callTool({ name: "refund", arguments: order })),
    '{"refunded":500}',
  );
  assertMatch(await resend(confirmed!.body), /already been used/);
  assertEquals(effects, [order]);
});

test("annotations and the input's schema follow from the spec", async () => {
  await using gov = govern({ containment: "off", kv: ":memory:" });
  const tools = [
    refundTool(gov, { name: "read", sideEffect: false, source: "trusted" }),
    refundTool(gov, { name: "pay", ...keyed, annotations: { title: "Pay", readOnlyHint: true } }),
    refundTool(gov, {
      name: "draft",
      source: "trusted",
      targets: "none",
      annotations: { destructiveHint: false },
    }),
  ].map(({ tool }) => tool);
  await using one = await connectHttp(
    mcpHandler(gov, tools, { authenticate: () => alice }).fetch,
    mcpClient(),
  );
  const listed = (await one.client.listTools()).tools;
  assertEquals(listed.map(({ annotations }) => annotations), [
    { readOnlyHint: true, destructiveHint: false, idempotentHint: true, openWorldHint: false },
    {
      title: "Pay",
      readOnlyHint: false,
      destructiveHint: true,
      idempotentHint: true,
      openWorldHint: true,
    },
    { readOnlyHint: false, destructiveHint: false, idempotentHint: false, openWorldHint: false },
  ]);
  assertEquals(listed[0].inputSchema.required, ["id", "cents"]);
});

test("a handler's MCP result is sent as it is, and one with isError is recorded as an error", async () => {
  await using gov = govern({ kv: ":memory:" });
  const image = { type: "image", data: "aGk=", mimeType: "image/png" };
  const results = {
    draw: { content: [image], structuredContent: { width: 1 } },
    save: { content: [{ type: "text", text: "The disk is full." }, image], isError: true },
    data: { content: [{ type: "paragraph" }] },
  };
  const tools = Object.entries(results).map(([name, result]) =>
    refundTool(gov, { name, sideEffect: false, execute: () => result }).tool
  );
  const { fetch } = mcpHandler(gov, tools, { authenticate: () => alice });
  await using one = await connectHttp(fetch, mcpClient());
  const call = async (name: string): Promise<object> => {
    const { _meta, ...result } = await one.client.callTool({ name, arguments: order });
    return result;
  };
  assertEquals(await call("draw"), results.draw);
  assertEquals(await call("save"), results.save);
  assertEquals(Object(await call("data")).structuredContent, results.data);
  const [draw, save] = await gov.audit.entries();
  assertEquals(draw.outcome, "success");
  assertEquals(save.outcome, "error");
  assertEquals(save.error, "The disk is full.");
});
