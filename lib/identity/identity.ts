import type { AsyncLocalStorage } from "node:async_hooks";
import { GovernanceConfigError } from "../errors.ts";
import { refusals } from "../refusals.ts";
import { callerStore } from "../runtime/caller_context.ts";
import { processWide } from "../runtime/process_wide.ts";
import { errorMessage } from "../values/thrown.ts";
import type { Bindings } from "./bindings.ts";
import { type Conversation, freezeContext, type TrustedContext } from "./context.ts";

/** The caller on whose behalf calls are made. */
export interface Principal {
  /** Returns the caller's current context. Throws `missing_context` if there is none. */
  identify(): TrustedContext | Promise<TrustedContext>;
  /** The context, if it is known without a look-up. */
  context?: TrustedContext;
  conversation?: Conversation;
  /** The context is looked up anew for every call, and so must not be stored for later. */
  isLookedUp?: boolean;
  /** Set for the code that runs within a call. */
  call?: { isRunning: boolean };
}

/**
 * The conversation of the current agent turn. Only integrations set it, and all governors share it.
 */
export const currentTurn: AsyncLocalStorage<Conversation | undefined> = processWide(
  "turn",
  callerStore<Conversation>,
);

/** Finds a conversation's context in the application's own store of logins. */
export type ContextResolver = (
  conversation: Conversation,
) => TrustedContext | undefined | null | Promise<TrustedContext | undefined | null>;

/** `isInherited` marks a principal that `gov.run` set. */
type Ambient = Principal & { isInherited?: boolean };

/**
 * All governors share one `AsyncLocalStorage`, because on Node each instance slows every promise
 * for the life of the process.
 */
const principals = callerStore<[Identity, Principal][]>();

const NOBODY: Principal = {
  identify() {
    throw refusals.noIdentity(
      "call it inside gov.run(context, …), or through gov.withContext(context).",
    );
  },
};

/** Works out who is calling: from `gov.run`, from a fixed context, or from the conversation. */
export class Identity {
  /** Unset when the application names its callers itself, through the `context` option. */
  readonly bindings?: Bindings;
  readonly #fixed?: TrustedContext;
  readonly #resolver?: ContextResolver;
  /** The principal of the `gov.run` that is on the call stack, until its work first awaits. */
  #direct?: Principal;
  #hasWarned = false;

  constructor(context: TrustedContext | ContextResolver | undefined, bindings: Bindings) {
    if (typeof context === "function") this.#resolver = context;
    else if (context) this.#fixed = freezeContext(context);
    else this.bindings = bindings;
  }

  /** Runs `work`, and every direct call that it makes, as `principal`. */
  run<T>(principal: Principal, work: () => T): T {
    const others = principals.getStore()?.filter(([identity]) => identity !== this) ?? [];
    return principals.run([[this, principal], ...others], work);
  }

  /** Runs the `work` of a `gov.run`. */
  runAs<T>(context: TrustedContext, work: () => T): T {
    const outer = this.#direct;
    const principal: Ambient = {
      ...this.inTurn(context),
      isInherited: true,
      call: this.enclosingCall(),
    };
    this.#direct = principal;
    try {
      return this.run(principal, work);
    } finally {
      this.#direct = outer;
    }
  }

  /** The tool call that the current code runs within, if any. */
  enclosingCall(): Principal["call"] {
    return this.#ambient()?.call;
  }

  /** The context that the surrounding `gov.run` or call has fixed, if any. */
  surrounding(): TrustedContext | undefined {
    return this.#ambient()?.context;
  }

  /**
   * The principal of a direct call. A framework can carry one user's async context into another
   * user's turn. If `mayBeCarried()` says that this is possible, a context inherited from `gov.run`
   * is not trusted.
   */
  current(mayBeCarried: () => boolean): Principal {
    const ambient: Ambient | undefined = this.#ambient();
    if (!ambient) return this.#fixed ? this.of(this.#fixed) : NOBODY;
    if (!ambient.isInherited) return ambient;
    // Drop `isInherited`, so that the calls nested in this call are trusted.
    if (ambient === this.#direct || !mayBeCarried()) {
      return this.of(ambient.context!, ambient.conversation);
    }
    return { identify: () => this.#refuse(undefined) };
  }

  /** A principal for `context`, which must be frozen. */
  of(context: TrustedContext, conversation?: Conversation): Principal {
    return { identify: () => context, context, conversation };
  }

  /**
   * The principal of a call in the current turn: `context` if given, or else the conversation's
   * owner.
   */
  inTurn(context?: TrustedContext): Principal {
    const conversation = currentTurn.getStore();
    return context ? this.of(context, conversation) : this.ofConversation(conversation);
  }

  /**
   * Puts `caller` in a conversation. Without a known caller, the conversation's owner is the
   * caller.
   */
  within(caller: Principal, conversation: Conversation): Principal {
    return caller === NOBODY || caller.isLookedUp
      ? this.ofConversation(conversation)
      : { ...caller, conversation };
  }

  /** The principal of a call that an agent makes. It never reads what `gov.run` set. */
  ofConversation(conversation: Conversation | undefined): Principal {
    const identify = async (): Promise<TrustedContext> =>
      await this.lookUp(conversation) ?? this.#refuse(conversation);
    return { identify, conversation, isLookedUp: true };
  }

  /** Looks up a conversation's current context, if it has one. */
  async lookUp(
    conversation: Conversation | undefined,
  ): Promise<TrustedContext | undefined> {
    if (this.#fixed || !conversation) return this.#fixed;
    if (this.bindings) return await this.bindings.read(conversation);
    let context;
    try {
      context = await this.#resolver!({ ...conversation });
    } catch (cause) {
      throw refusals.checkFailed(cause, `The context resolver threw: ${errorMessage(cause)}`);
    }
    return context === undefined || context === null ? undefined : freezeContext(context);
  }

  /**
   * Returns the bindings. Throws if the `context` option is set, because no call would read them.
   */
  requireBindings(): Bindings {
    if (this.bindings) return this.bindings;
    throw new GovernanceConfigError(
      'With the "context" option, bindings are not used. Remove either that option or the calls to gov.bind and gov.unbind.',
    );
  }

  #ambient(): Principal | undefined {
    return principals.getStore()?.find(([identity]) => identity === this)?.[1];
  }

  #refuse(conversation: Conversation | undefined): never {
    const agent = JSON.stringify(conversation?.agent ?? "Agent");
    const bind = `\`await gov.bind({ agent: ${agent}, id }, context)\` before you dispatch`;
    const fix = this.#resolver && conversation
      ? "the context resolver found nobody for this conversation."
      : `add ${
        conversation ? "" : "`instrument(gov.instrumentation())` at start-up and "
      }${bind}, ` +
        "or give a single-user agent a fixed `govern({ context })`.";
    // Flue shows a tool's error only to the model, so tell the developer too.
    if (!this.#hasWarned) console.error(`Damper refused a call that has no identity: ${fix}`);
    this.#hasWarned = true;
    throw refusals.noIdentity(fix);
  }
}
