// `damper proxy` as a real process on Deno: its start, its end, and the official client.
import { assertEquals, assertMatch } from "@std/assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { StdioClientTransport } from "../npm/mcp.ts";
import { eventually } from "../support/basics.ts";
import { test } from "../support/flue.ts";
import { mcpClient, textOf } from "../support/hosts.ts";
import { approver, denoDir, rawClient, scriptedServer } from "../support/mcp_proxy.ts";
import { inRepo, RESOLUTION, run } from "../support/process.ts";

type Server = ReturnType<typeof scriptedServer>;

const DENO = ["run", "-A", "--quiet", ...RESOLUTION];
const KEYED = '{ rules: { "*": { idempotency: { key: () => "one", releaseOn: () => true } } } }';

function proxyArgs({ path, kv }: Server, policy: string, ...more: string[]): string[] {
  Deno.writeTextFileSync(`${path}/policy.js`, `console.log("loaded"); export default ${policy};`);
  const flags = ["--name", "files", "--kv", kv, "--policy", `${path}/policy.js`];
  return [...DENO, inRepo("lib/cli/mod.ts"), "proxy", ...flags, ...more];
}

/** The shell stands for a launcher such as npx, which stays between the proxy and the server. */
function start(server: Server) {
  const args = proxyArgs(
    server,
    KEYED,
    "--",
    "sh",
    "-c",
    '"$@"; exit $?',
    "sh",
    ...server.command,
    "--json",
    "--json",
  );
  const env = { ...Deno.env.toObject(), DAMPER_DASHBOARD_TOKEN: "secret", OWN_SETTING: "1" };
  const child = spawn(Deno.execPath(), args, { env, stdio: ["pipe", "pipe", "ignore"] });
  return { ...rawClient(child.stdin, child.stdout), child, exited: once(child, "exit") };
}

function isRunning(pid: number): boolean {
  const { stdout } = new Deno.Command("ps", { args: ["-o", "stat=", "-p", `${pid}`] }).outputSync();
  return /^[^Z]/.test(new TextDecoder().decode(stdout).trim());
}

const ENDINGS: Record<
  string,
  [end: (proxy: ReturnType<typeof start>, pid: number) => unknown, why?: RegExp]
> = {
  "the client closes its pipe": [({ child }) => child.stdin.end(), /client has gone/],
  "the proxy is stopped": [({ child }) => Deno.kill(child.pid!, "SIGTERM"), /proxy was stopped/],
  "the proxy is killed": [({ child }) => Deno.kill(child.pid!, "SIGKILL")],
  "the server is killed": [(_, pid) => Deno.kill(pid, "SIGKILL"), /server ended with/],
};

for (const [name, [end, why]] of Object.entries(ENDINGS)) {
  test(`if ${name}, no process is left, and a keyed call has no second effect`, async () => {
    await using server = scriptedServer();
    server.lists({ isStubborn: true });
    const first = start(server);
    first.send({ id: 1, method: "tools/call", params: { name: "write", arguments: { hangs: 1 } } });
    await eventually(() => server.ran().length);
    const pid = server.pid();
    end(first, pid);
    await first.exited;
    await eventually(() => !isRunning(pid));
    const last = (await server.gov.audit.entries()).at(-1)!;
    assertEquals(last.outcome, why ? "error" : "executing");
    if (why) { for (const words of [/cut off/, why]) assertMatch(last.error!, words); }

    server.lists({});
    const second = start(server);
    assertMatch(await second.call("write", { hangs: 1 }), /may or may not|still running/);
    assertEquals(server.ran(), ["write"]);
    const variables = (await second.call("read", { env: true })).split(" ");
    assertEquals(variables.filter((name) => /^DAMPER_|^OWN_/.test(name)), ["OWN_SETTING"]);
    second.child.stdin.end();
    assertEquals((await second.exited)[0], 0);
  });
}

