import { parseCheckpoint, START } from "../../admin.ts";
import {
  type AuditLog,
  type Fault,
  verifyCheckpoint,
  type VerifyCheckpointOptions,
} from "../../audit.ts";
import { openCheckpoints, readVerifierKey, VERIFIER_FLAGS } from "../checkpoints.ts";
import { type Command, misuse, type Result } from "../command.ts";
import { SOURCE_FLAGS, textFlag } from "../flags.ts";
import { runOnTargets } from "../run.ts";
import { describeLog, emptyLog, openTargets } from "../targets.ts";
import { entries, progress } from "../terminal.ts";

/** Describes a fault. A missing HMAC key is not evidence of tampering, so it exits with 2. */
export function describeFault({ at, reason, needsKey, mayNeedKey }: Fault): Result {
  if (needsKey) {
    throw misuse(
      `Cannot verify: ${reason}. Set DAMPER_HMAC_KEY, with retired keys on later lines.`,
    );
  }
  const json = { valid: false, brokenAt: at, reason };
  const hint = "If flue-guard wrote this log with an HMAC key, set DAMPER_HMAC_KEY to that key.";
  return { code: 1, json, lines: [`BROKEN at seq ${at}: ${reason}`, ...mayNeedKey ? [hint] : []] };
}

/** Tests whether a log was exported without bodies. Such an export leaves out every body. */
async function lacksBodies(log: AuditLog): Promise<boolean> {
  for await (const entry of log.stream()) {
    if (entry.erased === undefined) return "withheld" in entry;
  }
  return false;
}

/** A signed checkpoint, and what to check it with. */
interface Held extends VerifyCheckpointOptions {
  note: string;
  key: string;
}

async function verifyLog(log: AuditLog, given?: Held): Promise<Result> {
  const cursor = { ...START };
  const bar = progress("Verified", (await log.status()).count);
  const options = { ...given, onProgress: bar.show };
  const verdict = given &&
    await verifyCheckpoint(log, given.note, given.key, options).finally(bar.clear);
  let fault = await log.check(cursor, { onPage: () => bar.show(cursor.count) });
  bar.clear();
  const checkpoint = given && parseCheckpoint(given.note);
  if (verdict && (!fault || fault.needsKey)) {
    if (verdict.needsKey) {
      throw misuse(
        `Cannot tell: ${verdict.reason}. Set DAMPER_HMAC_KEY, or have \`damper checkpoint\` run on the log. ` +
          "To verify a file, pass that new checkpoint with --newer. If the log was pruned, put its archive in front of the export.",
      );
    }
    if (!verdict.valid) fault = { at: verdict.brokenAt, kind: "history", reason: verdict.reason };
    else if (fault) return await describeWithoutKey(log, checkpoint!.size);
  }
  if (fault) return describeFault(fault);
  if (!cursor.count) throw emptyLog(log);
  const { count, hash: headHash, keyId, first = 0, bodies } = cursor;
  const parts = describeParts(first, bodies === "withheld");
  const unauthenticated = verdict?.unauthenticated;
  const held = checkpoint ? `, holding the checkpoint of ${entries(checkpoint.size)}` : "";
  const what = `${entries(count - first)}${parts}, ${keyId ? "keyed" : "not keyed"}${held}`;
  const json = {
    valid: true,
    count,
    headHash,
    keyed: !!keyId,
    ...first && { first },
    ...bodies === "withheld" && { bodies: false },
    ...checkpoint && { checkpointSize: checkpoint.size },
    ...unauthenticated && { unauthenticated },
  };
  const lines = [`Valid: ${what}, in ${describeLog(log)}. Head ${headHash}`];
  if (unauthenticated) {
    lines.push(
      `Erased or pruned: ${entries(unauthenticated)} of the checkpoint, on records that nothing ` +
        "authenticates. Anyone who can write this log could have made those records.",
    );
  }
  return { json, lines };
}

/** Says what could not be checked, because it was pruned or exported without bodies. */
function describeParts(first: number, isBare: boolean): string {
  const start = first ? ` from seq ${first} on, after a prune` : "";
  return isBare ? `${start} WITHOUT THEIR BODIES` : start;
}

/** Describes a keyed log that matches its checkpoint, when the HMAC key is not available. */
async function describeWithoutKey(log: AuditLog, size: number): Promise<Result> {
  const bare = await lacksBodies(log);
  const unchecked = (await log.status()).count - size;
  const rest = unchecked
    ? ` The ${entries(unchecked)} after it cannot be checked without the HMAC key.`
    : "";
  // A file may hold the record of a prune together with the entries, if their archive was joined to it.
  const first = (await Array.fromAsync(log.stream({ to: 1 }))).length ? 0 : await log.prunedCount();
  return {
    json: {
      valid: true,
      count: size,
      checkpointSize: size,
      unchecked,
      ...first && { first },
      ...bare && { bodies: false },
    },
    lines: [`Valid: the ${entries(size)} of the checkpoint${describeParts(first, bare)}.${rest}`],
  };
}

export const verify: Command = {
  summary: "Check every entry of a log, and optionally that it holds a checkpoint.",
  usage: "[file.jsonl] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    checkpoint: ["<path>", "A checkpoint that the log must start with"],
    newer: ["<path>", "A later checkpoint, which authenticates erasures and prunes"],
    ...VERIFIER_FLAGS,
    all: ["", "Every chain of the database. Checkpoints are then folders"],
  },
  takesArgument: true,
  examples: [
    "damper verify",
    "damper verify --all",
    "damper verify audit.jsonl",
    "damper verify --checkpoint monday.txt --verifier-key log.pub",
  ],
  async run(flags, use, path) {
    const notePath = textFlag(flags, "checkpoint");
    if ((flags["verifier-key"] || flags.origin || flags.newer) && !notePath) {
      throw misuse("--newer, --verifier-key or --origin checks nothing without --checkpoint.");
    }
    const key = notePath && readVerifierKey(flags);
    const origin = textFlag(flags, "origin");
    const newer = openCheckpoints(flags, "newer", "--newer");
    const targets = await openTargets(flags, use, notePath ? "log" : "appLogs", path);
    const checkpoints = openCheckpoints(flags, "checkpoint", "the checkpoint");
    return await runOnTargets(targets, ({ log }, note) => {
      if (note === undefined) return verifyLog(log);
      return verifyLog(log, { note, key: key!, origin, newer: newer?.read(log.chain) });
    }, { checkpoints });
  },
};
