// What the commands that remove data share.
import type { RemovalOptions } from "../../mod.ts";
import { parseTime } from "../values/time_text.ts";
import { type Flags, misuse, textFlag } from "./command.ts";
import { ACT_FLAGS, asAdmin } from "./source.ts";
import { progress } from "./terminal.ts";

export const CAREFUL_FLAGS = {
  ...ACT_FLAGS,
  "dry-run": ["", "Only show what would go"],
  yes: ["", "Do not ask first"],
} as const;

export function readBefore(text: string): Date {
  const time = parseTime(text);
  if (!Number.isNaN(time)) return new Date(time);
  throw misuse(`--before must be a time such as 2027-01-31 or 2027-01-31T09:30, not "${text}".`);
}

/** Runs one removal with a progress line. */
export async function remove<T>(
  flags: Flags,
  work: (options: RemovalOptions) => Promise<T>,
  dryRun: boolean,
): Promise<T> {
  const bars = { read: progress("Read"), removed: progress("Removed") };
  const by = asAdmin(flags, textFlag(flags, "tenant"));
  const onProgress: RemovalOptions["onProgress"] = (stage, count, total) =>
    bars[stage].show(count, total);
  return await work({ by, reason: textFlag(flags, "reason"), dryRun, onProgress }).finally(() => {
    for (const bar of Object.values(bars)) bar.clear();
  });
}
