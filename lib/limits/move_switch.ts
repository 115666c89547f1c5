// Turns an off switch off or on, and records that in the audit log.
import type { AuditInput } from "../audit/entry.ts";
import { copyForTenant } from "../audit/ownership.ts";
import { AccessDeniedError, GovernanceConfigError } from "../errors.ts";
import { actEntry, attempt, requireAdmin } from "../identity/acts.ts";
import type { Chains } from "../identity/chains.ts";
import { freezeContext, isActor, type TrustedContext } from "../identity/context.ts";
import { printFailure } from "../runtime/time.ts";
import { OPERATOR } from "../store/table.ts";
import type { Plan } from "../store/transaction.ts";
import { clip } from "../values/json.ts";
import * as is from "../values/options.ts";
import { CHANGED, type Switch, type SwitchAct, switchAt, type SwitchSelector } from "./switches.ts";

const TOOL = "damper.switch";

const NAME = is.when<string>(
  'a whole name of up to 512 characters, with no "*". For all, leave it out',
  (name) => typeof name === "string" && /^[^*]{1,512}$/.test(name) && /\S/.test(name),
);
const SELECTOR = is.fields({ tool: NAME, tenantId: is.tenantFilter, actorId: NAME });
const ACT = is.fields({ reason: is.string }, { by: is.object });

/** The selector with its tenant filled in. Throws if it could be wider than was meant. */
function checkSelector(action: string, selector: SwitchSelector, by: TrustedContext): Switch {
  const given = is.parseOptions(action, SELECTOR, selector);
  const unset = Object.keys(selector).find((key) => Object(selector)[key] === undefined);
  if (unset || !Object.keys(given).length) {
    const problem = unset ? `"${unset}" is undefined` : "nothing is selected";
    throw new GovernanceConfigError(`${action}: ${problem}. Give tool, tenantId or actorId.`);
  }
  return { tenantId: by.tenantId, ...given, locked: by.tenantId === OPERATOR };
}

/** Returns an error if `by` may not switch this back on. */
function mayNotLift(present: Switch | undefined, by: TrustedContext): Error | undefined {
  if (by.tenantId === OPERATOR) return undefined;
  if (!present || present.locked) {
    return new AccessDeniedError("Only an admin of all tenants can switch this on again.");
  }
  const { actorId = "", tenantId } = present;
  if (isActor({ actorId, tenantId }, by) && present.by !== actorId) {
    return new AccessDeniedError("Nobody may undo a switch that someone else set against them.");
  }
}

/**
 * Disables or enables calls, and records that in the audit log. It returns `false` if the switch
 * was already in that position. A new reason for a switch that is already off is still logged, but
 * the switch keeps its first owner.
 */
export async function moveSwitch(
  chains: Chains,
  action: "disable" | "enable",
  selector: SwitchSelector,
  act: SwitchAct,
): Promise<boolean> {
  const { reason } = is.parseOptions(action, ACT, act);
  const by = freezeContext(act.by);
  const { locked, ...named } = checkSelector(action, selector, by);
  const at = switchAt(named);
  const args = { action, ...named };
  return await attempt(chains, TOOL, by, { args }, async () => {
    requireAdmin(by, named.tenantId);
    const entry = actEntry(chains, TOOL, by, { args, detail: reason });
    const record = {
      ...named,
      by: by.actor.id,
      reason: entry.detail && clip(entry.detail, 500),
      at: entry.ts,
      locked,
    };
    const plan: Plan<Error | "unchanged" | "another reason"> = (tx) => {
      const { version, value } = tx.snapshot(at);
      if (action === "disable") {
        if (version !== null && !(locked && value && !value.locked)) {
          const isRepeat = value?.by === record.by && value.reason === record.reason;
          return record.reason && !isRepeat ? "another reason" : "unchanged";
        }
        tx.set(at, record);
      } else {
        const veto = version === null ? "unchanged" : mayNotLift(value, by);
        if (veto) return veto;
        tx.delete(at);
      }
      tx.set(CHANGED, {});
    };
    const veto = locked && named.tenantId !== OPERATOR
      ? await commitForTenant(chains, { ...by, tenantId: named.tenantId }, entry, plan)
      : await (await chains.find(by)).commit(entry, { plan });
    if (veto instanceof Error) throw veto;
    if (veto === "another reason") {
      await (await chains.find(by)).commit({ ...entry, args: { ...args, wasOff: true } });
    }
    return !veto;
  });
}

/**
 * Stores an operator's entry in the default chain, and a copy in the tenant's chain. Either chain
 * is enough, so one broken chain never prevents switching a tool off.
 */
async function commitForTenant<Veto>(
  chains: Chains,
  tenant: TrustedContext,
  entry: AuditInput,
  plan: Plan<Veto>,
): Promise<Veto | undefined> {
  const [ledger, copy] = [await chains.find(tenant), copyForTenant(entry, tenant.tenantId)];
  // A tenant that has never called, or whose id is misspelt, gets no chain from this.
  const hasOwnChain = !!ledger.tenantChain && await chains.has(ledger.tenantChain);
  if (hasOwnChain && !await chains.home.takesEntries()) return await ledger.commit(copy, { plan });
  const veto = await chains.home.commit(entry, { plan });
  if (hasOwnChain && veto === undefined) {
    await ledger.commit(copy, { persist: true }).catch(
      printFailure("telling a tenant of a switch"),
    );
  }
  return veto;
}
