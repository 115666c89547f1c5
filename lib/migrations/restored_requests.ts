// A backup cannot show which of its approval requests have run since. A restore has no HMAC key, so
// it only marks the requests, and they are reopened here before any call can spend an approval.
import { reopen, type RequestRecord } from "../approvals/request.ts";
import { saveRequest } from "../approvals/request_records.ts";
import { RESTORED_REQUESTS } from "../retention/restore.ts";
import { rawAddress } from "../store/address.ts";
import { deleteItems, inBatches, type State } from "../store/bulk.ts";
import type { Item } from "../store/store.ts";

/**
 * Sends each restored request that is still open back to its approvers.
 * @returns The number of records that need another HMAC key.
 */
export async function reopenRestored(keyed: State, plain: State): Promise<number> {
  const { connection } = keyed.records;
  let unread = 0;
  for await (const marks of connection.pages(RESTORED_REQUESTS, 500)) {
    const done: Item[] = [];
    await inBatches(marks, async (mark) => {
      const at = rawAddress<RequestRecord>(String(mark.key[2]));
      const { value, unencrypted, problem, chain } = await keyed.records.snapshot(at);
      if (problem === "needs_key") return unread++;
      done.push(mark);
      if (!value && !unencrypted) return;
      await (value ? keyed : plain).writer.write({
        chain: chain!,
        plan(tx) {
          const request = tx.peek(at);
          const next = request && reopen(request, new TextDecoder().decode(mark.value));
          if (next) saveRequest(tx, request, next);
        },
      });
    });
    await deleteItems(connection, done);
  }
  return unread;
}
