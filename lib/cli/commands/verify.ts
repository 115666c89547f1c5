import {
  compareWithCheckpoint,
  type ListedChain,
  openCheckpoint,
  ownChains,
  START,
} from "../../admin.ts";
import type { AuditLog, Checkpoint, Fault } from "../../audit.ts";
import { secretSetting } from "../../runtime/environment.ts";
import { exists, readText } from "../../runtime/files.ts";
import { type ChainWork, everyChain, type Finding, forEachChain } from "../all_chains.ts";
import { CheckpointFolder } from "../checkpoint_folder.ts";
import { type Command, type ExitCode, type Flags, misuse, textFlag } from "../command.ts";
import {
  describeLog,
  emptyLog,
  meansManyChains,
  openLog,
  requireOneChain,
  SOURCE_FLAGS,
} from "../source.ts";
import { entries, progress, report } from "../terminal.ts";

/** The flags that say whose checkpoint it must be. */
export const VERIFIER_FLAG = {
  "verifier-key": ["<key|path>", "The checkpoints' public key (default: DAMPER_VERIFIER_KEY)"],
  origin: ["<name>", "The log that the checkpoint must be of"],
} as const;

/** The public key, from the flag, the file that it names, or the environment. */
export function readVerifierKey(flags: Flags): string {
  const key = textFlag(flags, "verifier-key") ?? secretSetting("DAMPER_VERIFIER_KEY");
  if (!key) throw misuse("Give the public key, with --verifier-key or DAMPER_VERIFIER_KEY.");
  const text = key.includes("+") && !exists(key) ? key : readText(key, "the verifier key");
  // The file may be all that `keygen` printed.
  return /^DAMPER_VERIFIER_KEY=(\S+)/m.exec(text)?.[1] ?? text;
}

/** A missing key is no proof of tampering, so it does not exit as one. */
function describeFault({ at, reason, needsKey }: Fault): Finding {
  if (needsKey) {
    throw misuse(
      `Cannot verify: ${reason}. Set DAMPER_HMAC_KEY, with retired keys on later lines.`,
    );
  }
  const json = { valid: false, brokenAt: at, reason };
  return { code: 1, json, line: `BROKEN at seq ${at}: ${reason}` };
}

/** Prints a fault. */
export function reportFault(flags: Flags, fault: Fault): ExitCode {
  const { code, json, line } = describeFault(fault);
  report(flags, json, line);
  return code;
}

/** Whether a log's bodies are left out. If one is, all are. */
async function lacksBodies(log: AuditLog): Promise<boolean> {
  for await (const entry of log.stream()) {
    if (entry.erased === undefined) return "withheld" in entry;
  }
  return false;
}

async function examine(log: AuditLog, checkpoint: Checkpoint | undefined): Promise<Finding> {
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
  if (checkpoint && fault?.needsKey) return await withoutKey(log, checkpoint);
  if (fault) return describeFault(fault);
  if (!cursor.count) throw emptyLog(log);
  const { count, hash: headHash, keyId, first = 0, bodies } = cursor;
  const parts = `${first ? ` from seq ${first} on, after a prune` : ""}${
    bodies === "withheld" ? " WITHOUT THEIR BODIES" : ""
  }`;
  const held = checkpoint ? `, holding the checkpoint of ${entries(checkpoint.size)}` : "";
  return {
    code: 0,
    json: {
      valid: true,
      count,
      headHash,
      keyed: !!keyId,
      ...first && { first },
      ...bodies === "withheld" && { bodies: false },
      ...checkpoint && { checkpointSize: checkpoint.size },
    },
    line: `Valid: ${entries(count - first)}${parts}, ${keyId ? "keyed" : "not keyed"}${held}, in ${
      describeLog(log)
    }. Head ${headHash}`,
  };
}

/** What a checkpoint alone says of a keyed log. */
async function withoutKey(log: AuditLog, { size }: Checkpoint): Promise<Finding> {
  const bare = await lacksBodies(log);
  const unchecked = (await log.status()).count - size;
  const rest = unchecked
    ? ` The ${entries(unchecked)} after it cannot be checked without the HMAC key.`
    : "";
  return {
    code: 0,
    json: {
      valid: true,
      count: size,
      checkpointSize: size,
      unchecked,
      ...bare && { bodies: false },
    },
    line: `Valid: the ${entries(size)} of the checkpoint${
      bare ? ", WITHOUT THEIR BODIES" : ""
    }.${rest}`,
  };
}

/** An app's chains. Its default chain has no entries until a call lacks an identity. */
async function* withTenants(log: AuditLog): AsyncGenerator<ListedChain> {
  if ((await log.status()).count || !(await log.verify()).valid) yield { log };
  yield* ownChains(log);
}

export const verify: Command = {
  summary: "Check every entry of a log, and optionally that it holds a checkpoint.",
  usage: "[file.jsonl] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    checkpoint: ["<path>", "A checkpoint that the log must start with"],
    ...VERIFIER_FLAG,
    all: ["", "Every chain of the database. --checkpoint is then a folder"],
  },
  maxArguments: 1,
  examples: [
    "damper verify",
    "damper verify --all",
    "damper verify audit.jsonl",
    "damper verify --checkpoint monday.txt --verifier-key log.pub",
  ],
  async run(flags, [path], use) {
    const notePath = textFlag(flags, "checkpoint");
    if ((flags["verifier-key"] || flags.origin) && !notePath) {
      throw misuse("--verifier-key or --origin checks nothing without --checkpoint.");
    }
    const key = notePath && readVerifierKey(flags);
    const work: ChainWork = async ({ log }, note) => {
      const origin = textFlag(flags, "origin");
      const checkpoint = note === undefined ? note : await openCheckpoint(note, key!, { origin });
      return await examine(log, checkpoint);
    };
    if (flags.all) {
      const chains = everyChain({ file: path, ...flags }, use);
      return await forEachChain(flags, chains, CheckpointFolder.read(flags, "checkpoint"), work);
    }
    const log = openLog(flags, use, path);
    if (notePath) await requireOneChain(flags, log);
    else if (await meansManyChains(flags, log)) {
      return await forEachChain(flags, withTenants(log), undefined, work);
    }
    const { code, json, line } = await work(
      { log },
      notePath && readText(notePath, "the checkpoint"),
    );
    report(flags, json, line);
    return code;
  },
};
