// What a conversation is told when something that it waited for has ended.
import type { Ledger } from "../audit/ledger.ts";
import type { Conversation } from "../identity/context.ts";
import { noticeWords } from "../notice_words.ts";
import { defineTable, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import type { Json } from "../values/json.ts";
import { enqueue, JobQueue, LEASE_MS, newJob, type QueuedJob } from "./jobs.ts";

/** How long an ended request, and a notice that nobody takes, are kept. */
export const RETENTION_MS = 30 * 24 * 3_600_000;

/**
 * Says what happened to an approval request or a held idempotency key, for the conversation that
 * made the call.
 */
export interface ApprovalNotice {
  /** The request, or the id of the claim. */
  ref: string;
  /** Its tool. */
  tool: string;
  /** Its tenant. */
  tenantId: string;
  /** Who asked. */
  actorId: string;
  /** The conversation that asked. A direct call has none. */
  conversation?: Conversation;
  /**
   * `repeat` means that the call is approved, and runs when the model makes it again. `confirm`
   * means that the call now waits for the user. `settled` means that a held idempotency key was
   * settled.
   */
  status:
    | "completed"
    | "failed"
    | "rejected"
    | "cancelled"
    | "expired"
    | "repeat"
    | "confirm"
    | "settled";
  /**
   * The text for the model. It reveals no more than the tool's own answer would, except for an
   * approver's `message`.
   */
  message: string;
  /** The model's view of the result, if it completed. */
  result?: Json;
}

/** Receives a notice. If it throws, it gets the notice again later. */
export type OnNotice = (notice: ApprovalNotice) => unknown;

/** The parts of a notice that can be too large for the queue, and are stored separately. */
interface Particulars {
  /** The model's view of the result. */
  result?: Json;
  /** The arguments, if an approver changed them. */
  edited?: Json;
}

/** A notice as it is queued. */
export type Job = Omit<ApprovalNotice, "result">;

/** Particulars are stored by ref, so a request's other notices must not read or delete them. */
function hasParticulars({ status }: Job): boolean {
  return status === "completed" || status === "failed" || status === "repeat";
}

/** The particulars of each notice that is queued. */
export const noticeParticulars: Table<Particulars & { expiresAt: number }, "ref"> = defineTable({
  name: "notice",
  key: ["ref"],
  partOf: (key) => key.ref,
  contents: (_, { result, edited }) => ({ data: [result, edited] }),
  erase: "delete",
  expiresAt: (record) => record.expiresAt,
});

export function addNotice(tx: Transaction, notice: Job): void {
  enqueue(tx, "notice", notice);
}

/** The undelivered notices. Each is committed with the event that it reports, so none is lost. */
export class Notices {
  readonly queue: JobQueue<Job>;
  readonly #ledger: Ledger;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.queue = new JobQueue(ledger, "notice");
  }

  /**
   * Builds a delayed notice, to give this process time to add the particulars. If the process dies,
   * the notice is delivered without them.
   */
  reserve(notice: Job): QueuedJob<Job> {
    return newJob(this.#ledger.chain, "notice", notice, this.#ledger.now() + LEASE_MS);
  }

  /**
   * Replaces the job `previous` with a notice and its particulars, unless another process has taken
   * that job.
   */
  async publish(
    previous: QueuedJob<unknown>,
    notice: Job,
    particulars: Particulars,
  ): Promise<void> {
    const ledger = this.#ledger;
    const write = await ledger.stage(noticeParticulars.at(notice), {
      ...particulars,
      expiresAt: ledger.now() + RETENTION_MS,
    });
    await ledger.commit(undefined, {
      plan: (tx) => {
        if (!tx.peek(previous.at)) return;
        tx.delete(previous.at);
        tx.peek(write.address);
        tx.put(write);
        addNotice(tx, notice);
      },
    });
  }

  /** Adds the stored particulars to a queued notice. */
  async complete(notice: Job): Promise<ApprovalNotice> {
    if (!hasParticulars(notice)) return { ...notice };
    const { value: { result, edited } = {} } = await this.#ledger.records.snapshot(
      noticeParticulars.at(notice),
    );
    return {
      ...notice,
      ...result !== undefined && { result },
      message: notice.message + noticeWords.particulars(edited, result),
    };
  }

  /** Deletes a notice that has been delivered. */
  async finish(queued: QueuedJob<Job>): Promise<void> {
    const at = noticeParticulars.at(queued.job);
    await this.#ledger.commit(undefined, {
      persist: true,
      plan(tx) {
        tx.delete(queued.at);
        if (hasParticulars(queued.job) && tx.peek(at)) tx.delete(at);
      },
    });
  }
}
