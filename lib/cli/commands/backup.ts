import { backUp, type BackupSummary, restore as restoreBackup } from "../../admin.ts";
import { type Command, misuse, textFlag } from "../command.ts";
import { existing, KV_FLAGS, readableKv } from "../source.ts";
import { progress, report } from "../terminal.ts";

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
  maxArguments: 0,
  examples: ["damper backup --out monday.backup"],
  async run(flags, _, use) {
    const out = textFlag(flags, "out");
    if (!out) throw misuse("Name the file to write, with --out.");
    const bar = progress("Copied");
    const summary = await backUp(readableKv(flags, use), out, bar.show).finally(bar.clear);
    report(flags, summary, `Backed up all state, and these chains, to ${out}:`, contents(summary));
    return 0;
  },
};

export const restore: Command = {
  summary: "Restore a backup into a new database.",
  usage: "<path> [flags]",
  flags: { kv: KV_FLAGS.kv },
  maxArguments: 1,
  examples: ["damper restore monday.backup --kv new.db"],
  async run(flags, [path]) {
    if (!path) throw misuse("Name the backup to restore.");
    const bar = progress("Restored");
    const summary = await restoreBackup(existing(path), textFlag(flags, "kv"), bar.show).finally(
      bar.clear,
    );
    report(
      flags,
      summary,
      "Restored all state, and these chains:",
      contents(summary),
      "Run `damper verify --all`.",
    );
    return 0;
  },
};
