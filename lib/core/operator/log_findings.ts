// The findings about an app's audit logs. None of this reads state, so it never upgrades a database.
import { parseLine } from "../../audit/line.ts";
import type { AuditLog } from "../../audit/log.ts";
import type { Fault } from "../../audit/verifier.ts";
import { type Checkpoint, latestCheckpoint, parseCheckpoint } from "../../proof/checkpoint.ts";
import { restoreMark } from "../../proof/restore_mark.ts";
import { findSuccessor } from "../../retention/successor.ts";
import { variable } from "../../runtime/environment.ts";
import { damperCommand, flag, WHO } from "../../values/command_line.ts";
import { type AppPlace, duration, type Finding, listNames } from "./finding.ts";

/** If an entry this old has no checkpoint, signing has probably stopped. */
const OVERDUE_MS = 24 * 3_600_000;
/** How many broken chains get a finding each. */
const MAX_BROKEN = 20;

/** What is known of one log. */
export interface LogFacts {
  name: string;
  count: number;
  /**
   * The log has entries, its last entry has no HMAC, and no checkpoint says that it had an HMAC
   * key.
   */
  isUnkeyed: boolean;
  needsKey: boolean;
  broken?: Pick<Fault, "at" | "reason"> & { successor?: string };
  isRestoreUnrecorded: boolean;
  /** The times of the last entry that the latest checkpoint covers, and of the next entry. */
  signed?: { upTo?: number; nextAt?: number };
}

/** Reads a log's end and its latest checkpoint. `fault` is what verification has found. */
export async function readFacts(log: AuditLog, fault: Fault | undefined): Promise<LogFacts> {
  const [checkpoint, mark] = await Promise.all([readCheckpoint(log), restoreMark(log)]);
  // Count after reading the checkpoint, so that a valid checkpoint never covers more than `count`.
  const { count, keyId } = await log.status();
  const { size = 0, isKeyed } = checkpoint ?? {};
  const isUnkeyed = count > 0 && !keyId && !isKeyed;
  const broken = fault && !fault.needsKey && !(fault.isUnkeyed && isUnkeyed)
    ? fault
    : size > count
    ? { at: count, reason: `the last checkpoint covers ${size} entries, and the log has ${count}` }
    : isKeyed && !keyId
    ? {
      at: 0,
      reason:
        "the last checkpoint says that the chain has an HMAC key, but the last entry has no HMAC",
    }
    : undefined;
  return {
    name: log.chain ?? log.path ?? "log",
    count,
    isUnkeyed,
    needsKey: !!fault?.needsKey || !log.hasKey(keyId),
    broken: broken && { ...broken, successor: await findSuccessor(log) },
    isRestoreUnrecorded: !!mark && !mark.isRecorded,
    signed: size
      ? { upTo: await timeFrom(log, size - 1, count), nextAt: await timeFrom(log, size, count) }
      : undefined,
  };
}

async function readCheckpoint(log: AuditLog): Promise<Checkpoint | undefined> {
  const note = await latestCheckpoint(log);
  try {
    return note === undefined ? undefined : parseCheckpoint(note);
  } catch {
    return undefined;
  }
}

/** The time of the entry at `seq`, or if that is pruned, of the first entry that is left. */
async function timeFrom(log: AuditLog, seq: number, count: number): Promise<number | undefined> {
  for (const to of seq < count ? [seq + 1, count] : []) {
    for await (const [row] of log.rows(seq, to, { cutLarge: true })) {
      if (row) return Date.parse(parseLine(row.text).header?.ts ?? "");
    }
  }
}

/**
 * The findings about HMAC keys, broken chains and restores. `hasKey` is whether this process has an
 * HMAC key.
 */
export function* integrityFindings(
  logs: LogFacts[],
  place: AppPlace,
  hasKey: boolean,
): Generator<Finding> {
  // This comes before any recovery, whose new chain is no part of the backup.
  if (logs.some(({ isRestoreUnrecorded }) => isRestoreUnrecorded)) {
    yield {
      id: "unrecorded_restore",
      level: "unsafe",
      message: "The database was restored from a backup, and the audit log does not say so. " +
        "People who were erased since the backup may be back.",
      step: "Repeat those erasures, and record the restore. LATER_LOG is the old database, or a " +
        ".jsonl file of its entries. If you keep checkpoints, add --previous with the latest to both.",
      commands: [
        damperCommand(`erase-again --from LATER_LOG ${WHO}`, place),
        damperCommand(`record-restore ${WHO}`, place),
      ],
    };
  }
  const broken = logs.filter(({ broken }) => broken);
  for (const log of broken.slice(0, MAX_BROKEN)) yield brokenChain(log, place, broken.length);
  if (logs.some(({ needsKey }) => needsKey)) {
    yield {
      id: "needs_hmac_key",
      level: "unchecked",
      message: "The audit log and the state cannot be checked without the app's HMAC key.",
      step: "Set DAMPER_HMAC_KEY here, with any retired keys on later lines.",
    };
  }
  if (logs.some(({ isUnkeyed }) => isUnkeyed)) {
    const adopt = damperCommand("adopt-key", place);
    yield {
      id: "no_hmac_key",
      level: "unsafe",
      message:
        "The audit log has no HMAC key. Results are stored unencrypted, and anyone who can " +
        "write the database can rewrite the log.",
      step: "Stop the app, adopt an HMAC key, and set it for the app and for later commands. " +
        "If the log had an HMAC key before, it has been rewritten: do not adopt one.",
      commands: hasKey
        ? [adopt]
        : ["damper keygen --hmac --out hmac.key", `DAMPER_HMAC_KEY_FILE=hmac.key ${adopt}`],
    };
  }
}

