import { backUp, type BackupSummary, restore as restoreBackup } from "../../admin.ts";
import { type Command, misuse } from "../command.ts";
import { existingFile, existingKv, readableKv } from "../files.ts";
import { KV_FLAGS, textFlag } from "../flags.ts";
import { progress } from "../terminal.ts";

const contents = ({ chains }: BackupSummary): string[] =>
  Object.entries(chains).map(([name, count]) => `  ${name}: up to seq ${count - 1}`);

export const backup: Command = {
  summary: "Write all chains and all state to a file. The database may be in use.",
  usage: "--out <path> [flags]",
  flags: {
    kv: KV_FLAGS.kv,
    out: ["<path>", "A new file to write"],
    all: ["", "Every chain, which is also the default"],
  },
  examples: ["damper backup --out monday.backup"],
  async run(flags, use) {
    const out = textFlag(flags, "out");
    if (!out) throw misuse("Name the file to write, with --out.");
    const bar = progress("Copied");
    const kv = readableKv(existingKv(flags), use);
    const json = await backUp(kv, out, bar.show).finally(bar.clear);
    return {
      json,
      lines: [`Backed up all state, and these chains, to ${out}:`, ...contents(json)],
    };
  },
};

export const restore: Command = {
  summary: "Restore a backup into a new database.",
  usage: "<path> [flags]",
  flags: { kv: KV_FLAGS.kv },
  takesArgument: true,
  examples: ["damper restore monday.backup --kv new.db"],
  async run(flags, _, path) {
    if (!path) throw misuse("Name the backup to restore.");
    const bar = progress("Restored");
    const kv = textFlag(flags, "kv");
    const json = await restoreBackup(existingFile(path), kv, bar.show).finally(bar.clear);
    const next = "Run `damper verify --all`.";
    return { json, lines: ["Restored all state, and these chains:", ...contents(json), next] };
  },
};
