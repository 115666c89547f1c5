// The two things that the SDK's approval parts do not carry: why a call waits, and a user's "no".
import type { ModelMessage } from "ai";
import type { ApprovalRequest } from "../../approvals/view.ts";
import type { OwnRequest } from "../../core/hosted.ts";
import { findResponses } from "./messages.ts";
import { type AiTools, ownRequests } from "./tools.ts";

async function findOwn(
  tools: AiTools,
  { toolName, input }: { toolName: string; input: unknown },
): Promise<OwnRequest | undefined> {
  return await ownRequests.get(tools[toolName]?.execute!)?.(input);
}

/**
 * The request behind an approval part: its `ref`, why it waits, and for whom.
 * @param tools A set from `toAiTools`, for the caller and the conversation that made the call.
 */
export async function findRequest(
  tools: AiTools,
  toolCall: { toolName: string; input: unknown },
): Promise<ApprovalRequest | undefined> {
  return (await findOwn(tools, toolCall))?.request;
}

/**
 * Ends each request that the user has declined since the model last spoke, on the record. The SDK tells no
 * tool of a "no", so call this before it.
 */
export async function recordDeclines(
  tools: AiTools,
  messages: readonly ModelMessage[],
): Promise<void> {
  const since = messages.findLastIndex(({ role }) => role === "assistant") + 1;
  for (const { approvalId: id, approved, toolCall } of findResponses(messages, since)) {
    if (!approved) {
      await (await findOwn(tools, toolCall))?.answer({ id, approve: false, revision: 0 });
    }
  }
}
