// The calls of one turn of a chat: whether to ask the user, and what the model is told.
import type { ModelMessage, ToolApprovalStatus } from "ai";
import { answerModel } from "../../core/answer.ts";
import type { CallRequest, CallResult, Pending } from "../../core/call.ts";
import type { ChatState, StoredChat, Wait } from "../../core/chat_state.ts";
import type { HostedTool } from "../../core/hosted.ts";
import { refusals, refuse, type Refused, wordsForModel } from "../../refusals.ts";
import { printFailure } from "../../runtime/time.ts";
import type { Json } from "../../values/json.ts";
import { type Caller, type Extras, findApproval, repeatedId, type Step } from "./caller.ts";
import { callDigest, type ToolCall } from "./messages.ts";

/** An answer to the SDK's approval question. */
export type Status = Exclude<ToolApprovalStatus, string | undefined>;

/** The text for a pending call. A page may show it to the user, so it is sentences and not JSON. */
function waitingWords({ ref }: Pending): string {
  const { code, message } = refusals.pending(ref);
  return `${code}: ${message}${ref && ` Its request is ${ref}.`}`;
}

/** Adds a wait, in place of an earlier one for the same request. */
const withWait = (waits: Wait[], wait: Wait): Wait[] => [
  ...waits.filter(({ ref }) => ref !== wait.ref),
  wait,
];

/** Governs the calls of one turn. */
export class ChatCalls {
  readonly #caller: Caller;
  /** Absent if nobody is identified, and then every call is refused. */
  readonly #chat?: StoredChat;
  /** The digests of the calls whose refusals are stored. */
  readonly #refused: Set<string>;
  readonly #repeats: string[];
  /** The first call with each id, for each step. */
  readonly #steps = new WeakMap<ModelMessage[], Map<string, ToolCall>>();
  /**
   * The calls that the app wants confirmed, by their input. `run` requires the confirmation too.
   */
  readonly #confirmations = new Map<unknown, CallRequest["confirmation"]>();

  constructor(caller: Caller, chat: StoredChat | undefined, state: ChatState) {
    this.#caller = caller;
    this.#chat = chat;
    this.#refused = new Set(state.refusals.map(({ call }) => call));
    this.#repeats = state.notices.flatMap(({ repeats }) => repeats ?? []);
  }

  /**
   * Answers the SDK's approval check. `own` is the app's answer, which can only make Damper's
   * answer stricter.
   */
  async decide(hosted: HostedTool, toolCall: ToolCall, step: Step, own: Status): Promise<Status> {
    const { input } = toolCall;
    if (own.type === "denied") {
      const detail = "The application's toolApproval denied it.";
      const refusal = refuse("approval", refusals.notApproved(detail));
      return await this.#deny(hosted, toolCall, step, refusal, own.reason);
    }
    const confirmation = own.type === "user-approval" ? { reason: own.reason } : undefined;
    if (confirmation) this.#confirmations.set(input, confirmation);
    if (findApproval(step)) return own;
    if (this.#repeatsId(toolCall, step)) {
      return await this.#deny(hosted, toolCall, step, repeatedId());
    }
    const mayWait = confirmation || this.#caller.mayWait(hosted.tool);
    const pending = mayWait &&
      await this.#caller.prompt(hosted, input, step, { confirmation, repeats: this.#repeats });
    if (!pending) return confirmation ? { type: "not-applicable" } : own;

    // If the request cannot be read, the user is not asked, and the call waits all the same.
    const found = await this.#caller.findRequest(hosted, input).catch(() => undefined);
    const [call, isPrompt] = [
      callDigest(toolCall),
      found?.needsConfirmation && found.hasSameArguments,
    ];
    await this.#remember(({ waits, refusals }) => ({
      waits: withWait(waits, { ref: pending.ref, call, isPrompt }),
      // Models repeat ids, and an earlier call's "has not run" must not be said of this one.
      refusals: refusals.filter((old) => !isPrompt || old.call !== call),
    }));
    return isPrompt
      ? { type: "user-approval", reason: found!.request.reason }
      : { type: "denied", reason: waitingWords(pending) };
  }

  /** Makes a call. One that does not run throws, so that every output has its tool's own type. */
  async run(
    hosted: HostedTool,
    toolCall: ToolCall,
    step: Step,
    extras: Extras,
  ): Promise<Json | undefined> {
    const confirmation = this.#confirmations.get(toolCall.input);
    const result = await this.#caller.run(hosted, toolCall.input, step, {
      ...extras,
      confirmation,
      repeats: this.#repeats,
    });
    if (result.status !== "completed") await this.#rememberEnd(callDigest(toolCall), result);
    // Not a denial: the SDK's `validateUIMessages` rejects a part that is both approved and denied.
    if (result.status === "pending") throw new Error(waitingWords(result));
    return answerModel(result).output;
  }

  /**
   * Whether a different call in this step has the same id. The SDK keeps one prompt for each id, so
   * it could show one call and run another.
   */
  #repeatsId(toolCall: ToolCall, { messages }: Step): boolean {
    const calls = this.#steps.get(messages) ?? new Map<string, ToolCall>();
    this.#steps.set(messages, calls);
    const first = calls.get(toolCall.toolCallId);
    if (!first) calls.set(toolCall.toolCallId, toolCall);
    return !!first && callDigest(first) !== callDigest(toolCall);
  }

  async #deny(
    hosted: HostedTool,
    { input }: ToolCall,
    step: Step,
    refusal: Refused,
    reason: string = wordsForModel(refusal.error),
  ): Promise<Status> {
    await this.#caller.run(hosted, input, step, { refusal });
    return { type: "denied", reason };
  }

  /**
   * Stores Damper's refusal text for later turns. A handler's own error stays as the app chose to
   * show it.
   */
  async #rememberEnd(
    call: string,
    result: Exclude<CallResult, { status: "completed" }>,
  ): Promise<void> {
    if (result.status === "failed" && !this.#refused.has(call)) return;
    // The store has just timed out, and writing to it would delay the turn a second time.
    if (result.status === "refused" && result.gate === "audit") return;
    this.#refused.add(call);
    const words = result.status === "pending" ? waitingWords(result) : wordsForModel(result.error);
    await this.#remember(({ waits, refusals }) => ({
      waits: result.status === "pending" ? withWait(waits, { ref: result.ref, call }) : waits,
      refusals: refusals.filter((old) => old.call !== call)
        .concat(result.status === "failed" ? [] : [{ call, words }]),
    }));
  }

  async #remember(change: Parameters<StoredChat["update"]>[0]): Promise<void> {
    await this.#chat?.update(change).catch(printFailure("storing a chat's state"));
  }
}
