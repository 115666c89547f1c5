import type { FlueObservation } from "@flue/runtime";

/** A call as the model wrote it. */
export interface ModelCall {
  id: string;
  name: string;
  arguments: unknown;
}

/** What is known of a call that has reached the interceptor. */
export interface TrackedCall {
  /** Whether `gov.tool` defined the tool. Such a tool runs its own checks. */
  isGoverned: boolean;
  /** The arguments that the tool will get. Absent unless they certainly belong to this call. */
  args?: unknown;
}

/** A call that Flue refused before any interceptor saw it. */
export interface Rejection {
  call: ModelCall;
  isKnownTool: boolean;
}

/** One step of one conversation: a request to the model, and the calls in its answer. */
interface Step {
  offered: Set<string>;
  calls: ModelCall[];
  /** The arguments of each call id, as the model streamed them. */
  texts: Map<string, string>;
  reached: Set<ModelCall>;
}

/**
 * Matches Flue's events to its interceptor, which is told a call's id and name but not its
 * arguments. The model picks the ids. If it repeats an id, the arguments of those calls count as
 * unknown.
 */
export class CallTracker {
  readonly #steps = new Map<string | undefined, Step>();
  readonly #starts = new Map<string, { name: string; args: unknown; isTaken?: boolean }>();

  /** Handles an event. At the end of a step, returns the calls that Flue rejected in that step. */
  observe(event: FlueObservation): Rejection[] {
    const { conversationId } = event;
    const step = this.#steps.get(conversationId);
    if (event.type === "turn_request" && event.purpose === "agent") {
      const offered = new Set(event.request.input.tools?.map((tool) => tool.name));
      this.#steps.set(conversationId, { offered, calls: [], texts: new Map(), reached: new Set() });
    } else if (event.type === "toolcall_delta") {
      step?.texts.set(
        event.toolCallId,
        (step.texts.get(event.toolCallId) ?? "") + event.argumentTextDelta,
      );
    } else if (event.type === "message_end" && event.message.role === "assistant" && step) {
      step.calls = event.message.content.filter((part) => part.type === "toolCall");
    } else if (event.type === "tool_start") {
      this.#starts.set(keyOf(conversationId, event.toolCallId), {
        name: event.toolName,
        args: event.args,
      });
    } else if (event.type === "tool") {
      this.#starts.delete(keyOf(conversationId, event.toolCallId));
    } else if (event.type === "turn_messages" || event.type === "agent_end") {
      this.#steps.delete(conversationId);
      for (const { id } of step?.calls ?? []) this.#starts.delete(keyOf(conversationId, id));
      if (step && event.type === "turn_messages" && event.toolResults.length) {
        return findRejections(step);
      }
    }
    return [];
  }

  /**
   * Looks up a call for the interceptor. A governed tool's arguments have its name under `mark`.
   */
  take(conversationId: string | undefined, id: string, name: string, mark: symbol): TrackedCall {
    const start = this.#starts.get(keyOf(conversationId, id));
    const step = this.#steps.get(conversationId);
    const sameId = step?.calls.filter((call) => call.id === id) ?? [];
    const call = sameId.find((call) => call.name === name && !step!.reached.has(call));
    if (call) step!.reached.add(call);
    if (start?.name !== name) return { isGoverned: false };
    const isCertain = !start.isTaken && sameId.length <= 1 && !hasHiddenKey(step?.texts.get(id));
    start.isTaken = true;
    return {
      isGoverned: Object(start.args)[mark] === name,
      args: isCertain ? start.args ?? {} : undefined,
    };
  }
}

function keyOf(conversationId: string | undefined, callId: string): string {
  return `${conversationId}\n${callId}`;
}

function findRejections({ calls, reached, offered }: Step): Rejection[] {
  return calls.filter((call) => !reached.has(call))
    .map((call) => ({
      call,
      isKnownTool: offered.has(call.name),
    }));
}

/**
 * Flue's events drop a `__proto__` property, so the tool would get an argument that was neither
 * checked nor recorded.
 */
function hasHiddenKey(argumentText = ""): boolean {
  const unescape = (_: string, code: string): string => String.fromCharCode(parseInt(code, 16));
  return /"__proto__"\s*:/.test(argumentText.replace(/\\u([0-9a-f]{4})/gi, unescape));
}
