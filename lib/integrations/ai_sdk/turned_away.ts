// Records the calls that the SDK rejects before any tool sees them. The SDK reports them only to
// `repairToolCall`.
import type { ToolCallRepairFunction, ToolSet } from "ai";
import type { HostedTool } from "../../core/hosted.ts";
import { refusals, refuse } from "../../refusals.ts";
import type { Caller } from "./caller.ts";

function parseInput(text: string): unknown {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch {
    return text;
  }
}

/** Records the refusal of a call to a tool that is not offered, or with input that fails its schema. */
export async function recordTurnedAway(
  caller: Caller,
  hosted: HostedTool,
  { toolCall, messages, error }: Parameters<ToolCallRepairFunction<ToolSet>>[0],
): Promise<void> {
  // The SDK's message quotes the input as free text, where a redactor could miss a secret, so it is
  // not logged.
  const refusal = "toolInput" in error
    ? refuse("validate", refusals.invalidArguments("they do not fit the tool's schema"))
    : refuse("rules", refusals.role("The model was not offered this tool."));
  const { toolCallId, input } = toolCall;
  await caller.run(hosted, parseInput(input), { toolCallId, messages }, { refusal });
}
