import { hash } from "node:crypto";
import type { ApprovalDecision, Demand } from "../approvals/policy.ts";
import type { RequestRecord } from "../approvals/request.ts";
import type { AuditInput, Decision, Observed, Outcome } from "../audit/entry.ts";
import type { Change, Ledger } from "../audit/ledger.ts";
import { UNKNOWN } from "../audit/ownership.ts";
import type { ConversationState } from "../containment/conversations.ts";
import { GovernanceConfigError } from "../errors.ts";
import type { Chains } from "../identity/chains.ts";
import { conversationLabel, type TrustedContext } from "../identity/context.ts";
import type { Principal } from "../identity/identity.ts";
import type { SwitchList } from "../limits/switches.ts";
import { LARGE_BYTES, logText, logView, slicedLogView } from "../redaction/log_view.ts";
import type { Redactor } from "../redaction/redactors.ts";
import { refusals, type Refused } from "../refusals.ts";
import { abortable, deadline } from "../runtime/time.ts";
import { canonical } from "../values/canonical.ts";
import { type Exact, toExact } from "../values/exact.ts";
import type { Json } from "../values/json.ts";
import { MAX_ARGUMENT_BYTES, type Plain, toPlain } from "../values/plain.ts";
import { snapshot } from "../values/snapshot.ts";
import { errorMessage } from "../values/thrown.ts";
import type { Tool } from "./tools/tool.ts";

/** The caller's context, with the details of one call. A handler receives it. */
export interface CallContext extends TrustedContext {
  /** The scopes that this call was checked for. */
  readonly authorizedScopes: readonly string[];
  /** The random id that this call has in the log. */
  readonly callId: string;
  /** The call's idempotency key, to pass on to an API that accepts one. */
  readonly idempotencyKey?: string;
  /** Fires on a timeout or an abort. */
  readonly signal?: AbortSignal;
}

/** One call, as it arrives from a framework, from `gov.call` or from an approval. */
export interface CallRequest {
  tool: Tool;
  principal: Principal;
  input: unknown;
  /** The input has been through the schema, and its transforms must not be applied again. */
  isParsed?: boolean;
  signal?: AbortSignal;
  /** A handler to run in place of the tool's own. */
  execute?(args: unknown, ctx: CallContext): unknown;
  /** Gets each value that the handler yields, as a model may see it: after `toModelOutput`, as JSON. */
  onProgress?(value: Json | undefined): void;
  /** Extra fields for the handler's context, such as Flue's `log` and `step`. */
  facilities?: object;
  /** The request whose approval this call must spend. */
  resumes?: RequestRecord & { edited?: Json };
  /**
   * The call carries the user's answer to an approval request, so it runs only by spending that
   * approval.
   */
  isAnswered?: boolean;
  /** The refs of the requests whose calls the model has been told to make again, each only once. */
  repeats?: string[];
  /**
   * The framework or the app wants the user to confirm the call, whatever the tool's policy says.
   */
  confirmation?: { reason?: string };
  /** The integration cannot ask its user, so an approver confirms in the user's place. */
  approverConfirms?: boolean;
  /** Remembers the approval adapter's decision from `prompt`, so that `run` need not ask again. */
  adapterMemo?: { fingerprint?: string; decision?: ApprovalDecision };
  /**
   * Set if the integration has already refused the call. The pipeline then only records the
   * refusal.
   */
  refusal?: Refused;
  /** Gives the same token when a durable call is run again after a crash. */
  attempt?(): Promise<string>;
}

/** The verdict on a call that waits for a person. */
export interface Pending {
  status: "pending";
  ref: string;
}

/** How a call ended. A handler's own error is `failed`, so it is never taken for a refusal. */
export type CallResult =
  | { status: "completed"; output: Json | undefined }
  | { status: "failed"; error: unknown }
  | Pending
  | Refused;

const NO_SCOPES: readonly string[] = Object.freeze([]);

/**
 * The state of one call as it goes through the pipeline. It also builds the call's audit entries.
 */
