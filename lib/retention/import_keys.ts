// An imported log has no idempotency records, but its entries show which idempotency keys were
// used. Those calls must not run again.
import { databaseLog } from "../audit/database_log.ts";
import type { AuditEntry } from "../audit/entry.ts";
import { copyLog } from "../audit/import.ts";
import type { AuditLog } from "../audit/log.ts";
import type { Fault } from "../audit/verifier.ts";
import { adopt } from "../idempotency/claim.ts";
import { inBatches } from "../store/bulk.ts";

/** Lists the intent of each call that used an idempotency key, and whether the log shows it done. */
async function* usedKeys(source: AuditLog): AsyncGenerator<[intent: AuditEntry, isDone: boolean]> {
  const unfinished = new Map<string, AuditEntry>();
  for await (const entry of source.stream()) {
    const { tenantId, idempotencyKey: key, decision, outcome, callId } = entry;
    if (typeof key !== "string") continue;
    const settlement = entry.tool === "damper.claim" && decision === "allow"
      ? Object(entry.args)
      : undefined;
    const id = JSON.stringify([tenantId, settlement?.tool ?? entry.tool, key]);
    const intent = unfinished.get(id);
    if (outcome === "executing") unfinished.set(id, { ...entry, args: undefined });
    if (!intent) continue;
    const isDone = settlement
      ? settlement.done === true
      : outcome === "success" || outcome === "replayed";
    const neverRan = callId !== undefined && callId === intent.callId &&
      (decision === "deny" || entry.error === "audit_unavailable");
    if (isDone || settlement || neverRan) unfinished.delete(id);
    if (isDone) yield [intent, true];
  }
  for (const intent of unfinished.values()) yield [intent, false];
}

/** Marks each idempotency key as done, or as held if the log does not show how its call ended. */
async function markKeys(source: AuditLog, target: AuditLog): Promise<void> {
  const { database: { writer }, chain } = databaseLog(target);
  await inBatches(
    usedKeys(source),
    (used) => writer.write({ chain, plan: (tx) => adopt(tx, ...used) }),
  );
}

/**
 * Copies a log into the database with its hashes intact, and marks the idempotency keys in it as
 * used. The target must be empty or hold the start of the same log, so an interrupted import can be
 * run again.
 *
 * @returns The number of entries added, or the fault of a log that does not verify.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { importLog } from "@damper/damper/admin";
 * import { InMemoryAuditLog, KvAuditLog } from "@damper/damper/audit";
 *
 * const source = new InMemoryAuditLog();
 * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
 * await source.append({ ...call, decision: "allow", outcome: "success" });
 *
 * await using target = new KvAuditLog({ kv: ":memory:" });
 * assertEquals(await importLog(source, target), 1);
 * ```
 */
export function importLog(
  source: AuditLog,
  target: AuditLog,
  onProgress?: (count: number) => void,
): Promise<number | Fault> {
  return copyLog(source, target, () => markKeys(source, target), onProgress);
}