test("a bad command, policy or flag gets a clear error, and nothing on standard output", async () => {
  await using server = scriptedServer();
  const cases: [policy: string, args: string[], error: RegExp][] = [
    ["{}", ["--", "no-such-program"], /Cannot start "no-such-program": there is no such program/],
    ["{}", [], /command after --/],
    ["{}", ["npx", "-y", "server", "--name", "x"], /Did not expect "npx".*put -- before it/],
    ["{}", ["--wait", "soon", "--", "true"], /--wait must be a whole number/],
    ["{", ["--", "true"], /Cannot load the policy/],
    ["[]", ["--", "true"], /default export that is a plain object/],
    ["{ rule: {} }", ["--", "true"], /"rule" must be left out/],
    ["{ rules: { write: { aproval: true } } }", ["--", "true"], /write.*"aproval"/],
  ];
  for (const [policy, args, error] of cases) {
    const own = proxyArgs(server, policy, ...args).slice(DENO.length + 1);
    const { code, out, err } = await run("lib/cli/mod.ts", own);
    assertMatch(err, error);
    assertEquals({ code, out }, { code: 2, out: "" });
  }
});

for (const era of ["2025", "2026"]) {
  test(`for a client of ${era}, a call that asks for input is one call, with one confirmation`, async () => {
    await using server = scriptedServer();
    const rule = '{ approval: () => ({ from: "requester" }), idempotency: { key: () => "one" } }';
    const asked: string[] = [];
    async function connect(description: string) {
      const client = mcpClient(({ message }) => {
        asked.push(message.split("\n")[0]);
        const content = message.includes("title") ? { title: "Milk" } : { confirm: true };
        return { action: "accept", content };
      }, era === "2026");
      const notes = [
        Deno.execPath(),
        ...DENO,
        inRepo("tests/support/programs/mcp_notes.ts"),
        description,
      ];
      const args = proxyArgs(server, `{ rules: { add_note: ${rule} } }`, "--", ...notes);
      const env = Deno.env.toObject();
      await client.connect(
        new StdioClientTransport({ command: Deno.execPath(), args, env, stderr: "ignore" }),
      );
      return Object.assign(client, { [Symbol.asyncDispose]: () => client.close() });
    }
    {
      await using client = await connect("Add a note.");
      assertEquals(client.getNegotiatedProtocolVersion()!.slice(0, 4), era);
      assertEquals(client.getInstructions(), "Take notes.");
      for (const _ of ["runs", "is replayed"]) {
        assertEquals(textOf(await client.callTool({ name: "add_note", arguments: {} })), "1. Milk");
      }
    }
    assertEquals(asked, ["Confirm this call.", "Which title?"]);
    const outcomes = await server.outcomes("mcp__files__add_note");
    assertEquals(outcomes, ["pending", "executing", "success", "replayed"]);

    await using client = await connect("Changed.");
    let isAnnounced = false;
    client.setNotificationHandler(
      "notifications/tools/list_changed",
      () => void (isAnnounced = true),
    );
    if (era === "2026") await client.listen({ toolsListChanged: true });
    assertEquals((await client.listTools()).tools, []);
    await server.gov.approvals.decide((await server.waiting()).ref, {
      by: approver,
      approve: true,
    });
    await eventually(() => isAnnounced);
    assertEquals((await client.listTools()).tools[0].description, "Changed.");
  });
}

test("a command that finds no default database names the proxy's, with the flag", async () => {
  await using server = scriptedServer();
  const [home, cwd] = [`${server.path}/home`, `${server.path}/elsewhere`];
  for (const folder of [`${home}/.damper`, cwd]) Deno.mkdirSync(folder, { recursive: true });
  const kv = `${home}/.damper/damper.db`;
  {
    await using client = server.connect({ policy: { kv } });
    await client.call("read");
  }
  const env = { HOME: home, DENO_DIR: denoDir() };
  const damper = (...args: string[]) => run("lib/cli/mod.ts", args, { cwd, env });
  for (const command of ["tail", "verify", "claims", "dashboard"]) {
    const { code, err } = await damper(command);
    assertEquals({ code, flag: err.trim().split("add: ")[1] }, { code: 2, flag: `--kv ${kv}` });
  }
  assertEquals([...Deno.readDirSync(cwd)], []);
  assertMatch((await damper("new-conversation")).out, /Started a new conversation/);
  assertMatch((await damper("tail", "--kv", kv)).out, /damper\.new_conversation/);
});
