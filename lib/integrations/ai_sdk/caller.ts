// Connects the SDK's two hooks, the approval check and `execute`, to the pipeline for one caller.
import type { ModelMessage } from "ai";
import sdk from "ai/package.json" with { type: "json" };
import type { CallRequest, CallResult, Pending } from "../../core/call.ts";
import type { Core } from "../../core/core.ts";
import { findOwnRequest, type HostedTool, type OwnRequest } from "../../core/hosted.ts";
import { type Intake, takeInMessages } from "../../core/intake.ts";
import type { Tool } from "../../core/tools/tool.ts";
import { GovernanceConfigError, MissingContextError } from "../../errors.ts";
import {
  checkConversation,
  type Conversation,
  conversationLabel,
  freezeContext,
  type TrustedContext,
} from "../../identity/context.ts";
import type { Principal } from "../../identity/identity.ts";
import { refusals, refuse, type Refused } from "../../refusals.ts";
import { printFailure } from "../../runtime/time.ts";
import { findResponses, type Response, sortMessages } from "./messages.ts";

/** What the SDK tells both hooks about a call. */
export interface Step {
  toolCallId: string;
  messages: ModelMessage[];
}

/** What an integration adds to a call. */
export type Extras = Pick<
  CallRequest,
  "signal" | "refusal" | "execute" | "onProgress" | "confirmation" | "repeats"
>;

/** The refusal of a call that cannot be told from another with the same id. */
export const repeatedId = (): Refused =>
  refuse(
    "validate",
    refusals.invalidArguments("another call has the same id, so make these calls one at a time"),
  );

/** The user's "yes" that the SDK is about to act on for this call, if any. */
export function findApproval({ toolCallId, messages }: Step): Response | undefined {
  return findResponses(messages).find(({ toolCall, approved }) =>
    approved && toolCall.toolCallId === toolCallId
  );
}

/** Makes the calls of one tool set, for one caller in one conversation. */
export class Caller {
  readonly principal: Principal;
  /**
   * Set if a tool's handler created this tool set, as for a subagent. It holds that tool's
   * conversation.
   */
  readonly parent?: { conversation?: Conversation };
  readonly #core: Core;
  readonly #isGoverned: (tool: string) => boolean;
  /** What the model has been shown, and containment has yet to store. */
  readonly #unstored: Intake[] = [];
  #storing: Promise<void> = Promise.resolve();
  readonly #seenSteps = new WeakSet<ModelMessage[]>();
  /** The approval adapter's decisions, by the input object, which the SDK passes to both hooks. */
  readonly #adapterMemos = new WeakMap<object, CallRequest["adapterMemo"]>();
  #hasReadChat = false;

  /** @throws {GovernanceConfigError} If the SDK is too old, or the caller is undefined. */
  constructor(
    what: string,
    core: Core,
    options: { context?: TrustedContext; conversation?: Conversation },
    isGoverned: (tool: string) => boolean,
  ) {
    if (parseInt(sdk.version) < 7) {
      throw new GovernanceConfigError(
        `${what} needs version 7 of the package "ai", but ${sdk.version} is installed. Run npm install ai@7.`,
      );
    }
    // Otherwise a failed login, which gives no context, would act as the conversation's owner.
    if ("context" in options && !options.context) {
      throw new GovernanceConfigError(`${what}: "context" is undefined.`);
    }
    const { identity } = this.#core = core;
    const conversation = options.conversation && checkConversation(options.conversation);
    this.principal = options.context
      ? identity.of(freezeContext(options.context), conversation)
      : identity.ofConversation(conversation);
    if (identity.enclosingCall()?.isRunning) this.parent = identity.current(() => false);
    this.#isGoverned = isGoverned;
  }

