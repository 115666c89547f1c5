// Repairs a copy of a chat's messages before the model reads them. The app's own messages are never
// changed.
import { asSchema, type ModelMessage, type ToolResultPart, type ToolSet } from "ai";
import { digest } from "../../containment/conversations.ts";
import type { ChatState } from "../../core/chat_state.ts";
import { unfinishedWords } from "../../refusals.ts";
import { callDigest, findResponses, partsOf, type ToolCall } from "./messages.ts";

/** Names a user message by its place and its text, so that a notice comes before it on every turn. */
export function messageDigest(messages: readonly ModelMessage[], index: number): string {
  const texts = partsOf(messages[index]).map((part) => part.type === "text" && part.text);
  return digest(JSON.stringify([index, texts]));
}

/** A call that has no result yet, and the user's answer if they were asked about it. */
interface OpenCall {
  toolCall: ToolCall;
  answer?: "none" | "yes" | "no";
}

/**
 * Adds a result for each open call that had a prompt, because the SDK throws if a user message
 * follows a call without a result. `words` holds Damper's refusal texts, by call digest.
 */
function closeCalls(open: Iterable<OpenCall>, words: Map<string, string>): ModelMessage[] {
  const content = [...open].flatMap(({ toolCall, answer }) => {
    if (!answer) return [];
    const { toolCallId, toolName } = toolCall;
    const value = words.get(callDigest(toolCall)) ?? unfinishedWords[answer];
    const output = { type: "error-text" as const, value };
    return [{ type: "tool-result" as const, toolCallId, toolName, output }];
  });
  return content.length ? [{ role: "tool", content }] : [];
}

/**
 * Restores the text of refusals, closes the prompts that the user ignored, and inserts the notices.
 */
export function mendHistory(
  messages: readonly ModelMessage[],
  { refusals, notices }: ChatState,
): ModelMessage[] {
  const words = new Map(refusals.map(({ call, words }) => [call, words]));
  const open = new Map<string, OpenCall>();
  const asked = new Map<string, OpenCall | undefined>();

  function restore(part: ToolResultPart): ToolResultPart {
    const call = open.get(part.toolCallId)?.toolCall;
    open.delete(part.toolCallId);
    const value = call && part.output.type === "error-text" && words.get(callDigest(call));
    return value ? { ...part, output: { type: "error-text", value } } : part;
  }

  return messages.flatMap((message, index): ModelMessage[] => {
    if (message.role === "user") {
      const results = closeCalls(open.values(), words);
      open.clear();
      const place = notices.length && messageDigest(messages, index);
      const told = notices.filter(({ before }) => before === place)
        .map(({ words }) => ({ role: "user" as const, content: words }));
      return [...results, ...told, message];
    }
    for (const part of partsOf(message)) {
      if (part.type === "tool-call" && !part.providerExecuted) {
        open.set(part.toolCallId, { toolCall: part });
      } else if (part.type === "tool-approval-request") {
        const call = open.get(part.toolCallId);
        asked.set(part.approvalId, call);
        if (call) call.answer = "none";
      } else if (part.type === "tool-approval-response") {
        const call = asked.get(part.approvalId);
        if (call) call.answer = part.approved === true ? "yes" : "no";
      }
    }
    if (message.role !== "tool") return [message];
    const content = message.content.map((part) =>
      part.type === "tool-result" ? restore(part) : part
    );
    return [{ ...message, content }];
  });
}

/**
 * Gives each confirmed call its parsed input again. A `Date` comes back from the browser as a string,
 * and the SDK would take that for a changed call.
 */
export async function reviveInputs(
  messages: ModelMessage[],
  tools: ToolSet,
): Promise<ModelMessage[]> {
  const revived = new Map<unknown, ToolCall>();
  for (const { approved, request, toolCall } of findResponses(messages)) {
    if (!approved || !("inputSchemaInput" in request)) continue;
    const schema = asSchema(tools[toolCall.toolName]?.inputSchema);
    try {
      const parsed = await schema.validate?.(structuredClone(request.inputSchemaInput));
      const call = { ...toolCall, input: parsed?.success ? parsed.value : toolCall.input };
      if (callDigest(call) === callDigest(toolCall)) revived.set(toolCall, call);
    } catch {
      // The SDK meets the same error, and reports it to the model.
    }
  }
  if (!revived.size) return messages;
  return messages.map((message) =>
    message.role === "assistant"
      ? { ...message, content: partsOf(message).map((part) => revived.get(part) ?? part) }
      : message
  ) as ModelMessage[];
}