export class Call {
  readonly id: string = crypto.randomUUID();
  readonly request: CallRequest;
  readonly tool: Tool;
  /** The step that is running. If that step throws, the audit entry names it. */
  gate = "identity";
  /** Who is calling. It is unset until `identify` has run. */
  ctx!: TrustedContext;
  scopes: readonly string[] = NO_SCOPES;
  key?: string;
  approvalRef?: string;
  approver?: string;
  origin?: string;
  /** The ref of the request whose approval this call spends. */
  spends?: string;
  /** The conversation's state when the call started, if containment is on. */
  conversationState?: Promise<ConversationState>;
  /** The off switches when the call started. */
  switches!: Promise<SwitchList>;
  /** The approvals and confirmation that the tool's policy and containment require. */
  demand?: Demand;
  /** The verdicts of the observed gates. They are set once `observing` has resolved. */
  observed?: Observed;
  observing?: Promise<void>;
  /** The containment fields of the call's audit entries. */
  containment?: { mark: AuditInput["containment"]; detail?: string };
  /** Whether containment treats the call's result or error as untrusted text. */
  isUntrusted = false;
  /** The digests of the targets that the user is asked to confirm for the first time. */
  askedDigests?: string[];
  /** The targets that the user has confirmed. */
  confirmedTargets?: string[];
  /** Whether the handler threw and left the idempotency key held. */
  isHeld = false;
  /** A change to commit with a refusal, such as giving back what the admission reserved. */
  retraction?: Change;
  /** Why the arguments are invalid. The refusal waits until the caller is identified. */
  problem?: string;
  /** Where the call's entries go. This is the default chain until the caller is identified. */
  ledger: Ledger;
  readonly #redactor: Redactor;
  /** Never handed out: every callback gets its own copy. */
  #args: unknown;
  #plain!: Plain;
  #logged?: { args: Json | undefined };
  #exact?: Exact & { fingerprint: string };

  constructor(request: CallRequest, chains: Chains) {
    this.request = request;
    this.tool = request.tool;
    this.approvalRef = request.resumes?.ref;
    this.ledger = chains.named(request.resumes?.chain);
    this.#redactor = request.tool.redact ?? chains.redactor;
    this.setArgs(request.input);
  }

