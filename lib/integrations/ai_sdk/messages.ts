// What Damper reads in the AI SDK's messages. A client can write them, so they prove only what that
// user says, and never that a call was approved.
import type { ModelMessage } from "ai";
import type { Intake } from "../../core/intake.ts";

type Part = Exclude<ModelMessage["content"], string>[number];

/** A user's answer to an approval request, with the call that it is for. */
export interface Response {
  approvalId: string;
  approved: boolean;
  toolCall: { toolCallId: string; toolName: string; input: unknown };
}

const partsOf = ({ content }: ModelMessage): Part[] =>
  typeof content === "string" ? [{ type: "text", text: content }] : content;

/** The answers from the message `since` on. The SDK acts only on those of the last. */
export function findResponses(messages: readonly ModelMessage[], since = -1): Response[] {
  const responses = messages.slice(since).flatMap(partsOf)
    .filter((part) => part.type === "tool-approval-response");
  if (!responses.length) return [];
  const [asked, calls] = [new Map<string, string>(), new Map<string, Response["toolCall"]>()];
  for (const part of messages.flatMap(partsOf)) {
    if (part.type === "tool-approval-request") asked.set(part.approvalId, part.toolCallId);
    else if (part.type === "tool-call") calls.set(part.toolCallId, part);
  }
  return responses.flatMap(({ approvalId, approved }) => {
    const toolCall = calls.get(asked.get(approvalId)!);
    return toolCall ? [{ approvalId, approved, toolCall }] : [];
  });
}

/** Sorts messages into the user's own words and the first untrusted thing that no governed tool gave. */
export function sortMessages(
  messages: readonly ModelMessage[],
  isGoverned: (tool: string) => boolean,
): Intake {
  const found: Intake = { texts: [], hasResults: false };
  for (const message of messages) {
    for (const part of partsOf(message)) {
      if (part.type === "tool-result") {
        found.hasResults = true;
        // A result in the assistant's own message is of a tool that the provider ran.
        if (message.role !== "tool" || !isGoverned(part.toolName)) {
          found.source ??= "a tool that Damper does not govern";
        }
      } else if (message.role !== "user") continue;
      else if (part.type !== "text") found.source ??= "an attachment";
      else found.texts.push(part.text);
    }
  }
  return found;
}
