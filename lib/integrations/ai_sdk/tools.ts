import type { Tool as AiTool, ToolExecutionOptions } from "ai";
import type { ApprovalRequest } from "../../approvals/view.ts";
import { answerModel } from "../../core/answer.ts";
import { coreOf } from "../../core/core.ts";
import { findTools, type OwnRequest } from "../../core/hosted.ts";
import type { GovernedTool } from "../../core/spec.ts";
import type { DefinedTool } from "../../core/tools.ts";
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
  /** The conversation. Make sure that it is this caller's. */
  conversation?: Conversation;
}

/** A tool set, by name. */
export type AiTools = Record<string, AiTool<unknown, unknown>>;

/** The way from each tool of a set to the request that a call of it made. */
const ownRequests = new WeakMap<object, (input: unknown) => Promise<OwnRequest | undefined>>();

const OPTIONS = is.fields({ context: is.object, conversation: is.object });

/**
 * Makes a tool set for an agent or a job that has no chat. It acts for one caller, so make one for
 * each run. No text in its messages vouches for a target. For a chat, use {@linkcode governChat}.
 *
 * @throws {GovernanceConfigError} If a tool is not `gov`'s, or needs Flue.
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
 * The request behind an approval part: its `ref`, why it waits, and for whom.
 * @param tools A set from `toAiTools`, for the caller and the conversation that made the call.
 */
export async function findRequest(
  tools: AiTools,
  toolCall: { toolName: string; input: unknown },
): Promise<ApprovalRequest | undefined> {
  return (await ownRequests.get(tools[toolCall.toolName]?.execute!)?.(toolCall.input))?.request;
}
