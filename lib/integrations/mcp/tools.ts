import type {
  CallToolResult,
  InputRequiredResult,
  McpServer,
  ServerContext,
  ToolAnnotations,
} from "@modelcontextprotocol/server";
import { answerModel, outputText } from "../../core/answer.ts";
import type { CallResult } from "../../core/call.ts";
import { type Core, coreOf } from "../../core/core.ts";
import { findOwnRequest, findTools } from "../../core/hosted.ts";
import type { GovernedTool } from "../../core/tools/spec.ts";
import type { Tool } from "../../core/tools/tool.ts";
import type { DefinedTool } from "../../core/tools/tools.ts";
import { GovernanceConfigError, GovernanceError } from "../../errors.ts";
import type { Governor } from "../../governor.ts";
import {
  checkConversation,
  type Conversation,
  freezeContext,
  type TrustedContext,
} from "../../identity/context.ts";
import type { Principal } from "../../identity/identity.ts";
import { mcpWords, refusals, wordsForModel } from "../../refusals.ts";
import { deadline } from "../../runtime/time.ts";
import { isRecord } from "../../values/json.ts";
import * as is from "../../values/options.ts";
import { errorMessage } from "../../values/thrown.ts";
import { describeOnly } from "../described_schema.ts";
import { ask, canAsk, findReply, recordReply } from "./confirmation.ts";
import { actorConversation } from "./conversation.ts";
import { errorResult, isToolResult, ToolError, type ToolResult } from "./results.ts";

/** Options of {@linkcode registerTools}. */
export interface McpOptions {
  /**
   * Returns who is calling, and runs on every call. Over HTTP, read `request.http.authInfo` or the
   * headers of `request.http.req`. If it returns no context, the call is refused.
   */
  authenticate(
    request: ServerContext,
  ): TrustedContext | undefined | null | Promise<TrustedContext | undefined | null>;
  /**
   * Returns the call's conversation. MCP does not tell a server about conversations, so by default
   * all calls of an actor count as one conversation.
   */
  conversation?(request: ServerContext, context: TrustedContext): Conversation;
}

const OPTIONS = is.fields({ conversation: is.callback }, { authenticate: is.callback });

/**
 * Registers governed tools on an MCP server. Every call to them is checked and recorded.
 *
 * @param server An `McpServer` from `@modelcontextprotocol/server`, version 2.
 * @param gov What `govern()` returned.
 * @param tools Tools that `gov.tool` defined.
 * @param options How to find each call's caller and conversation.
 * @throws {GovernanceConfigError} If another governor defined a tool, or a tool needs Flue.
 * @example
 * ```ts
 * import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
 * import { assertStringIncludes } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { registerTools } from "@damper/damper/mcp";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const whoami = gov.tool({
 *   name: "whoami",
 *   description: "Name the caller.",
 *   parameters: v.object({}),
 *   execute: (_args, ctx) => `You are ${ctx.actor.id}.`,
 * });
 * const user = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
 * const handler = createMcpHandler(() => {
 *   const server = new McpServer({ name: "shop", version: "1.0.0" });
 *   registerTools(server, gov, [whoami], { authenticate: () => user });
 *   return server;
 * });
 *
 * const params = { name: "whoami", arguments: {} };
 * const request = new Request("http://localhost/mcp", {
 *   method: "POST",
 *   headers: { "content-type": "application/json", accept: "application/json, text/event-stream" },
 *   body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
 * });
 * const response = await handler.fetch(request);
 * assertStringIncludes(await response.text(), "You are u-1.");
 * ```
 */
export function registerTools(
  server: McpServer,
  gov: Governor,
  tools: readonly GovernedTool[],
  options: McpOptions,
): void {
  const core = coreOf(gov);
  is.parseOptions("registerTools", OPTIONS, options);
  if (typeof server?.server?.getClientCapabilities !== "function" || "tool" in server) {
    throw new GovernanceConfigError(
      "registerTools takes an McpServer of @modelcontextprotocol/server, version 2.",
    );
  }
  for (const defined of findTools("registerTools", gov, tools)) {
    const { name, description, parameters } = defined.tool;
    const annotations = annotate(defined.tool);
    server.registerTool(
      name,
      {
        title: annotations.title,
        description,
        annotations,
        inputSchema: describeOnly(parameters!),
      },
      async (input: unknown, request: ServerContext) =>
        await answer(core, server, defined, await identify(core, options, request), input, request),
    );
  }
}

