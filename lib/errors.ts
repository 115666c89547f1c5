/** The stable `code` of every {@linkcode GovernanceError}. */
export type GovernanceErrorCode =
  | "missing_context"
  | "invalid_arguments"
  | "access_denied"
  | "scope_violation"
  | "authorization_denied"
  | "approval_denied"
  | "approval_pending"
  | "idempotency_conflict"
  | "idempotency_mismatch"
  | "outcome_unknown"
  | "limit_exceeded"
  | "tool_disabled"
  | "audit_unavailable"
  | "governance_error"
  | "config_error";

/** What a {@linkcode GovernanceError} may carry beside its message. */
export interface GovernanceErrorOptions extends ErrorOptions {
  /** The facts for the log and the developer. A model is never shown them. */
  detail?: string;
}

/** The name of each of Damper's error classes, which a bundler cannot change. */
const brands = new Map<unknown, string>();

/** The base of every error that Damper throws. The message of a refusal is written for a model. */
export class GovernanceError extends Error {
  /** What went wrong, for programs. */
  readonly code: GovernanceErrorCode = "governance_error";
  /** The facts for the log and the developer. A model is never shown them. */
  readonly detail?: string;

  /** Makes an error whose `name` is that of its class. */
  constructor(message: string, options?: GovernanceErrorOptions) {
    super(message, options);
    this.name = brands.get(new.target) ?? new.target.name;
    this.detail = options?.detail;
  }

  /** Makes `instanceof` true of an error from any copy of Damper, as a bundler can make several. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    const brand = brands.get(this);
    if (!brand) return Function.prototype[Symbol.hasInstance].call(this, value);
    return Symbol.for(`damper.${brand}`) in Object(value);
  }
}

/** A tool, an option, a context, or an HMAC or signing key is set up wrongly. */
export class GovernanceConfigError extends GovernanceError {
  /** Always `config_error`. */
  override readonly code = "config_error";
}

/** The caller could not be identified: there is no context and no binding. */
export class MissingContextError extends GovernanceError {
  /** Always `missing_context`. */
  override readonly code = "missing_context";
}

/** The arguments fail the tool's schema, or are too large. */
export class InvalidArgumentsError extends GovernanceError {
  /** Always `invalid_arguments`. */
  override readonly code = "invalid_arguments";
}

/** The actor lacks a role, or may not act on this conversation or approval request. */
export class AccessDeniedError extends GovernanceError {
  /** Always `access_denied`. */
  override readonly code = "access_denied";
}

/** The call names a resource outside the actor's scopes. */
export class ScopeViolationError extends GovernanceError {
  /** Always `scope_violation`. */
  override readonly code = "scope_violation";
}

/** The tool's `authorize` gate did not answer `true`. */
export class AuthorizationDeniedError extends GovernanceError {
  /** Always `authorization_denied`. */
  override readonly code = "authorization_denied";
}

/** The approval was rejected, has expired or is spent. */
export class ApprovalDeniedError extends GovernanceError {
  /** Always `approval_denied`. */
  override readonly code = "approval_denied";
}

/** The call waits for a person. This is a pause, not a refusal. */
export class ApprovalPendingError extends GovernanceError {
  /** Always `approval_pending`. */
  override readonly code = "approval_pending";
  /** Names the request for `gov.approvals.decide` and `resume`. */
  readonly ref: string;

  /** Makes the error for the request `ref`. */
  constructor(message: string, ref: string) {
    super(message);
    this.ref = ref;
  }
}

/** The same operation may still be running, or is done and has no result to replay. */
export class IdempotencyConflictError extends GovernanceError {
  /** Always `idempotency_conflict`. */
  override readonly code = "idempotency_conflict";
}

/** The idempotency key was used with other arguments, or by another actor. */
export class IdempotencyMismatchError extends GovernanceError {
  /** Always `idempotency_mismatch`. */
  override readonly code = "idempotency_mismatch";
}

/**
 * An earlier attempt may have taken effect. Its idempotency key is held until a person settles it.
 */
export class OutcomeUnknownError extends GovernanceError {
  /** Always `outcome_unknown`. */
  override readonly code = "outcome_unknown";
}

/** The call would exceed one of the tool's `limits`. */
export class LimitExceededError extends GovernanceError {
  /** Always `limit_exceeded`. */
  override readonly code = "limit_exceeded";
  /**
   * How many milliseconds until the same call fits, if nothing else is spent meanwhile. It is absent
   * if the call can never fit.
   */
  declare readonly retryAfterMs?: number;

