// In format 2, the words that containment had vouched for belonged to a conversation, and not to an
// actor.
import { claimWords, unclaimedWords, type VouchedRecord } from "../containment/conversations.ts";
import { bindingTable } from "../identity/bindings.ts";
import { inBatches, type State } from "../store/bulk.ts";

/**
 * Assigns each bound conversation's words to its actor. The words of an unbound conversation go to
 * its first caller later.
 * @returns The number of records that need another HMAC key.
 */
export async function fromFormat2(keyed: State, plain: State): Promise<number> {
  let unread = 0;
  await inBatches(keyed.records.scan<VouchedRecord>(unclaimedWords.range()), async ([, found]) => {
    if (found.problem === "needs_key") unread++;
    const { conversation } = found.value ?? found.unencrypted as VouchedRecord ?? {};
    if (!conversation) return;
    await (found.value ? keyed : plain).writer.write({
      chain: found.chain!,
      plan(tx) {
        const binding = tx.peek(bindingTable.at(conversation));
        if (binding) claimWords(tx, conversation, binding);
      },
    });
  });
  return unread;
}
