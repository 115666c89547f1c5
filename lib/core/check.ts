// `gov.check`: the pipeline's questions, with none of its writes.
import type { GovernanceErrorCode } from "../errors.ts";
import { spend } from "../limits/budget.ts";
import type { Refused } from "../refusals.ts";
import { foreseeApproval } from "./approval_gate.ts";
import { Call, type CallRequest } from "./call.ts";
import { askForCharges } from "./gates.ts";
import {
  checkGates,
  faultVerdict,
  findDemand,
  prepareClaim,
  type Services,
  startReads,
} from "./pipeline.ts";

/** What the gates would say of a call. */
export interface CheckResult {
  /** Whether it would run, or be replayed, without waiting for anyone. */
  allowed: boolean;
  /** If not, the code of the error that `gov.call` would throw. */
  code?: GovernanceErrorCode;
  /** And the gate that would stop it. */
  gate?: string;
}

const PASSES = "passes";

/** Asks every gate, and reads keys, requests and budgets. It never rejects. */
export async function checkCall(services: Services, request: CallRequest): Promise<CheckResult> {
  const call = new Call(request, services.ledger, services.redaction);
  const verdict = await foresee(call, services).catch((cause) => faultVerdict(call, cause));
  if (verdict === "pending") return { allowed: false, code: "approval_pending", gate: "approval" };
  return verdict
    ? { allowed: false, code: verdict.error.code, gate: verdict.gate }
    : { allowed: true };
}

async function foresee(call: Call, services: Services): Promise<Refused | "pending" | undefined> {
  startReads(call, services, true);
  const refused = await checkGates(call, services);
  if (refused) return refused;
  const { tool, ledger } = call;
  const claim = tool.idempotency && await prepareClaim(call, services);
  const demand = await findDemand(call, services);
  const taken = await claim?.lookAhead(ledger.records, services.running);
  if (taken) return taken.status === "replay" ? undefined : taken;
  const unapproved = demand && await foreseeApproval(call, demand, services.approval);
  if (unapproved || !tool.limits) return unapproved;
  const charges = await askForCharges(call);
  // A plan that declines stores nothing, and this one always does.
  const verdict = await ledger.commit<Refused | typeof PASSES>(undefined, {
    plan: (tx) => spend(tx, charges, ledger.now()) ?? PASSES,
  });
  return verdict === PASSES ? undefined : verdict;
}
