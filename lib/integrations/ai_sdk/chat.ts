import {
  asSchema,
  type Tool as AiTool,
  type ToolApprovalConfiguration,
  type ToolApprovalStatus,
  type ToolCallRepairFunction,
  type ToolSet,
} from "ai";
import { type ChatState, EMPTY_CHAT, StoredChat } from "../../core/chat_state.ts";
import { type Core, coreOf } from "../../core/core.ts";
import { findTools, hostedByRule, type HostedTool, inventedName } from "../../core/hosted.ts";
import { describeRules } from "../../core/tools/manifest.ts";
import { RULE_OPTIONS, type RuleOptions, Rules } from "../../core/tools/rules.ts";
import { GovernanceConfigError } from "../../errors.ts";
import type { Governor } from "../../governor.ts";
import { ownerOf } from "../../identity/context.ts";
import { printFailure } from "../../runtime/time.ts";
import * as is from "../../values/options.ts";
import { Caller, type Step } from "./caller.ts";
import { ChatCalls, type Status } from "./chat_calls.ts";
import { fromGoverned, fromSdk } from "./chat_tools.ts";
import type { ChatOptions, ChatTools, GovernedChat } from "./chat_types.ts";
import { mendHistory, reviveInputs } from "./history.ts";
import { hasToolErrors, type ToolCall, UNGOVERNED } from "./messages.ts";
import { startTurn } from "./turn.ts";
import { recordTurnedAway } from "./turned_away.ts";

type OwnApproval = ToolApprovalConfiguration<ToolSet, Record<string, unknown>>;

/** A tool that the model is offered. At least one of the two fields is set. */
interface Offer {
  /**
   * Sends the tool's calls into the pipeline. It is unset if a browser or a provider runs the tool.
   */
  hosted?: HostedTool;
  /** The app's own object, unless `gov.tool` made it. */
  sdkTool?: AiTool;
}

const OPTIONS = is.fields({
  ...RULE_OPTIONS,
  context: is.object,
  toolApproval: is.either(is.callback, is.object),
  repairToolCall: is.callback,
}, {
  tools: is.object,
  messages: is.when<object[]>(
    "a list of model messages. Convert UI messages with `await convertToModelMessages(messages)`",
    (list) => Array.isArray(list) && list.every((message) => "content" in Object(message)),
  ),
  conversation: is.object,
});

/**
 * Governs one turn of a chat. It records the user's answers to earlier prompts, and tells the model
 * how earlier calls ended, so call it once for each HTTP request.
 *
 * @param gov The governor.
 * @param options The app's tools, this request's messages, the caller, and the rules.
 * @returns Options to spread into the SDK's call, as in `streamText({ model, ...chat })`.
 * @throws {GovernanceConfigError} If an option is invalid, or a rule cannot be enforced.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { governChat } from "@damper/damper/ai-sdk";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const inputSchema = v.object({ orderId: v.string() });
 *
 * const chat = await governChat(gov, {
 *   tools: {
 *     get_order: { inputSchema, execute: () => ({ status: "shipped" }) },
 *     delete_order: { inputSchema, execute: () => "Deleted." },
 *   },
 *   messages: [{ role: "user", content: "Where is order o-1?" }],
 *   context: { actor: { id: "u-1", roles: [] }, tenantId: "acme" },
 *   conversation: { agent: "support", id: "chat-1" },
 *   rules: { "delete_*": "deny" },
 * });
 *
 * // The model is not offered the denied tool.
 * assertEquals(Object.keys(chat.tools), ["get_order"]);
 * ```
 */
export async function governChat<Tools extends ChatTools, Names extends string = never>(
  gov: Governor,
  options: ChatOptions<Tools, Names>,
): Promise<GovernedChat<Tools>> {
  const core = coreOf(gov);
  is.parseOptions("governChat", OPTIONS, options);
  const isGoverned = (name: string): boolean => !!offers.get(name)?.hosted;
  const caller = new Caller("governChat", core, options, isGoverned);
  const offers = findOffers(gov, options.tools, options as RuleOptions);
  // In any other turn the chat's stored state cannot matter, so the read is skipped.
  const needsState = !!options.toolApproval || hasToolErrors(options.messages) ||
    offers.values().some(({ hosted, sdkTool }) =>
      hosted && (caller.mayWait(hosted.tool) || sdkTool?.needsApproval)
    );
  const [{ chat, state }] = await Promise.all([
    openChat(core, caller, options.messages, needsState),
    caller.readChat(options.messages),
  ]);
  const calls = new ChatCalls(caller, chat, state);

  async function decide(toolCall: ToolCall, step: Step, own: ToolApprovalStatus): Promise<Status> {
    const status = typeof own === "object" ? own : { type: own ?? "not-applicable" } as Status;
    const hosted = offers.get(toolCall.toolName)?.hosted;
    if (hosted) return await calls.decide(hosted, toolCall, step, status);
    // A provider can run a tool and make the next call in one step, before any message shows the result.
    await caller.takeIn({ source: UNGOVERNED, texts: [], hasResults: true });
    return status;
  }

  function toTool(toolName: string, { hosted, sdkTool }: Offer): AiTool {
    if (!hosted) return sdkTool!;
    const tool = sdkTool ? fromSdk(calls, hosted, sdkTool) : fromGoverned(calls, toolName, hosted);
    // In this form, the SDK converts the schema once in a turn, and not on every step.
    tool.inputSchema = asSchema(tool.inputSchema);
    // The SDK asks this only if the app has replaced the `toolApproval` that it was given.
    tool.needsApproval = async (input, step) => {
      const toolCall = { toolCallId: step.toolCallId, toolName, input };
      const own = await askTool(sdkTool, input, step);
      return (await decide(toolCall, step, own)).type === "user-approval";
    };
    return tool;
  }

  const repairToolCall: ToolCallRepairFunction<ToolSet> = async (failure) => {
    const name = failure.toolCall.toolName;
    const tool = Object.hasOwn(options.tools, name)
      ? { name }
      : { name: inventedName(name), isInvented: true };
    await recordTurnedAway(caller, offers.get(name)?.hosted ?? hostedByRule(core, tool), failure);
    return await (options.repairToolCall as typeof repairToolCall)?.(failure) ?? null;
  };

  const tools = Object.fromEntries([...offers].map(([name, offer]) => [name, toTool(name, offer)]));
  return {
    tools,
    messages: await reviveInputs(mendHistory(options.messages, state), tools),
    toolApproval: combineApprovals(options.toolApproval as OwnApproval, offers, decide),
    repairToolCall: repairToolCall as unknown,
  } as GovernedChat<Tools>;
}

