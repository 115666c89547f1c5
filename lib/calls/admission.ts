import type { Plan } from "../kv/batch.ts";
import type { Grant } from "./approval_step.ts";
import type { Call } from "./call.ts";
import type { Claim } from "./claim.ts";
import { checkHost } from "./gates.ts";
import type { Ledger } from "./ledger.ts";
import { type Charge, refund, spend } from "./limits.ts";

/** What a call takes before it may run. */
export interface Admission {
  claim?: Claim;
  grant?: Grant;
  charges: Charge[];
}

/** Takes the claim, the approval and the budget, and records the intent: all of it, or none. */
export async function admit(
  call: Call,
  ledger: Ledger,
  { claim, grant, charges }: Admission,
): Promise<void> {
  const plan: Plan = (tx) => {
    const now = ledger.now();
    call.gate = "idempotency";
    claim?.take(tx, now);
    call.gate = "approval";
    grant?.spend(tx, now);
    call.gate = "limits";
    for (const charge of charges) spend(tx, charge, now);
  };
  const undo: Plan = (tx) => {
    claim?.release(tx);
    grant?.restore?.(tx);
    for (const charge of charges) refund(tx, charge, ledger.now());
  };
  const takes = claim || grant || charges.length > 0;
  const { sideEffect } = call.tool;

  checkHost(call);
  call.gate = "audit";
  // A read is recorded after it ran, so it does not start while the log is known to be down.
  const wait = sideEffect ? undefined : ledger.log.ready();
  if (wait) await wait;
  if (!sideEffect && !takes) return checkHost(call);
  const intent = sideEffect ? call.entry("allow", "executing") : undefined;
  await ledger.commit(intent, { plan: takes ? plan : undefined, undo });
  // The commit can take seconds, and whoever gave up in that time believes that nothing ran.
  call.retraction = { plan: undo, persist: true };
  checkHost(call);
}
