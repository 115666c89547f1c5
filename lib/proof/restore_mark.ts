// The mark that a restore stores with each chain. Anyone who can write the database can forge or
// delete the mark, so it never excuses missing entries. It only blocks signing until the restore is
// recorded, and changes the checkpoints' origin.
import { Buffer } from "node:buffer";
import type { KvLayout } from "../audit/kv_layout.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import { parseRecord } from "../store/records.ts";
import type { Commit } from "../store/store.ts";

const NAME = "restored";

/** The last restore of a chain. */
export interface RestoreMark {
  /** The SHA-256 that the backup ends with. */
  backup: string;
  /** How many entries of this chain the backup had. */
  count: number;
  /** Whether the chain has an entry that records the restore. */
  isRecorded?: true;
  /** The start of that entry's hash, if signed entries may have been lost. */
  fork?: string;
}

/** The write that stores a mark. */
export function markWrite(layout: KvLayout, mark: RestoreMark): Commit["writes"][number] {
  return { key: layout.key("proof", NAME), value: Buffer.from(JSON.stringify(mark)) };
}

/** A log's mark, if the log was ever restored. */
export async function restoreMark(log: AuditLog): Promise<RestoreMark | undefined> {
  const bytes = await driverOf(log).cache.get(NAME);
  const mark = parseRecord(bytes && Buffer.from(bytes).toString()) as RestoreMark | undefined;
  // `fork` becomes part of the signed text, so its form is checked.
  return Number.isSafeInteger(mark?.count) && /^(?:[\da-f]{16})?$/.test(mark!.fork ?? "")
    ? mark
    : undefined;
}

/** The origin that a log had before any restore. */
export function firstOrigin(origin: string): string {
  return origin.replace(/\/restored-[\da-f]{16}$/, "");
}

/** A restore that may have lost signed entries changes the origin, so that no origin has two histories. */
export function originAfter(mark: RestoreMark | undefined, origin: string): string {
  return mark?.fork ? `${firstOrigin(origin)}/restored-${mark.fork}` : origin;
}
