// Records a restore in the audit log. The entry does not excuse lost entries: a checkpoint that
// covers them still fails verification, and a signer that gets it as `previous` refuses to sign.
import { allChains, databaseLog } from "../../audit/database_log.ts";
import { upkeep } from "../../audit/entry.ts";
import type { AuditLog } from "../../audit/log.ts";
import { GovernanceConfigError, ProofError } from "../../errors.ts";
import { requireAdmin } from "../../identity/acts.ts";
import { freezeContext, type TrustedContext } from "../../identity/context.ts";
import { parseCheckpoint } from "../../proof/checkpoint.ts";
import { Comparison } from "../../proof/comparison.ts";
import { markWrite, type RestoreMark, restoreMark } from "../../proof/restore_mark.ts";
import { logText } from "../../redaction/log_view.ts";
import { OPERATOR } from "../../store/table.ts";
import { errorMessage } from "../../values/thrown.ts";
import { coreOf } from "../core.ts";
import { appLogs } from "./app_logs.ts";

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
 * Adds a `damper.restore` entry to each restored chain that has none yet. Later checkpoints of a
 * chain get a new origin, unless the chain still matches its checkpoint in `previous`.
 *
 * @param gov A governor on the restored database.
 * @param options Who restored the backup, why, and the latest checkpoints.
 * @throws {ProofError} If the backup itself contradicts a checkpoint. The other chains are still
 *   recorded.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { backUp, recordRestore, restore } from "@damper/damper/admin";
 *
 * const dir = await Deno.makeTempDir();
 * const lost = govern({ kv: `${dir}/lost.db` });
 * await lost.audit.append({
 *   actorId: "u-1",
 *   tenantId: "acme",
 *   tool: "login",
 *   decision: "allow",
 *   outcome: "success",
 *   requestedScopes: [],
 * });
 * await backUp(`${dir}/lost.db`, `${dir}/backup`);
 * await restore(`${dir}/backup`, `${dir}/new.db`);
 *
 * const gov = govern({ kv: `${dir}/new.db` });
 * const by = { actor: { id: "ops-1", roles: ["admin"] }, tenantId: "*" };
 * const recorded = await recordRestore(gov, { by, reason: "Disk failure" });
 * assertEquals(recorded, [{ chain: "default", seq: 1, lostEntries: 0 }]);
 *
 * await Promise.all([lost.close(), gov.close()]);
 * await Deno.remove(dir, { recursive: true });
 * ```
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
    // A tenant's chain must not reveal who the operator is, or anything about other tenants.
    const isHome = log === home.log;
    const { seq, hash } = await log.append({
      ...upkeep("damper.restore", {
        backup,
        count,
        ...lostEntries && { lostCheckpoint: note! },
        ...isHome && Object.keys(lostChains).length && { lostChains },
        ...!isHome && { byOperator: true },
      }),
      actorId: isHome ? by.actor.id : "operator",
      ...isHome && reason && { detail: logText(reason, chains.redactor) },
    });
    const fork = note && !lostEntries ? undefined : hash.slice(0, 16);
    const write = markWrite(databaseLog(log).layout, { backup, count, isRecorded: true, fork });
    await home.database.connection.write([write]);
    recorded.push({ chain: log.chain!, seq, lostEntries });
  }

  // The default chain always records who restored, even if all calls go to tenants' chains.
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
    `The restore is not recorded in ${failures.length} of the chains, such as "${chain}". ${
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
