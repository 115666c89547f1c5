// The off switch as a gate. A call that takes anything has its intent's commit check the switches, and
// so needs no read. Any other call, and any other way out of a call, reads them first.
import type { Switches, SwitchList } from "../limits/switches.ts";
import { refusals, refuse, type Refused } from "../refusals.ts";
import type { Transaction } from "../store/transaction.ts";
import type { Again } from "./approval_gate.ts";
import type { Call } from "./call.ts";

function judge({ tool, ctx }: Call, list: SwitchList): Refused | undefined {
  const found = list.find({ tool: tool.name, tenantId: ctx.tenantId, actorId: ctx.actor.id });
  return found ? refuse("switch", refusals.disabled(found)) : undefined;
}

/** Starts to read the switches, once for a call. */
export function readSwitches(call: Call, switches: Switches): Promise<SwitchList> {
  if (!call.switches) (call.switches = switches.read()).catch(() => {});
  return call.switches;
}

/** Refuses a call that is switched off now. */
export async function checkSwitches(call: Call, switches: Switches): Promise<Refused | undefined> {
  call.gate = "switch";
  return judge(call, await readSwitches(call, switches));
}

/** Whether the switches are to be checked before the other gates: they are being read, or were last off. */
export function needsEarlyCheck(call: Call, switches: Switches): boolean {
  return !!call.switches || !!judge(call, switches.last);
}

/** The same check, in the intent's commit. */
export function checkSwitchesIn(
  tx: Transaction,
  call: Call,
  switches: Switches,
): Refused | Again | undefined {
  const { last } = switches;
  return last.isCurrent(tx) ? judge(call, last) : { status: "again", first: () => switches.read() };
}
