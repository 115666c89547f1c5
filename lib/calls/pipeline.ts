import {
  AuditUnavailableError,
  GovernanceError,
  isApprovalPending,
  isGovernanceDenial,
  messageOf,
} from "../errors.ts";
import type { TrustedSources } from "../policy/authorize.ts";
import type { RbacAdapter } from "../policy/roles.ts";
import type { Redactor } from "../redaction/redactors.ts";
import { admit } from "./admission.ts";
import { type ApprovalSettings, seekApproval } from "./approval_step.ts";
import { Call, type CallRequest } from "./call.ts";
import { AlreadyDone, Claim } from "./claim.ts";
import { type Ending, execute, modelView, recall } from "./execution.ts";
import {
  askForKey,
  checkArguments,
  checkAuthorize,
  checkHost,
  checkRoles,
  checkScope,
} from "./gates.ts";
import type { Ledger } from "./ledger.ts";
import { chargesOf } from "./limits.ts";
import { AbortedError, refusals } from "./refusals.ts";

/** What every call shares. */
export interface Services {
  ledger: Ledger;
  redaction: Redactor;
  rbac: RbacAdapter;
  sources: TrustedSources;
  approval: ApprovalSettings;
  /** The ids of the calls that are under way in this process. */
  running: Set<string>;
}

/**
 * The one way that any call runs. It rejects only with a `GovernanceError` of this call, once that
 * is on the record. What the handler throws comes back as an ending, so the two are never confused.
 */
export async function runCall(services: Services, request: CallRequest): Promise<Ending> {
  const { ledger, running } = services;
  const { tool } = request;
  const call = new Call(request, ledger, services.redaction);
  running.add(call.id);
  try {
    let admission;
    try {
      call.ctx = await request.principal.identify();
      checkHost(call);
      await checkArguments(call);
      if (tool.requireRoles) await checkRoles(call, services.rbac);
      if (tool.scope) await checkScope(call);
      if (tool.authorize) await checkAuthorize(call, services.sources);

      const claim = tool.idempotency && await claimOf(call, services);
      // A recovered call has had its approval, and has paid its limits.
      const isNew = !claim?.recovered;
      const grant = isNew && (tool.approval || request.resumes)
        ? await seekApproval(call, ledger, services.approval)
        : undefined;
      const charges = isNew && tool.limits ? await chargesOf(call) : [];
      await admit(call, ledger, admission = { claim, grant, charges });
    } catch (error) {
      if (error instanceof AlreadyDone) return await replay(call, ledger, error);
      throw await refuse(call, ledger, error);
    }
    return await execute(call, ledger, admission);
  } finally {
    running.delete(call.id);
  }
}

/**
 * The call's claim. Whether its key is taken is normally found out by the intent's commit. It is
 * read ahead only where it must be known sooner: a replay is not sent for approval, and a durable
 * call may be its own recovery.
 */
async function claimOf(call: Call, { ledger, running, approval }: Services): Promise<Claim> {
  const { tool, request } = call;
  call.key = await askForKey(call, "idempotency", tool.idempotency!.key);
  const attempt = request.attempt && await call.ask("idempotency", request.attempt);
  const claim = new Claim(call, call.key, approval.role, attempt);
  if (tool.approval || attempt) await claim.lookAhead(ledger.records, running);
  return claim;
}

async function replay(call: Call, ledger: Ledger, { claim }: AlreadyDone): Promise<Ending> {
  const result = await recall(call, ledger, claim).catch(async (error) => {
    throw await refuse(call, ledger, error);
  });
  return await modelView(call, result);
}

/** Records why a call does not run, and gives the error for its caller. */
export async function refuse(call: Call, ledger: Ledger, cause: unknown): Promise<GovernanceError> {
  if (isApprovalPending(cause)) return cause;
  // The store has just been waited for in vain, and a second wait would pass the deadline.
  if (cause instanceof AuditUnavailableError) return refusals.notRecorded(cause, "none");
  const error = cause instanceof GovernanceError
    ? cause
    : refusals.checkFailed(cause, messageOf(cause));
  const outcome = error instanceof AbortedError || isGovernanceDenial(error) ? "denied" : "error";
  const detail = call.loggedText(error.detail ?? error.message);
  try {
    await ledger.commit(
      call.entry("deny", outcome, { error: error.code, gate: call.gate, detail }),
      call.retraction,
    );
    return error;
  } catch (fault) {
    return refusals.notRecorded(fault, "none");
  }
}
