import { type Agent, getAgentInstance } from "@flue/runtime";
import type { Core } from "../../core/core.ts";
import { AccessDeniedError } from "../../errors.ts";
import {
  type Conversation,
  isSameActor,
  storeContext,
  type TrustedContext,
} from "../../identity/context.ts";
import { canonical } from "../../values/canonical.ts";

/**
 * Throws `access_denied` unless the conversation is new or belongs to the caller. The message is
 * the same for every cause. Returns whether the binding must be created or renewed.
 */
export async function requireOwner(
  { identity }: Core,
  agent: Agent,
  conversation: Conversation,
  caller: TrustedContext,
  { renew }: { renew: boolean },
): Promise<"bind" | "renew" | undefined> {
  const { bindings } = identity;
  let owner = await identity.lookUp(conversation);
  if (!owner && bindings) {
    if (!await getAgentInstance(agent, conversation.id)) {
      return "bind";
    }
    // The conversation exists. Another request from this caller may have just bound and started it.
    owner = await identity.lookUp(conversation);
  }
  if (!owner || !isSameActor(owner, caller)) {
    throw new AccessDeniedError("The conversation belongs to another actor.");
  }
  // The binding follows the login's roles and scopes. A request that only reads does not renew the
  // binding just because its request id is new.
  const serialize = (context: TrustedContext): string =>
    canonical(storeContext(renew ? context : { ...context, requestId: undefined }));
  if (bindings && serialize(owner) !== serialize(caller)) return "renew";
}
