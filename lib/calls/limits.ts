import { type Address, addressOf } from "../kv/address.ts";
import type { Transaction } from "../kv/batch.ts";
import type { Call } from "./call.ts";
import { askForKey } from "./gates.ts";
import { refusals } from "./refusals.ts";

/**
 * Spending is summed in this many slices of the window, so a record stays small. A slice counts
 * until its last spend is a window old: a budget can free up late by one slice, but never early.
 */
const SLICES = 60;

interface Budget {
  /** The time of each slice's last spend, and the slice's sum. */
  spent: [time: number, cost: number][];
  expiresAt: number;
}

/** What one call costs under one limit. */
export interface Charge {
  address: Address<Budget>;
  max: number;
  windowMs: number;
  cost: number;
  /** When spending it was first tried. Any try may be the one that landed. */
  since?: number;
}

/** Works out a call's charges. */
export async function chargesOf(call: Call): Promise<Charge[]> {
  const charges: Charge[] = [];
  for (const limit of call.tool.limits!) {
    const { max, windowMs } = limit;
    // Counted among those with its window, so that adding another kind of limit resets nothing.
    const index = charges.filter((charge) => charge.windowMs === windowMs).length;
    const key = limit.key ? await askForKey(call, "limits", limit.key) : call.ctx.actor.id;
    const cost = limit.cost ? await call.ask("limits", (args) => limit.cost!(args)) : 1;
    if (!Number.isFinite(cost) || cost < 0) {
      // A negative cost would raise the budget.
      throw refusals.overLimit("The call's cost is not a number of 0 or more.");
    }
    const { ctx: { tenantId }, tool: { name } } = call;
    const address = addressOf<Budget>("limit", tenantId, name, `${index}/${windowMs}`, key);
    charges.push({ address, max, windowMs, cost });
  }
  return charges;
}

const sliceOf = (time: number, windowMs: number): number => Math.floor(time * SLICES / windowMs);

/** Spends a charge at the time `now`, or refuses. */
export function spend(tx: Transaction, charge: Charge, now: number): void {
  const { address, max, windowMs, cost } = charge;
  const spent = (tx.get(address)?.spent ?? []).filter(([time]) => time + windowMs > now);
  const total = spent.reduce((sum, [, amount]) => sum + amount, 0);
  if (total + cost > max) {
    throw refusals.overLimit(
      `${total} of ${max} is spent in ${windowMs} ms. This call costs ${cost}.`,
    );
  }
  const last = spent.at(-1);
  // A clock that is behind another isolate's joins the newest slice.
  const at = Math.max(now, last?.[0] ?? now);
  charge.since ??= now;
  const joins = last && sliceOf(last[0], windowMs) === sliceOf(at, windowMs);
  spent.push([at, cost + (joins ? spent.pop()![1] : 0)]);
  tx.set(address, { spent, expiresAt: at + windowMs });
}

/** Gives back what {@linkcode spend} took, from the earliest slice that can hold it. */
export function refund(
  tx: Transaction,
  { address, windowMs, cost, since = Infinity }: Charge,
  now: number,
): void {
  // Its own slice may be gone by now, and what is left is other calls' spending.
  if (now >= since + windowMs) return;
  const budget = tx.get(address);
  const index = budget?.spent.findIndex(([time, amount]) => time >= since && amount >= cost) ?? -1;
  if (!budget || index < 0) return;
  const [time, amount] = budget.spent[index];
  tx.set(address, { ...budget, spent: budget.spent.with(index, [time, amount - cost]) });
}
