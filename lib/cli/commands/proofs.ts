import { parseCheckpoint } from "../../admin.ts";
import {
  type AuditLog,
  createCheckpoint,
  proveConsistency,
  proveEntry,
  verifyConsistencyProof,
  verifyEntryProof,
} from "../../audit.ts";
import { secretSetting } from "../../runtime/environment.ts";
import { readText } from "../../runtime/files.ts";
import { visibleJson } from "../../values/visible.ts";
import { everyChain, forEachChain } from "../all_chains.ts";
import { CheckpointFolder } from "../checkpoint_folder.ts";
import { type Command, type Flags, misuse, textFlag, wholeNumber } from "../command.ts";
import { emptyLog, openLog, requireOneChain, SOURCE_FLAGS } from "../source.ts";
import { entries, progress, report } from "../terminal.ts";
import { readVerifierKey, VERIFIER_FLAG } from "./verify.ts";

function noteIn(flags: Flags, name: string): string | undefined {
  const path = textFlag(flags, name);
  return path && readText(path, `--${name}`);
}

const splitLines = (text: string): string[] => text.trimEnd().split("\n");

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
  maxArguments: 1,
  examples: [
    "DAMPER_SIGNING_KEY_FILE=signing.key damper checkpoint --previous monday.txt > tuesday.txt",
    "damper checkpoint --all --previous monday --out tuesday",
  ],
  async run(flags, [path], use) {
    const signingKey = secretSetting("DAMPER_SIGNING_KEY");
    if (!signingKey) {
      throw misuse(
        "Set DAMPER_SIGNING_KEY or DAMPER_SIGNING_KEY_FILE. `damper keygen` makes a key.",
      );
    }
    async function sign(log: AuditLog, previous: string | undefined): Promise<string> {
      const { count } = await log.status();
      if (!count && !previous) throw emptyLog(log);
      const bar = progress("Verified", count);
      const options = { signingKey: signingKey!, previous, incremental: !!flags.incremental };
      return await createCheckpoint(log, { ...options, onProgress: bar.show }).finally(bar.clear);
    }
    const out = textFlag(flags, "out");
    if (!flags.all !== !out) throw misuse("--all and --out go together.");
    if (out) {
      const chains = everyChain({ file: path, ...flags }, use);
      const [previous, signed] = [
        CheckpointFolder.read(flags, "previous"),
        CheckpointFolder.create(out),
      ];
      const code = await forEachChain(flags, chains, previous, async ({ log }, last) => {
        const note = await sign(log, last);
        const [path, { size }] = [await signed.add(log.chain!, note), parseCheckpoint(note)];
        return { code: 0, json: { size, path }, line: `Signed ${entries(size)}.` };
      });
      // A chain that is broken or gone keeps its last checkpoint, or the next run would sign over that.
      for (const chain of previous?.chains ?? []) {
        if (!signed.chains.has(chain)) await signed.add(chain, previous!.get(chain)!);
      }
      return code;
    }
    const note = await sign(
      await requireOneChain(flags, openLog(flags, use, path)),
      noteIn(flags, "previous"),
    );
    report(flags, { size: parseCheckpoint(note).size, checkpoint: note }, splitLines(note));
    return 0;
  },
};

export const prove: Command = {
  summary: "Print a proof of one entry, or that the log only grew since a checkpoint.",
  usage: "<seq> | --since <path> [flags]",
  flags: {
    ...SOURCE_FLAGS,
    checkpoint: ["<path>", "The checkpoint to prove against (default: the latest)"],
    since: ["<path>", "An older checkpoint"],
    "no-body": ["", "Leave out all but the permanent fields"],
  },
  maxArguments: 1,
  examples: ["damper prove 42 > 42.tlog-proof", "damper prove --since monday.txt > growth.txt"],
  async run(flags, [seq], use) {
    if (!seq === !flags.since) {
      throw misuse("Give an entry's seq, or --since with an older checkpoint.");
    }
    const log = await requireOneChain(flags, openLog(flags, use));
    const note = noteIn(flags, "checkpoint");
    const proof =
      await (seq
        ? proveEntry(log, wholeNumber(seq, "The seq"), note, { body: !flags["no-body"] })
        : proveConsistency(log, noteIn(flags, "since")!, note));
    report(flags, { proof }, splitLines(proof));
    return 0;
  },
};

export const checkProof: Command = {
  summary: "Check a proof offline, with only the public key.",
  usage: "<path> [flags]",
  flags: {
    ...VERIFIER_FLAG,
    since: ["<path>", "The older checkpoint, for a proof of growth"],
  },
  maxArguments: 1,
  examples: [
    "damper check-proof 42.tlog-proof --verifier-key log.pub",
    "damper check-proof growth.txt --since monday.txt",
  ],
  async run(flags, [path]) {
    if (!path) throw misuse("Name the proof's file.");
    const [proof, key, older] = [
      readText(path, "the proof"),
      readVerifierKey(flags),
      noteIn(flags, "since"),
    ];
    const expected = { origin: textFlag(flags, "origin") };
    if (older !== undefined) {
      const { origin, size } = await verifyConsistencyProof(proof, older, key, expected);
      report(
        flags,
        { valid: true, origin, size },
        `Valid: ${origin} grew to ${entries(size)}, and changed none.`,
      );
      return 0;
    }
    if (proof.trimStart().startsWith("old ")) {
      throw misuse("This is a proof of growth. Give the older checkpoint with --since.");
    }
    const { entry, checkpoint: { origin, size } } = await verifyEntryProof(proof, key, expected);
    const verdict = `Valid: seq ${entry.seq} is among the ${entries(size)} of ${origin}.`;
    report(
      flags,
      { valid: true, origin, size, entry },
      verdict,
      splitLines(visibleJson(entry, 2)),
    );
    return 0;
  },
};
