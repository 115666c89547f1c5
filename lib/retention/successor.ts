import { Buffer } from "node:buffer";
import { appendUnderLock, databaseLog, siblingLog } from "../audit/database_log.ts";
import { upkeep } from "../audit/entry.ts";
import { Ledger } from "../audit/ledger.ts";
import { parseLine } from "../audit/line.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import { GovernanceConfigError } from "../errors.ts";
import type { MaintenanceLock } from "../store/maintenance_lock.ts";

/** The tool name of the first entry of a successor: the new chain that replaces a broken one. */
export const RECOVER_TOOL = "damper.recover";

/** The cache entry in which a chain stores its successor's name. */
const SUCCESSOR = "successor";

/** The chain that a recovery has started from `log`, if one has. */
export async function findSuccessor(log: AuditLog): Promise<string | undefined> {
  const name = await driverOf(log).cache.get(SUCCESSOR);
  return name && new TextDecoder().decode(name);
}

/** The chain that a recovery replaced with `log`, if that chain is still in the database. */
export async function findPredecessor(log: AuditLog): Promise<string | undefined> {
  const [[row] = []] = await Array.fromAsync(log.rows(0, 1));
  const { entry } = parseLine(row?.text);
  const from = entry?.tool === RECOVER_TOOL && Object(entry.args).from;
  return typeof from === "string" && (await siblingLog(log, from).status()).count
    ? from
    : undefined;
}

/**
 * Starts the chain `to` as the successor of the ledger's chain, unless that is already done, and
 * returns its ledger. For a tenant's chain, pass the successor as `tenantLedger`.
 */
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
  // An archived chain has no entries either, but it does not verify, so its name is not free.
  const isFree = !first && (await next.verify()).valid;
  if (isFree && next.chain !== chain && (!tenantLedger || tenantLedger.tenantChain)) {
    const { valid, brokenAt, reason, needsKey } = await log.verify();
    if (needsKey) throw refuse(reason);
    // A chain can have only one successor, because the first recovery moves its state.
    const successor = await findSuccessor(log) ?? next.chain!;
    if (successor !== next.chain) {
      throw refuse(
        `the chain "${chain}" already goes on as "${successor}". To use another name, recover "${successor}"`,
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
    throw refuse(`the chain "${to}" is in use. Name a new chain`);
  }
  return tenantLedger ?? new Ledger(next, database, to);
}