  /** Takes a private copy at once, so that what is checked is what runs and what is logged. */
  setArgs(args: unknown): void {
    try {
      args = this.#args = snapshot(args);
    } catch (error) {
      this.problem = `they cannot be read, as ${errorMessage(error)}`;
    }
    this.#plain = toPlain(args, MAX_ARGUMENT_BYTES);
    if (this.#plain.truncated) this.problem = `they are over ${MAX_ARGUMENT_BYTES} bytes`;
  }

  /** The name of the call's chain, unless that is the default chain. */
  get chain(): string | undefined {
    return this.ledger.tenantChain;
  }

  /** A fresh copy of the arguments. */
  args(): unknown {
    return snapshot(this.#args);
  }

  /** The arguments in a lossless JSON form, and a hash of them and the actor's id. */
  get exact(): Exact & { fingerprint: string } {
    try {
      if (this.#exact) return this.#exact;
      const { json, restorable } = toExact(this.#args);
      const fingerprint = hash("sha256", canonical([this.ctx.actor.id, json]), "base64url");
      return this.#exact = { json, restorable, fingerprint };
    } catch (error) {
      throw refusals.invalidArguments(`they cannot be told from others, as ${errorMessage(error)}`);
    }
  }

  /**
   * Whether the arguments have a lossless form. If not, no stored request or claim can match them.
   */
  get isComparable(): boolean {
    try {
      return !!this.exact;
    } catch {
      return false;
    }
  }

  /**
   * Runs one of the application's callbacks. If it throws, the call is refused, and the model does
   * not see the error.
   */
  async ask<T>(
    gate: string,
    callback: (args: unknown, ctx: TrustedContext) => T,
  ): Promise<Awaited<T>> {
    this.gate = gate;
    const { signal } = this.request;
    try {
      return await this.bounded(callback(this.args(), this.ctx), signal);
    } catch (cause) {
      throw signal?.aborted ? refusals.aborted() : refusals.checkFailed(cause, errorMessage(cause));
    }
  }

  /** Asks a callback for an idempotency key or a limit's key, which must be a non-empty string. */
  async askForKey(gate: string, callback: Parameters<Call["ask"]>[1]): Promise<string> {
    const key = await this.ask(gate, callback);
    if (typeof key === "string" && key.trim()) return key;
    throw new GovernanceConfigError(
      `The ${gate} key of "${this.tool.name}" is empty or is not a string.`,
    );
  }

  idempotencyKey(): Promise<string> {
    return this.askForKey("idempotency", this.tool.idempotency!.key);
  }

  /**
   * Waits for a callback's answer. It rejects when `signal` fires, or after the store's deadline or
   * the tool's timeout, whichever is longer.
   */
  bounded<T>(answer: T, signal?: AbortSignal): T | Promise<Awaited<T>> {
    if (typeof (answer as PromiseLike<T> | undefined)?.then !== "function") return answer;
    // Wait a little past the store's deadline, so that the store's own error is the one reported.
    const ms = Math.max(1.1 * this.ledger.database.connection.deadlineMs, this.tool.timeoutMs ?? 0);
    const promise = Promise.resolve(answer);
    return deadline(signal ? abortable(promise, signal, refusals.aborted) : promise, ms);
  }

  /** The frozen context of the handler and of `toModelOutput`. */
  context(): CallContext {
    const { signal, facilities } = this.request;
    const own = {
      authorizedScopes: this.scopes,
      callId: this.id,
      idempotencyKey: this.key,
      signal,
    };
    return Object.freeze(Object.assign({}, this.ctx, own, facilities));
  }

  /** Redacts a value for the audit log. For a large value it returns a promise. */
  logged(value: Plain): Json | undefined | Promise<Json | undefined> {
    return slicedLogView(value, this.#redactor);
  }

  /** The arguments, redacted for the audit log. */
  get loggedArgs(): Json | undefined {
    return (this.#logged ??= { args: logView(this.#plain, this.#redactor) }).args;
  }

  /** The arguments as plain JSON, unmasked. */
  get plainArgs(): Json | undefined {
    return this.#plain.json;
  }

  get isLarge(): boolean {
    return this.#plain.bytes > LARGE_BYTES;
  }

  /** Redacts large arguments ahead of their first entry, without holding up other calls. */
  async prepareLog(): Promise<void> {
    this.#logged ??= { args: await this.logged(this.#plain) };
  }

  /** Redacts an error or a reason for the audit log. */
  loggedText(text: string | undefined): string | undefined {
    return text && logText(text, this.#redactor);
  }

  /** Builds an audit entry from the call's current state. */
  entry(decision: Decision, outcome: Outcome, more: Partial<AuditInput> = {}): AuditInput {
    const { principal: { conversation }, resumes } = this.request;
    const ctx = this.ctx as TrustedContext | undefined;
    // The fields are in canonical order, with a place for `salt`, so that the log need not sort
    // them.
    return {
      actorId: ctx?.actor.id ?? resumes?.actorId ?? UNKNOWN,
      approvalRef: this.approvalRef,
      approver: this.approver,
      args: this.loggedArgs,
      callId: this.id,
      containment: this.containment?.mark,
      conversation: conversationLabel(conversation),
      decision,
      detail: more.detail ?? this.containment?.detail,
      durationMs: more.durationMs,
      error: more.error,
      facts: more.facts ?? (this.isUntrusted ? { untrusted: true } : undefined),
      gate: more.gate,
      idempotencyKey: this.key,
      kind: this.tool.kind === "primitive" ? "primitive" : undefined,
      observed: this.observed,
      origin: this.origin,
      outcome,
      requestId: ctx?.requestId,
      requestedScopes: this.scopes,
      result: more.result,
      salt: undefined,
      tenantId: ctx?.tenantId ?? resumes?.tenantId ?? UNKNOWN,
      tool: this.tool.name,
      ts: this.ledger.timestamp(),
    } as AuditInput;
  }
}
