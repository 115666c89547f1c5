/**
 * Damper governs an AI agent's tool calls. The model picks the arguments, the application knows who
 * is calling, and {@linkcode govern} checks one against the other. Every decision joins a hash chain
 * in Deno KV.
 *
 * @module
 */
export { govern } from "./lib/govern.ts";
export { caller, trusted } from "./lib/policy/authorize.ts";
export { always, never } from "./lib/policy/approval.ts";
export {
  AccessDeniedError,
  ApprovalDeniedError,
  ApprovalPendingError,
  AuditUnavailableError,
  AuthorizationDeniedError,
  GovernanceConfigError,
  GovernanceError,
  IdempotencyConflictError,
  IdempotencyMismatchError,
  InvalidArgumentsError,
  isApprovalPending,
  isGovernanceDenial,
  isGovernanceError,
  LimitExceededError,
  MissingContextError,
  OutcomeUnknownError,
  ScopeViolationError,
} from "./lib/errors.ts";

export type { AuditEntry, AuditInput } from "./lib/audit/entry.ts";
export type { AuditLog, AuditSink } from "./lib/audit/log.ts";
export type { Approvals } from "./lib/calls/approvals.ts";
export type { Claims, HeldClaim, Settlement } from "./lib/calls/claims.ts";
export type { ContextResolver } from "./lib/calls/identity.ts";
export type { ApprovalVerdict, PendingApproval } from "./lib/calls/inbox.ts";
export type { ApprovalNotice } from "./lib/calls/notifier.ts";
export type { GovernanceDenial, GovernanceErrorCode } from "./lib/errors.ts";
export type { InstrumentationOptions, Rule } from "./lib/flue/rules.ts";
export type { ExecutionContext, GovernedTool, KeyedToolSpec, ToolSpec } from "./lib/flue/spec.ts";
export type { BoundToolkit, Governor, Manifest, Toolkit } from "./lib/governor.ts";
export type { GovernOptions } from "./lib/options.ts";
export type { ApprovalAdapter, ApprovalDecision, ApprovalPolicy } from "./lib/policy/approval.ts";
export type { Gate, TrustedSource } from "./lib/policy/authorize.ts";
export type { Conversation, TrustedContext } from "./lib/policy/context.ts";
export type { RbacAdapter } from "./lib/policy/roles.ts";
export type { StandardSchema } from "./lib/policy/schema.ts";
export type { Idempotency, Limit } from "./lib/policy/tool.ts";
export type { Redactor } from "./lib/redaction/redactors.ts";
export type { Json } from "./lib/values/json.ts";
export type { JsonOf } from "./lib/values/plain.ts";
