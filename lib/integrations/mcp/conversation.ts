import type { Conversation, TrustedContext } from "../../identity/context.ts";

/**
 * MCP does not tell a server about conversations, so each actor gets one conversation, which all of
 * their servers share.
 */
export function actorConversation({ tenantId, actor }: TrustedContext): Conversation {
  const parts = [tenantId, actor.id].map((id) => id.replace(/[\\/]/g, "\\$&"));
  return { agent: "mcp", id: parts.join("/") };
}
