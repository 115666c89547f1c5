import type { HeldClaim } from "../idempotency/claims.ts";
import { noticeWords } from "../notice_words.ts";
import type { Transaction } from "../store/transaction.ts";
import { addNotice } from "./notices.ts";
import { settle } from "./request.ts";
import { requestTable, saveRequest } from "./request_records.ts";

/**
 * Runs in a settlement's commit. It updates the call's approval request, and queues a notice for
 * its conversation.
 */
export function onSettled(tx: Transaction, claim: HeldClaim, requestRef?: string): void {
  const { id: ref, tool, key, tenantId, actorId, conversation } = claim;
  const { done, at } = claim.settled!;
  const request = requestRef && tx.peek(requestTable.at({ ref: requestRef }));
  if (request) saveRequest(tx, request, settle(request, done, Date.parse(at)));
  if (!conversation) return;
  const message = noticeWords.settled(tool, key, done);
  addNotice(tx, { ref, tool, tenantId, actorId, conversation, status: "settled", message });
}
