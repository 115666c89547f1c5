// A scripted MCP server, and a client that writes its own JSON-RPC.
import { createInterface } from "node:readline";
import { PassThrough, type Readable, type Writable } from "node:stream";
import { type ProxyOptions, runProxy } from "../../lib/integrations/mcp/proxy/mod.ts";
import { govern, type GovernOptions } from "../../mod.ts";
import { eventually, tempDir, user } from "./basics.ts";
import { inRepo } from "./process.ts";

// deno-lint-ignore no-explicit-any
export type Loose = any;

export const approver = user("boss", { tenantId: "local", roles: ["approver"] });

export const toolNamed = (name: string, description = `The tool ${name}.`) => (
  { name, description, inputSchema: { type: "object" }, annotations: { readOnlyHint: true } }
);

export const TOOLS = ["read", "write", "move"].map((name) => toolNamed(name));

/** Deno's cache, which a child process must be given if it has another HOME. */
export function denoDir(): string {
  const { stdout } = new Deno.Command(Deno.execPath(), { args: ["info", "--json"] }).outputSync();
  return JSON.parse(new TextDecoder().decode(stdout)).denoDir;
}

/** A folder with the scripted server's files and a database. */
export function scriptedServer(options: GovernOptions = {}) {
  const dir = tempDir();
  const kv = `${dir.path}/a.db`;
  const gov = govern({ kv, ...options });
  const lists = (settings: object) =>
    Deno.writeTextFileSync(
      `${dir.path}/server.json`,
      JSON.stringify({ tools: TOOLS, ...settings }),
    );
  const received = () => Deno.readTextFileSync(`${dir.path}/received`).split("\n").filter(Boolean);
  lists({});
  Deno.writeTextFileSync(`${dir.path}/received`, "");
  const script = inRepo("tests/support/programs/mcp_scripted.mjs");
  const command = [Deno.execPath(), "run", "-A", "--no-config", script, dir.path];
  return {
    path: dir.path,
    kv,
    gov,
    command,
    lists,
    received,
    pid: () => Number(Deno.readTextFileSync(`${dir.path}/pid`)),
    /** The names of the tools that the server was asked to run. */
    ran: () =>
      received().map((line) => JSON.parse(line)).filter(({ method }) => method === "tools/call")
        .map(({ params }) => params.name),
    /** The outcomes in the log of one tool. */
    outcomes: async (tool: string) =>
      (await gov.audit.entries()).filter((entry) => entry.tool === tool).map((e) => e.outcome),
    waiting: () => eventually(async () => (await gov.approvals.list())[0]),
    /** Starts a proxy in this process. */
    connect(more: Partial<ProxyOptions> = {}) {
      const [input, output] = [new PassThrough(), new PassThrough()];
      const policy = { kv, ...options, ...more.policy };
      const inbox = "damper dashboard";
      const ended = runProxy({ name: "files", command, input, output, inbox, ...more, policy })
        .catch((error: Error) => error);
      const close = () => (input.end(), ended);
      return {
        ...rawClient(input, output),
        ended,
        [Symbol.asyncDispose]: async () => void await close(),
      };
    },
    async [Symbol.asyncDispose]() {
      await gov.close();
      dir[Symbol.dispose]();
    },
  };
}

export function rawClient(input: Writable, output: Readable) {
  const messages: Loose[] = [], lines: string[] = [];
  createInterface({ input: output }).on("line", (line) => {
    lines.push(line);
    messages.push(JSON.parse(line));
  });
  const write = (line: string) => void input.write(`${line}\n`);
  const send = (message: object) => write(JSON.stringify({ jsonrpc: "2.0", ...message }));
  const next = (test: (message: Loose) => unknown) => eventually(() => messages.find(test));
  let count = 0;
  function request(method: string, params: object = {}): Promise<Loose> {
    const id = ++count;
    send({ id, method, params });
    return next((message) => message.id === id && !message.method);
  }
  return {
    messages,
    lines,
    write,
    send,
    next,
    request,
    /** Calls a tool, and gives the text of its result. */
    call: async (name: string, args: object = {}, more: object = {}): Promise<string> =>
      (await request("tools/call", { name, arguments: args, ...more })).result.content[0].text,
    async toolNames(cursor?: string): Promise<string[]> {
      const { tools, nextCursor } = (await request("tools/list", { cursor })).result;
      const rest = nextCursor ? await this.toolNames(nextCursor) : [];
      return [...tools.map(({ name }: Loose) => name), ...rest];
    },
  };
}
