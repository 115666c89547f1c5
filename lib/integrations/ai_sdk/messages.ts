// What Damper reads in the AI SDK's messages. A client can write them, so they prove only what that
// user says, and never that a call was approved.
import type { ModelMessage, ToolApprovalRequest, ToolCallPart } from "ai";
import { digest } from "../../containment/conversations.ts";
import type { Intake } from "../../core/intake.ts";
import { canonical } from "../../values/canonical.ts";
import { toPlain } from "../../values/plain.ts";

type Part = Exclude<ModelMessage["content"], string>[number];

/** A call as the SDK names it. */
export type ToolCall = Pick<ToolCallPart, "toolCallId" | "toolName" | "input">;

/** A user's answer to an approval request, with the call that the SDK takes it to be for. */
export interface Response {
  approved: boolean;
  request: ToolApprovalRequest;
  toolCall: ToolCallPart;
  /** Another call has the same id, so the user may have been shown that other call. */
  isAmbiguous: boolean;
}

export const UNGOVERNED = "a tool that Damper does not govern";

export const partsOf = ({ content }: ModelMessage): Part[] =>
  typeof content === "string" ? [{ type: "text", text: content }] : content;

export const hasToolErrors = (messages: readonly ModelMessage[]): boolean =>
  messages.some(({ role, content }) =>
    role === "tool" &&
    content.some((part) => part.type === "tool-result" && part.output.type === "error-text")
  );

/**
 * Identifies a call by its id, tool and input, because models repeat ids. The digest survives a
 * round trip through JSON.
 */
export function callDigest({ toolCallId, toolName, input }: ToolCall): string {
  return digest(canonical([toolCallId, toolName, toPlain(input).json ?? null]));
}

/** A call that the model can see in the messages. */
export interface ShownCall {
  /** Its handler's result or error is there too. */
  hasOutput: boolean;
}

/** The calls in the messages, by their digests. */
export function findCalls(messages: readonly ModelMessage[]): Map<string, ShownCall> {
  const [calls, latest] = [new Map<string, ShownCall>(), new Map<string, ShownCall>()];
  for (const part of messages.flatMap(partsOf)) {
    if (part.type === "tool-call") {
      latest.set(part.toolCallId, { hasOutput: false });
      calls.set(callDigest(part), latest.get(part.toolCallId)!);
    } else if (part.type === "tool-result" && latest.has(part.toolCallId)) {
      latest.get(part.toolCallId)!.hasOutput = part.output.type !== "execution-denied";
    }
  }
  return calls;
}

/** The user's answers from the message `since` on. The SDK acts only on those of the last message. */
export function findResponses(messages: readonly ModelMessage[], since = -1): Response[] {
  const recent = messages.slice(since).flatMap(partsOf);
  const ended = new Set(recent.map((part) => part.type === "tool-result" && part.toolCallId));
  return recent.filter((part) => part.type === "tool-approval-response").flatMap(
    ({ approvalId, approved: answer }) => {
      // A client writes this field, and only `true` is a yes.
      const approved = answer === true;
      const isRequest = (part: Part): part is ToolApprovalRequest =>
        part.type === "tool-approval-request" && part.approvalId === approvalId;
      const askedAt = messages.findLastIndex((message) => partsOf(message).some(isRequest));
      const parts = messages.slice(askedAt).flatMap(partsOf);
      const request = parts.findLast(isRequest);
      if (!request || request.isAutomatic || (approved && ended.has(request.toolCallId))) return [];
      const calls = parts.filter((part) => part.type === "tool-call")
        .filter(({ toolCallId }) => toolCallId === request.toolCallId);
      // Identical calls count too, because `generateText` stores the first call in place of each
      // call with that id.
      const isAmbiguous = calls.length > 1;
      return calls.length ? [{ approved, request, toolCall: calls.at(-1)!, isAmbiguous }] : [];
    },
  );
}

/**
 * Extracts the user's own text, and the first untrusted content that did not come from a governed
 * tool.
 */
export function sortMessages(
  messages: readonly ModelMessage[],
  isGoverned: (tool: string) => boolean,
): Intake {
  const found: Intake = { texts: [], hasResults: false };
  for (const message of messages) {
    // A model wrote the summary, from messages that may have held tools' results.
    if (message.summary) found.hasResults = true;
    for (const part of partsOf(message)) {
      if (part.type === "tool-result") {
        found.hasResults = true;
        // A result in the assistant's own message is of a tool that the provider ran.
        if (message.role !== "tool" || !isGoverned(part.toolName)) found.source ??= UNGOVERNED;
      } else if (message.role !== "user") continue;
      else if (part.type !== "text") found.source ??= "an attachment";
      else if (!message.summary) found.texts.push(part.text);
    }
  }
  return found;
}
