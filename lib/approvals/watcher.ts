// Processes the job queues of approval requests. Each job runs independently, so a slow job does
// not delay the others.
import { AuditUnavailableError, isGovernanceError } from "../errors.ts";
import { noticeWords } from "../notice_words.ts";
import { wordsForModel } from "../refusals.ts";
import { deadline, printFailure } from "../runtime/time.ts";
import type { Json } from "../values/json.ts";
import { type JobBody, type JobQueue, LEASE_MS, type QueuedJob } from "./jobs.ts";
import type { ApprovalNotice, Job, OnNotice } from "./notices.ts";
import { asOf, finish, isOpen, type RequestRecord } from "./request.ts";
import { payloads } from "./request_records.ts";
import { asDamper, noticeFor, repeatNotice, type Requests } from "./requests.ts";
import { type ApprovalRequest, show } from "./view.ts";

/**
 * How often a call is retried if a gate throws, or if another call is using its idempotency key.
 */
const MAX_TRIES = 5;
const TRANSIENT_CODES = ["governance_error", "idempotency_conflict"];
/** How many jobs of a kind one round starts. */
export const ROUND = 100;

/** Runs approved requests. */
export interface Runner {
  /**
   * Who can run a request: a tool in this process, only the model by repeating the call, or another
   * process.
   */
  where(request: RequestRecord): "here" | "model" | "elsewhere";
  /** Gives the test of whether a request's call is switched off. */
  readSwitches(): Promise<(request: RequestRecord) => boolean>;
  /** Gives the model's view of the result, or throws. */
  run(request: RequestRecord): Promise<Json | undefined>;
  /** Notes that a conversation is about to get a notice, so that containment knows it as Damper's own. */
  rememberNotice(notice: ApprovalNotice): Promise<void>;
}

/** Receives a new request. If it throws, it gets the request again later. */
export type OnRequest = (request: ApprovalRequest) => unknown;

/**
 * Starts `work` on up to {@linkcode ROUND} due jobs, and returns their promises. A job is skipped
 * if `work` returns no promise for it.
 */
async function startDue<T extends JobBody>(
  queue: JobQueue<T>,
  now: number,
  work: (queued: QueuedJob<T>) => Promise<[Promise<void>?]> | [Promise<void>?],
): Promise<Promise<void>[]> {
  const started: Promise<void>[] = [];
  for await (const queued of queue.due(now)) {
    const [task] = await work(queued);
    task?.catch(() => {});
    if (task && started.push(task) === ROUND) break;
  }
  return started;
}

/** Leases a job and passes it to `handOver`. If that fails, the job is retried later. */
async function deliver<T extends JobBody>(
  queue: JobQueue<T>,
  queued: QueuedJob<T>,
  handOver: (job: T) => Promise<unknown>,
  done = (leased: QueuedJob<T>): Promise<void> => queue.finish(leased),
): Promise<void> {
  const leased = await queue.lease(queued);
  if (!leased) return;
  try {
    await deadline(handOver(leased.job), LEASE_MS);
  } catch (error) {
    await queue.retry(leased);
    throw error;
  }
  await done(leased);
}

/** Records the expiries, and the runs that were lost, up to the time `now`. */
export function startTimers(requests: Requests, now: number): Promise<Promise<void>[]> {
  const { timers } = requests;
  async function check(queued: QueuedJob<string>): Promise<void> {
    try {
      await requests.tick(queued.job, now);
    } catch (error) {
      // One tenant's broken chain must not keep the others' requests from expiring.
      await timers.retry(queued, requests.ledger.now() + LEASE_MS);
      return printFailure("recording a request's expiry")(error);
    }
    await timers.finish(queued);
  }
  return startDue(timers, now, (queued) => [check(queued)]);
}

/** Hands over the notices that are due. */
export function startNotices(
  { notices, ledger }: Requests,
  onNotice: OnNotice,
): Promise<Promise<void>[]> {
  const { queue } = notices;
  const handOver = async (job: Job): Promise<unknown> => onNotice(await notices.complete(job));
  const done = (leased: QueuedJob<Job>): Promise<void> => notices.finish(leased);
  return startDue(queue, ledger.now(), (queued) => [deliver(queue, queued, handOver, done)]);
}

/** Passes each new request to `onRequest`, if the request still waits. */
export function startAnnouncements(
  requests: Requests,
  onRequest: OnRequest,
): Promise<Promise<void>[]> {
  const { announcements: queue, ledger } = requests;
  async function announce(ref: string): Promise<void> {
    const request = await requests.current(ref);
    if (request?.state === "waiting") await onRequest(await show(requests, request));
  }
  return startDue(queue, ledger.now(), (queued) => [deliver(queue, queued, announce)]);
}

/** Runs the approved requests that this process can. */
export function startRuns(requests: Requests, runner: Runner): Promise<Promise<void>[]> {
  const { runs, ledger } = requests;
  let switches: ReturnType<Runner["readSwitches"]> | undefined;
  return startDue(runs, ledger.now(), async (queued) => {
    const stored = await requests.read(queued.job).catch((error) =>
      error instanceof AuditUnavailableError ? Promise.reject(error) : undefined
    );
    // Decide by the stored state, so that a wrong clock cannot drop a job.
    if (!stored || (stored.ended?.was ?? stored.state) !== "approved" || stored.running) {
      return [runs.finish(queued)];
    }
    const request = asOf(stored, ledger.now());
    if (!isOpen(request)) return ledger.now() >= stored.expiresAt ? [runs.finish(queued)] : [];
    const where = runner.where(request);
    // A call that is switched off waits, and its approval stays unspent.
    if (where === "elsewhere" || (await (switches ??= runner.readSwitches()))(request)) return [];
    if (where === "model") return [askToRepeat(requests, queued, request)];
    return [run(requests, runner, queued, request)];
  });
}

async function askToRepeat(
  { ledger, notices }: Requests,
  queued: QueuedJob<string>,
  request: RequestRecord,
): Promise<void> {
  const { value } = await ledger.records.snapshot(payloads.at(request));
  await notices.publish(queued, repeatNotice(request), { edited: value?.edited });
}

async function run(
  requests: Requests,
  runner: Runner,
  queued: QueuedJob<string>,
  request: RequestRecord,
): Promise<void> {
  const { runs, ledger } = requests;
  const leased = await runs.lease(queued);
  if (!leased) return;
  try {
    // A call that runs stores its own ending and notice.
    await runner.run(request);
  } catch (error) {
    while (true) {
      const present = await requests.require(request.ref);
      if (present.state !== "approved" || present.running) break;
      // A chat has left it to the model since, so the retry only sends a notice.
      if (present.needsTurn) return await runs.retry(leased);
      const code = isGovernanceError(error) ? error.code : "";
      if (code === "audit_unavailable" || code === "tool_disabled") {
        return await runs.retry(leased, ledger.now() + 1000);
      }
      if (TRANSIENT_CODES.includes(code) && leased.tries < MAX_TRIES) {
        return await runs.retry(leased);
      }
      const next = finish(present, "failed", ledger.now())!;
      const words = (call: string): string => noticeWords.failed(call, wordsForModel(error));
      const by = asDamper(next.tenantId);
      const ending = { next, by, action: "fail", fields: { detail: code } };
      if (await requests.apply(ending, noticeFor(next, "failed", words))) break;
    }
  }
  await runs.finish(leased);
}
