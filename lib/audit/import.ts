import { Buffer } from "node:buffer";
import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { formatWrite } from "../store/format.ts";
import type { Commit } from "../store/store.ts";
import { matchingKey } from "./chain.ts";
import { databaseLog } from "./database_log.ts";
import { UNKEYED } from "./keyring.ts";
import { endVersions } from "./kv_layout.ts";
import { type Parsed, parseLine } from "./line.ts";
import { type AuditLog, driverOf } from "./log.ts";
import { PRUNE_HINT } from "./removal_records.ts";
import { type Fault, START } from "./verifier.ts";

const BATCH = { entries: 450, bytes: 700_000 };

/**
 * Verifies a log and copies it. Returns the number of entries added, or the fault that it found.
 * `prepare` runs just before the first entry is copied.
 */
export async function copyLog(
  source: AuditLog,
  target: AuditLog,
  prepare: () => Promise<void>,
  onProgress?: (count: number) => void,
): Promise<number | Fault> {
  const refuse = (problem: string): Error =>
    new GovernanceConfigError(`Nothing was imported: ${problem}.`);
  const verified = { ...START };
  let lastErasure = -1;
  const fault = await source.check(verified, {
    onPage(page) {
      for (const { erased = -1 } of page) lastErasure = Math.max(lastErasure, erased);
    },
  });
  if (fault) return fault;
  const prune = verified.first
    ? await driverOf(source).removals.lastPrune(verified.first)
    : undefined;
  if (verified.bodies === "withheld") throw refuse("the file has no bodies");
  if (Math.max(lastErasure, prune?.header.seq ?? -1) >= verified.count) {
    throw refuse("an archive needs the later entries. Join it to an export of the log first");
  }
  const present = await target.status();
  const [twin] = await Array.fromAsync(
    source.stream({ from: Math.max(0, present.count - 1), to: present.count }),
  );
  if (present.count && twin?.hash !== present.headHash) {
    throw refuse(`the chain "${target.chain}" holds another log. Name a new chain`);
  }
  await prepare();
  if (prune) {
    await driverOf(target).cache.set(PRUNE_HINT, Buffer.from(`${prune.header.seq}`));
  }
  // The source is verified again as it is copied, in case the file changed in between.
  const changed = await source.check({ ...START }, {
    until: verified.count,
    async onPage(page) {
      let batch: Parsed[] = [];
      let bytes = 0;
      for (const parsed of page.filter(({ header }) => header.seq >= present.count)) {
        // A UTF-16 unit is at most three bytes.
        bytes += 3 * parsed.line.length;
        if (batch.length && (bytes > BATCH.bytes || batch.length === BATCH.entries)) {
          await copy(batch, target);
          [batch, bytes] = [[], 3 * parsed.line.length];
        }
        batch.push(parsed);
      }
      if (batch.length) await copy(batch, target);
      if (page.length) onProgress?.(page.at(-1)!.header.seq + 1);
    },
  });
  // The entries that an earlier attempt copied may have been changed since.
  const damage = changed ?? (present.count ? await target.check({ ...START }) : undefined);
  return damage ?? verified.count - Math.max(present.count, verified.first ?? 0);
}

async function copy(batch: Parsed[], target: AuditLog): Promise<void> {
  const { keyring, layout } = databaseLog(target);
  const [first, final] = [batch[0].header, batch.at(-1)!];
  const writes = layout.connection.format === "empty" ? [formatWrite("current")] : [];
  for (const { header, line } of batch) writes.push(...await layout.stageLine(header.seq, line));
  const tip = {
    count: final.header.seq + 1,
    hash: final.header.hash,
    key: matchingKey(final, keyring, UNKEYED)!,
  };
  await layout.connection.retry(async (store) => {
    const end = await layout.readEnd(store);
    const last = end.last && await layout.toRow(end.last);
    const hash = last ? parseLine(last.text).header?.hash : first.prevHash;
    if (hash === tip.hash) return;
    const follows = hash === first.prevHash;
    if (!follows) {
      throw new AuditUnavailableError("The import stopped: the chain has another writer.");
    }
    const commit: Commit = { checks: [], writes: [...writes] };
    layout.addHead(commit, first.seq, tip, endVersions(end));
    // The commit may have been stored anyway. The retry reads the end of the chain to find out.
    if (!await store.commit(commit)) throw new Error("the commit was refused");
  });
}
