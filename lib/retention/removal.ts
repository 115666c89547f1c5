// What erasing and pruning share.
import type { Ledger } from "../audit/ledger.ts";
import { GovernanceConfigError } from "../errors.ts";
import type { TrustedContext } from "../identity/context.ts";
import * as is from "../values/options.ts";

/** Who removes something from the log, and why. */
export interface RemovalOptions {
  /** Someone with the role `admin`. */
  by: TrustedContext;
  /** The reason, which is recorded in the audit log. */
  reason?: string;
  /** Only reports what would be removed, and changes nothing. */
  dryRun?: boolean;
  /** Called with the progress of each stage. */
  onProgress?: (stage: "read" | "removed", count: number, total: number) => void;
}

/** The schemas for the fields of {@linkcode RemovalOptions}, except `by`. */
export const REMOVAL = { reason: is.string, dryRun: is.flag, onProgress: is.callback };

/** Throws unless the log is in the governor's own database. */
export function requireKvLog({ isAtomic }: Ledger, verb: string): void {
  if (!isAtomic) throw new GovernanceConfigError(`Only the KV log can be ${verb}.`);
}
