import { mkdirSync } from "node:fs";
import type { Governor, PruneReport } from "../../../mod.ts";
import { everyChain, forEachChain } from "../all_chains.ts";
import { chainFile } from "../checkpoint_folder.ts";
import { type Command, type ExitCode, type Flags, misuse, textFlag, type Use } from "../command.ts";
import { CAREFUL_FLAGS, readBefore, remove } from "../removal.ts";
import {
  asAdmin,
  KV_FLAGS,
  openHome,
  requireEntries,
  requireOneChain,
  tenantChain,
} from "../source.ts";
import { confirm, entries, report } from "../terminal.ts";

function describe({ count, first, isResumed }: PruneReport, archive: string | undefined): string {
  if (!archive) return `This would drop ${entries(count)}. The log would start at seq ${first}.`;
  if (isResumed) {
    return `Finished an earlier prune, whose archive has the ${
      entries(count)
    } that were left. Keep that archive.`;
  }
  return count
    ? `Moved ${
      entries(count)
    } to ${archive}. The log starts at seq ${first}. \`damper compact\` removes their bytes.`
    : "No entry is that old, so no archive was written.";
}

/** Prunes each chain into a file of its own. Without a folder, it only says what would go. */
function pruneAll(flags: Flags, use: Use, before: Date, folder?: string): Promise<ExitCode> {
  const options = { by: asAdmin(flags), reason: textFlag(flags, "reason"), dryRun: !folder };
  const governors = new Map<string, Promise<Governor>>();
  const chains = everyChain(flags, use);
  if (folder) mkdirSync(folder, { recursive: true, mode: 0o700 });
  return forEachChain(flags, chains, undefined, async ({ log, home = log.chain! }) => {
    if (!governors.has(home)) governors.set(home, openHome({ ...flags, chain: home }).then(use));
    const gov = await governors.get(home)!;
    const archive = folder && chainFile(folder, log.chain!, ".jsonl");
    const json = await gov.prune({ before, chain: log.chain }, { ...options, archive });
    return { code: 0, json, line: describe(json, archive) };
  }, "done");
}

export const prune: Command = {
  summary: "Move the oldest entries to an archive, on the record.",
  usage: "--before <time> --archive <path> --by <name> [flags]",
  flags: {
    ...KV_FLAGS,
    before: ["<time>", "Drop the entries up to the first that is not older"],
    archive: ["<path>", "A new JSONL file that gets them"],
    all: ["", "Every chain of the database. --archive is then a folder"],
    ...CAREFUL_FLAGS,
  },
  maxArguments: 0,
  examples: ["damper prune --before 2026-01-01 --archive 2025.jsonl --by ops"],
  async run(flags, _, use) {
    const [time, archive] = [textFlag(flags, "before"), textFlag(flags, "archive")];
    if (!time || !(archive || flags["dry-run"])) throw misuse("Give --before and --archive.");
    const before = readBefore(time);
    if (flags.all) {
      if (flags["dry-run"]) return await pruneAll(flags, use, before);
      if (!flags.yes) {
        await confirm([
          `This would drop every chain's entries from before ${before.toISOString()}. --dry-run counts them.`,
        ]);
      }
      return await pruneAll(flags, use, before, archive);
    }
    const gov = use(await openHome(flags));
    await requireEntries(gov);
    await requireOneChain(flags, gov.audit);
    const run = (dryRun: boolean): Promise<PruneReport> =>
      remove(
        flags,
        (options) => gov.prune({ before, ...tenantChain(flags, gov) }, { ...options, archive }),
        dryRun,
      );
    if (flags["dry-run"] || !flags.yes) {
      const preview = await run(true);
      const line = describe(preview, undefined);
      if (flags["dry-run"]) return (report(flags, preview, line), 0);
      await confirm([line]);
    }
    const done = await run(false);
    report(flags, done, describe(done, archive));
    return 0;
  },
};
