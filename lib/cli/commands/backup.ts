// Backing up, and the three commands of a restore.
import { createReadStream, statSync } from "node:fs";
import { createInterface } from "node:readline";
import * as admin from "../../admin.ts";
import type { AuditEntry } from "../../audit.ts";
import { damperCommand, passwordHint, WHO } from "../../values/command_line.ts";
import { openCheckpoints } from "../checkpoints.ts";
import { type Command, type Flags, misuse, type Use } from "../command.ts";
import { existingFile, existingJsonl, existingKv, readableKv } from "../files.ts";
import { ACT_FLAGS, adminAct, KV_FLAGS, textFlag } from "../flags.ts";
import { REMOVAL_FLAGS, runRemoval } from "../removal.ts";
import { runOnTargets } from "../run.ts";
import { openChain, openTargets, requireEntries } from "../targets.ts";
import { entries, progress } from "../terminal.ts";
import { compactIfFile } from "./compact.ts";
import { namedDatabase } from "./doctor.ts";

const APP_FLAGS = {
  ...KV_FLAGS,
  all: ["", "Every app of the database"],
  previous: ["<path>", "Your latest checkpoint, or folder of checkpoints"],
} as const;

const contents = ({ chains }: admin.BackupSummary): string[] =>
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
    const json = await admin.backUp(kv, out, bar.show).finally(bar.clear);
    const lines = [`Backed up all state, and these chains, to ${out}:`, ...contents(json)];
    return { json, lines };
  },
};

/** What is left to do after a restore. A word in capitals stands for what only the operator knows. */
function remainingSteps(kv: string | undefined): { step: string; command: string }[] {
  const steps: [step: string, command: string][] = [
    ["Verify the restored chains.", "verify --all"],
    [
      "People who were erased since the backup are back, so erase them again. LATER_LOG is the " +
      "old database, or a .jsonl file of the entries that were shipped or exported since. " +
      "With neither, repeat each erasure from your own tickets. LAST_CHECKPOINTS is your latest " +
      "checkpoint, or folder of them. If you have none, leave out --previous here and below.",
      `erase-again --all --from LATER_LOG --previous LAST_CHECKPOINTS ${WHO}`,
    ],
    [
      "Put the restore in the audit log.",
      `record-restore --all --previous LAST_CHECKPOINTS ${WHO}`,
    ],
    [
      "If you sign checkpoints, sign again. From now on, pass these as the previous ones.",
      "checkpoint --all --out NEW_CHECKPOINTS",
    ],
    [
      "Repeat any prune or off switch that is newer than the backup. Check the rest, and then " +
      "start the app. Approved calls may have run since the backup, so they need approval again.",
      "doctor",
    ],
  ];
  return steps.map(([step, words]) => ({ step, command: damperCommand(words, { kv }) }));
}

/** An app on a chain that the backup lacks would start afresh, and miss its requests and held keys. */
const missingChain = (chain: string): string =>
  `DAMPER_CHAIN is "${chain}", which has no entries in this backup. If a recovery started that ` +
  "chain after the backup, set DAMPER_CHAIN back to the chain that it replaced.";

export const restore: Command = {
  summary: "Restore a backup into a new database, and print the steps that remain.",
  usage: "<path> [flags]",
  flags: { kv: KV_FLAGS.kv },
  takesArgument: true,
  examples: ["damper restore monday.backup --kv new.db"],
  async run(flags, _, path) {
    if (!path) throw misuse("Name the backup to restore.");
    const bar = progress("Restored");
    const summary = await admin.restore(existingFile(path), textFlag(flags, "kv"), bar.show)
      .finally(bar.clear);
    const kv = namedDatabase(flags);
    const [steps, chain] = [remainingSteps(kv), admin.chainSetting()];
    const lines = [
      "Restored all state, and these chains:",
      ...contents(summary),
      ...chain && !summary.chains[chain] ? [missingChain(chain)] : [],
      "",
      "These steps remain. They need the app's DAMPER_HMAC_KEY, if it has one.",
      ...passwordHint(kv),
      ...steps.flatMap(({ step, command }, i) => [`${i + 1}. ${step}`, `     ${command}`]),
    ];
    return { json: { ...summary, steps }, lines };
  },
};

/** Reads every entry of a database, or of a JSONL file from `damper export` or `damper tail`. */
async function* readLaterLog(from: string, use: Use): AsyncGenerator<AuditEntry> {
  if (!/\.(?:jsonl?|ndjson)$/.test(from)) {
    const database = use(openChain(readableKv(existingKv({ kv: from }), use)));
    for await (const { log } of admin.allChains(database)) {
      for await (const page of log.rows(0, Infinity)) {
        yield* page.flatMap(({ text }) => parseEntry(text));
      }
    }
    return;
  }
  const input = createReadStream(existingJsonl(from));
  for await (const line of createInterface({ input })) yield* parseEntry(line);
}

