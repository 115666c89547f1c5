import type { Place } from "../../values/command_line.ts";

/** Something that `damper doctor` has found. */
export interface Finding {
  /** What kind of finding it is. Scripts can rely on these names. */
  id:
    | "no_entries"
    | "needs_hmac_key"
    | "no_hmac_key"
    | "broken_chain"
    | "unrecorded_restore"
    | "no_checkpoint"
    | "old_checkpoint"
    | "checkpoint"
    | "not_upgraded"
    | "approved_not_run"
    | "approved_but_off"
    | "held_keys"
    | "no_gate"
    | "no_idempotency_key";
  /** `unchecked` means that something could not be checked. A `note` needs no action. */
  level: "unsafe" | "unchecked" | "warning" | "note";
  /**
   * What was found. It names tools and chains, but never a person, an argument or any kind of key.
   */
  message: string;
  /** The one step that fixes it. */
  step?: string;
  /** The commands of that step, for a POSIX shell. */
  commands?: string[];
}

/**
 * The database and chain that the suggested commands act on. `chain` is the app's default chain.
 */
export type AppPlace = Place & { chain: string };

/** Up to five names, and how many more there are. */
export function listNames(names: Iterable<string>): string {
  const all = [...new Set(names)];
  const more = all.length > 5 ? ` and ${all.length - 5} more` : "";
  return all.slice(0, 5).map((name) => `"${name}"`).join(", ") + more;
}

/** A length of time, roughly, such as "3 hours". */
export function duration(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (!(minutes >= 2)) return "under two minutes";
  if (minutes < 120) return `${minutes} minutes`;
  return minutes < 2880
    ? `${Math.floor(minutes / 60)} hours`
    : `${Math.floor(minutes / 1440)} days`;
}
