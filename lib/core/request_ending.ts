import { saveOutcome } from "../approvals/history.ts";
import { putJob } from "../approvals/jobs.ts";
import { finish } from "../approvals/request.ts";
import { requestTable, saveRequest } from "../approvals/request_records.ts";
import { noticeFor, type Requests } from "../approvals/requests.ts";
import type { AuditInput } from "../audit/entry.ts";
import { noticeWords } from "../notice_words.ts";
import { wordsForModel } from "../refusals.ts";
import type { Plan } from "../store/transaction.ts";
import type { Call, CallResult } from "./call.ts";

/** How a call's outcome ends the request that it ran for. */
export interface RequestEnding {
  /** Goes in the commit of the outcome's entry. */
  plan(entry: AuditInput): Plan;
  /** Adds to the notice what is known only after that commit. */
  report(result: CallResult): Promise<void>;
}

/** Prepares the end of a call's request. A model that made the call itself needs no notice. */
export function endRequest(
  call: Call,
  requests: Requests,
  failure?: { error: unknown },
): RequestEnding | undefined {
  const { ledger, tool, request: { resumes } } = call;
  const ref = call.spends ?? resumes?.ref;
  if (!ref) return undefined;
  const { notices } = requests;
  // Without an idempotency key there is no `releaseOn`, so a side effect that threw may have
  // happened.
  const mayHaveRun = (): boolean => call.isHeld || (!!tool.sideEffect && !tool.idempotency);
  const notice = (error?: { error: unknown }): ReturnType<typeof noticeFor> =>
    error
      ? noticeFor(
        resumes!,
        "failed",
        (name) =>
          noticeWords.failed(name, wordsForModel(error.error)) +
          (mayHaveRun() ? noticeWords.mayHaveRun : ""),
      )
      : noticeFor(resumes!, "completed", noticeWords.completed);
  const reserved = resumes && notices.reserve(notice(failure));
  return {
    plan: (entry) => (tx) => {
      const stored = tx.peek(requestTable.at({ ref }));
      const outcome = !failure ? "done" : mayHaveRun() ? "unknown" : "failed";
      const next = stored && finish(stored, outcome, ledger.now());
      if (!next) return;
      saveRequest(tx, stored, next);
      if (next.need.approvers) saveOutcome(tx, next, entry);
      // Rebuild the notice, because it was reserved before it was known whether the idempotency key
      // is held.
      if (reserved) putJob(tx, { ...reserved, job: notice(failure) });
    },
    async report(result) {
      if (!reserved || result.status === "pending") return;
      const isCompleted = result.status === "completed";
      const particulars = {
        edited: resumes.edited,
        result: isCompleted ? result.output ?? null : undefined,
      };
      // If this fails, the reserved notice is delivered when its lease ends.
      await notices.publish(reserved, notice(isCompleted ? undefined : result), particulars).catch(
        () => {},
      );
    },
  };
}
