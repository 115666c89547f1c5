// Asks the reference servers the same things directly and through `npx damper proxy`, with each
// official client, and fails on any difference. It runs on Node, in the folder that has the packages.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import process from "node:process";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Transport1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const [version, proxyFolder] = process.argv.slice(2);
const notes = `${process.cwd()}/notes`;
const isFirst = version === "1";
const HANDLERS = [
  ["roots/list", types.ListRootsRequestSchema, { roots: [{ uri: `file://${notes}` }] }],
  ["elicitation/create", types.ElicitRequestSchema, { action: "accept", content: { name: "A" } }],
  ["sampling/createMessage", types.CreateMessageRequestSchema, {
    model: "none",
    role: "assistant",
    content: { type: "text", text: "Hello." },
  }],
];

/** Gives every answer that `ask` gets, and each request that the server made on the way. */
async function session([command, ...args], ask) {
  const capabilities = {
    roots: {},
    sampling: {},
    elicitation: { form: {} },
    ...isFirst && { tasks: {} },
  };
  const client = new (isFirst ? Client1 : Client)({ name: "test", version: "1" }, {
    capabilities,
    ...!isFirst && { versionNegotiation: { mode: "auto" } },
  });
  const answers = {};
  for (const [method, schema, result] of HANDLERS) {
    client.setRequestHandler(isFirst ? schema : method, ({ params }) => {
      if (method !== "roots/list") answers[method] = params;
      return result;
    });
  }
  const settings = { command, args, cwd: proxyFolder, env: process.env, stderr: "ignore" };
  await client.connect(new (isFirst ? Transport1 : StdioClientTransport)(settings));
  const note = async (label, answer) =>
    answers[label] = await answer.catch(({ code, message }) => ({ code, message }));
  const call = (name, args = {}, options) =>
    note(
      `${name} ${JSON.stringify(args)}`,
      client.callTool({ name, arguments: args }, ...isFirst ? [undefined, options] : [options]),
    );
  answers.server = {
    info: client.getServerVersion(),
    capabilities: client.getServerCapabilities(),
    instructions: client.getInstructions(),
  };
  await note("tools", client.listTools());
  await ask({ client, call, note, answers });
  await client.close();
  // The servers put the time of day in some answers.
  return JSON.parse(JSON.stringify(answers).replace(/\d+:\d\d:\d\d(\s[AP]M)?/g, "TIME"));
}

async function everything({ client, call, note, answers }) {
  await call("echo", { message: "é\u2028😀" });
  await call("get-sum", { a: 1.5, b: 2 });
  await call("get-sum", { a: "one" });
  await call("get-tiny-image");
  await call("get-annotated-message", { messageType: "error", includeImage: true });
  await call("get-structured-content", { location: "Chicago" });
  await call("get-resource-links", { count: 2 });
  await call("get-resource-reference");
  await call("gzip-file-as-resource", { data: "data:text/plain,hi", outputType: "resource" });
  await call("get-roots-list");
  await call("trigger-sampling-request", { prompt: "Hi." });
  await call("trigger-elicitation-request");
  // The client can drop the last notification, which arrives together with the result.
  const onprogress = (progress) => answers.progress ??= progress;
  await call("trigger-long-running-operation", { duration: 1, steps: 2 }, { onprogress });
  await call("trigger-long-running-operation", { duration: 2 }, {
    signal: AbortSignal.timeout(200),
  });
  const { resources } = await note("resources", client.listResources());
  await note("resource", client.readResource({ uri: resources[0].uri }));
  await note("no resource", client.readResource({ uri: "demo://nothing" }));
  await note("templates", client.listResourceTemplates());
  await note("subscribe", client.subscribeResource({ uri: resources[0].uri }));
  await note("prompts", client.listPrompts());
  await note("prompt", client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } }));
  const ref = { type: "ref/prompt", name: "completable-prompt" };
  await note("complete", client.complete({ ref, argument: { name: "department", value: "E" } }));
  await note("ping", client.ping());
  assert(answers.progress && answers["sampling/createMessage"] && answers["elicitation/create"]);
  if (!isFirst) return;
  const research = { name: "simulate-research-query", arguments: { topic: "tides" } };
  const { type, result } =
    (await Array.fromAsync(client.experimental.tasks.callToolStream(research))).at(-1);
  assert.equal(type, "result");
  answers.task = result.content;
}

async function filesystem({ call }) {
  rmSync(notes, { recursive: true });
  mkdirSync(notes);
  writeFileSync(`${notes}/large.txt`, "A line of text.\n".repeat(65_536));
  writeFileSync(`${notes}/dot.png`, "not really an image");
  await call("write_file", { path: `${notes}/a.txt`, content: "one" });
  await call("edit_file", { path: `${notes}/a.txt`, edits: [{ oldText: "one", newText: "two" }] });
  await call("write_file", { path: `${notes}/missing/a.txt`, content: "one" });
  for (const name of ["a", "large", "missing"]) {
    await call("read_text_file", { path: `${notes}/${name}.txt` });
  }
  await call("read_media_file", { path: `${notes}/dot.png` });
  await call("directory_tree", { path: notes });
}

const server = (name) => [`${process.cwd()}/node_modules/.bin/mcp-server-${name}`];
const proxy = (...flags) => ["npx", "--no", "damper", "proxy", ...flags, "--"];
mkdirSync(notes, { recursive: true });

assert.deepEqual(
  await session([...proxy("--name", `all${version}`), ...server("everything")], everything),
  await session(server("everything"), everything),
);

const files = [...server("filesystem"), notes];
const direct = await session(files, filesystem);
direct.tools.tools = direct.tools.tools.filter(({ name }) => name !== "move_file");
const flags = ["--name", "files", "--deny", "move_*", "--ask", "create_*", "--wait", "0"];
assert.deepEqual(await session([...proxy(...flags), ...files], filesystem), direct);

await session([...proxy(...flags), ...files], async ({ call }) => {
  const moved = await call("move_file", { source: `${notes}/a.txt`, destination: `${notes}/b` });
  assert.match(moved.content[0].text, /may not use/);
  assert.match((await call("create_directory", { path: `${notes}/b` })).content[0].text, /pending/);
  assert(!existsSync(`${notes}/b`));
});
