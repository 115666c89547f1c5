// Records people's actions in the audit log, such as deciding an approval request, including the
// actions that are refused.
import type { AuditInput } from "../audit/entry.ts";
import { AccessDeniedError, isGovernanceDenial } from "../errors.ts";
import { logText } from "../redaction/log_view.ts";
import { OPERATOR } from "../store/table.ts";
import type { Chains } from "./chains.ts";
import type { TrustedContext } from "./context.ts";

/** Throws unless `by` is an admin of `tenantId` or of all tenants. */
export function requireAdmin(by: TrustedContext, tenantId: string = by.tenantId): void {
  if (!by.actor.roles.includes("admin")) {
    throw new AccessDeniedError('This needs the role "admin".');
  }
  if (by.tenantId !== OPERATOR && by.tenantId !== tenantId) {
    throw new AccessDeniedError(
      `An admin acts only in their own tenant, unless their tenantId is "${OPERATOR}".`,
    );
  }
}

/** Builds the audit entry for an action by `by`. Its `detail` is redacted. */
export function actEntry(
  { home, redactor }: Chains,
  tool: string,
  by: TrustedContext,
  fields: Partial<AuditInput>,
): AuditInput {
  return {
    ts: home.timestamp(),
    actorId: by.actor.id,
    tenantId: by.tenantId,
    requestId: by.requestId,
    tool,
    callId: crypto.randomUUID(),
    decision: "allow",
    outcome: "success",
    requestedScopes: [],
    ...fields,
    detail: fields.detail ? logText(fields.detail, redactor) : undefined,
  };
}

/** Runs `work`. If it throws a denial, the denial is recorded under `by` and then thrown again. */
export async function attempt<T>(
  chains: Chains,
  tool: string,
  by: TrustedContext,
  about: Partial<AuditInput>,
  work: () => T | Promise<T>,
): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (!isGovernanceDenial(error)) throw error;
    const refusal = actEntry(chains, tool, by, {
      ...about,
      decision: "deny",
      outcome: "denied",
      error: error.code,
      detail: error.message,
    });
    await (await chains.find(by)).commit(refusal);
    throw error;
  }
}
