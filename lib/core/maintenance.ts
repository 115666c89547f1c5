import { RETENTION_MS } from "../approvals/notices.ts";
import type { Requests } from "../approvals/requests.ts";
import { ROUND, startTimers } from "../approvals/watcher.ts";
import { every } from "../runtime/time.ts";
import { advanceHorizon, hasExpired, sweep, SWEEP_EVERY_MS } from "../store/sweeper.ts";
import { TABLES } from "./tables.ts";

/** Ends expired approval requests and deletes expired state. It stops early if `isStopped()`. */
export async function maintain(
  requests: Requests,
  isStopped = (): boolean => false,
): Promise<void> {
  const { ledger: { database, chain }, timers, announcements, notices } = requests;
  const now = database.connection.clock();
  const isDue = await hasExpired(database, TABLES, now) || !(await timers.due(now).next()).done;
  const horizon = isDue && !isStopped() ? await advanceHorizon(database, chain) : undefined;
  if (horizon === undefined) return;
  while (!isStopped()) {
    const round = await Promise.all(await startTimers(requests, horizon));
    if (round.length < ROUND) break;
  }
  await sweep(database, TABLES, chain, horizon, isStopped);
  for (const queue of [announcements, notices.queue]) {
    await queue.dropOlderThan(horizon - RETENTION_MS);
  }
}

/**
 * Runs {@linkcode maintain} and `also` now and every minute, and returns a function that stops
 * them. The timer does not keep the process alive.
 */
export function startMaintenance(
  requests: Requests,
  also: () => Promise<void>,
): () => Promise<void> {
  let isStopped = false;
  // Errors are ignored: calls report an outage themselves, and the next run catches up.
  const run = (): Promise<unknown> =>
    Promise.allSettled([maintain(requests, () => isStopped), also()]);
  const timer = every(SWEEP_EVERY_MS, "sweeping", run, { keepsAlive: false });
  timer.wake();
  return () => {
    isStopped = true;
    return timer.stop();
  };
}
