// The record of a database's format. Its first byte is the version, which an older Damper refuses.
import { GovernanceConfigError } from "../errors.ts";
import type { Commit, Item, Key } from "./store.ts";

/** The version of everything that Damper stores. */
export const FORMAT = 3;
export const FORMAT_KEY: Key = ["damper.db", "format"];
/** Stands in place of the version while a backup is being restored. */
export const RESTORING = 255;

/** Whether a database is empty, has the present format, or has state that must be upgraded. */
export type FormatStatus = "empty" | "current" | "outdated";

/** The write that records the present format. A second byte says that an upgrade is not finished. */
export function formatWrite(status: "current" | "outdated"): Commit["writes"][number] {
  return { key: FORMAT_KEY, value: Uint8Array.of(FORMAT, ...status === "current" ? [] : [0]) };
}

/** @throws {GovernanceConfigError} If the database is of a newer format, or is half restored. */
export function readFormat({ version, value }: Item): FormatStatus {
  const [format = 0] = value ?? [];
  if (format === RESTORING) {
    throw new GovernanceConfigError(
      "The database is only half restored. Run `damper restore` again.",
    );
  }
  if (format > FORMAT) {
    throw new GovernanceConfigError(
      `The database has format ${format}, and this Damper knows format ${FORMAT}. Upgrade Damper.`,
    );
  }
  if (version === null) return "empty";
  return format === FORMAT && value!.length === 1 ? "current" : "outdated";
}
