import { parseCheckpoint } from "../../admin.ts";
import { createCheckpoint } from "../../audit.ts";
import { secretSetting } from "../../runtime/environment.ts";
import { createCheckpointFolder, openCheckpoints, writeCheckpoint } from "../checkpoints.ts";
import { type Command, misuse } from "../command.ts";
import { SOURCE_FLAGS, textFlag } from "../flags.ts";
import { runOnTargets } from "../run.ts";
import { emptyLog, openTargets } from "../targets.ts";
import { entries, progress } from "../terminal.ts";

export const checkpoint: Command = {
  summary: "Verify a log, and print a checkpoint signed with DAMPER_SIGNING_KEY.",
  usage: "[file.jsonl] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    previous: ["<path>", "Your copy of the last checkpoint, which the log must extend"],
    incremental: ["", "Read only the entries after the last checkpoint"],
    all: ["", "Every chain of the database. --previous is then a folder"],
    out: ["<path>", "With --all, the folder that gets a file for each chain"],
  },
  takesArgument: true,
  examples: [
    "DAMPER_SIGNING_KEY_FILE=signing.key damper checkpoint --previous monday.txt > tuesday.txt",
    "damper checkpoint --all --previous monday --out tuesday",
  ],
  async run(flags, use, path) {
    const signingKey = secretSetting("DAMPER_SIGNING_KEY");
    if (!signingKey) {
      throw misuse(
        "Set DAMPER_SIGNING_KEY or DAMPER_SIGNING_KEY_FILE. `damper keygen` makes a key.",
      );
    }
    const out = textFlag(flags, "out");
    if (!flags.all !== !out) throw misuse("--all and --out must be given together.");
    const targets = await openTargets(flags, use, "log", path);
    const checkpoints = openCheckpoints(flags, "previous", "--previous");
    if (out) createCheckpointFolder(out);
    const incremental = !!flags.incremental;
    const unsigned = new Set(checkpoints?.chains);
    const result = await runOnTargets(targets, async ({ log }, previous) => {
      const { count } = await log.status();
      if (!count && !previous) throw emptyLog(log);
      const bar = progress("Verified", count);
      const options = { signingKey, previous, incremental, onProgress: bar.show };
      const note = await createCheckpoint(log, options).finally(bar.clear);
      const { size } = parseCheckpoint(note);
      if (!out) return { json: { size, checkpoint: note }, lines: note.trimEnd().split("\n") };
      const path = await writeCheckpoint(out, log.chain!, note);
      unsigned.delete(log.chain!);
      return { json: { size, path }, lines: [`Signed ${entries(size)}.`] };
    }, { checkpoints });
    // A broken or missing chain keeps its last checkpoint. Otherwise the next run would sign the damage.
    for (const chain of unsigned) await writeCheckpoint(out!, chain, checkpoints!.read(chain)!);
    return result;
  },
};
