import type { Claim, Replay } from "../idempotency/claim.ts";
import { type Charge, noteWrongClock, refund, spend } from "../limits/budget.ts";
import type { Switches } from "../limits/switches.ts";
import type { Refused } from "../refusals.ts";
import type { Plan } from "../store/transaction.ts";
import type { Call } from "./call.ts";
import type { Again, Grant } from "./gates/approval_gate.ts";
import { checkHost } from "./gates/gates.ts";
import { checkSwitchesIn } from "./gates/switch_gate.ts";

/**
 * The verdict that lets a call run, with the idempotency key, approval and budgets that it needs.
 */
export interface Admission {
  status: "allowed";
  claim?: Claim;
  grant?: Grant;
  charges: Charge[];
}

/** Checks the idempotency key and the budgets without reserving or spending anything. */
export async function previewAdmission(
  call: Call,
  admission: Admission,
): Promise<Admission | Refused | Replay> {
  const { claim, charges } = admission;
  const { ledger } = call;
  if (!claim && !charges.length) return admission;
  return await ledger.dryRun<Refused | Replay>((tx) =>
    claim?.take(tx, ledger.now(), call) ?? spend(tx, charges, ledger.now())
  ) ?? admission;
}

/**
 * Reserves the idempotency key, spends the approval and the budgets, and records the intent, all in
 * one commit.
 */
export async function admit(
  call: Call,
  switches: Switches,
  admission: Admission,
): Promise<Admission | Refused | Replay> {
  const { claim, grant, charges } = admission;
  const { ledger } = call;
  const since = ledger.now();
  const plan: Plan<Refused | Replay | Again> = (tx) => {
    const now = ledger.now();
    return checkSwitchesIn(tx, call, switches) ?? claim?.take(tx, now, call) ??
      grant?.spend(tx, now) ?? spend(tx, charges, now);
  };
  const undo: Plan = (tx) => {
    claim?.release(tx);
    grant?.restore?.(tx);
    refund(tx, charges, since, ledger.now());
  };
  const takes = claim || grant || charges.length > 0;
  const { sideEffect } = call.tool;

  call.gate = "audit";
  // A read is recorded after it ran, so it does not start while the log is known to be down.
  const wait = sideEffect ? undefined : ledger.ready();
  if (wait) await wait;
  const cancelled = checkHost(call);
  if (cancelled || (!sideEffect && !takes)) return cancelled ?? admission;
  const intent = sideEffect ? call.entry("allow", "executing") : undefined;
  const veto = await ledger.commit(intent, { plan, undo });
  if (veto?.status === "again") {
    return await veto.first().then(() => admit(call, switches, admission));
  }
  if (veto?.status === "refused" && veto.gate === "limits") {
    call.retraction = { plan: (tx) => noteWrongClock(tx, charges, ledger.now()), persist: true };
  }
  if (veto) return veto;
  // The commit can take seconds. A caller who aborted in that time expects that nothing runs.
  call.retraction = { plan: undo, persist: true };
  return checkHost(call) ?? admission;
}
