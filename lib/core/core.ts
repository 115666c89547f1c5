import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { Bindings } from "../identity/bindings.ts";
import type { TrustedContext } from "../identity/context.ts";
import { type ContextResolver, Identity } from "../identity/identity.ts";
import type { Operations } from "../identity/operations.ts";
import { refuse } from "../refusals.ts";
import { deadline } from "../runtime/time.ts";
import type { CallRequest, CallResult } from "./call.ts";
import { checkCall, type CheckResult } from "./check.ts";
import { startMaintenance } from "./maintenance.ts";
import { type Examination, examine, runCall, type Services } from "./pipeline.ts";

/** A registered symbol, so that another copy of Damper finds the core too. */
const CORE = Symbol.for("damper.core");

/** The parts of a governor that know no framework. */
export class Core {
  readonly services: Services;
  readonly identity: Identity;
  readonly operations: Operations;
  /** A dev server has run the code that made this governor again. */
  isReplaced = false;
  /** Set while telemetry is on. */
  stopTelemetry?: () => void;
  /** More to do with each round of maintenance. */
  onMaintenance?: () => Promise<void>;
  #stopMaintenance?: () => Promise<void>;
  #open = 0;
  #isClosed = false;
  #onIdle?: () => void;

  constructor(services: Services, context: TrustedContext | ContextResolver | undefined) {
    this.services = services;
    this.operations = services.approval.requests.operations;
    this.identity = new Identity(context, new Bindings(this.operations));
  }

  /** Whether any call has been made. */
  get isUsed(): boolean {
    return !!this.#stopMaintenance;
  }

  /** Runs a call. Any direct call that its gates or its handler make is by the same principal. */
  async run(request: CallRequest): Promise<CallResult> {
    // A call that a running one makes is part of it, and may finish too.
    if (this.#isClosed && !this.identity.enclosingCall()?.isRunning) {
      return refuse("audit", new AuditUnavailableError("Damper is closed, so nothing was done."));
    }
    this.#stopMaintenance ??= startMaintenance(this.services.approval.requests, this.onMaintenance);
    const call = { isRunning: true };
    this.#open++;
    try {
      return await this.identity.run(
        { ...request.principal, call },
        () => runCall(this.services, request),
      );
    } finally {
      call.isRunning = false;
      if (--this.#open === 0) this.#onIdle?.();
    }
  }

  /** What the gates say of a call. Nothing runs, and nothing is spent or recorded. */
  examine(request: Omit<CallRequest, "execute">): Promise<Examination> {
    return this.identity.run(
      request.principal,
      () => examine(this.services, { ...request, execute() {} }),
    );
  }

  /** What would become of a call. Nothing runs, and nothing is spent or recorded. */
  check(request: Omit<CallRequest, "execute">): Promise<CheckResult> {
    return this.identity.run(
      request.principal,
      () => checkCall(this.services, { ...request, execute() {} }),
    );
  }

  /** Refuses new calls from now on. */
  stopAdmitting(): void {
    this.#isClosed = true;
  }

  /** Waits for the calls that are under way, for a little longer than a stuck gate is given. */
  async drain(): Promise<void> {
    const { outcomes, ledger } = this.services;
    const idle = new Promise<void>((resolve) => this.#open ? this.#onIdle = resolve : resolve());
    const work = Promise.all([idle.then(() => outcomes.idle), this.#stopMaintenance?.()]);
    await deadline(work, 1.25 * ledger.database.connection.deadlineMs).catch(() => {});
  }

  /** Lets an integration find this core from the governor that users hold. */
  attachTo(governor: object): void {
    Object.defineProperty(governor, CORE, { value: this });
  }

  static of(governor: object): Core {
    const core = Object(governor)[CORE];
    if (!core) throw new GovernanceConfigError("Expected what govern() returned.");
    return core;
  }
}
