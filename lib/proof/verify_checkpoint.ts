// Verifies a log against a checkpoint. An erasure or a prune is accepted only if a signature or the
// HMAC key authenticates its record.
import { matchingKey } from "../audit/chain.ts";
import { UNKEYED } from "../audit/keyring.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import { holdsAlone } from "../audit/removal_records.ts";
import { type Cursor, START, toVerdict, type Verdict } from "../audit/verifier.ts";
import { ProofError } from "../errors.ts";
import { type Checkpoint, type Expected, latestCheckpoint, openCheckpoint } from "./checkpoint.ts";
import { Comparison, type Removal } from "./comparison.ts";
import { firstOrigin } from "./restore_mark.ts";

/** Options of {@linkcode verifyCheckpoint}. */
export interface VerifyCheckpointOptions extends Expected {
  /** A later checkpoint, which authenticates the erasures and prunes before it. The log's own latest is tried too. */
  newer?: string;
  /** Gets the number of entries read so far. */
  onProgress?: (count: number) => void;
}

/**
 * Checks that a log still starts with the entries that a checkpoint covers. This detects
 * truncation, a rollback and a rewrite. A Merkle root cannot say which entry differs, so a rewrite
 * is reported at seq 0.
 *
 * If some of those entries were erased or pruned, the log's HMAC key or a signed checkpoint must
 * authenticate the erasure record or prune record. Otherwise the verdict has `needsKey`, or, if the
 * chain has no HMAC key, counts those entries as `unauthenticated`.
 *
 * @param log The audit log.
 * @param checkpoint Your copy of a signed checkpoint.
 * @param verifierKey The public half of the signing key.
 * @param options The expected origin, a newer checkpoint, and a progress callback.
 * @throws {ProofError} If the checkpoint's signature is invalid.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import {
 *   createCheckpoint,
 *   generateSigningKeys,
 *   verifyCheckpoint,
 * } from "@damper/damper/audit";
 *
 * await using gov = govern({ kv: ":memory:" });
 * await gov.audit.append({
 *   actorId: "u-1",
 *   tenantId: "acme",
 *   tool: "login",
 *   decision: "allow",
 *   outcome: "success",
 *   requestedScopes: [],
 * });
 * const { signingKey, verifierKey } = generateSigningKeys("example.com/audit");
 * const checkpoint = await createCheckpoint(gov.audit, { signingKey });
 * assertEquals(await verifyCheckpoint(gov.audit, checkpoint, verifierKey), { valid: true });
 *
 * await using emptied = govern({ kv: ":memory:" });
 * assertEquals((await verifyCheckpoint(emptied.audit, checkpoint, verifierKey)).valid, false);
 * ```
 */
export async function verifyCheckpoint(
  log: AuditLog,
  checkpoint: string,
  verifierKey: string,
  { origin, newer, onProgress }: VerifyCheckpointOptions = {},
): Promise<Verdict> {
  const given = await openCheckpoint(checkpoint, verifierKey, { origin });
  const later = newer === undefined ? [] : [await openCheckpoint(newer, verifierKey)];
  const comparison = new Comparison(log);
  const fault = await comparison.compare(given, onProgress);
  const { unauthenticated } = comparison;
  if (fault || !unauthenticated.size) return toVerdict(fault);

  later.push(...await ownCheckpoint(log, verifierKey));
  for (const one of later.sort((a, b) => a.size - b.size)) {
    // If the chain has an HMAC key, a checkpoint from a signer that saw no HMACs authenticates
    // nothing.
    const isOfThisChain = firstOrigin(one.origin) === firstOrigin(given.origin) &&
      (one.isKeyed || !given.isKeyed);
    if (isOfThisChain) await comparison.extendTo(one);
    if (!unauthenticated.size) return { valid: true };
  }
  return await authenticateByChain(log, comparison);
}

/** The log's latest checkpoint, if `verifierKey` signed it. Anyone who can write the log can replace it. */
async function ownCheckpoint(log: AuditLog, verifierKey: string): Promise<Checkpoint[]> {
  try {
    return [await openCheckpoint(await latestCheckpoint(log) ?? "", verifierKey)];
  } catch (error) {
    if (error instanceof ProofError) return [];
    throw error;
  }
}

/**
 * Verifies the chain after the checkpoint. An entry with a valid HMAC authenticates every removal
 * record before it.
 */
async function authenticateByChain(log: AuditLog, comparison: Comparison): Promise<Verdict> {
  const { last, unauthenticated } = comparison;
  const { keyring } = driverOf(log);
  const lastKey = last && matchingKey(last, keyring, UNKEYED);
  if (last && !lastKey) return cannotTell([...unauthenticated.values()]);
  const cursor: Cursor = last
    ? { count: last.header.seq + 1, hash: last.header.hash, keyId: lastKey!.id }
    : { ...START };
  const linked: string[] = [];
  const fault = await log.check(cursor, {
    onPage(page) {
      linked.push(...comparison.recordsAmong(page));
      if (cursor.keyId) { for (const line of linked.splice(0)) unauthenticated.delete(line); }
    },
  });
  if (!unauthenticated.size) return { valid: true };
  if (fault && !fault.needsKey) return toVerdict(fault);

  // Each remaining record is on a chain with no HMAC key, needs an HMAC key that is missing, or is
  // an archive's copy of a later record.
  const left = [...unauthenticated.values()];
  if (fault || left.some(({ record }) => !log.hasKey(record.header.keyId))) return cannotTell(left);
  if (!keyring.keys.length) {
    // Only an entry that the checkpoint covers can show that the chain had no HMAC key.
    return last ? { valid: true, unauthenticated: countEntries(left) } : cannotTell(left);
  }
  const forged = left.find(({ record }) =>
    record.header.seq < cursor.count || !holdsAlone(record, keyring)
  );
  return toVerdict(
    forged && { at: forged.at, reason: `the record of the removal of seq ${forged.at} is forged` },
  );
}

function countEntries(removals: Removal[]): number {
  return removals.reduce((sum, { count }) => sum + count, 0);
}

function cannotTell(removals: Removal[]): Verdict {
  const [{ at }] = removals;
  return toVerdict({
    at,
    needsKey: true,
    reason: `erasure or prune records account for ${countEntries(removals)} of the checkpoint's ` +
      `entries, from seq ${at} on, and only the HMAC key or a newer checkpoint can authenticate them`,
  });
}
