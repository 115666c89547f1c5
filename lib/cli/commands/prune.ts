import { mkdirSync } from "node:fs";
import type { PruneReport } from "../../../mod.ts";
import { type Command, misuse } from "../command.ts";
import { chainFile } from "../files.ts";
import { KV_FLAGS, parseBefore, textFlag } from "../flags.ts";
import { REMOVAL_FLAGS, runRemoval } from "../removal.ts";
import { runOnTargets } from "../run.ts";
import { openTargets, requireEntries } from "../targets.ts";
import { entries } from "../terminal.ts";

function describe({ count, first, isResumed }: PruneReport, archive: string | undefined): string {
  if (!archive) return `This would drop ${entries(count)}. The log would start at seq ${first}.`;
  const moved = entries(count);
  if (isResumed) {
    return `Finished an earlier prune, whose archive has the ${moved} that were left. Keep that archive.`;
  }
  return count
    ? `Moved ${moved} to ${archive}. The log starts at seq ${first}. \`damper compact\` removes their bytes.`
    : "No entry is that old, so no archive was written.";
}

export const prune: Command = {
  summary: "Move the oldest entries to an archive, and record that in the log.",
  usage: "--before <time> --archive <path> --by <name> [flags]",
  flags: {
    ...KV_FLAGS,
    before: ["<time>", "Remove entries from the start of the log until one is this recent"],
    archive: ["<path>", "A new JSONL file for the removed entries"],
    all: ["", "Every chain of the database. --archive is then a folder"],
    ...REMOVAL_FLAGS,
  },
  examples: ["damper prune --before 2026-01-01 --archive 2025.jsonl --by ops"],
  async run(flags, use) {
    const [time, archive] = [textFlag(flags, "before"), textFlag(flags, "archive")];
    if (!time || !(archive || flags["dry-run"])) throw misuse("Give --before and --archive.");
    const before = parseBefore(time);
    const targets = await openTargets(flags, use, "governedLog");
    const warning = flags.all
      ? `This would drop every chain's entries from before ${before.toISOString()}. --dry-run counts them.`
      : undefined;
    return await runRemoval(flags, (options) => {
      const folder = flags.all && !options.dryRun ? archive : undefined;
      if (folder) mkdirSync(folder, { recursive: true, mode: 0o700 });
      return runOnTargets(targets, async (target) => {
        await requireEntries(target);
        const { chain } = target.log;
        const file = target.listed ? folder && chainFile(folder, chain!, ".jsonl") : archive;
        const json = await target.gov.prune({ before, chain }, { ...options, archive: file });
        return { json, lines: [describe(json, options.dryRun ? undefined : file)] };
      }, { success: "done" });
    }, warning);
  },
};
