import { compareWithCheckpoint, openCheckpoint, START } from "../../admin.ts";
import type { AuditLog, Checkpoint, Fault } from "../../audit.ts";
import { openCheckpoints, readVerifierKey, VERIFIER_FLAGS } from "../checkpoints.ts";
import { type Command, misuse, type Result } from "../command.ts";
import { SOURCE_FLAGS, textFlag } from "../flags.ts";
import { runOnTargets } from "../run.ts";
import { describeLog, emptyLog, openTargets } from "../targets.ts";
import { entries, progress } from "../terminal.ts";

/** Describes a fault. A missing HMAC key is not evidence of tampering, so it exits with 2. */
export function describeFault({ at, reason, needsKey }: Fault): Result {
  if (needsKey) {
    throw misuse(
      `Cannot verify: ${reason}. Set DAMPER_HMAC_KEY, with retired keys on later lines.`,
    );
  }
  const json = { valid: false, brokenAt: at, reason };
  return { code: 1, json, lines: [`BROKEN at seq ${at}: ${reason}`] };
}

/** Tests whether a log was exported without bodies. Such an export leaves out every body. */
async function lacksBodies(log: AuditLog): Promise<boolean> {
  for await (const entry of log.stream()) {
    if (entry.erased === undefined) return "withheld" in entry;
  }
  return false;
}

async function verifyLog(log: AuditLog, checkpoint: Checkpoint | undefined): Promise<Result> {
  const cursor = { ...START };
  const bar = progress("Verified", (await log.status()).count);
  let fault = await log.check(cursor, { onPage: () => bar.show(cursor.count) });
  if (checkpoint && (!fault || fault.needsKey)) {
    const { valid, brokenAt, reason } = await compareWithCheckpoint(log, checkpoint, {
      onProgress: bar.show,
    });
    if (!valid) fault = { at: brokenAt, kind: "history", reason };
  }
  bar.clear();
  if (checkpoint && fault?.needsKey) return await describeWithoutKey(log, checkpoint);
  if (fault) return describeFault(fault);
  if (!cursor.count) throw emptyLog(log);
  const { count, hash: headHash, keyId, first = 0, bodies } = cursor;
  const parts = `${first ? ` from seq ${first} on, after a prune` : ""}${
    bodies === "withheld" ? " WITHOUT THEIR BODIES" : ""
  }`;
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
  };
  return { json, lines: [`Valid: ${what}, in ${describeLog(log)}. Head ${headHash}`] };
}

/** Describes a keyed log that matches its checkpoint, when the HMAC key is not available. */
async function describeWithoutKey(log: AuditLog, { size }: Checkpoint): Promise<Result> {
  const bare = await lacksBodies(log);
  const unchecked = (await log.status()).count - size;
  const rest = unchecked
    ? ` The ${entries(unchecked)} after it cannot be checked without the HMAC key.`
    : "";
  const caveat = bare ? ", WITHOUT THEIR BODIES" : "";
  return {
    json: {
      valid: true,
      count: size,
      checkpointSize: size,
      unchecked,
      ...bare && { bodies: false },
    },
    lines: [`Valid: the ${entries(size)} of the checkpoint${caveat}.${rest}`],
  };
}

export const verify: Command = {
  summary: "Check every entry of a log, and optionally that it holds a checkpoint.",
  usage: "[file.jsonl] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    checkpoint: ["<path>", "A checkpoint that the log must start with"],
    ...VERIFIER_FLAGS,
    all: ["", "Every chain of the database. --checkpoint is then a folder"],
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
    if ((flags["verifier-key"] || flags.origin) && !notePath) {
      throw misuse("--verifier-key or --origin checks nothing without --checkpoint.");
    }
    const key = notePath && readVerifierKey(flags);
    const origin = textFlag(flags, "origin");
    const targets = await openTargets(flags, use, notePath ? "log" : "appLogs", path);
    return await runOnTargets(targets, async ({ log }, note) => {
      const checkpoint = note === undefined ? note : await openCheckpoint(note, key!, { origin });
      return await verifyLog(log, checkpoint);
    }, { checkpoints: openCheckpoints(flags, "checkpoint", "the checkpoint") });
  },
};
