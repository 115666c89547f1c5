import {
  proveConsistency,
  proveEntry,
  verifyConsistencyProof,
  verifyEntryProof,
} from "../../audit.ts";
import { readText } from "../../runtime/files.ts";
import { visibleJson } from "../../values/visible.ts";
import { readVerifierKey, VERIFIER_FLAGS } from "../checkpoints.ts";
import { type Command, type Flags, misuse } from "../command.ts";
import { SOURCE_FLAGS, textFlag, wholeNumber } from "../flags.ts";
import { openTargets } from "../targets.ts";
import { entries } from "../terminal.ts";

/** Reads the checkpoint file that a flag names, if the flag was given. */
function readNote(flags: Flags, name: string): string | undefined {
  const path = textFlag(flags, name);
  return path && readText(path, `--${name}`);
}

const splitLines = (text: string): string[] => text.trimEnd().split("\n");

export const prove: Command = {
  summary: "Print a proof of one entry, or that the log only grew since a checkpoint.",
  usage: "<seq> | --since <path> [flags]",
  flags: {
    ...SOURCE_FLAGS,
    checkpoint: ["<path>", "The checkpoint to prove against (default: the latest)"],
    since: ["<path>", "An older checkpoint"],
    "no-body": ["", "Leave out all but the permanent fields"],
  },
  takesArgument: true,
  examples: ["damper prove 42 > 42.tlog-proof", "damper prove --since monday.txt > growth.txt"],
  async run(flags, use, seq) {
    if (!seq === !flags.since) {
      throw misuse("Give an entry's seq, or --since with an older checkpoint.");
    }
    const [{ log }] = await openTargets(flags, use, "log");
    const note = readNote(flags, "checkpoint");
    const proof =
      await (seq
        ? proveEntry(log, wholeNumber(seq, "The seq"), note, { body: !flags["no-body"] })
        : proveConsistency(log, readNote(flags, "since")!, note));
    return { json: { proof }, lines: splitLines(proof) };
  },
};

export const checkProof: Command = {
  summary: "Check a proof offline, with only the public key.",
  usage: "<path> [flags]",
  flags: {
    ...VERIFIER_FLAGS,
    since: ["<path>", "The older checkpoint, for a proof of growth"],
  },
  takesArgument: true,
  examples: [
    "damper check-proof 42.tlog-proof --verifier-key log.pub",
    "damper check-proof growth.txt --since monday.txt",
  ],
  async run(flags, _, path) {
    if (!path) throw misuse("Name the proof's file.");
    const proof = readText(path, "the proof");
    const [key, older] = [readVerifierKey(flags), readNote(flags, "since")];
    const expected = { origin: textFlag(flags, "origin") };
    if (older !== undefined) {
      const { origin, size } = await verifyConsistencyProof(proof, older, key, expected);
      const verdict = `Valid: ${origin} grew to ${entries(size)}, and changed none.`;
      return { json: { valid: true, origin, size }, lines: [verdict] };
    }
    if (proof.trimStart().startsWith("old ")) {
      throw misuse("This is a proof of growth. Give the older checkpoint with --since.");
    }
    const { entry, checkpoint: { origin, size } } = await verifyEntryProof(proof, key, expected);
    const verdict = `Valid: seq ${entry.seq} is among the ${entries(size)} of ${origin}.`;
    const lines = [verdict, ...splitLines(visibleJson(entry, 2))];
    if (entry.erased !== undefined) {
      lines.push("The proof covers only the permanent fields. `damper verify` checks the erasure.");
    }
    return { json: { valid: true, origin, size, entry }, lines };
  },
};
