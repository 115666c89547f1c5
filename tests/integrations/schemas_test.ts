import { assertEquals, assertStringIncludes, assertThrows } from "@std/assert";
import * as v from "valibot";
import { govern, GovernanceConfigError, type GovernedTool, type Governor } from "../../mod.ts";
import { toAiTools } from "../../lib/integrations/ai_sdk/mod.ts";
import { z, zod3, zodMini } from "../npm/zod.ts";
import { alice } from "../support/basics.ts";
import { agentWith, startFlue, test } from "../support/flue.ts";
import { aiChat, connectHttp, mcpClient, mcpHandler, textOf } from "../support/hosts.ts";

const BASE = { name: "book", description: "Books a room." };
const ARGS = { room: "blue", day: "2027-03-01T00:00:00.000Z" };
const ROOM = '"room":{"type":"string"}';

/** Calls the tool, and gives what the model was told of it and what it answered. */
type Ask = (gov: Governor, tool: GovernedTool) => Promise<{ told: string; answer: string }>;

const FRAMEWORKS: Record<string, Ask> = {
  async Flue(gov, tool) {
    await using flue = await startFlue(gov, [agentWith(tool)]);
    const [answer] = await flue.turn("c", [["book", ARGS]]);
    return { told: flue.model.request, answer };
  },
  async "the AI SDK"(gov, tool) {
    const chat = aiChat(gov, [tool], alice);
    const answer = await chat.call("book", ARGS);
    return { told: JSON.stringify(chat.model.doGenerateCalls[0].tools), answer };
  },
  async MCP(gov, tool) {
    const { fetch } = mcpHandler(gov, [tool], { authenticate: () => alice });
    await using connection = await connectHttp(fetch, mcpClient());
    const { client } = connection;
    const answer = textOf(await client.callTool({ name: "book", arguments: ARGS }));
    return { told: JSON.stringify(await client.listTools()), answer };
  },
};

const SCHEMAS = [
  {
    parameters: z.object({ room: z.string(), day: z.coerce.date() }),
    day: '"day":{"type":"string","format":"date-time"}',
  },
  {
    parameters: zodMini.toJSONSchema(
      zodMini.object({ room: zodMini.string(), day: zodMini.string() }),
    ),
    day: '"day":{"type":"string"}',
  },
  {
    parameters: v.intersect([v.object({ room: v.string() }), v.object({ day: v.string() })]),
    day: '"day":{"type":"string"}',
  },
];

for (const [name, ask] of Object.entries(FRAMEWORKS)) {
  test(`the model is told the fields of a coerced date, zod/mini and an intersection: ${name}`, async () => {
    for (const { parameters, day } of SCHEMAS) {
      await using gov = govern({ kv: ":memory:", context: alice });
      const { told, answer } = await ask(gov, gov.tool({ ...BASE, parameters, execute: (a) => a }));
      for (const field of [ROOM, day]) assertStringIncludes(told, field);
      assertEquals(JSON.parse(answer), ARGS);
    }
  });
}

Deno.test("a tool whose fields the model cannot be told is refused when it is defined", async () => {
  await using gov = govern({ kv: ":memory:" });
  const handMade = {
    version: 1 as const,
    vendor: "own",
    validate: (value: unknown) => ({ value }),
  };
  const unconvertible = { input: () => JSON.parse("{") };
  for (
    const [parameters, why] of [
      [zod3.object({ room: zod3.string() }), "Use Zod 4.2 or later"],
      [zodMini.object({ room: zodMini.string() }), "z.toJSONSchema(schema)"],
      [z.custom(), "is empty"],
      [v.custom(() => true), "v.custom() names none"],
      [{ "~standard": handMade }, "does not implement Standard JSON Schema"],
      [{ "~standard": { ...handMade, jsonSchema: unconvertible } }, "cannot be converted"],
    ] as const
  ) {
    const { message } = assertThrows(
      () => gov.tool({ ...BASE, parameters, execute: () => 1 }),
      GovernanceConfigError,
      'Tool "book": the model cannot be told the fields',
    );
    assertStringIncludes(message, why);
  }
  assertEquals(gov.manifest().tools, []);
});

test("a turn converts a schema once, and tells the model the same on each step", async () => {
  await using gov = govern({ kv: ":memory:" });
  // Zod asks for a default each time that it converts the schema.
  let conversions = 0;
  const parameters = z.object({ room: z.string().default(() => (conversions++, "blue")) });
  const tool = gov.tool({ ...BASE, parameters, execute: () => "Booked." });
  conversions = 0;
  const chat = aiChat(gov, [tool], alice, { isChat: true });
  assertStringIncludes(await chat.call("book", { room: "red" }), "Booked.");
  const [first, second] = chat.model.doGenerateCalls.map(({ tools }) => JSON.stringify(tools));
  assertEquals([conversions, second], [1, first]);
});

test("a tool set that serves many turns tells none of them an earlier turn's default", async () => {
  await using gov = govern({ kv: ":memory:" });
  let usualRoom = "blue";
  const parameters = z.object({ room: z.string().default(() => usualRoom) });
  const tool = gov.tool({ ...BASE, parameters, execute: () => "Booked." });
  const chat = aiChat(gov, [tool], alice, { tools: toAiTools(gov, [tool], { context: alice }) });
  await chat.call("book", {});
  usualRoom = "red";
  await chat.call("book", {});
  assertStringIncludes(JSON.stringify(chat.model.doGenerateCalls.at(-1)!.tools), '"default":"red"');
});
