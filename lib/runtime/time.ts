import process from "node:process";
import { clearInterval, setInterval } from "node:timers";
import { AuditUnavailableError, GovernanceError } from "../errors.ts";
import { errorMessage } from "../values/thrown.ts";
import { visible } from "../values/visible.ts";
import { bindWithoutCaller } from "./caller_context.ts";

/** How long a call waits for the store, unless `deadlineMs` says otherwise. */
export const DEFAULT_DEADLINE_MS = 10_000;

/** How long a write that records a past event is retried, even after its caller has given up. */
export const PERSIST_MS = 5 * 60_000;

/** Waits `ms`. */
export function delay(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * Lets every promise that is ready run first, so that their calls share a batch. It sets no timer.
 */
export function nextTick(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}

/** Waits a random time that grows with `attempt`, so that competing writers fall out of step. */
export function backOff(attempt: number, maxMs = 100): Promise<void> {
  return delay(Math.random() * Math.min(maxMs, 2 ** attempt));
}

/** Rejects after `ms`. The work may still go on: a timeout means "unknown", not "not done". */
export function deadline<T>(work: Promise<T>, ms: number, onTimeout?: () => void): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      onTimeout?.();
      reject(new Error(`no answer in ${Math.round(ms)} ms`));
    }, Math.min(ms, 2 ** 31 - 1));
    work.then(
      (value) => (clearTimeout(timer), resolve(value)),
      (error) => (clearTimeout(timer), reject(error)),
    );
  });
}

/** Wraps a store's error as `audit_unavailable`. Damper's own errors are passed on unchanged. */
export function unavailable(cause: unknown): GovernanceError {
  if (cause instanceof GovernanceError) return cause;
  return new AuditUnavailableError(`The audit store is unavailable: ${errorMessage(cause)}`, {
    cause,
  });
}

/** Reports the failure of work that no caller waits for. */
export function printFailure(what: string): (error: unknown) => void {
  return (error) => console.error(`Damper: ${what} failed: ${visible(errorMessage(error))}`);
}

/** Rejects with `reason()` as soon as `signal` fires. The work may still go on. */
export function abortable<T>(
  work: Promise<T>,
  signal: AbortSignal,
  reason: () => unknown,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(reason());
    if (signal.aborted) onAbort();
    signal.addEventListener("abort", onAbort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", onAbort));
  });
}

/** Work that repeats. */
export interface Repeating {
  /** Runs the work now, or once more after the current run. */
  wake(): void;
  /** Waits for a run that is under way, and starts no other. */
  stop(): Promise<void>;
}

/**
 * Runs `work` every `ms`, without overlap and without any caller's identity. A failure is printed,
 * and does not stop later runs.
 */
export function every(
  ms: number,
  what: string,
  work: () => Promise<unknown>,
  { keepsAlive = true } = {},
): Repeating {
  work = bindWithoutCaller(work);
  let running: Promise<unknown> | undefined;
  let isWanted = false, isStopped = false;
  function run(): void {
    if (isStopped || running) return;
    isWanted = false;
    running = work().catch(printFailure(what)).finally(() => {
      running = undefined;
      if (isWanted) run();
    });
  }
  const timer = setInterval(run, Math.min(ms, 2 ** 31 - 1));
  if (!keepsAlive) timer.unref();
  return {
    wake() {
      isWanted = true;
      run();
    },
    async stop() {
      isStopped = true;
      clearInterval(timer);
      await running;
    },
  };
}
