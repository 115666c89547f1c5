// The preview, confirmation and progress that erase and prune share.
import type { RemovalOptions } from "../../mod.ts";
import type { Flags, Result } from "./command.ts";
import { ACT_FLAGS, adminAct } from "./flags.ts";
import { confirm, progress } from "./terminal.ts";

/** The flags of a command that removes data. */
export const REMOVAL_FLAGS = {
  ...ACT_FLAGS,
  "dry-run": ["", "Show what would be removed, and change nothing"],
  yes: ["", "Do not ask for confirmation"],
} as const;

/**
 * Runs a removal. Unless `--yes` is given, it first shows a dry run and asks for confirmation.
 *
 * @param warning Text to show in place of that dry run.
 */
export async function runRemoval(
  flags: Flags,
  remove: (options: RemovalOptions) => Promise<Result>,
  warning?: string,
): Promise<Result> {
  const act = adminAct(flags);
  function run(dryRun: boolean): Promise<Result> {
    const bars = { read: progress("Read"), removed: progress("Removed") };
    return remove({ ...act, dryRun, onProgress: (stage, ...counts) => bars[stage].show(...counts) })
      .finally(() => Object.values(bars).forEach((bar) => bar.clear()));
  }
  if (flags["dry-run"]) return await run(true);
  if (!flags.yes) await confirm(warning ? [warning] : (await run(true)).lines);
  return await run(false);
}
