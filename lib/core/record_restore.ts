// Puts a restore in the audit log. The entry excuses nothing: a checkpoint that the restore has lost
// goes on failing, and no signer that is given it as `previous` signs.
import { allChains, databaseLog } from "../audit/database_log.ts";
import { upkeep } from "../audit/entry.ts";
import type { AuditLog } from "../audit/log.ts";
import { GovernanceConfigError, ProofError } from "../errors.ts";
import { requireAdmin } from "../identity/acts.ts";
import { freezeContext, type TrustedContext } from "../identity/context.ts";
import { parseCheckpoint } from "../proof/checkpoint.ts";
import { Comparison } from "../proof/comparison.ts";
import { markWrite, type RestoreMark, restoreMark } from "../proof/restore_mark.ts";
import { logText } from "../redaction/log_view.ts";
import { OPERATOR } from "../store/table.ts";
import { errorMessage } from "../values/thrown.ts";
import { appLogs } from "./app_logs.ts";
import { coreOf } from "./core.ts";

/** Options of {@linkcode recordRestore}. */
export interface RestoreOptions {
  /** An admin of all tenants. */
  by: TrustedContext;
  /** Why the backup was restored. */
  reason?: string;
  /** The latest checkpoint of each chain, by the chain's name. */
  previous?: ReadonlyMap<string, string>;
}

/** One chain's record of a restore. */
export interface RecordedRestore {
  /** The chain. */
  chain: string;
  /** The seq of its `damper.restore` entry. */
  seq: number;
  /** How many entries its previous checkpoint covers that the backup did not have. */
  lostEntries: number;
}

/**
 * Adds a `damper.restore` entry to each of an app's restored chains that has none yet. Unless a chain
 * still holds its previous checkpoint, its later checkpoints get a new origin.
 *
 * @throws {ProofError} If the backup itself contradicts a checkpoint. Other chains are still recorded.
 */
export async function recordRestore(
  gov: object,
  { by, reason, previous = new Map() }: RestoreOptions,
): Promise<RecordedRestore[]> {
  requireAdmin(by = freezeContext(by), OPERATOR);
  const { chains, chains: { home } } = coreOf(gov);
  const present = new Set(await Array.fromAsync(allChains(home.log), ({ log }) => log.chain));
  const lostChains = Object.fromEntries([...previous].filter(([chain]) => !present.has(chain)));
  const recorded: RecordedRestore[] = [];

  async function record(log: AuditLog, mark: RestoreMark): Promise<void> {
    const note = previous.get(log.chain!);
    const lostEntries = note === undefined ? 0 : await countLost(log, mark, note);
    const { backup, count } = mark;
    // A tenant's chain learns nothing of the operator, nor of other tenants.
    const isHome = log === home.log;
    const { seq, hash } = await log.append({
      ...upkeep("damper.restore", {
        backup,
        count,
        ...lostEntries && { lostCheckpoint: note! },
        ...isHome && Object.keys(lostChains).length && { lostChains },
      }),
      actorId: isHome ? by.actor.id : "operator",
      ...isHome && reason && { detail: logText(reason, chains.redactor) },
    });
    const fork = note && !lostEntries ? undefined : hash.slice(0, 16);
    const write = markWrite(databaseLog(log).layout, { backup, count, isRecorded: true, fork });
    await home.database.connection.write([write]);
    recorded.push({ chain: log.chain!, seq, lostEntries });
  }

  // The default chain names who restored, also where all calls go to tenants' chains.
  let homeMark = await restoreMark(home.log);
  const failures: [chain: string, error: unknown][] = [];
  for await (const log of appLogs(chains)) {
    const mark = await restoreMark(log);
    if (!mark || mark.isRecorded) continue;
    if (!homeMark) await record(home.log, homeMark = { backup: mark.backup, count: 0 });
    await record(log, mark).catch((error) => failures.push([log.chain!, error]));
  }
  if (!failures.length) return recorded;
  const [[chain, cause]] = failures;
  throw new (cause instanceof ProofError ? ProofError : GovernanceConfigError)(
    `Chains in which the restore is not recorded: ${failures.length}, such as "${chain}". ${
      errorMessage(cause)
    }`,
  );
}

/** A restore explains only entries that are missing at the end. Any other difference is tampering. */
async function countLost(log: AuditLog, { count }: RestoreMark, note: string): Promise<number> {
  const checkpoint = parseCheckpoint(note);
  const fault = await new Comparison(log).compare(checkpoint);
  if (!fault) return 0;
  if (checkpoint.size > count) return checkpoint.size - count;
  throw new ProofError(`The backup contradicts the checkpoint: ${fault.reason}.`);
}
