// Finds the erasures that a lost database made after its backup.
import { allChains } from "../../audit/database_log.ts";
import { type AuditEntry, GENESIS_HASH } from "../../audit/entry.ts";
import type { AuditLog } from "../../audit/log.ts";
import { ERASE_TOOL } from "../../audit/removal_records.ts";
import { GovernanceConfigError } from "../../errors.ts";
import type { Chains } from "../../identity/chains.ts";
import { restoreMark } from "../../proof/restore_mark.ts";
import { appLogs } from "./app_logs.ts";

/** A chain that was restored with `count` entries. */
interface Restored {
  log: AuditLog;
  count: number;
}

/** An erasure record from after the backup. */
export interface LaterRecord {
  entry: AuditEntry;
  /** The restored chain that its hashes link to. Absent if its chain started after the backup. */
  restored?: Restored;
  /** Entries before it are missing, so its chain is unknown. */
  isAfterGap: boolean;
}

/**
 * Follows the hash links from the end of each restored chain, and returns the records of each
 * erasure.
 */
export async function findLaterErasures(
  chains: Chains,
  later: AsyncIterable<AuditEntry> | Iterable<AuditEntry>,
): Promise<LaterRecord[][]> {
  /** The latest hash seen in each chain, and its restored chain, or `null` if it has none. */
  const ends = new Map<string, Restored | null>();
  let backedUpAt = "";
  const own = new Map(await Array.fromAsync(appLogs(chains), (log) => [log.chain, log] as const));
  // Other apps' chains are followed too, so that their erasures are not taken for this app's.
  for await (const { log: found } of allChains(chains.home.log)) {
    const log = own.get(found.chain) ?? found;
    const { count = 0 } = await restoreMark(log) ?? {};
    for await (const { hash, ts } of count ? log.stream({ from: count - 1, to: count }) : []) {
      ends.set(hash, { log, count });
      if (ts > backedUpAt) backedUpAt = ts;
    }
  }
  const isOwn = (end?: Restored | null): boolean => !!end && own.has(end.log.chain);
  if (!ends.values().some(isOwn)) {
    throw new GovernanceConfigError("None of this app's chains was restored.");
  }

  const records = new Map<string, LaterRecord>();
  let isReached = false;
  for await (const entry of later) {
    const { hash, prevHash, tool, decision, ts } = entry;
    const from = prevHash === GENESIS_HASH ? null : ends.get(prevHash);
    const isLinked = from === null || !!from?.log.matchesHash(entry, true);
    isReached ||= (isLinked && isOwn(from)) || isOwn(ends.get(hash));
    if (isLinked) ends.delete(prevHash);
    if (isLinked && !ends.get(hash)) ends.set(hash, from!);
    if (tool !== ERASE_TOOL || decision !== "allow" || (from && !isOwn(from))) continue;
    // A log is shipped at least once, so a record can come again.
    if (isLinked && from) records.set(hash, { entry, restored: from, isAfterGap: false });
    else if (ts > backedUpAt && !records.has(hash)) {
      records.set(hash, { entry, isAfterGap: !isLinked });
    }
  }
  if (!isReached) {
    throw new GovernanceConfigError(
      "Nothing was erased: that log does not go on from the backup. It must be of the same database, " +
        "and hold every entry since the backup.",
    );
  }
  const erasureOf = ({ entry }: LaterRecord): string => Object(entry.args).erasureId ?? entry.hash;
  return [...Map.groupBy(records.values(), erasureOf).values()];
}