  /** Whether a call of `tool` can need anyone's answer. */
  mayWait({ approval, sideEffect, targets }: Tool): boolean {
    return !!approval || (this.#core.containment?.mode === "enforce" && !!(sideEffect || targets));
  }

  /**
   * Stores a chat's messages for containment. Only these messages can vouch for targets, and not if
   * a tool's handler wrote them.
   */
  async readChat(messages: readonly ModelMessage[]): Promise<void> {
    if (!this.#core.containment) return;
    const found = sortMessages(messages, this.#isGoverned);
    this.#hasReadChat = true;
    await this.takeIn(this.parent ? this.#withoutWords(found) : { ...found, isWholeChat: true });
  }

  /**
   * Stores what the model is shown. If that fails, each call tries again, and is refused if storing
   * still fails.
   */
  async takeIn(found: Intake): Promise<void> {
    this.#unstored.push(found);
    await this.#store().catch(() => {});
  }

  /** The latest request that the same call has made. */
  findRequest({ tool }: HostedTool, input: unknown): Promise<OwnRequest | undefined> {
    return findOwnRequest(this.#core, { tool, principal: this.principal, input });
  }

  /**
   * Opens an approval request if the call needs one. Whatever this returns, `run` evaluates every
   * gate again.
   */
  async prompt(
    hosted: HostedTool,
    input: unknown,
    step: Step,
    extras: Extras = {},
  ): Promise<Pending | undefined> {
    const refusal = await this.#prepare(hosted, input, step);
    const adapterMemo = {};
    const request = { ...extras, principal: this.principal, input, refusal, adapterMemo };
    const pending = await hosted.prompt(request);
    if (!pending) this.#adapterMemos.set(Object(input), adapterMemo);
    return pending;
  }

  /** Makes the call, after recording the user's confirmation if the messages bring one. */
  async run(hosted: HostedTool, input: unknown, step: Step, extras: Extras): Promise<CallResult> {
    const adapterMemo = this.#adapterMemos.get(Object(input));
    this.#adapterMemos.delete(Object(input));
    const response = this.mayWait(hosted.tool) || extras.confirmation
      ? findApproval(step)
      : undefined;
    const refusal = extras.refusal ?? await this.#prepare(hosted, input, step, response);
    const { principal } = this;
    const isAnswered = !!response;
    const call = { ...extras, principal, input, refusal, adapterMemo, isAnswered };
    const result = await hosted.run(call);
    if (isAnswered && !refusal && result.status === "refused" && result.gate !== "audit") {
      await this.#withdraw(hosted, input).catch(
        printFailure("cancelling a refused call's request"),
      );
    }
    return result;
  }

  /** The user is told that nothing was done, so their confirmation must not run the call later. */
  async #withdraw(hosted: HostedTool, input: unknown): Promise<void> {
    const own = await this.findRequest(hosted, input);
    if (own?.request.state === "approved") await own.withdraw("The confirmed call was refused.");
  }

  /**
   * Stores the exposure and the confirmation that the messages carry. If that fails, returns a
   * refusal for the pipeline to record.
   */
  async #prepare(
    hosted: HostedTool,
    input: unknown,
    { messages }: Step,
    response?: Response,
  ): Promise<Refused | undefined> {
    if (response?.isAmbiguous) return repeatedId();
    try {
      this.#readStep(messages);
      await this.#store();
      const own = response && await this.findRequest(hosted, input);
      if (own?.hasSameArguments) {
        const { revision } = own.request;
        await own.answer({ id: response!.request.approvalId, approve: true, revision });
      }
    } catch (error) {
      if (error instanceof MissingContextError) return undefined;
      return refuse("audit", refusals.notRecorded(error, "none"));
    }
  }

  /**
   * A step's messages can expose the conversation, but never vouch for targets, because code or a
   * model may have written them.
   */
  #readStep(messages: ModelMessage[]): void {
    if (!this.#core.containment || this.#seenSteps.has(messages)) return;
    this.#seenSteps.add(messages);
    const found = this.#withoutWords(sortMessages(messages, this.#isGoverned));
    if (found.source || !this.#hasReadChat) this.#unstored.push(found);
  }

  /**
   * Drops the texts, so that they vouch for nothing. A prompt from another conversation also counts
   * as untrusted, because it may carry whatever that conversation has read.
   */
  #withoutWords({ source, hasResults }: Intake): Intake {
    const isForeign = this.parent &&
      conversationLabel(this.parent.conversation) !==
        conversationLabel(this.principal.conversation);
    return { texts: [], hasResults, source: isForeign ? "a message that a tool sent" : source };
  }

  #store(): Promise<void> {
    const { containment } = this.#core;
    if (!containment || !this.principal.conversation) this.#unstored.length = 0;
    const storeAll = async (): Promise<void> => {
      for (; this.#unstored.length; this.#unstored.shift()) {
        await takeInMessages(this.#core, this.principal, () => this.#unstored[0])
          .catch((error) => containment!.mode === "enforce" ? Promise.reject(error) : undefined);
      }
    };
    return this.#storing = this.#storing.then(storeAll, storeAll);
  }
}
