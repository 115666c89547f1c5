// Verifies entries that arrive as a list or a stream, where later entries cannot be looked up
// early.
import { isRecord } from "../values/json.ts";
import type { AuditEntry } from "./entry.ts";
import { type HmacKey, Keyring } from "./keyring.ts";
import { fromEntry } from "./line.ts";
import { coversErasure, holdsAlone, prunedBy } from "./removal_records.ts";
import {
  advance,
  type Cursor,
  type Fault,
  misplaced,
  missingKey,
  skipTo,
  START,
  toVerdict,
  unkeyed,
  unrecordedErasure,
  type Verdict,
} from "./verifier.ts";

/**
 * Verifies a list of audit entries. A list alone cannot show that entries were removed from its
 * end. To detect that, use a log's `verify()`, which also checks the stored head, or a signed
 * checkpoint.
 *
 * @param entries The entries in order, from the log's first. After a prune, that is not seq 0.
 * @param hmacKey The HMAC key, or all the HMAC keys, that the chain was written with.
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { InMemoryAuditLog, verifyChain } from "@damper/damper/audit";
 *
 * const call = { actorId: "u-1", tenantId: "acme", tool: "lookup", requestedScopes: [] };
 * const entry = await new InMemoryAuditLog().append({ ...call, decision: "allow", outcome: "success" });
 * assertEquals(await verifyChain([entry]), { valid: true });
 * assertEquals((await verifyChain([{ ...entry, actorId: "u-2" }])).brokenAt, 0);
 * ```
 */
export async function verifyChain(
  entries: Iterable<AuditEntry> | AsyncIterable<AuditEntry>,
  hmacKey?: HmacKey,
): Promise<Verdict> {
  const keyring = new Keyring(hmacKey);
  const cursor: Cursor = { ...START };
  /** The erased entries that wait for their erasure record, by its seq. */
  const unrecorded = new Map<number, number[]>();
  const copies: AuditEntry[] = [];
  let fault: Fault | undefined, first = 0, pruned = 0;

  function applyRemovalRecord(record: AuditEntry): void {
    pruned = Math.max(pruned, prunedBy(record)?.count ?? 0);
    const left = unrecorded.get(record.seq)?.filter((seq) => !coversErasure(record, seq));
    if (left?.length) unrecorded.set(record.seq, left);
    else unrecorded.delete(record.seq);
  }

  for await (const entry of entries) {
    if (!isRecord(entry)) fault ??= misplaced(cursor.count);
    else if (isRecord(entry.voucher) && entry.seq === undefined) {
      copies.push(entry.voucher as unknown as AuditEntry);
    } else {
      // After a fault, keep reading: a later erasure record decides whether an earlier entry is at
      // fault.
      if (!fault) {
        const parsed = fromEntry(entry);
        if (!cursor.count && entry.seq > 0) first = skipTo(cursor, entry.seq, entry.prevHash).count;
        fault = advance(cursor, parsed, keyring, true);
        if (!fault && parsed.erased !== undefined) {
          (unrecorded.get(parsed.erased) ?? unrecorded.set(parsed.erased, []).get(parsed.erased)!)
            .push(
              entry.seq,
            );
        }
      }
      applyRemovalRecord(entry);
    }
  }
  for (const copy of copies.filter(({ seq }) => seq >= cursor.count)) {
    const lacksKey = !keyring.find(copy.keyId);
    if (lacksKey) fault ??= missingKey(first, copy, keyring);
    if (lacksKey || holdsAlone(fromEntry(copy), keyring)) applyRemovalRecord(copy);
  }
  if (first > pruned) return toVerdict(misplaced(0));
  const [[gone] = []] = [...unrecorded.values()].sort((a, b) => a[0] - b[0]);
  return toVerdict(
    gone === undefined ? fault ?? unkeyed(cursor, keyring) : unrecordedErasure(gone),
  );
}
