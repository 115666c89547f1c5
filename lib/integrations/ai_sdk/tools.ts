import type { ModelMessage, Tool as AiTool } from "ai";
import { answerModel } from "../../core/answer.ts";
import type { CallRequest } from "../../core/call.ts";
import { type Core, coreOf } from "../../core/core.ts";
import { findOwnRequest, findTools, type OwnRequest } from "../../core/hosted.ts";
import { takeInMessages } from "../../core/intake.ts";
import type { GovernedTool } from "../../core/spec.ts";
import type { DefinedTool } from "../../core/tools.ts";
import { GovernanceConfigError, MissingContextError } from "../../errors.ts";
import type { Governor } from "../../governor.ts";
import {
  checkConversation,
  type Conversation,
  freezeContext,
  type TrustedContext,
} from "../../identity/context.ts";
import type { Principal } from "../../identity/identity.ts";
import { refusals, refuse, type Refused } from "../../refusals.ts";
import * as is from "../../values/options.ts";
import { describeOnly } from "../described_schema.ts";
import { findResponses, type Response, sortMessages } from "./messages.ts";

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
export const ownRequests: WeakMap<object, (input: unknown) => Promise<OwnRequest | undefined>> =
  new WeakMap();

const OPTIONS = is.fields({ context: is.object, conversation: is.object });

/**
 * Makes a tool set for `generateText`, `streamText` or an agent. It acts for one caller, so make one
 * for each request.
 *
 * @throws {GovernanceConfigError} If a tool is not `gov`'s, or needs Flue.
 */
export function toAiTools(
  gov: Governor,
  tools: readonly GovernedTool[],
  options: AiToolsOptions,
): AiTools {
  const core = coreOf(gov);
  const given = is.parseOptions("toAiTools", OPTIONS, options);
  const conversation = given.conversation && checkConversation(given.conversation);
  // Else a login that found nobody would act as the conversation's owner.
  if ("context" in options && !given.context) {
    throw new GovernanceConfigError('toAiTools: "context" is undefined.');
  }
  const principal = given.context
    ? core.identity.of(freezeContext(given.context), conversation)
    : core.identity.ofConversation(conversation);
  const all = findTools("toAiTools", gov, tools);
  const takeIn = createIntake(core, principal, new Set(all.map(({ tool }) => tool.name)));
  return Object.fromEntries(
    all.map((defined) => [defined.tool.name, toAiTool(core, defined, principal, takeIn)]),
  );
}

type TakeIn = (messages: ModelMessage[]) => Promise<void> | undefined;

/** Stores what a step's messages hold for containment, once for all its calls. */
function createIntake(core: Core, principal: Principal, names: Set<string>): TakeIn {
  const { containment } = core;
  const steps = new WeakMap<ModelMessage[], Promise<void>>();
  return (messages) => {
    if (!containment || !principal.conversation) return undefined;
    const storing = steps.get(messages) ??
      takeInMessages(
        core,
        principal,
        () => sortMessages(messages, (name) => names.has(name)),
      )
        .catch((error) => containment.mode === "enforce" ? Promise.reject(error) : undefined);
    return steps.set(messages, storing).get(messages);
  };
}

function toAiTool(
  core: Core,
  defined: DefinedTool,
  principal: Principal,
  takeIn: TakeIn,
): AiTool<unknown, unknown> {
  const { tool } = defined;
  const mayWait = !!tool.approval ||
    (core.containment?.mode === "enforce" && !!(tool.sideEffect || tool.targets));
  const ownRequest = (input: unknown): Promise<OwnRequest | undefined> =>
    findOwnRequest(core, { tool, principal, input });
  /** By the input, which the SDK gives to `needsApproval` and then to `execute`. */
  const memos = new WeakMap<object, CallRequest["adapterMemo"]>();
  const responseTo = (id: string, messages: ModelMessage[]): Response | undefined =>
    findResponses(messages).find(({ toolCall, approved }) =>
      approved && toolCall.toolCallId === id
    );

  /** Stores what the messages bring. If that fails, the call is refused, and the pipeline says so. */
  async function prepare(
    input: unknown,
    messages: ModelMessage[],
    response?: Response,
  ): Promise<Refused | undefined> {
    try {
      await takeIn(messages);
      const own = response && await ownRequest(input);
      await own?.answer({ id: response!.approvalId, approve: true, revision: 0 });
    } catch (error) {
      if (error instanceof MissingContextError) return undefined;
      return refuse("audit", refusals.notRecorded(error, "none"));
    }
  }

  const aiTool: AiTool<unknown, unknown> = {
    description: tool.description,
    inputSchema: describeOnly(tool.parameters!),
    // It only stops the loop. Whatever it answers, `execute` asks every gate.
    needsApproval: mayWait && (async (input, { toolCallId, messages }) => {
      if (responseTo(toolCallId, messages)) return true;
      const refusal = await prepare(input, messages);
      const adapterMemo = {};
      memos.set(Object(input), adapterMemo);
      const pending = await defined.prompt({ principal, input, refusal, adapterMemo });
      if (pending) memos.delete(Object(input));
      return !!pending;
    }),
    async execute(input, { toolCallId, messages, abortSignal: signal }) {
      const adapterMemo = memos.get(Object(input));
      memos.delete(Object(input));
      const response = mayWait ? responseTo(toolCallId, messages) : undefined;
      const refusal = await prepare(input, messages, response);
      const request = { principal, input, signal, refusal, adapterMemo, isAnswered: !!response };
      return answerModel(await defined.run(request)).output ?? null;
    },
  };
  ownRequests.set(aiTool.execute!, ownRequest);
  return aiTool;
}
