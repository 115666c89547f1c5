import type { RequestRecord } from "../../approvals/request.ts";
import {
  type Conversation,
  conversationLabel,
  isActor,
  type TrustedContext,
} from "../../identity/context.ts";
import { reloadCount } from "../../runtime/dev_server.ts";
import type { CallRequest, CallResult } from "../call.ts";
import type { Tool } from "./tool.ts";

/** For how many approval requests the registry remembers the definition that opened them. */
const MAX_REQUESTS = 10_000;

/** A governed tool's policy, and the way to run it. */
export interface Definition {
  tool: Tool;
  /**
   * The dev server's reload count when the tool was defined, unless that was at a module's top
   * level. After another reload, the handler may be outdated.
   */
  reloads?: number;
  /**
   * Runs a call outside an agent's turn. No framework enforces the tool's timeout there, so Damper
   * does.
   */
  run(request: Omit<CallRequest, "tool" | "execute">): Promise<CallResult>;
  /**
   * The caller or conversation that the tool was defined for, if any. The handler may close over
   * their data.
   */
  owner: { context?: TrustedContext; conversation?: Conversation };
}

/**
 * Finds the handler to run for an approved request. The tool's name is not enough: two agents can
 * each have a tool with that name, and a tool that is defined for each HTTP request closes over
 * that request's data.
 */
export class Registry {
  /** The latest definition of each name. */
  readonly latest: Map<string, Definition> = new Map();
  readonly #ambiguous = new Set<string>();
  readonly #retired = new WeakSet<Definition>();
  readonly #byRequest = new Map<string, Definition>();

  add(definition: Definition): void {
    const { name } = definition.tool;
    const earlier = this.latest.get(name);
    if (earlier && earlier.tool.execute !== definition.tool.execute) this.#ambiguous.add(name);
    this.latest.set(name, definition);
  }

  /** Forgets a definition that a reload has replaced, so that no approval runs its old handler. */
  retire(definition: Definition): void {
    const { name } = definition.tool;
    if (this.latest.get(name) === definition) this.latest.delete(name);
    this.#retired.add(definition);
  }

  #isCurrent(definition: Definition): boolean {
    return !this.#retired.has(definition) && (definition.reloads ?? Infinity) >= reloadCount();
  }

  defines(name: string): boolean {
    return this.latest.has(name);
  }

  /** Notes which definition made a request. */
  asked(ref: string, definition: Definition): void {
    if (this.#byRequest.has(ref)) return;
    if (this.#byRequest.size >= MAX_REQUESTS) {
      this.#byRequest.delete(this.#byRequest.keys().next().value!);
    }
    this.#byRequest.set(ref, definition);
  }

  /**
   * Finds the definition that opened a request, or else the only definition that fits. It returns
   * `"elsewhere"` if this process has no such tool, and `"model"` if the model must repeat the
   * call.
   */
  find = (request: RequestRecord): Definition | "model" | "elsewhere" => {
    const asker = this.#byRequest.get(request.ref);
    if (asker && this.#isCurrent(asker)) return asker;
    const only = this.latest.get(request.tool);
    if (!only) return "elsewhere";
    const { context, conversation } = only.owner;
    const isMeant = this.#isCurrent(only) && !this.#ambiguous.has(request.tool) &&
      (!context ||
        isActor(request, context)) &&
      (!conversation ||
        conversationLabel(conversation) === conversationLabel(request.conversation));
    return isMeant ? only : "model";
  };
}
