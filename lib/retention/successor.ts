import { Buffer } from "node:buffer";
import { appendUnderLock, databaseLog, siblingLog } from "../audit/database_log.ts";
import { upkeep } from "../audit/entry.ts";
import { Ledger } from "../audit/ledger.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import { GovernanceConfigError } from "../errors.ts";
import type { MaintenanceLock } from "../store/maintenance_lock.ts";

/** The tool of the entry that starts a successor. */
export const RECOVER_TOOL = "damper.recover";

/** The name under which a chain's cache has its successor's. */
const SUCCESSOR = "successor";

/** The chain that a recovery has started from `log`, if one has. */
export async function findSuccessor(log: AuditLog): Promise<string | undefined> {
  const name = await driverOf(log).cache.get(SUCCESSOR);
  return name && new TextDecoder().decode(name);
}

/** Starts the chain `to` with a link to the ledger's, unless that is done, and gives its ledger. A tenant's is given as `tenantLedger`. */
export async function startSuccessor(
  { log, database }: Ledger,
  lock: MaintenanceLock,
  to: string,
  by: string,
  tenantLedger?: Ledger,
): Promise<Ledger> {
  const refuse = (problem: string): Error =>
    new GovernanceConfigError(`Nothing was recovered: ${problem}.`);
  const { chain } = log;
  if (chain === undefined) throw refuse("a JSONL log needs only a new file");
  if (!tenantLedger && !(await log.status()).count) {
    if (await databaseLog(log).layout.isArchived()) {
      throw refuse(`the chain "${chain}" is archived already`);
    }
    if ((await log.verify()).valid) throw refuse(`the chain "${chain}" has no entries`);
  }
  const next = tenantLedger?.log ?? siblingLog(log, to);
  const [first] = await Array.fromAsync(next.stream({ to: 1 }));
  // A name that was archived has no entries, and takes none.
  const isFree = !first && (await next.verify()).valid;
  if (isFree && next.chain !== chain && (!tenantLedger || tenantLedger.tenantChain)) {
    const { valid, brokenAt, reason, needsKey } = await log.verify();
    if (needsKey) throw refuse(reason);
    // A chain has one successor, or a second recovery would find its state gone.
    const successor = await findSuccessor(log) ?? next.chain!;
    if (successor !== next.chain) {
      throw refuse(
        `the chain "${chain}" goes on as "${successor}". To rename that, recover it in turn`,
      );
    }
    const key = databaseLog(log).layout.key("proof", SUCCESSOR);
    await lock.write([{ key, value: Buffer.from(successor) }]);
    const { count, headHash } = await log.status();
    await appendUnderLock(next, lock, {
      ...upkeep(RECOVER_TOOL, {}),
      actorId: by,
      args: { from: chain, count, headHash, valid, brokenAt },
      detail: reason,
    });
  } else if (first?.tool !== RECOVER_TOOL || (first.args as { from: string }).from !== chain) {
    throw refuse(`the chain "${to}" is in use. Name a new one`);
  }
  return tenantLedger ?? new Ledger(next, database, to);
}
