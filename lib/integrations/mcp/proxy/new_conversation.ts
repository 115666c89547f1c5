// A proxy cannot see when its user starts a new chat, so the user says so.
import { resetConversation } from "../../../containment/conversations.ts";
import { coreOf } from "../../../core/core.ts";
import { actEntry } from "../../../identity/acts.ts";
import { conversationLabel, ownerOf } from "../../../identity/context.ts";
import { openGovernor, type ProxyPolicy } from "./policy.ts";

/**
 * Makes containment forget the untrusted text and the confirmed targets of the conversation that a
 * user's proxies share, and records that in the audit log. Running proxies need no restart.
 *
 * @param policy The proxies' policy, which names their database and their caller.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { KvAuditLog } from "@damper/damper/audit";
 * import { startNewConversation } from "@damper/damper/proxy";
 *
 * using kv = await Deno.openKv(":memory:");
 * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
 * await startNewConversation({ kv, context });
 *
 * await using log = new KvAuditLog({ kv });
 * assertEquals((await log.entries())[0].tool, "damper.new_conversation");
 * ```
 */
export async function startNewConversation(policy: ProxyPolicy): Promise<void> {
  const { gov, principal } = openGovernor(policy);
  try {
    const { chains } = coreOf(gov);
    const [context, conversation] = [await principal.identify(), principal.conversation!];
    const entry = actEntry(chains, "damper.new_conversation", context, {
      conversation: conversationLabel(conversation),
    });
    await chains.ofOrHome(context).commit(entry, {
      plan: (tx) => resetConversation(tx, conversation, ownerOf(context)),
      persist: true,
    });
  } finally {
    await gov.close();
  }
}
