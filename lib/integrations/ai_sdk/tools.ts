import type { Tool as AiTool, ToolExecutionOptions } from "ai";
import type { ApprovalRequest } from "../../approvals/view.ts";
import { answerModel } from "../../core/answer.ts";
import { coreOf } from "../../core/core.ts";
import { findTools, type OwnRequest } from "../../core/hosted.ts";
import type { GovernedTool } from "../../core/tools/spec.ts";
import type { DefinedTool } from "../../core/tools/tools.ts";
import type { Governor } from "../../governor.ts";
import type { Conversation, TrustedContext } from "../../identity/context.ts";
import * as is from "../../values/options.ts";
import { describeOnly } from "../described_schema.ts";
import { Caller, findApproval } from "./caller.ts";
import { executeLike } from "./streaming.ts";

/** Whom a tool set is for. */
export interface AiToolsOptions {
  /** Who is calling. Left out, it is the conversation's binding, or the governor's `context`. */
  context?: TrustedContext;
  /** Identifies the conversation. Your app must check that it belongs to this caller. */
  conversation?: Conversation;
}

/** A tool set, by name. */
export type AiTools = Record<string, AiTool<unknown, unknown>>;

/** Maps each tool's `execute` to a function that finds the approval request for an input. */
const ownRequests = new WeakMap<object, (input: unknown) => Promise<OwnRequest | undefined>>();

const OPTIONS = is.fields({ context: is.object, conversation: is.object });

/**
 * Makes an AI SDK tool set for an agent or a job that has no chat. The set acts for one caller, so
 * make a new set for each run. No text in its messages vouches for a target. For a chat, use
 * {@linkcode governChat}.
 *
 * @param gov The governor.
 * @param tools Tools from `gov.tool`.
 * @param options The caller, and the conversation if there is one.
 * @returns The `tools` option of `generateText` or `streamText`.
 * @throws {GovernanceConfigError} If a tool belongs to another governor, or needs Flue.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { toAiTools } from "@damper/damper/ai-sdk";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const refund = gov.tool({
 *   name: "refund",
 *   description: "Refund an order.",
 *   parameters: v.object({ orderId: v.string() }),
 *   sideEffect: true,
 *   requireRoles: ["support"],
 *   execute: (a) => `Refunded ${a.orderId}.`,
 * });
 *
 * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
 * const tools = toAiTools(gov, [refund], { context });
 *
 * // The SDK does this when the model calls the tool.
 * const step = { toolCallId: "call-1", messages: [], context: {} };
 * assertEquals(await tools.refund.execute!({ orderId: "o-1" }, step), "Refunded o-1.");
 * ```
 */
export function toAiTools(
  gov: Governor,
  tools: readonly GovernedTool[],
  options: AiToolsOptions,
): AiTools {
  is.parseOptions("toAiTools", OPTIONS, options);
  const all = findTools("toAiTools", gov, tools);
  const names = new Set(all.map(({ tool }) => tool.name));
  const caller = new Caller("toAiTools", coreOf(gov), options, (name) => names.has(name));
  return Object.fromEntries(all.map((defined) => [defined.tool.name, toAiTool(caller, defined)]));
}

function toAiTool(caller: Caller, defined: DefinedTool): AiTool<unknown, unknown> {
  const { tool } = defined;
  const execute = executeLike(
    tool.execute,
    async (onProgress, input: unknown, step: ToolExecutionOptions<unknown>) => {
      const extras = { signal: step.abortSignal, onProgress };
      return answerModel(await caller.run(defined, input, step, extras)).output ?? null;
    },
  );
  ownRequests.set(execute, (input) => caller.findRequest(defined, input));
  return {
    description: tool.description,
    inputSchema: describeOnly(tool.parameters!),
    needsApproval: caller.mayWait(tool) &&
      (async (input, step) => !!(findApproval(step) ?? await caller.prompt(defined, input, step))),
    execute,
  };
}

/**
 * Finds the approval request for one of the SDK's tool calls, to show why the call waits and for
 * whom.
 *
 * @param tools A set from `toAiTools`, for the caller and the conversation that made the call.
 * @param toolCall The tool call, from the SDK's approval part.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { findRequest, toAiTools } from "@damper/damper/ai-sdk";
 *
 * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
 * await using gov = govern({ kv: ":memory:", context });
 * const refund = gov.tool({
 *   name: "refund",
 *   description: "Refund an order.",
 *   parameters: v.object({ orderId: v.string() }),
 *   approval: true,
 *   execute: () => "Refunded.",
 * });
 * const tools = toAiTools(gov, [refund], { context });
 * const input = { orderId: "o-1" };
 * await tools.refund.execute!(input, { toolCallId: "call-1", messages: [], context: {} });
 *
 * const request = await findRequest(tools, { toolName: "refund", input });
 * assertEquals(request?.state, "waiting");
 * ```
 */
export async function findRequest(
  tools: AiTools,
  toolCall: { toolName: string; input: unknown },
): Promise<ApprovalRequest | undefined> {
  return (await ownRequests.get(tools[toolCall.toolName]?.execute!)?.(toolCall.input))?.request;
}
