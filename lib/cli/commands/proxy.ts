import { Console } from "node:console";
import { mkdirSync } from "node:fs";
import { dirname, resolve } from "node:path";
import process from "node:process";
import { pathToFileURL } from "node:url";
import { chainSetting } from "../../admin.ts";
import {
  type ProxyPolicy,
  runProxy,
  startNewConversation,
} from "../../integrations/mcp/proxy/mod.ts";
import { setting } from "../../runtime/environment.ts";
import { isFile } from "../../runtime/kv.ts";
import { shellWord } from "../../values/command_line.ts";
import { isPlainObject } from "../../values/json.ts";
import { errorMessage, withoutPasswords } from "../../values/thrown.ts";
import { type Command, type Flags, misuse } from "../command.ts";
import { existingFile, existingKv, proxyDatabase } from "../files.ts";
import { textFlag, wholeNumber } from "../flags.ts";
import { warn } from "../terminal.ts";

export const proxy: Command = {
  summary: "Govern an MCP server's tool calls, over stdio.",
  usage: "--name <name> [flags] -- <server command>",
  flags: {
    name: ["<name>", "The server's name, for the log and for its pinned definitions"],
    ask: ["<pattern>", "Tools that need an approver. It can be repeated"],
    deny: ["<pattern>", "Tools to refuse and hide. It can be repeated"],
    policy: ["<path>", "A module whose default export has rules and the options of govern()"],
    kv: ["<path|url>", "The database (default: DAMPER_KV, else ~/.damper/damper.db)"],
    wait: ["<seconds>", "How long a call stays open for an approval (default: 50)"],
  },
  lists: ["ask", "deny"],
  takesProgram: true,
  examples: [
    "damper proxy --name files --ask 'write_*' -- npx -y @modelcontextprotocol/server-filesystem ~/notes",
    "damper proxy --name mail --policy /home/me/mail.policy.mjs -- node mail-server.js",
  ],
  async run(flags) {
    const name = textFlag(flags, "name");
    const [ask, deny, command] = [flags.ask, flags.deny, flags["--"]] as (string[] | undefined)[];
    if (!name) throw misuse("Name the server, with --name.");
    if (!command?.length) throw misuse("Give the server's command after --.");
    const wait = textFlag(flags, "wait");
    const waitMs = wait === undefined ? wait : 1000 * wholeNumber(wait, "--wait");

    // Standard output is the client's, so whatever a policy prints goes to standard error.
    globalThis.console = new Console(process.stderr) as typeof console;
    const policy = await readPolicy(flags);
    policy.kv ??= createProxyDatabase();
    const inbox = dashboardCommand(policy);
    warn(`Damper governs "${name}". To approve calls and read the log, run: ${inbox}`);

    const stop = new AbortController();
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => stop.abort());
    const streams = { input: process.stdin, output: process.stdout, signal: stop.signal };
    await runProxy({ name, command, policy, ask, deny, waitMs, inbox, ...streams });
    return 0;
  },
};

export const newConversation: Command = {
  summary: "Tell the proxies that you have started a new chat, with no untrusted text in it.",
  usage: "[flags]",
  flags: {
    policy: ["<path>", "The proxies' policy, if it sets the database, an HMAC key or the caller"],
    kv: proxy.flags.kv,
  },
  examples: ["damper new-conversation"],
  async run(flags) {
    const { kv = proxyDatabase(), ...policy } = await readPolicy(flags);
    await startNewConversation({ ...policy, kv: typeof kv === "string" ? existingKv({ kv }) : kv });
    const line = "Started a new conversation. Do not go back to an earlier chat: its untrusted " +
      "text no longer holds any call.";
    return { json: { started: true }, lines: [line] };
  },
};

/** Loads `--policy`. Its database is `--kv`, or else the policy's own, or else DAMPER_KV. */
async function readPolicy(flags: Flags): Promise<ProxyPolicy> {
  const policy = await loadPolicy(textFlag(flags, "policy"));
  return { ...policy, kv: textFlag(flags, "kv") ?? policy.kv ?? setting("DAMPER_KV") };
}

async function loadPolicy(path: string | undefined): Promise<ProxyPolicy> {
  if (path === undefined) return {};
  const loaded = await import(pathToFileURL(resolve(existingFile(path))).href).catch((error) => {
    throw misuse(`Cannot load the policy ${path}: ${errorMessage(error)}`);
  });
  if (isPlainObject(loaded.default)) return loaded.default;
  throw misuse(`The policy ${path} must have a default export that is a plain object.`);
}

/** Creates the private folder of the proxy's default database, and returns the database's path. */
function createProxyDatabase(): string {
  mkdirSync(dirname(proxyDatabase()), { recursive: true, mode: 0o700 });
  return proxyDatabase();
}

/** The command that opens the dashboard on this proxy's log, from any folder. */
function dashboardCommand({ kv, chain, audit }: ProxyPolicy): string {
  const location = (text: string): string => isFile(text) ? resolve(text) : withoutPasswords(text);
  const flags = {
    kv: typeof kv === "string" ? location(kv) : "<your database>",
    chain: typeof chain === "string" ? chain : chainSetting(),
    file: typeof audit === "string" ? resolve(audit) : undefined,
  };
  const given = Object.entries(flags).filter(([, value]) => value);
  const words = given.map(([flag, value]) => `--${flag} ${shellWord(value!)}`);
  return ["damper dashboard", ...words].join(" ");
}
