// Finds the erasures that a lost database made after its backup.
import { allChains } from "../../audit/database_log.ts";
import { type AuditEntry, GENESIS_HASH } from "../../audit/entry.ts";
import type { AuditLog } from "../../audit/log.ts";
import { ERASE_TOOL } from "../../audit/removal_records.ts";
import { GovernanceConfigError } from "../../errors.ts";
import type { Chains } from "../../identity/chains.ts";
import { parseCheckpoint } from "../../proof/checkpoint.ts";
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
 * Follows the hash links from the end of each restored chain. Returns the records of each erasure,
 * and the names of the chains that `later` does not continue as far as their checkpoints in
 * `previous`.
 */
export async function findLaterErasures(
  chains: Chains,
  later: AsyncIterable<AuditEntry> | Iterable<AuditEntry>,
  previous: ReadonlyMap<string, string>,
): Promise<{ erasures: LaterRecord[][]; missingChains: string[] }> {
  /** The latest hash seen in each chain, and its restored chain, or `null` if it has none. */
  const ends = new Map<string, Restored | null>();
  /** How many entries of each restored chain are in the backup or linked to it. */
  const known = new Map<string, number>();
  let backedUpAt = "";
  const own = new Map(await Array.fromAsync(appLogs(chains), (log) => [log.chain, log] as const));
  // Other apps' chains are followed too, so that their erasures are not taken for this app's.
  for await (const { log: found } of allChains(chains.home.log)) {
    const log = own.get(found.chain) ?? found;
    const { count = 0 } = await restoreMark(log) ?? {};
    for await (const { hash, ts } of count ? log.stream({ from: count - 1, to: count }) : []) {
      ends.set(hash, { log, count });
      known.set(log.chain!, count);
      if (ts > backedUpAt) backedUpAt = ts;
    }
  }
  const missing = new Set(
    ends.values().map((end) => end!.log.chain!).filter((name) => own.has(name)),
  );
  const restoredCount = missing.size;
  if (!restoredCount) {
    throw new GovernanceConfigError(
      "None of this app's chains was restored. If you have recovered a chain since the restore, " +
        "repeat each erasure with `damper erase`.",
    );
  }

  const records = new Map<string, LaterRecord>();
  for await (const entry of later) {
    const { seq, hash, prevHash, tool, decision, ts } = entry;
    const from = prevHash === GENESIS_HASH ? null : ends.get(prevHash);
    // Another app may have another HMAC key, and its entries erase nothing here.
    const isLinked = from === null ||
      (!!from && (!own.has(from.log.chain) || from.log.matchesHash(entry, true)));
    missing.delete((isLinked && from || ends.get(hash))?.log.chain!);
    if (isLinked) ends.delete(prevHash);
    if (isLinked && !ends.get(hash)) ends.set(hash, from!);
    if (isLinked && from) {
      known.set(from.log.chain!, Math.max(known.get(from.log.chain!)!, seq + 1));
    }
    if (tool !== ERASE_TOOL || decision !== "allow") continue;
    // A log is shipped at least once, so a record can come again.
    if (isLinked && from) records.set(hash, { entry, restored: from, isAfterGap: false });
    else if (ts > backedUpAt && !records.has(hash)) {
      records.set(hash, { entry, isAfterGap: !isLinked });
    }
  }
  if (missing.size === restoredCount) {
    throw new GovernanceConfigError(
      "Nothing was erased: that log does not go on from the backup. It must be of the same database, " +
        "and hold every entry since the backup.",
    );
  }
  for (const [chain, note] of previous) {
    if (own.has(chain) && parseCheckpoint(note).size > (known.get(chain) ?? Infinity)) {
      missing.add(chain);
    }
  }
  const erasureOf = ({ entry }: LaterRecord): string => Object(entry.args).erasureId ?? entry.hash;
  const isOtherApps = ({ restored }: LaterRecord): boolean =>
    !!restored && !own.has(restored.log.chain);
  const erasures = [...Map.groupBy(records.values(), erasureOf).values()];
  return {
    erasures: erasures.filter((one) => !one.some(isOtherApps)),
    missingChains: [...missing],
  };
}