  /** Makes the error. */
  constructor(message: string, options?: GovernanceErrorOptions & { retryAfterMs?: number }) {
    super(message, options);
    if (options?.retryAfterMs !== undefined) this.retryAfterMs = options.retryAfterMs;
  }
}

/** An admin has switched the call off. */
export class ToolDisabledError extends GovernanceError {
  /** Always `tool_disabled`. */
  override readonly code = "tool_disabled";
}

/** The log or the database cannot be used. */
export class AuditUnavailableError extends GovernanceError {
  /** Always `audit_unavailable`. */
  override readonly code = "audit_unavailable";
  /** Whether a side effect's handler had already run when its outcome could not be recorded. */
  readonly executed: boolean;

  /** Makes the error. `executed` is `false` unless given. */
  constructor(message: string, options?: GovernanceErrorOptions & { executed?: boolean }) {
    super(message, options);
    this.executed = options?.executed ?? false;
  }
}

/** A checkpoint or a proof is invalid, or the log contradicts it. */
export class ProofError extends GovernanceError {}

/** The database's file was deleted or replaced while it was open. */
export class DatabaseReplacedError extends AuditUnavailableError {}

const CLASSES = {
  AccessDeniedError,
  ApprovalDeniedError,
  ApprovalPendingError,
  AuditUnavailableError,
  AuthorizationDeniedError,
  DatabaseReplacedError,
  GovernanceConfigError,
  GovernanceError,
  IdempotencyConflictError,
  IdempotencyMismatchError,
  InvalidArgumentsError,
  LimitExceededError,
  MissingContextError,
  OutcomeUnknownError,
  ProofError,
  ScopeViolationError,
  ToolDisabledError,
};
for (const [name, type] of Object.entries(CLASSES)) {
  brands.set(type, name);
  Object.defineProperty(type.prototype, Symbol.for(`damper.${name}`), { value: true });
}

const NOT_DENIALS = ["approval_pending", "audit_unavailable", "governance_error", "config_error"];

/** An error that is a refusal. */
export type GovernanceDenial = GovernanceError & {
  code: Exclude<
    GovernanceErrorCode,
    "approval_pending" | "audit_unavailable" | "governance_error" | "config_error"
  >;
};

/**
 * Whether `error` is one of Damper's errors.
 *
 * @param error Anything that was caught.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { AccessDeniedError, isGovernanceError } from "@damper/damper";
 *
 * assertEquals(isGovernanceError(new AccessDeniedError("No.")), true);
 * assertEquals(isGovernanceError(new Error("The handler failed.")), false);
 * ```
 */
export function isGovernanceError(error: unknown): error is GovernanceError {
  return error instanceof GovernanceError;
}

/**
 * Whether `error` is a refusal by a gate, and not a pending approval, an outage or a bug.
 *
 * @param error Anything that was caught.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { AccessDeniedError, AuditUnavailableError, isGovernanceDenial } from "@damper/damper";
 *
 * assertEquals(isGovernanceDenial(new AccessDeniedError("No.")), true);
 * assertEquals(isGovernanceDenial(new AuditUnavailableError("The database is down.")), false);
 * ```
 */
export function isGovernanceDenial(error: unknown): error is GovernanceDenial {
  return isGovernanceError(error) && !NOT_DENIALS.includes(error.code);
}

/**
 * Whether `error` says that the call waits for approval. If so, `error.ref` names the request.
 *
 * @param error Anything that was caught.
 *
 * @example
 * ```ts
 * import { assert, assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern, isApprovalPending } from "@damper/damper";
 *
 * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
 * await using gov = govern({ kv: ":memory:", context });
 * const refund = gov.tool({
 *   name: "refund",
 *   description: "Refund an order.",
 *   parameters: v.object({ orderId: v.string() }),
 *   approval: true,
 *   execute: () => "Refunded.",
 * });
 *
 * const error = await gov.call(refund, { orderId: "o-1" }).catch((error) => error);
 * assert(isApprovalPending(error));
 * assertEquals((await gov.approvals.get(error.ref))?.state, "waiting");
 * ```
 */
export function isApprovalPending(error: unknown): error is ApprovalPendingError {
  return error instanceof ApprovalPendingError;
}
