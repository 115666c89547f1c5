/**
 * The command line: verify, inspect, move and prove a log, settle claims, and serve the dashboard.
 * Run it with `--help`.
 *
 * @module
 */
import process from "node:process";
import { parseArgs } from "node:util";
import { ProofError } from "../audit.ts";
import { requireSupportedNode } from "../runtime/environment.ts";
import { errorMessage, withoutPasswords } from "../values/thrown.ts";
import { backup, eraseAgain, recordRestore, restore } from "./commands/backup.ts";
import { checkpoint } from "./commands/checkpoint.ts";
import { claims } from "./commands/claims.ts";
import {
  columns,
  type Command,
  type Flags,
  helpText,
  misuse,
  parserOptions,
  type Use,
} from "./command.ts";
import { compact } from "./commands/compact.ts";
import { dashboard } from "./commands/dashboard.ts";
import { doctor } from "./commands/doctor.ts";
import { adoptKey, keygen } from "./commands/keys.ts";
import { checkProof, prove } from "./commands/proofs.ts";
import { newConversation, proxy } from "./commands/proxy.ts";
import { prune } from "./commands/prune.ts";
import { recover } from "./commands/recover.ts";
import { repair } from "./commands/repair.ts";
import { erase } from "./commands/erase.ts";
import { disable, disabled, enable } from "./commands/switches.ts";
import { tail } from "./commands/tail.ts";
import { isBrokenPipe, report, say, warn } from "./terminal.ts";
import { exportCommand, importCommand } from "./commands/transfer.ts";
import { verify } from "./commands/verify.ts";

const COMMANDS = new Map<string, Command>(Object.entries({
  doctor,
  verify,
  tail,
  export: exportCommand,
  import: importCommand,
  keygen,
  "adopt-key": adoptKey,
  checkpoint,
  prove,
  "check-proof": checkProof,
  disable,
  enable,
  disabled,
  claims,
  erase,
  prune,
  compact,
  backup,
  restore,
  "erase-again": eraseAgain,
  "record-restore": recordRestore,
  recover,
  repair,
  dashboard,
  proxy,
  "new-conversation": newConversation,
}));

const HELP = `Usage: damper <command> [flags]

${columns([...COMMANDS].map(([name, { summary }]) => [name, summary]))}

Examples:
  damper verify audit.jsonl
  damper tail --follow
  damper prove --help

Secrets come from DAMPER_HMAC_KEY, DAMPER_SIGNING_KEY and DAMPER_DASHBOARD_TOKEN, or from a file
named by DAMPER_HMAC_KEY_FILE and so on. The exit code is 0 for valid, 1 for broken and 2 for misuse.`;

/**
 * Runs a command, and returns its exit code. `dashboard` returns 0 once it is serving.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { main } from "@damper/damper/cli";
 *
 * assertEquals(await main(["verify", "--help"]), 0);
 * ```
 */
export async function main([name, ...args]: string[]): Promise<number> {
  const command = COMMANDS.get(name);
  const hasProgram = command?.takesProgram && args.includes("--");
  const program = hasProgram ? args.splice(args.indexOf("--")).slice(1) : undefined;
  let flags: Flags = { json: args.includes("--json") };
  try {
    if (!name || ["help", "--help", "-h"].includes(name)) {
      say(HELP.split("\n"));
      return name ? 0 : 2;
    }
    requireSupportedNode();
    if (command?.takesProgram) requireSeparator(command, args);
    const given = args.flatMap((arg) => /^--[^=]+/.exec(arg)?.[0] ?? []);
    const repeated = given.find((flag, i) =>
      given.indexOf(flag) < i && !command?.lists?.includes(flag.slice(2))
    );
    if (repeated) throw misuse(`${repeated} is given twice. Give it only once.`);
    if (!command) throw misuse(`There is no command "${name}". See damper --help.`);
    const parsed = parseFlags(command, args);
    flags = { ...parsed.values, "--": program } as Flags;
    if (flags.help) {
      say(helpText(name, command).split("\n"));
      return 0;
    }
    const extra = parsed.positionals[command.takesArgument ? 1 : 0];
    if (extra !== undefined) throw misuse(`Did not expect "${extra}". See damper ${name} --help.`);
    const resources: { close(): unknown }[] = [];
    const use: Use = (resource) => (resources.unshift(resource), resource);
    try {
      const result = await command.run(flags, use, parsed.positionals[0]);
      return typeof result === "number" ? result : report(flags, result);
    } finally {
      for (const resource of resources) await resource.close();
    }
  } catch (error) {
    // The reader, such as `head`, closed the pipe. The work is unfinished, so the code is not 0.
    if (isBrokenPipe(error)) return 2;
    const reason = withoutPasswords(errorMessage(error));
    const isBroken = error instanceof ProofError;
    const json = isBroken ? { valid: false, reason } : { error: reason };
    if (flags.json) report(flags, { json, lines: [] });
    // Text goes to standard error, because standard output may be redirected to a proof's file.
    else warn(`${isBroken ? "BROKEN" : "damper"}: ${reason}`);
    return isBroken ? 1 : 2;
  }
}

/** Parses a command's flags. The parser's errors have several lines, and are printed as one. */
function parseFlags(command: Command, args: string[]): ReturnType<typeof parseArgs> {
  try {
    return parseArgs({ args, options: parserOptions(command), allowPositionals: true });
  } catch (error) {
    throw misuse(errorMessage(error).replaceAll("\n", " "));
  }
}

/** Throws if a program comes with no `--` before it, so that its flags are not read as Damper's. */
function requireSeparator(command: Command, args: string[]): void {
  const options = parserOptions(command);
  const { tokens } = parseArgs({ args, options, strict: false, tokens: true });
  const stray = tokens.find((token) => token.kind === "positional")?.value;
  if (stray === undefined) return;
  throw misuse(
    `Did not expect "${stray}". If the server's command starts there, put -- before it, as a ` +
      "separate argument.",
  );
}

/**
 * Runs a command, and then exits the process unless the dashboard is serving.
 *
 * @example
 * ```ts
 * import process from "node:process";
 * import { mock } from "node:test";
 * import { assertEquals } from "@std/assert";
 * import { runProcess } from "@damper/damper/cli";
 *
 * const exit = mock.method(process, "exit", () => {}); // Keeps this example's process alive.
 * await runProcess(["verify", "--help"]);
 * exit.mock.restore();
 * assertEquals(exit.mock.calls[0].arguments, [0]);
 * ```
 */
export async function runProcess(args: string[] = process.argv.slice(2)): Promise<void> {
  const code = await main(args);
  // A remote database's client may retry for ever, which would keep a finished command alive.
  if (code || args[0] !== "dashboard") process.exit(code);
}

if (import.meta.main) await runProcess();
