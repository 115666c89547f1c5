// An MCP server with no SDK, for Deno and Node. `<folder>/server.json` says what it lists, and each
// line that it gets is added to `<folder>/received`. A call's arguments say how it is answered.
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";

const [folder] = process.argv.slice(2);
const settings = () => JSON.parse(readFileSync(`${folder}/server.json`, "utf8"));
const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const text = (text) => ({ content: [{ type: "text", text }] });

writeFileSync(`${folder}/pid`, `${process.pid}`);
if (settings().isStubborn) {
  process.on("SIGTERM", () => {});
  setInterval(() => {}, 1000);
}

const METHODS = {
  initialize: () => ({ capabilities: { tools: {} }, instructions: settings().instructions }),
  "tools/list"({ cursor = "0" }) {
    const { tools } = settings();
    const end = Number(cursor) + 2;
    return { tools: tools.slice(end - 2, end), ...end < tools.length && { nextCursor: `${end}` } };
  },
  "tools/call"({ name, task, arguments: { result, hangs, bytes, prints, env } = {} }) {
    if (prints) console.log(prints);
    if (hangs) return undefined;
    if (task) return { task: { taskId: "t-1", status: "working" } };
    if (env) return text(Object.keys(process.env).join(" "));
    return result ?? text(bytes ? "x".repeat(bytes) : `ran ${name}`);
  },
  "test/notify": (params) => (send(params), {}),
};

createInterface({ input: process.stdin }).on("line", (line) => {
  appendFileSync(`${folder}/received`, `${line}\n`);
  const { id, method, params = {} } = JSON.parse(line);
  if (id === undefined || !method) return;
  if (params.arguments?.error) return send({ id, error: params.arguments.error });
  const result = METHODS[method] ? METHODS[method](params) : params.result ?? { echo: params };
  if (result) send({ id, result });
});
