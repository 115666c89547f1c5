// Gives each of an app's tools an `execute` that goes through the pipeline, and changes nothing else.
import type { Tool as AiTool, ToolExecutionOptions } from "ai";
import type { HostedTool } from "../../core/hosted.ts";
import { describeOnly } from "../described_schema.ts";
import type { ChatCalls } from "./chat_calls.ts";
import { executeLike } from "./streaming.ts";

type Options = ToolExecutionOptions<unknown>;

/** An MCP client returns a tool's failure as a result. It must be logged as an error, and not replayed. */
const isMcpError = (result: unknown): boolean =>
  Object(result).isError === true && Array.isArray(Object(result).content);

/** Wraps a tool from `gov.tool` for the SDK. The pipeline parses its input. */
export function fromGoverned(calls: ChatCalls, toolName: string, hosted: HostedTool): AiTool {
  const { description, parameters, execute } = hosted.tool;
  return {
    description,
    inputSchema: describeOnly(parameters!),
    execute: executeLike(execute, async (onProgress, input: unknown, options: Options) => {
      const { toolCallId, abortSignal: signal } = options;
      const toolCall = { toolCallId, toolName, input };
      return await calls.run(hosted, toolCall, options, { signal, onProgress }) ?? null;
    }),
  };
}

/**
 * Wraps one of the app's SDK tools. The SDK parses the input, and gets the handler's result
 * unchanged.
 */
export function fromSdk(calls: ChatCalls, hosted: HostedTool, tool: AiTool): AiTool {
  async function run(
    showProgress: ((value: unknown) => void) | undefined,
    input: unknown,
    options: Options,
  ): Promise<unknown> {
    const { toolCallId, abortSignal: signal } = options;
    let last: { value: unknown } | undefined;
    async function* follow(values: AsyncIterable<unknown>): AsyncIterable<unknown> {
      for await (const value of values) yield (last = { value }).value;
    }
    async function execute(args: unknown): Promise<unknown> {
      const value = await tool.execute!(args, options);
      if (Symbol.asyncIterator in Object(value)) return follow(value);
      last = { value };
      if (isMcpError(value)) throw new Error(JSON.stringify(value.content));
      return value;
    }
    const toolCall = { toolCallId, toolName: hosted.tool.name, input };
    const onProgress = showProgress && (() => showProgress(last!.value));
    const stored = await calls.run(hosted, toolCall, options, { signal, execute, onProgress });
    // A replay has only the stored result.
    return last ? last.value : stored;
  }
  return { ...tool, execute: executeLike(tool.execute, run) } as AiTool;
}