/**
 * Derives MCP's hints from a tool's spec. The spec's own `annotations` take priority, but a tool
 * with a side effect is never marked as read-only.
 */
function annotate(
  { sideEffect, idempotency, source, targets, annotations }: Tool,
): ToolAnnotations {
  return {
    readOnlyHint: !sideEffect,
    destructiveHint: !!sideEffect,
    idempotentHint: !sideEffect || (!!idempotency && idempotency.ttlMs === undefined),
    openWorldHint: source !== "trusted" || (sideEffect ? targets !== "none" : !!targets),
    ...annotations,
    ...sideEffect && { readOnlyHint: false },
  };
}

/**
 * Never rejects. If there is no caller, the principal fails later, so the pipeline records the
 * refusal.
 */
async function identify(
  core: Core,
  options: McpOptions,
  request: ServerContext,
): Promise<Principal> {
  try {
    const { deadlineMs } = core.chains.home.database.connection;
    const found = await deadline(Promise.resolve(options.authenticate(request)), deadlineMs);
    if (!found) throw refusals.noIdentity('"authenticate" found nobody for this request.');
    const context = freezeContext(found);
    const conversation = options.conversation
      ? checkConversation(options.conversation(request, context))
      : actorConversation(context);
    return core.identity.of(context, conversation);
  } catch (cause) {
    const error = cause instanceof GovernanceError
      ? cause
      : refusals.checkFailed(cause, `"authenticate" threw: ${errorMessage(cause)}`);
    return { identify: () => Promise.reject(error) };
  }
}

async function answer(
  core: Core,
  server: McpServer,
  { tool, run }: DefinedTool,
  principal: Principal,
  input: unknown,
  request: ServerContext,
): Promise<CallToolResult | InputRequiredResult> {
  const call = { tool, principal, input };
  const { signal, envelope, inputResponses } = request.mcpReq;
  const reply = principal.context && findReply(inputResponses);
  const refusal = await recordReply(core, call, reply);
  async function execute(args: unknown, ctx: unknown): Promise<unknown> {
    const returned = await tool.execute!(args, ctx);
    if (isToolResult(returned) && returned.isError) throw new ToolError(returned);
    return returned;
  }
  const hosted = { principal, input, signal, refusal, execute, isAnswered: !!reply };
  const result = await run(hosted);
  const declared = server.server.getClientCapabilities();
  if (result.status === "pending") {
    const own = await findOwnRequest(core, call).catch(() => undefined);
    if (own?.needsConfirmation && !reply && canAsk(envelope, declared)) return ask(own.request);
    // An MCP client gets no notices, so this is its only way to learn of an edit.
    const edited = await own?.takeApprovedEdit().catch(() => undefined);
    if (edited !== undefined) return errorResult(mcpWords.edited(edited)) as CallToolResult;
  }
  return toResult(tool, result) as CallToolResult;
}

function toResult(tool: Tool, result: CallResult): ToolResult {
  // A tool with `toModelOutput` shows the model only an error's text, as it does for a thrown error.
  if (result.status === "failed" && result.error instanceof ToolError && !tool.toModelOutput) {
    const content = result.error.result.content.map((part) =>
      part.type === "text" ? { ...part, text: wordsForModel(part.text) } : part
    );
    return { ...result.error.result, content };
  }
  try {
    const { output } = answerModel(result, mcpWords.pending);
    if (isToolResult(output)) return output;
    const content = [{ type: "text", text: outputText(output) }];
    return { content, ...isRecord(output) && { structuredContent: output } };
  } catch (error) {
    return errorResult(errorMessage(error));
  }
}
