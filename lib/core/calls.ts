import type { Verdict } from "./evaluate.ts";
import type { AuditInput, Observed } from "../audit/entry.ts";
import { AuditUnavailableError, type GovernanceErrorCode } from "../errors.ts";
import { refuse } from "../refusals.ts";
import { Call, type CallRequest, type CallResult, type Pending } from "./call.ts";
import { openRequestIfNeeded, previewCall, runCall } from "./pipeline.ts";
import type { Services } from "./services.ts";

/** The answer of `gov.check`: what would happen if the call were made now. */
export interface CheckResult {
  /** Whether the call would run, or be replayed, without waiting for anyone. */
  allowed: boolean;
  /** If the call is not allowed, the code of the error that `gov.call` would throw. */
  code?: GovernanceErrorCode;
  /** If the call is not allowed, the gate that would stop it. */
  gate?: string;
  /**
   * With `explain`: why the call is refused, or the reason that approvers would read. Do not show
   * it to a model.
   */
  reason?: string;
  /** With `explain`: who would have to approve or confirm the call. */
  needs?: {
    /** How many people other than the user must approve. */
    approvers: number;
    /** The role that the approvers need, if any approvers are needed. */
    role?: string;
    /** Whether the user must confirm, because of the tool's policy or of containment. */
    confirmation: boolean;
  };
  /** With `explain`: what the tool's observed gates said. */
  observed?: Observed;
}

/** Telemetry's view of the calls. */
export interface Tracer {
  /** Wraps each call. It must call `run` and return the result. */
  trace(call: Call, run: () => Promise<CallResult>): Promise<CallResult>;
  stop(): void;
}

/**
 * The entry point of a governor's pipeline. It tracks running calls, so that `close` can wait for
 * them.
 */
export class Calls {
  /** Set while telemetry is on. */
  tracer?: Tracer;
  readonly #services: Services;
  readonly #onCall: () => void;
  #isClosed = false;
  #onIdle?: () => void;

  /** `onCall` runs before each call starts. */
  constructor(services: Services, onCall: () => void) {
    this.#services = services;
    this.#onCall = onCall;
  }

  /** Runs a call. A `gov.call` made by its gates or its handler has the same caller. */
  run(request: CallRequest): Promise<CallResult> {
    if (this.#refusesCalls()) {
      const closed = new AuditUnavailableError("Damper is closed, so nothing was done.");
      return Promise.resolve(refuse("audit", closed));
    }
    return this.#track(request, (call) => {
      const run = (): Promise<CallResult> => runCall(call, this.#services);
      return this.tracer ? this.tracer.trace(call, run) : run();
    });
  }

  /** Opens an approval request if the call needs one. It never runs the handler. */
  async prompt(request: CallRequest): Promise<Pending | undefined> {
    if (this.#refusesCalls()) return undefined;
    return await this.#track(request, (call) => openRequestIfNeeded(call, this.#services));
  }

  /** Evaluates a call's gates. The handler does not run, and nothing is spent or recorded. */
  preview(request: CallRequest, asksObserved = false): Promise<{ call: Call; verdict: Verdict }> {
    const call = new Call(request, this.#services.chains);
    return this.#services.identity.run(
      request.principal,
      async () => ({ call, verdict: await previewCall(call, this.#services, asksObserved) }),
    );
  }

  /** Like `preview`, but returns the answer in the form of `gov.check`. */
  async check(request: CallRequest, explain = false): Promise<CheckResult> {
    const { call, verdict } = await this.preview(request, explain);
    const answer: CheckResult = verdict.status === "unapproved"
      ? { allowed: false, code: "approval_pending", gate: "approval" }
      : verdict.status === "refused"
      ? { allowed: false, code: verdict.error.code, gate: verdict.gate }
      : { allowed: true };
    return explain ? { ...answer, ...explanation(call, verdict) } : answer;
  }

  /** An unstored audit entry for each running call whose caller is known. */
  underWay(): AuditInput[] {
    return [...this.#services.running.values()].filter((call) => call.ctx)
      .map((call) => call.entry("allow", "executing"));
  }

  /** Refuses new calls from now on, and resolves when those under way have stored their outcomes. */
  async close(): Promise<void> {
    const { running, outcomes } = this.#services;
    this.#isClosed = true;
    if (running.size) await new Promise<void>((resolve) => this.#onIdle = resolve);
    await outcomes.idle;
  }

  /**
   * While the governor closes, a running call may still start nested calls, because they are part
   * of its work.
   */
  #refusesCalls(): boolean {
    return this.#isClosed && !this.#services.identity.enclosingCall()?.isRunning;
  }

  async #track<T>(request: CallRequest, work: (call: Call) => Promise<T>): Promise<T> {
    const { chains, identity, running } = this.#services;
    this.#onCall();
    const [call, status] = [new Call(request, chains), { isRunning: true }];
    running.set(call.id, call);
    try {
      return await identity.run({ ...request.principal, call: status }, () => work(call));
    } finally {
      status.isRunning = false;
      running.delete(call.id);
      if (!running.size) this.#onIdle?.();
    }
  }
}

/** What `explain` adds. A field that does not apply is left out. */
function explanation({ demand, observed }: Call, verdict: Verdict): Partial<CheckResult> {
  const found: Partial<CheckResult> = observed ? { observed } : {};
  if (verdict.status === "refused") found.reason = verdict.error.detail ?? verdict.error.message;
  if (verdict.status !== "unapproved" || !demand) return found;
  const { reason, need: { approvers, roles: [role], requester: confirmation } } = demand;
  const needs = { approvers, ...approvers > 0 && { role }, confirmation };
  return { ...reason && { reason }, needs, ...found };
}
