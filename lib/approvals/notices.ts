// What a conversation is told when something that it waited for has ended.
import type { Ledger } from "../audit/ledger.ts";
import type { Conversation } from "../identity/context.ts";
import { noticeWords } from "../refusals.ts";
import { defineTable, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import type { Json } from "../values/json.ts";
import { enqueue, JobQueue, LEASE_MS, newJob, type QueuedJob } from "./jobs.ts";

/** How long an ended request, and a notice that nobody takes, are kept. */
export const RETENTION_MS = 30 * 24 * 3_600_000;

/** What became of a request or of a held key, and what to tell its conversation. */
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
  /** `repeat` means that it runs when the model makes the call again. `confirm`, that it now waits for the user. `settled` is of a held key. */
  status:
    | "completed"
    | "failed"
    | "rejected"
    | "cancelled"
    | "expired"
    | "repeat"
    | "confirm"
    | "settled";
  /** For the model. It holds nothing that the tool's own answer would not, but an approver's `message`. */
  message: string;
  /** The model's view of the result, if it completed. */
  result?: Json;
}

/** Takes a notice. If it throws, it is given the notice again later. */
export type OnNotice = (notice: ApprovalNotice) => unknown;

/** What makes a notice too large for the queue, and is stored beside it. */
export interface Particulars {
  /** The model's view of the result. */
  result?: Json;
  /** The arguments, if an approver changed them. */
  edited?: Json;
}

/** A notice as it is queued. */
export type Job = Omit<ApprovalNotice, "result">;

/** The particulars of each notice that is queued. */
export const noticeParticulars: Table<Particulars & { expiresAt: number }, "ref"> = defineTable({
  name: "notice",
  key: ["ref"],
  partOf: (key) => key.ref,
  contents: (_, { result, edited }) => ({ data: [result, edited] }),
  erase: "delete",
  expiresAt: (record) => record.expiresAt,
});

/** Adds a notice to a commit. */
export function addNotice(tx: Transaction, notice: Job): void {
  enqueue(tx, "notice", notice);
}

/** The notices that have yet to be taken. They are stored with what they tell of, so none is lost. */
export class Notices {
  readonly queue: JobQueue<Job>;
  readonly #ledger: Ledger;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
    this.queue = new JobQueue(ledger, "notice");
  }

  /** A notice whose process is about to add the particulars. If that process dies, it goes without. */
  reserve(notice: Job): QueuedJob<Job> {
    return newJob(this.#ledger.chain, "notice", notice, this.#ledger.now() + LEASE_MS);
  }

  /** Stores a notice with its particulars, in place of `previous`, unless someone has taken that. */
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

  /** A queued notice, whole. */
  async complete(notice: Job): Promise<ApprovalNotice> {
    const { value: { result, edited } = {} } = await this.#ledger.records.snapshot(
      noticeParticulars.at(notice),
    );
    return {
      ...notice,
      ...result !== undefined && { result },
      message: notice.message + noticeWords.particulars(edited, result),
    };
  }

  /** Forgets a notice that has been taken. */
  async finish(queued: QueuedJob<Job>): Promise<void> {
    const at = noticeParticulars.at(queued.job);
    await this.#ledger.commit(undefined, {
      persist: true,
      plan(tx) {
        tx.delete(queued.at);
        if (tx.peek(at)) tx.delete(at);
      },
    });
  }
}