/** The tools that the model is offered, by name. */
function findOffers(gov: Governor, tools: ChatTools, options: RuleOptions): Map<string, Offer> {
  const core = coreOf(gov);
  const rules = new Rules(options, core);
  const offers = new Map<string, Offer>();
  const handles = Object.values(tools).filter((tool) => "run" in Object(tool));
  const defined = findTools("governChat", gov, handles);
  const definedNames = new Set(defined.map(({ tool }) => tool.name));
  for (const [name, tool] of Object.entries(tools)) {
    const invalid = (problem: string): Error =>
      new GovernanceConfigError(`governChat: "${name}" ${problem}.`);
    if (Object(tool) !== tool) throw invalid("is not a tool");
    if ("run" in tool) {
      rules.refuseOverlap(name);
      offers.set(name, { hosted: core.tools.find(tool) });
      continue;
    }
    if (definedNames.has(name)) throw invalid("is also the name of a tool from gov.tool");
    const policy = rules.for(name);
    if (policy === "deny") continue;
    if (!tool.execute && rules.names(name)) {
      throw invalid('has no execute, so Damper cannot enforce its rule. Only "deny" applies to it');
    }
    offers.set(name, {
      sdkTool: tool as AiTool,
      hosted: tool.execute && hostedByRule(core, policy),
    });
  }
  core.tools.useRules(rules, describeRules(rules));
  return offers;
}

/** Starts the turn. If the store is down, the model can still answer, and every call is refused. */
async function openChat(
  { identity, chains, approval }: Core,
  { principal: { context, conversation }, parent }: Caller,
  messages: ChatOptions<ChatTools>["messages"],
  needsState: boolean,
): Promise<{ chat?: StoredChat; state: ChatState }> {
  let chat;
  try {
    const by = context ?? await identity.lookUp(conversation);
    chat = by && new StoredChat(chains.home, ownerOf(by), conversation!);
    // A subagent's prompt does not come from the user, so it must not cancel the user's open
    // confirmations.
    if (chat && needsState && !parent) {
      return { chat, state: await startTurn(approval.requests, by!, chat, messages) };
    }
  } catch (error) {
    printFailure("reading a chat's state")(error);
  }
  return { chat, state: EMPTY_CHAT };
}

/**
 * Asks the app first, and then `decide`. As in the SDK, the app's answer comes from its `toolApproval`,
 * or else from the tool's `needsApproval`.
 */
function combineApprovals(
  own: OwnApproval = {},
  offers: Map<string, Offer>,
  decide: (toolCall: ToolCall, step: Step, own: ToolApprovalStatus) => Promise<Status>,
): OwnApproval {
  if (typeof own === "function") {
    return async (question) => {
      const { toolCall, messages } = question;
      return decide(toolCall, { toolCallId: toolCall.toolCallId, messages }, await own(question));
    };
  }
  const approvals: typeof own = Object.create(null);
  for (const [toolName, { sdkTool }] of offers) {
    approvals[toolName] = async (input, question) => {
      const { toolCallId, messages, toolContext: context } = question;
      const entry = Object.hasOwn(own, toolName) ? own[toolName] : undefined;
      const status = typeof entry === "function"
        ? await entry(input, question)
        : entry ?? await askTool(sdkTool, input, { toolCallId, messages, context });
      return decide({ toolCallId, toolName, input }, question, status);
    };
  }
  return approvals;
}

/** The answer of a tool's own `needsApproval`. */
async function askTool(
  tool: AiTool | undefined,
  input: unknown,
  step: Step & { context: unknown },
): Promise<ToolApprovalStatus> {
  const needs = tool?.needsApproval;
  return (typeof needs === "function" ? await needs(input, step) : needs)
    ? "user-approval"
    : undefined;
}
