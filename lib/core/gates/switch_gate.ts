// The off switch as a gate. It is checked before every other gate, and again in the intent's
// commit, so that a call with slow gates does not start after it was switched off.
import { describeSwitchFacts, type Switches, type SwitchList } from "../../limits/switches.ts";
import { refusals, refuse, type Refused } from "../../refusals.ts";
import type { Transaction } from "../../store/transaction.ts";
import type { Call } from "../call.ts";
import type { Again } from "./approval_gate.ts";

function judge({ tool, ctx }: Call, list: SwitchList): Refused | undefined {
  const found = list.find({ tool: tool.name, tenantId: ctx.tenantId, actorId: ctx.actor.id });
  return found && refuse("switch", refusals.disabled(describeSwitchFacts(found)), found);
}

/** Refuses a call that is switched off. */
export async function checkSwitches(call: Call): Promise<Refused | undefined> {
  call.gate = "switch";
  return judge(call, await call.switches);
}

/** Repeats the check inside the intent's commit. */
export function checkSwitchesIn(
  tx: Transaction,
  call: Call,
  switches: Switches,
): Refused | Again | undefined {
  const { last } = switches;
  return last.isCurrent(tx) ? judge(call, last) : { status: "again", first: () => switches.read() };
}
