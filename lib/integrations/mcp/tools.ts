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
import type { GovernedTool } from "../../core/spec.ts";
import type { Tool } from "../../core/tool.ts";
import type { DefinedTool } from "../../core/tools.ts";
import { GovernanceConfigError, GovernanceError } from "../../errors.ts";
import type { Governor } from "../../governor.ts";
import {
  checkConversation,
  type Conversation,
  freezeContext,
  type TrustedContext,
} from "../../identity/context.ts";
import type { Principal } from "../../identity/identity.ts";
import { refusals, refuse, type Refused } from "../../refusals.ts";
import { deadline } from "../../runtime/time.ts";
import { isRecord } from "../../values/json.ts";
import * as is from "../../values/options.ts";
import { errorMessage } from "../../values/thrown.ts";
import { describeOnly } from "../described_schema.ts";
import { ask, canAsk, findReply } from "./confirmation.ts";

/** Options of {@linkcode registerTools}. */
export interface McpOptions {
  /**
   * Says who is calling, on every call. Over HTTP, read `request.http.authInfo` or the headers of
   * `request.http.req`. Without an answer the call is refused.
   */
  authenticate(
    request: ServerContext,
  ): TrustedContext | undefined | null | Promise<TrustedContext | undefined | null>;
  /** Names the caller's conversation. By default each actor has one, since MCP shows a server none. */
  conversation?(request: ServerContext, context: TrustedContext): Conversation;
}

const OPTIONS = is.fields({ conversation: is.callback }, { authenticate: is.callback });

/**
 * Puts governed tools on an MCP server.
 *
 * @throws {GovernanceConfigError} If a tool is not `gov`'s, or needs Flue.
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

/** The hints that follow from a spec. Its own `annotations` win, but never call a side effect read-only. */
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

/** It never rejects. If nobody is found, the pipeline records the refusal. */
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
    const own = [context.tenantId, context.actor.id].map((id) => id.replace(/[\\/]/g, "\\$&"));
    const conversation = options.conversation
      ? checkConversation(options.conversation(request, context))
      : { agent: "mcp", id: own.join("/") };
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
  const reply = principal.context && findReply(request);
  let refusal: Refused | undefined;
  if (reply?.approve !== undefined) {
    const { ref, approve } = reply;
    await findOwnRequest(core, call)
      .then((own) => own?.request.ref === ref ? own.answer({ ...reply, approve }) : undefined)
      .catch((error) => refusal = refuse("audit", refusals.notRecorded(error, "none")));
  }
  const { signal } = request.mcpReq;
  const result = await run({ principal, input, signal, refusal, isAnswered: !!reply });
  if (result.status === "pending" && !reply && canAsk(server, request)) {
    const own = await findOwnRequest(core, call).catch(() => undefined);
    if (own?.needsConfirmation) return ask(own.request);
  }
  return toResult(result);
}

function toResult(result: CallResult): CallToolResult {
  try {
    const { output } = answerModel(result);
    const content = [{ type: "text" as const, text: outputText(output) }];
    return { content, ...isRecord(output) && { structuredContent: output } };
  } catch (error) {
    return { content: [{ type: "text", text: errorMessage(error) }], isError: true };
  }
}
