import type { GovernanceErrorCode } from "../mod.ts";

const EXPLANATIONS: Record<GovernanceErrorCode, string> = {
  missing_context: "Nothing said who was calling: the conversation had no binding.",
  invalid_arguments: "The arguments failed the tool's schema, or were too large.",
  access_denied: "The actor lacks a role, or is not allowed this tool, request or conversation.",
  scope_violation: "The call named a resource that none of the actor's scopes covers.",
  authorization_denied: "The tool's own check of the arguments did not answer true.",
  approval_denied: "The request was rejected, had expired, or was already spent.",
  approval_pending: "The call was put off until a person decides.",
  idempotency_conflict:
    "The same operation was still running, or was done with no result to replay.",
  idempotency_mismatch: "The key had been used with other arguments, or by another actor.",
  outcome_unknown:
    "An earlier try may have taken effect, so the key was held for a person to settle.",
  limit_exceeded: "The call would have passed one of the tool's limits.",
  tool_disabled: "An admin had switched off the tool, the tenant or the actor.",
  audit_unavailable: "The store answered too late, so the call was not carried out.",
  governance_error: "A check threw, or the call was cancelled before it ran.",
  config_error: "The tool or its key is set up wrongly, or a stored record could not be trusted.",
};

/** What an error code means, or `undefined` if it is not one. It needs no payload to be shown. */
export function explain(code: string): string | undefined {
  return Object.hasOwn(EXPLANATIONS, code) ? EXPLANATIONS[code as GovernanceErrorCode] : undefined;
}
