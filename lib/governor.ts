import type { Approvals } from "./approvals/approvals.ts";
import type { EntryListener } from "./audit/listeners.ts";
import type { AuditLog } from "./audit/log.ts";
import type { CheckResult } from "./core/calls.ts";
import type { Manifest } from "./core/manifest.ts";
import type { InstrumentationOptions } from "./core/rules.ts";
import type { InputOf, StandardSchema } from "./core/schema.ts";
import type { GovernedTool, KeyedToolSpec, ResultOf, ToolSpec } from "./core/spec.ts";
import type { Claims } from "./idempotency/claims.ts";
import type { Conversation, TrustedContext } from "./identity/context.ts";
import type { Switch, SwitchAct, SwitchSelector } from "./limits/switches.ts";
import type { EraseReport } from "./retention/erase_report.ts";
import type { PruneOptions, PruneReport } from "./retention/prune.ts";
import type { RemovalOptions } from "./retention/removal.ts";
import type { EraseSelector } from "./retention/selection.ts";
import type { JsonOf } from "./values/plain.ts";

/** Options of `gov.call`. */
export interface CallOptions {
  /** Aborts the call. */
  signal?: AbortSignal;
  /** The conversation that it belongs to. Outside `gov.run`, its binding says who is calling. */
  conversation?: Conversation;
}

/** Options of `gov.check`. */
export interface CheckOptions extends CallOptions {
  /** Adds `reason`, `needs` and `observed` to the answer, where they apply. */
  explain?: boolean;
}

/**
 * What `gov.instrumentation()` returns. Pass it to Flue's `instrument()`, which calls its methods.
 * It names none of Flue's types, so that an app without Flue compiles.
 */
export interface Instrumentation {
  /** If you set a key, Flue's dev server replaces the instrumentation that had the same key. */
  key?: symbol;
  /** Receives each of Flue's events. */
  observe(event: object, context: object): void | Promise<void>;
  /** Wraps each of Flue's operations, and throws to refuse a tool call. */
  interceptor<T>(operation: object, context: object, next: () => Promise<T>): Promise<T>;
  /** Uninstalls the instrumentation, and waits for the audit entries that it is still writing. */
  dispose(): void | Promise<void>;
}

/** Defines and calls tools. */
export interface Toolkit {
  /**
   * Defines a tool whose retries are replayed.
   * @throws {GovernanceConfigError} If the spec would fail open.
   */
  tool<
    Schema extends StandardSchema,
    Result,
    Output = ResultOf<Result>,
    const Harness extends boolean = false,
    const Durable extends boolean = false,
  >(
    spec: KeyedToolSpec<Schema, Result, Output, Harness, Durable>,
  ): GovernedTool<InputOf<Schema>, JsonOf<Output>>;
  /**
   * Defines a tool.
   * @throws {GovernanceConfigError} If the spec would fail open.
   */
  tool<
    Schema extends StandardSchema,
    Result,
    Output = ResultOf<Result>,
    const Harness extends boolean = false,
    const Durable extends boolean = false,
  >(
    spec: ToolSpec<Schema, Result, Output, Harness, Durable>,
  ): GovernedTool<InputOf<Schema>, JsonOf<Output>>;

  /**
   * Calls a tool without an agent, and gives what a model would get.
   * @param args The input, before the tool's schema has parsed it.
   * @throws {GovernanceError} If the call is refused or waits. A handler's error is thrown as it was.
   */
  call<Input, Output>(
    tool: GovernedTool<Input, Output>,
    args: NoInfer<Input>,
    options?: CallOptions,
  ): Promise<Output>;

  /** What the gates would say of a call. No handler runs, and nothing is spent or recorded. */
  check<Input>(
    tool: GovernedTool<Input, unknown>,
    args: NoInfer<Input>,
    options?: CheckOptions,
  ): Promise<CheckResult>;
}

/** A toolkit whose calls are all made for one context. */
export interface BoundToolkit extends Toolkit {
  /** A copy of a tool that always acts for this context. */
  use<Input, Output>(tool: GovernedTool<Input, Output>): GovernedTool<Input, Output>;
}

/** What `govern()` returns. */
export interface Governor extends Toolkit, AsyncDisposable {
  /** Runs `work` with `context` as the caller of each `gov.call` in it. No Flue call ever reads it. */
  run<T>(context: TrustedContext, work: () => T): T;
  /** A toolkit for one caller, under Flue and in direct calls. */
  withContext(context: TrustedContext): BoundToolkit;
  /**
   * Gives a conversation to an actor, or renews their roles and scopes. A change is an entry.
   * @throws {AccessDeniedError} If the conversation is another actor's.
   */
  bind(conversation: Conversation, context: TrustedContext): Promise<void>;
  /** Takes a conversation's identity away. Its next call is refused. */
  unbind(conversation: Conversation): Promise<void>;
  /** For containment: notes the user's own words, which vouch for the targets that they name. */
  vouch(conversation: Conversation, text: string): Promise<void>;
  /** For Flue's `instrument()`: finds each call's conversation, and governs every other tool. */
  instrumentation(options?: InstrumentationOptions): Instrumentation;
  /** The policy as JSON, to commit and to diff in review. */
  manifest(): Manifest;
  /** Calls `listener` with each entry that this process stores, in any chain, after the call has returned. */
  onEntry(listener: EntryListener): () => void;
  /**
   * Erases data from entries and state, on the record. The chain and its checkpoints still hold.
   * @throws {AccessDeniedError} Unless `by` is an admin of the tenant.
   */
  erase(selector: EraseSelector, options: RemovalOptions): Promise<EraseReport>;
  /**
   * Drops a chain's oldest entries, on the record. By default that is the default chain.
   * @throws {AccessDeniedError} Unless `by` is an admin of every tenant that has entries among them.
   * @throws {GovernanceError} If they do not verify.
   */
  prune(selector: { before: Date; chain?: string }, options: PruneOptions): Promise<PruneReport>;
  /**
   * Switches off a tool, a tenant, an actor or a combination, from the next call on in every process.
   * @returns `false` if it was off already.
   * @throws {AccessDeniedError} Unless `by` is an admin of the tenant.
   */
  disable(selector: SwitchSelector, act: SwitchAct): Promise<boolean>;
  /**
   * Undoes the {@linkcode disable} that had the same selector. Other switches stay.
   * @returns `false` if there is no such switch.
   * @throws {AccessDeniedError} Unless `by` is an admin of the tenant, and may undo it.
   */
  enable(selector: SwitchSelector, act: SwitchAct): Promise<boolean>;
  /** What is switched off, in all tenants or as it bears on one. */
  disabled(filter?: { tenantId?: string }): Promise<Switch[]>;
  /** The log. With a chain for each tenant, it is the default chain. */
  readonly audit: AuditLog;
  /** The log of the callers for whom the option `chain` gives `name`. */
  chain(name: string): AuditLog;
  /** The default chain, and then each chain that the option `chain` has started, in any process. */
  chains(): AsyncIterable<AuditLog>;
  /** The approval inbox. */
  readonly approvals: Approvals;
  /** The idempotency keys that wait for a person. */
  readonly claims: Claims;
  /** Refuses new calls, waits up to the deadline for those under way and for their writes, then closes what it opened. */
  close(): Promise<void>;
}
