// Rate limits and spending limits, counted in sliding windows.
import type { TrustedContext } from "../identity/context.ts";
import { refusals, refuse, type Refused } from "../refusals.ts";
import type { Address } from "../store/address.ts";
import { defineTable, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";

/** A limit on the number of calls, or on their total cost, in any period of `windowMs`. */
export interface Limit<Args> {
  /** Shares the budget with every tool and rule that gives this name. */
  budget?: string;
  /** The most that may be spent. */
  max: number;
  /** The length of the sliding window. */
  windowMs: number;
  /** Names whose budget the call spends, within the tenant. By default it is the actor's id. */
  key?: (args: Args, ctx: TrustedContext) => string | Promise<string>;
  /** What the call spends, 0 or more. 1 by default. */
  cost?: (args: Args) => number | Promise<number>;
}

/**
 * Spending is summed in this many slices of the window, so a record stays small. A slice counts
 * until its last spend is a window old: a budget can free up late by one slice, but never early.
 */
const SLICES = 60;

/** A stored time that is further ahead than this was written by a wrong clock. */
const SKEW_MS = 5 * 60_000;

/**
 * The time of a slice's last spend, and its total cost. If that time is in the future, `seenAt` is
 * when this was noticed.
 */
type Slice = [time: number, cost: number, seenAt?: number];

/** What has been spent, as it is stored. */
export interface Budget {
  spent: Slice[];
  expiresAt: number;
}

/** What each actor, or each value of a limit's `key`, has spent. */
export const budgets: Table<Budget, "tenantId" | "budget" | "window" | "subject"> = defineTable({
  name: "limit",
  key: ["tenantId", "budget", "window", "subject"],
  tenant: (key) => key.tenantId,
  people: (key) => [key.subject],
  contents: (key) => ({ data: key.subject }),
  erase: "delete",
  expiresAt: (budget) => budget.expiresAt,
});

/** What one call costs under one limit. */
export interface Charge {
  /** A shared budget's name, or else the tool's. */
  name: string;
  at: Address<Budget>;
  limit: Limit<unknown>;
  cost: number;
}

/** The two parts of a KV key that identify one of a tool's limits. */
export function budgetName(
  tool: string,
  limits: readonly Pick<Limit<unknown>, "budget" | "windowMs">[],
  index: number,
): [owner: string, place: string] {
  const { budget, windowMs } = limits[index];
  // No tool's name can start with `damper.`, so this cannot collide with a tool's own budget.
  if (budget !== undefined) return [`damper.budget.${budget}`, `0/${windowMs}`];
  // Number the limit only among limits with the same window, so that adding a different limit
  // resets no budget.
  const earlier = limits.slice(0, index)
    .filter((limit) => limit.windowMs === windowMs && limit.budget === undefined);
  return [tool, `${earlier.length}/${windowMs}`];
}

/** The address of the budget of one of a tool's limits. */
export function budgetAt(
  tenantId: string,
  tool: string,
  limits: readonly Limit<unknown>[],
  index: number,
  subject: string,
): Address<Budget> {
  const [budget, window] = budgetName(tool, limits, index);
  return budgets.at({ tenantId, budget, window, subject });
}

const sliceNumber = (time: number, windowMs: number): number =>
  Math.floor(time * SLICES / windowMs);

/** Adds as decimals do, so that three costs of 0.1 make 0.3. */
function add(a: number, b: number): number {
  return Number.isInteger(a) && Number.isInteger(b) ? a + b : Number((a + b).toPrecision(15));
}

/** Sets `seenAt` on slices that are dated in the future. They count for one window from then. */
function noteFuture(spent: Slice[], now: number): Slice[] {
  return spent.map((slice) =>
    slice[0] > now + SKEW_MS && slice[2] === undefined ? [slice[0], slice[1], now] : slice
  );
}

/** How much of a budget is in use. */
export function inUse({ spent }: Budget, windowMs: number, now: number): number {
  const counts = ([time, , seenAt = now]: Slice): boolean =>
    (time > now + SKEW_MS ? seenAt : time) + windowMs > now;
  return spent.reduce((sum, slice) => counts(slice) ? add(sum, slice[1]) : sum, 0);
}

/** How long until `fits` holds for what is in use, if nothing more is spent. */
export function waitUntil(
  budget: Budget,
  windowMs: number,
  now: number,
  fits: (total: number) => boolean,
): number {
  const noted = { ...budget, spent: noteFuture(budget.spent, now) };
  // What is in use falls only when a slice leaves the window.
  const ends = noted.spent.flatMap(([time, , seenAt = time]) => [time, seenAt])
    .map((time) => time + windowMs).filter((end) => end > now).sort((a, b) => a - b);
  return Math.ceil((ends.find((end) => fits(inUse(noted, windowMs, end))) ?? Infinity) - now);
}

/** Refuses a charge that does not fit in its budget. */
function checkCharge(
  { name, limit: { max, windowMs }, cost }: Charge,
  budget: Budget,
  now: number,
): Refused | undefined {
  const spent = inUse(budget, windowMs, now);
  // A negative cost would raise the budget.
  const isCost = Number.isFinite(cost) && cost >= 0;
  const fits = (total: number): boolean => isCost && add(total, cost) <= max;
  if (fits(spent)) return undefined;
  const waitMs = fits(0) ? waitUntil(budget, windowMs, now, fits) : Infinity;
  const retry = waitMs < Infinity ? { retryAfterMs: waitMs } : {};
  const detail = isCost
    ? `${spent} of ${max} is spent in ${windowMs} ms. This call costs ${cost}.`
    : "The call's cost is not a number of 0 or more.";
  const facts = { budget: name, max, ...retry, spent, windowMs };
  return refuse("limits", refusals.overLimit(detail, retry.retryAfterMs), facts);
}

/** Spends every charge. If any does not fit, returns the refusal with the longest wait. */
export function spend(tx: Transaction, charges: Charge[], now: number): Refused | undefined {
  const read = (at: Address<Budget>): Budget => tx.get(at) ?? { spent: [], expiresAt: now };
  const waitOf = ({ facts }: Refused): number => facts!.retryAfterMs ?? Infinity;
  const refused = charges.flatMap((charge) => checkCharge(charge, read(charge.at), now) ?? []);
  if (refused.length) return refused.reduce((a, b) => waitOf(b) > waitOf(a) ? b : a);
  for (const { at, limit: { windowMs }, cost } of charges) {
    const budget = read(at);
    // Old slices are dropped by count and not by age, so a fast clock cannot free budget for other
    // processes.
    const spent = noteFuture(budget.spent, now).slice(-SLICES - 2);
    const last = spent.at(-1);
    // If this clock is slightly behind another process's, add the cost to the newest slice.
    const time = last && last[0] <= now + SKEW_MS ? Math.max(now, last[0]) : now;
    const joins = last && sliceNumber(last[0], windowMs) === sliceNumber(time, windowMs);
    spent.push([time, joins ? add(cost, spent.pop()![1]) : cost]);
    tx.set(at, { spent, expiresAt: Math.max(budget.expiresAt, time + windowMs) });
  }
}

/**
 * Runs in a refusal's commit, and stores `seenAt` on slices from the future. Otherwise they would
 * count until their wrong time had passed.
 */
export function noteWrongClock(tx: Transaction, charges: Charge[], now: number): void {
  for (const { at } of charges) {
    const budget = tx.peek(at);
    const spent = budget && noteFuture(budget.spent, now);
    if (spent?.some((slice, i) => slice !== budget!.spent[i])) tx.set(at, { ...budget!, spent });
  }
}

/** Gives back what was spent after the time `since`, from the earliest slice that can hold it. */
export function refund(tx: Transaction, charges: Charge[], since: number, now: number): void {
  for (const { at, limit, cost } of charges) {
    // After a whole window, the call's own slice may be gone, and the remaining slices are other
    // calls' spending.
    const budget = now < since + limit.windowMs && tx.peek(at);
    if (!budget) continue;
    const index = budget.spent.findIndex(([time, amount]) => time >= since && amount >= cost);
    if (index < 0) continue;
    const [time, amount] = budget.spent[index];
    tx.set(at, { ...budget, spent: budget.spent.with(index, [time, add(amount, -cost)]) });
  }
}
