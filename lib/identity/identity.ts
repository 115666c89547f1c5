import type { AsyncLocalStorage } from "node:async_hooks";
import { GovernanceConfigError } from "../errors.ts";
import { refusals } from "../refusals.ts";
import { callerStore } from "../runtime/caller_context.ts";
import { processWide } from "../runtime/process_wide.ts";
import { errorMessage } from "../values/thrown.ts";
import type { Bindings } from "./bindings.ts";
import { type Conversation, freezeContext, type TrustedContext } from "./context.ts";

/** Who calls are made for. */
export interface Principal {
  /** The present context. Throws `missing_context` if there is none. */
  identify(): TrustedContext | Promise<TrustedContext>;
  /** The context, where it is fixed. */
  context?: TrustedContext;
  conversation?: Conversation;
  /** The context is looked up anew for every call, and so must not be stored for later. */
  isLookedUp?: boolean;
  /** Set for the code that runs within a call. */
  call?: { isRunning: boolean };
}

/** The conversation whose turn this is. Only an integration sets it, for every governor at once. */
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

/** One store for all governors, since on Node each store slows every promise for as long as the process lives. */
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
  /** The principal of the `gov.run` that is on the stack, whose work has not yet waited. */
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

  /** The call that the present code runs within, if any. */
  enclosingCall(): Principal["call"] {
    return this.#ambient()?.call;
  }

  /** The context that the surrounding `gov.run` or call has fixed, if any. */
  surrounding(): TrustedContext | undefined {
    return this.#ambient()?.context;
  }

  /**
   * The principal of a direct call. A framework can carry one user's async context into another's
   * turn, so where `mayBeCarried()` says so, what a `gov.run` left behind is not believed.
   */
  current(mayBeCarried: () => boolean): Principal {
    const ambient: Ambient | undefined = this.#ambient();
    if (!ambient) return this.#fixed ? this.of(this.#fixed) : NOBODY;
    if (!ambient.isInherited) return ambient;
    // Without the mark, so that the calls which this one makes are believed.
    if (ambient === this.#direct || !mayBeCarried()) {
      return this.of(ambient.context!, ambient.conversation);
    }
    return { identify: () => this.#refuse(undefined) };
  }

  /** The principal that is `context`, which must be frozen. */
  of(context: TrustedContext, conversation?: Conversation): Principal {
    return { identify: () => context, context, conversation };
  }

  /** The principal of a call in the present turn: `context` if it is given, else the conversation's. */
  inTurn(context?: TrustedContext): Principal {
    const conversation = currentTurn.getStore();
    return context ? this.of(context, conversation) : this.ofConversation(conversation);
  }

  /** `caller` in a conversation. If nobody has been named, it is the conversation's owner. */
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

  /** A conversation's present context, if it has one. */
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

  /** The bindings, or an error if nothing would read them. */
  requireBindings(): Bindings {
    if (this.bindings) return this.bindings;
    throw new GovernanceConfigError('With the "context" option, bindings are not used. Drop one.');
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
    // Flue shows a tool's error only to the model.
    if (!this.#hasWarned) console.error(`Damper refused a call that has no identity: ${fix}`);
    this.#hasWarned = true;
    throw refusals.noIdentity(fix);
  }
}
