import { diagnose, type Finding } from "../../admin.ts";
import { setting } from "../../runtime/environment.ts";
import { isFile, locate } from "../../runtime/kv.ts";
import { passwordHint } from "../../values/command_line.ts";
import type { Command, Flags } from "../command.ts";
import { existingKv, readableKv } from "../files.ts";
import { SOURCE_FLAGS, textFlag } from "../flags.ts";
import { openTargets } from "../targets.ts";

/** The database as a printed command names it. A URL that is in DAMPER_KV stays there, unprinted. */
export function namedDatabase(flags: Flags): string | undefined {
  const kv = locate(textFlag(flags, "kv"));
  return isFile(kv) || kv !== setting("DAMPER_KV") ? kv : undefined;
}

function describe({ level, message, step, commands = [] }: Finding): string[] {
  const heading = `${level.toUpperCase()}: ${message}`;
  return [heading, ...step ? [`  ${step}`] : [], ...commands.map((line) => `    ${line}`), ""];
}

export const doctor: Command = {
  summary: "Check that an app is safe to run in production. It changes nothing.",
  usage: "[flags]",
  flags: { ...SOURCE_FLAGS, file: ["<path>", "The app's JSONL log, if it has one"] },
  examples: ["damper doctor", "damper doctor --chain shop --json"],
  async run(flags, use) {
    const readable = readableKv(existingKv(flags), use);
    const [{ gov }] = await openTargets({ ...flags, kv: readable }, use, "appState");
    const kv = namedDatabase(flags);
    const findings = await diagnose(gov, { kv });
    const [unsafe, unchecked, warnings] = ["unsafe", "unchecked", "warning"].map((level) =>
      findings.filter((finding) => finding.level === level).length
    );
    const lines = [
      ...findings.flatMap(describe),
      ...findings.some(({ commands }) => commands) ? passwordHint(kv) : [],
      unsafe + unchecked + warnings
        ? `Unsafe: ${unsafe}. Unchecked: ${unchecked}. Warnings: ${warnings}.`
        : "Nothing needs fixing.",
    ];
    const code = unsafe ? 1 : unchecked ? 2 : 0;
    return { code, json: { safe: !code, findings }, lines };
  },
};