/** A line that cannot be read is passed over. The gap that it leaves is reported if it matters. */
function parseEntry(line = ""): AuditEntry[] {
  try {
    const record = JSON.parse(line);
    return [record.entry ?? record];
  } catch {
    return [];
  }
}

/** Opens `--previous`. The returned function reads the checkpoints for an app, by its default chain. */
function openPrevious(flags: Flags, appCount: number): (chain: string) => Map<string, string> {
  const path = textFlag(flags, "previous");
  const all = !!path && statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const kept = openCheckpoints({ ...flags, all }, "previous", "--previous");
  if (kept && !all && appCount > 1) {
    throw misuse("One checkpoint is of one app. Give a folder, or --chain in place of --all.");
  }
  return (chain) =>
    new Map(kept && [...kept.chains ?? [chain]].map((one) => [one, kept.read(one)!]));
}

export const eraseAgain: Command = {
  summary: "After a restore, repeat the erasures that were made since the backup.",
  usage: "--from <path|url> --by <name> [flags]",
  flags: {
    ...APP_FLAGS,
    from: ["<path|url>", "The old database, or a .jsonl file of the entries since the backup"],
    ...REMOVAL_FLAGS,
  },
  examples: ["damper erase-again --kv new.db --from shipped.jsonl --by ops"],
  async run(flags, use) {
    const from = textFlag(flags, "from");
    if (!from) throw misuse("Name the old database or a later log, with --from.");
    let isComplete = true;
    const result = await runRemoval(flags, async (options) => {
      const targets = await openTargets(flags, use, "app");
      const readPrevious = openPrevious(flags, targets.length);
      return await runOnTargets(targets, async ({ gov, log }) => {
        const previous = readPrevious(log.chain!);
        const json = await admin.eraseAgain(gov, readLaterLog(from, use), { ...options, previous });
        // The database must be closed before it is compacted.
        await gov.close();
        isComplete &&= !json.unresolved.length && !json.missingChains;
        const verb = options.dryRun ? "This would erase" : "Erased";
        const lines = [
          `${verb} ${entries(json.entries)} again, and the state of ${json.people} ${
            json.people === 1 ? "person" : "people"
          }.`,
          ...json.missingChains
            ? [
              `That log lacks entries since the backup of ${
                json.missingChains.join(", ")
              }. Repeat any erasure there from your own tickets.`,
            ]
            : [],
          ...json.unresolved.map(({ ts, reason = "no reason given", problem }) =>
            `Repeat the erasure of ${ts} (${reason}) with \`damper erase\`: ${problem}.`
          ),
        ];
        return { json, lines };
      });
    });
    if (!flags["dry-run"]) result.lines.push(await compactIfFile(existingKv(flags)));
    return { ...result, code: isComplete ? 0 : 1 };
  },
};

export const recordRestore: Command = {
  summary: "Put a restore in the audit log, with the checkpoints that it has lost.",
  usage: "--by <name> [flags]",
  flags: { ...APP_FLAGS, ...ACT_FLAGS },
  examples: ["damper record-restore --kv new.db --previous tuesday --by ops --reason 'disk lost'"],
  async run(flags, use) {
    const act = adminAct(flags);
    const targets = await openTargets(flags, use, "app");
    const readPrevious = openPrevious(flags, targets.length);
    return await runOnTargets(targets, async (target) => {
      await requireEntries(target);
      const previous = readPrevious(target.log.chain!);
      const recorded = await admin.recordRestore(target.gov, { ...act, previous });
      const lines = recorded.map(({ chain, seq, lostEntries }) => {
        const loss = lostEntries ? `, having lost ${entries(lostEntries)} or more` : "";
        return `  ${chain}: at seq ${seq}${loss}`;
      });
      const present = await Array.fromAsync(admin.allChains(target.log), ({ log }) => log.chain);
      const lostChains = [...previous.keys()].filter((chain) => !present.includes(chain));
      if (lines.length) {
        lines.push(
          ...lostChains.map((chain) => `  ${chain}: lost, because it started after the backup`),
        );
      }
      const reminder =
        "People who were erased after the backup are back, unless `damper erase-again` has finished.";
      const heading = lines.length ? "The restore is recorded." : "No restore is left to record.";
      return {
        json: { recorded, lostChains },
        lines: [heading, ...lines, ...lines.length ? [reminder] : []],
      };
    });
  },
};