function brokenChain({ name, broken }: LogFacts, place: AppPlace, total: number): Finding {
  const { at, reason, successor } = broken!;
  const others = total > MAX_BROKEN ? ` It is one of ${total} broken chains.` : "";
  const found = {
    id: "broken_chain",
    level: "unsafe",
    message: `The audit log "${name}" is broken at seq ${at}: ${reason}.${others}`,
  } as const;
  if (place.file) return { ...found, step: "Keep the file, and start the app with a new one." };
  // An access chain is named after the default chain, and is replaced together with it.
  const chain = name === `${place.chain}.access` ? place.chain : name;
  const to = successor ?? `${chain.slice(0, 60)}-${new Date().toISOString().slice(0, 10)}`;
  const archive = successor
    ? ` ${flag("archive", `${encodeURIComponent(name)}.broken.jsonl`)}`
    : "";
  const move = chain === place.chain
    ? `restart the app with DAMPER_CHAIN=${to}`
    : `have the app's "chain" function give "${to}"`;
  return {
    ...found,
    step: successor
      ? `The chain continues as "${to}". Once the app uses that chain, archive this one.`
      : `Copy the database as evidence, start a new chain, and ${move}.`,
    commands: [
      damperCommand(`recover ${flag("to", to)}${archive} ${WHO}`, { ...place, chain }),
    ],
  };
}

/** Says which logs have no checkpoint, and how old the checkpoints of the others are. */
export function* checkpointFindings(
  logs: LogFacts[],
  place: AppPlace,
  now: number,
): Generator<Finding> {
  const inUse = logs.filter(({ count, broken }) => count && !broken);
  const out = `checkpoints-${new Date(now).toISOString().replace(/\D/g, "").slice(0, 14)}`;
  const sign = place.file
    ? `damper checkpoint ${flag("file", place.file)} > ${out}`
    : damperCommand(`checkpoint --all --out ${out}`, { kv: place.kv });
  const keep = "Keep a copy where the app cannot write, and sign regularly, such as with " +
    "govern({ checkpoints }).";
  const unsigned = inUse.filter(({ signed }) => !signed);
  if (unsigned.length) {
    const hasKey = unsigned.length < inUse.length ||
      !!(variable("DAMPER_SIGNING_KEY") || variable("DAMPER_SIGNING_KEY_FILE"));
    yield {
      id: "no_checkpoint",
      level: "warning",
      message: `There is no checkpoint of ${listNames(unsigned.map(({ name }) => name))}. ` +
        "Without one, nobody can tell if the log is rolled back.",
      step: `Sign one${hasKey ? ", with DAMPER_SIGNING_KEY set" : ""}. ${keep}`,
      commands: hasKey ? [sign] : [
        "damper keygen audit --out signing.key",
        `DAMPER_SIGNING_KEY_FILE=signing.key ${sign}`,
      ],
    };
  }
  // The log that has waited longest for a checkpoint, or else the one that was signed last.
  const [log] = inUse.filter(({ signed }) => signed).sort(({ signed: a }, { signed: b }) =>
    (a!.nextAt ?? now) - (b!.nextAt ?? now) || b!.upTo! - a!.upTo!
  );
  if (!log) return;
  const { upTo = now, nextAt } = log.signed!;
  const message = `The last checkpoint of "${log.name}" covers the log up to ${
    duration(now - upTo)
  } ago. ${nextAt ? "Later entries are not signed yet." : "No entry is newer."}`;
  yield now - (nextAt ?? now) < OVERDUE_MS ? { id: "checkpoint", level: "note", message } : {
    id: "old_checkpoint",
    level: "warning",
    message,
    step:
      `Sign a new one, with DAMPER_SIGNING_KEY set. Add --previous with your copy of the last. ${keep}`,
    commands: [sign],
  };
}
