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
import type { Tool } from "./tool.ts";

/** What a handler knows of its call, beside who is calling. */
export interface CallContext extends TrustedContext {
  /** The scopes that this call was checked for. */
  readonly authorizedScopes: readonly string[];
  /** The random id that this call has in the log. */
  readonly callId: string;
  /** The call's key, to pass on to an API that takes one. */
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
  /** The handler, where it is not the tool's own. */
  execute?(args: unknown, ctx: CallContext): unknown;
  /** Gets each value that the handler yields, as a model may see it: after `toModelOutput`, as JSON. */
  onProgress?(value: Json | undefined): void;
  /** What the host adds to the handler's context. */
  facilities?: object;
  /** The request whose approval this call must spend. */
  resumes?: RequestRecord & { edited?: Json };
  /** It comes back with its user's answer to a request, so it runs only by spending that. */
  isAnswered?: boolean;
  /** The host wants the requester to confirm it, whatever its policy says. */
  confirmation?: { reason?: string };
  /** The host cannot ask its user, so an approver confirms in the user's place. */
  approverConfirms?: boolean;
  /** Carries an approval adapter's decision from the question whether the call must wait to the call itself. */
  adapterMemo?: { fingerprint?: string; decision?: ApprovalDecision };
  /** The host has already refused the call, and it is only to be recorded. */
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

/** What is known of one call as it goes through the pipeline, and the entries that say so. */
export class Call {
  readonly id: string = crypto.randomUUID();
  readonly request: CallRequest;
  readonly tool: Tool;
  /** The step that is under way, for the entry if it throws. */
  gate = "identity";
  /** Set by the first step. */
  ctx!: TrustedContext;
  scopes: readonly string[] = NO_SCOPES;
  key?: string;
  approvalRef?: string;
  approver?: string;
  origin?: string;
  /** The request whose approval it spends. */
  spends?: string;
  /** Its conversation as the call found it, where containment is on. */
  conversationState?: Promise<ConversationState>;
  /** The switches as the call found them. */
  switches!: Promise<SwitchList>;
  /** Whose answers its policy and containment ask for. */
  demand?: Demand;
  /** What its observed gates said, once `observing` has resolved. */
  observed?: Observed;
  observing?: Promise<void>;
  /** What its entries say of containment. */
  containment?: { mark: AuditInput["containment"]; detail?: string };
  /** Containment treats its result or its error as an outsider's text. */
  isUntrusted = false;
  /** The digests of the targets that its requester is asked about for the first time. */
  askedDigests?: string[];
  /** The targets that its requester has confirmed. */
  confirmedTargets?: string[];
  /** Its handler threw, and its key is held. */
  isHeld = false;
  /** Set once the call has taken something: what a refusal must then give back. */
  retraction?: Change;
  /** Why the arguments cannot be used. The call is refused once it is known whose it is. */
  problem?: string;
  /** The default chain, until it is known whose call this is. */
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

  /** Where its entries go, if not to the default chain. */
  get chain(): string | undefined {
    return this.ledger.tenantChain;
  }

  /** A fresh copy of the arguments. */
  args(): unknown {
    return snapshot(this.#args);
  }

  /** The arguments in their exact form, and a hash of them and the actor. */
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

  /** Whether the arguments have an exact form. Without one, they can never have been stored. */
  get isComparable(): boolean {
    try {
      return !!this.exact;
    } catch {
      return false;
    }
  }

  /** Runs one of the application's callbacks. Whatever it throws stops the call, and stays private. */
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

  /** Asks a callback for a key, which must be a non-empty string. */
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

  /** A callback's answer, unless it takes longer than the deadline and the tool's timeout, or `signal` fires. */
  bounded<T>(answer: T, signal?: AbortSignal): T | Promise<Awaited<T>> {
    if (typeof (answer as PromiseLike<T> | undefined)?.then !== "function") return answer;
    // A little more, so that a store's own error comes first.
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

  /** What the log may hold of a value. A large one gives a promise. */
  logged(value: Plain): Json | undefined | Promise<Json | undefined> {
    return slicedLogView(value, this.#redactor);
  }

  /** What the log may hold of the arguments. */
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

  /** What the log may hold of an error or a reason. */
  loggedText(text: string | undefined): string | undefined {
    return text && logText(text, this.#redactor);
  }

  /** An entry for the call as it now stands. */
  entry(decision: Decision, outcome: Outcome, more: Partial<AuditInput> = {}): AuditInput {
    const { principal: { conversation }, resumes } = this.request;
    const ctx = this.ctx as TrustedContext | undefined;
    // In canonical order, and with a place for the log's `salt`, which spares it a sort.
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
