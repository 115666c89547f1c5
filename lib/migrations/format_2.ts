// In format 2 the words that containment had vouched for belonged to a conversation, and to no actor.
import { claimWords, unclaimedWords, type VouchedRecord } from "../containment/conversations.ts";
import { bindingTable } from "../identity/bindings.ts";
import { inBatches, type State } from "../store/bulk.ts";

/**
 * Gives each bound conversation's words to its actor. Any others wait for their first caller.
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
