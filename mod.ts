/**
 * Damper governs an AI agent's tool calls. The model picks the arguments, the application knows who
 * is calling, and {@linkcode govern} checks that this caller may use those arguments. Every
 * decision is recorded in a tamper-evident audit log.
 *
 * @module
 */
export { govern } from "./lib/govern.ts";
export { caller, trusted } from "./lib/core/gates/authorize.ts";
export { always, never } from "./lib/approvals/policy.ts";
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
  ToolDisabledError,
} from "./lib/errors.ts";

export type { AuditEntry, AuditInput, AuditSink, Observed } from "./lib/audit/entry.ts";
export type { Facts } from "./lib/audit/facts.ts";
export type { AuditLog } from "./lib/audit/log.ts";
export type { Approvals, PollOptions } from "./lib/approvals/approvals.ts";
export type { ClaimFilter, Claims, HeldClaim, Settlement } from "./lib/idempotency/claims.ts";
export type { ContextResolver } from "./lib/identity/identity.ts";
export type { ApprovalAct, ApprovalCancellation, ApprovalVerdict } from "./lib/approvals/inbox.ts";
export type { ApprovalList, ApprovalPage, ApprovalQuery } from "./lib/approvals/search.ts";
export type { ApprovalState } from "./lib/approvals/request.ts";
export type {
  ApprovalFilter,
  ApprovalHistory,
  ApprovalRequest,
  ApprovalVersion,
  ApprovalVote,
  PendingApproval,
} from "./lib/approvals/view.ts";
export type { ApprovalNotice, OnNotice } from "./lib/approvals/notices.ts";
export type { GovernanceDenial, GovernanceErrorCode } from "./lib/errors.ts";
export type { InstrumentationOptions, Rule, RuleOptions } from "./lib/core/tools/rules.ts";
export type {
  BaseToolSpec,
  ExecutionContext,
  GovernedTool,
  KeyedToolSpec,
  ResultOf,
  ToolSpec,
} from "./lib/core/tools/spec.ts";
export type {
  BoundToolkit,
  CallOptions,
  CheckOptions,
  Governor,
  Instrumentation,
  Toolkit,
} from "./lib/governor.ts";
export type { Manifest, ManifestEntry } from "./lib/core/tools/manifest.ts";
export type { ContainmentOptions, GovernOptions, InboxOptions } from "./lib/options.ts";
export type {
  ApprovalAdapter,
  ApprovalAnswer,
  ApprovalDecision,
  ApprovalPolicy,
  ApprovalRequirement,
} from "./lib/approvals/policy.ts";
export type { OnRequest } from "./lib/approvals/watcher.ts";
export type { Gate, TrustedSource, TrustedSources } from "./lib/core/gates/authorize.ts";
export type { Conversation, TrustedContext } from "./lib/identity/context.ts";
export type { RbacAdapter } from "./lib/core/gates/roles.ts";
export type {
  ArgsOf,
  InputOf,
  Issue,
  StandardSchema,
  Validation,
} from "./lib/core/tools/schema.ts";
export type { Gates, Idempotency, ObservedGates, Values } from "./lib/core/tools/tool.ts";
export type { Limit } from "./lib/limits/budget.ts";
export type { Redactor } from "./lib/redaction/redactors.ts";
export type { CallContext } from "./lib/core/call.ts";
export type { Kv, KvSource, StoreSource } from "./lib/runtime/kv.ts";
export type { Json, JsonObject } from "./lib/values/json.ts";
export type { JsonOf } from "./lib/values/plain.ts";
export type { ChainErasure, EraseReport } from "./lib/retention/erase_report.ts";
export type { RemovalOptions } from "./lib/retention/removal.ts";
export type { PruneOptions, PruneReport } from "./lib/retention/prune.ts";
export type { EraseSelector } from "./lib/retention/selection.ts";
export type { Switch, SwitchAct, SwitchSelector } from "./lib/limits/switches.ts";
export type { CheckResult } from "./lib/core/calls.ts";
