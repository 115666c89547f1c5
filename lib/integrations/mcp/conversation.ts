import type { Conversation, TrustedContext } from "../../identity/context.ts";

/** MCP shows a server no conversations, so each actor has one, which all of their servers share. */
export function actorConversation({ tenantId, actor }: TrustedContext): Conversation {
  const parts = [tenantId, actor.id].map((id) => id.replace(/[\\/]/g, "\\$&"));
  return { agent: "mcp", id: parts.join("/") };
}
