// What a command is, and how its flags and help are derived from that definition.
import type { ParseArgsOptionsConfig } from "node:util";
import { GovernanceConfigError } from "../../mod.ts";

/** The flags that were given. */
export type Flags = Readonly<Record<string, string | string[] | boolean | undefined>>;

/** 0 means valid or done, and 1 means broken. 2 means misuse, or that nothing could be checked. */
export type ExitCode = 0 | 1 | 2;

/** A command's output: `json` with `--json`, and otherwise `lines`. The exit code is 0 by default. */
export interface Result {
  json: object;
  lines: string[];
  code?: ExitCode;
}

/** Closes a resource when the command ends. It replaces `await using`, which Node 22 cannot parse. */
export type Use = <T extends { close(): unknown }>(resource: T) => T;

export interface Command {
  /** What the command does, in one line. */
  summary: string;
  /** What follows the command's name in the usage line. */
  usage: string;
  /** For each flag, the placeholder for its value (`""` if it takes none) and its help text. */
  flags: Readonly<Record<string, readonly [value: string, help: string]>>;
  /** Whether the command takes one positional argument. */
  takesArgument?: boolean;
  /** Whether another program's command line follows `--`. `run` gets it as `flags["--"]`. */
  takesProgram?: boolean;
  /** The flags that may be repeated. Each gives a list. */
  lists?: readonly string[];
  examples: readonly string[];
  /** Returns the result to print. A command that streams its own output returns only an exit code. */
  run(flags: Flags, use: Use, argument?: string): Promise<Result | ExitCode>;
}

/** A mistake in how the command was called. */
export function misuse(message: string): GovernanceConfigError {
  return new GovernanceConfigError(message);
}

/** The flags that every command has. */
const COMMON_FLAGS = {
  json: ["", "Print JSON"],
  help: ["", "Print this help"],
} as const;

/** A command's flags, for `parseArgs`. */
export function parserOptions({ flags, lists = [] }: Command): ParseArgsOptionsConfig {
  return Object.fromEntries(
    Object.entries({ ...flags, ...COMMON_FLAGS }).map(([name, [value]]) => [
      name,
      {
        type: value ? "string" : "boolean",
        multiple: lists.includes(name),
        ...name === "help" && { short: "h" },
      },
    ]),
  );
}

/** Formats rows as two aligned columns. */
export function columns(rows: [string, string][]): string {
  const width = Math.max(...rows.map(([left]) => left.length));
  return rows.map(([left, right]) => `  ${left.padEnd(width)}  ${right}`).join("\n");
}

export function helpText(name: string, { summary, usage, flags, examples }: Command): string {
  const rows = Object.entries({ ...flags, ...COMMON_FLAGS })
    .map(([flag, [value, help]]): [string, string] => [`--${flag} ${value}`, help]);
  return `${summary}\n\nUsage: damper ${name} ${usage}\n\n${columns(rows)}\n\nExamples:\n` +
    examples.map((example) => `  ${example}`).join("\n");
}
