// What `damper proxy` adds to a call, beside npm's mcp-proxy, an HTTP relay that stores nothing.
import { createServer } from "node:net";
import { sh, startServer } from "../ci/support.ts";
import { Client, StdioClientTransport, StreamableHTTPClientTransport } from "../npm/mcp.ts";
import { fail } from "../support/basics.ts";
import { inRepo, RESOLUTION } from "../support/process.ts";
import { load, newPath, rates, row, table } from "./measure.ts";
import { target } from "./targets.ts";

const PACKAGES = "mcp-proxy@6 @modelcontextprotocol/server-filesystem@2026.8.31";
const LINE = "The parcel was left with the neighbour at number 12 on Tuesday.\n";
/** The server sends a file twice: as text, and as structured content. */
const RESULTS = { Small: { lines: 2, calls: 100 }, "1 MB": { lines: 8000, calls: 3 } };

async function freePort(): Promise<number> {
  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address() as { port: number };
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export async function mcpProxy(): Promise<void> {
  const cwd = newPath("mcp");
  Deno.mkdirSync(cwd);
  await sh(cwd, `npm init -y && npm install ${PACKAGES}`);
  const server = [`${cwd}/node_modules/.bin/mcp-server-filesystem`, cwd];
  const stdio = ([command, ...args]: string[]) =>
    new StdioClientTransport({ command, args, env: Deno.env.toObject(), stderr: "ignore" });
  const deno = (script: string) => [Deno.execPath(), "run", "-A", ...RESOLUTION, inRepo(script)];
  function damper(sideEffect: boolean) {
    const policy = newPath("js");
    const rules = { read_text_file: { sideEffect } };
    Deno.writeTextFileSync(policy, `export default ${JSON.stringify({ kv: newPath(), rules })}`);
    return stdio([
      ...deno("lib/cli/mod.ts"),
      "proxy",
      "--name",
      "files",
      "--policy",
      policy,
      "--",
      ...server,
    ]);
  }
  const port = await freePort();
  await using _ = await startServer(
    cwd,
    `node_modules/.bin/mcp-proxy --host 127.0.0.1 --port ${port} -- ${server.join(" ")}`,
    /starting server/,
  );
  const transports = {
    direct: stdio(server),
    read: damper(false),
    effect: damper(true),
    floor: stdio([...deno("tests/bench/bare_proxy.ts"), newPath(), ...server]),
    relay: new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${port}/mcp`)),
  };
  const clients: [string, Client][] = [];
  try {
    for (const [name, transport] of Object.entries(transports)) {
      clients.push([name, new Client({ name: "bench", version: "1" })]);
      await clients.at(-1)![1].connect(transport);
    }
    table(
      "The MCP proxy, ms a call",
      "Result",
      "Direct",
      "A read adds",
      "A side effect adds",
      "mcp-proxy adds",
      "Bare KV adds",
    );
    for (const [size, { lines, calls }] of Object.entries(RESULTS)) {
      const path = `${cwd}/${lines}.txt`;
      Deno.writeTextFileSync(path, LINE.repeat(lines));
      const read = (client: Client) => async () =>
        (await client.callTool({ name: "read_text_file", arguments: { path } })).isError && fail();
      const rate = await rates(
        Object.fromEntries(clients.map(([name, client]) => [name, load(1, calls, read(client))])),
        7,
        3,
      );
      const added = (name: string) => 1000 / rate[name] - 1000 / rate.direct;
      row(size, 1000 / rate.direct, added("read"), added("effect"), added("relay"), added("floor"));
      const share = (name: string) => added(name) / added("relay");
      target(`MCP proxy, ${size}: a read, against mcp-proxy`, share("read"), 0.5, "at most");
      target(`MCP proxy, ${size}: a side effect, against mcp-proxy`, share("effect"), 1, "at most");
    }
  } finally {
    await Promise.all(clients.map(([, client]) => client.close()));
  }
}
