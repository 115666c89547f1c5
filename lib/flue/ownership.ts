import { type Agent, getAgentInstance } from "@flue/runtime";
import type { Core } from "../calls/core.ts";
import { AccessDeniedError } from "../errors.ts";
import { type Conversation, isSameActor, type TrustedContext } from "../policy/context.ts";
import { canonical } from "../values/canonical.ts";
import { storedContext } from "../calls/bindings.ts";

/**
 * Returns if the conversation is the caller's, and makes it theirs if it is new. Otherwise throws
 * `access_denied`, with one message for every cause.
 */
export async function requireOwner(
  { identity }: Core,
  agent: Agent,
  conversation: Conversation,
  caller: TrustedContext,
  { renew }: { renew: boolean },
): Promise<void> {
  const { bindings } = identity;
  let owner = await identity.lookUp(conversation);
  if (!owner && bindings) {
    if (!await getAgentInstance(agent, conversation.id)) {
      return await bindings.bind(conversation, caller);
    }
    // It exists. The caller's own other request may have bound and started it a moment ago.
    owner = await identity.lookUp(conversation);
  }
  if (!owner || !isSameActor(owner, caller)) {
    throw new AccessDeniedError("The conversation belongs to another actor.");
  }
  // Roles and scopes follow the login. A read alone does not write just for its new request id.
  const textOf = (context: TrustedContext): string =>
    canonical(storedContext(renew ? context : { ...context, requestId: undefined }));
  if (bindings && textOf(owner) !== textOf(caller)) await bindings.bind(conversation, caller, true);
}
