import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { every } from "../kv/time.ts";
import type { Conversation } from "../policy/context.ts";
import type { Json } from "../values/json.ts";
import { checkOptions } from "../values/options.ts";
import { requestAddress, type RequestRecord } from "./approval_request.ts";
import { outputOf } from "./execution.ts";
import type { ApprovalVerdict, Inbox, PendingApproval } from "./inbox.ts";
import type { Ledger } from "./ledger.ts";
import type { ListOptions } from "./operator.ts";
import { notices, wordsForModel } from "./refusals.ts";
import type { Resumer } from "./resume.ts";

/** How long one watcher has to act on a decision before another may. */
const LEASE_MS = 60_000;
const TAKEN = Symbol("taken");

/** What became of a decided request, and what to tell its conversation. */
export interface ApprovalNotice {
  /** The request. */
  ref: string;
  /** Its tool. */
  tool: string;
  /** Its tenant. */
  tenantId: string;
  /** Who asked. */
  actorId: string;
  /** The conversation that asked. A direct call has none. */
  conversation?: Conversation;
  /** `repeat` means that it is approved, and runs when the model makes the call again. */
  status: "completed" | "failed" | "rejected" | "repeat";
  /** For the model. It holds nothing that the tool's own answer would not. */
  message: string;
  /** The model's view of the result, if it completed. */
  result?: Json;
}

/** The built-in approval inbox. */
export interface Approvals {
  /** The requests that wait for a decision, oldest first. */
  list(options?: ListOptions): Promise<PendingApproval[]>;
  /** Approves or rejects, on the record. The first decision wins, and a later one throws. */
  decide(ref: string, verdict: ApprovalVerdict): Promise<void>;
  /** Runs an approved request as its requester, through the gates again, and gives its result. */
  resume(ref: string): Promise<unknown>;
  /** Resumes every request that has been decided, here or elsewhere, and hands over a notice. */
  resumeDecided(onNotice: (notice: ApprovalNotice) => unknown): Promise<void>;
  /** Does {@linkcode resumeDecided} every second, until it is stopped or `gov` is closed. */
  watch(
    onNotice: (notice: ApprovalNotice) => unknown,
    options?: { everyMs?: number },
  ): () => Promise<void>;
}

/** Builds `gov.approvals`. Each watcher's stop is added to `stops`. */
export function createApprovals(
  ledger: Ledger,
  inbox: Inbox,
  resumer: Resumer,
  stops: Set<() => Promise<void>>,
): Approvals {
  /** Sets until when a request is taken. Answers `false` if `isFree` does not hold of it. */
  const take = (
    ref: string,
    until: number,
    isFree: (found: RequestRecord) => boolean,
  ): Promise<boolean> =>
    ledger.commit(undefined, {
      plan(tx) {
        const found = tx.get(requestAddress(ref));
        if (found?.ref !== ref || !isFree(found)) throw TAKEN;
        tx.set(requestAddress(ref), { ...found, takenUntil: until });
      },
    }).then(() => true, (error) => error === TAKEN ? false : Promise.reject(error));

  async function noticeOf(request: RequestRecord): Promise<ApprovalNotice> {
    const { ref, tool, tenantId, actorId, conversation } = request;
    const about = { ref, tool, tenantId, actorId, conversation };
    const call = `The call to ${tool} (request ${ref})`;
    if (request.status === "rejected") {
      return { ...about, status: "rejected", message: notices.rejected(call) };
    }
    if (resumer.runner(request) === "model") {
      return { ...about, status: "repeat", message: notices.repeat(call) };
    }
    const failed = (error: unknown): ApprovalNotice => (
      { ...about, status: "failed", message: notices.failed(call, wordsForModel(error)) }
    );
    try {
      const ending = await resumer.resume(request);
      if (!ending.ok) return failed(ending.thrown);
      const result = ending.output;
      return { ...about, status: "completed", result, message: notices.completed(call, result) };
    } catch (error) {
      // Nothing ran, so it is tried again when the lease is over.
      if (error instanceof AuditUnavailableError && !error.executed) throw error;
      return failed(error);
    }
  }

  async function resumeDecided(onNotice: (notice: ApprovalNotice) => unknown): Promise<void> {
    const isDue = (request: RequestRecord): boolean =>
      request.status !== "pending" && ledger.now() >= (request.takenUntil ?? -Infinity);
    const due = (await inbox.all())
      .filter((request) => isDue(request) && resumer.runner(request) !== "elsewhere");
    const results = await Promise.allSettled(due.map(async (request) => {
      if (!await take(request.ref, ledger.now() + LEASE_MS, isDue)) return;
      await onNotice(await noticeOf(request));
      await take(request.ref, request.expiresAt, () => true);
    }));
    const failure = results.find((result) => result.status === "rejected");
    if (failure) throw failure.reason;
  }

  return {
    list: (options) => inbox.list(options),
    decide: (ref, verdict) => inbox.decide(ref, verdict),
    resume: async (ref) => outputOf(await resumer.resume(await inbox.find(ref))),
    resumeDecided,
    watch(onNotice, options = {}) {
      if (typeof onNotice !== "function") {
        throw new GovernanceConfigError("watch takes a function.");
      }
      checkOptions("approvals.watch", options, { everyMs: "positive" });
      const stop = every(
        options.everyMs ?? 1000,
        "resuming approvals",
        () => resumeDecided(onNotice),
      );
      stops.add(stop);
      return stop;
    },
  };
}
