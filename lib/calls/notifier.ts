import { AuditUnavailableError } from "../errors.ts";
import type { Conversation } from "../policy/context.ts";
import type { Json } from "../values/json.ts";
import { requestAddress, type RequestRecord } from "./approval_request.ts";
import type { Inbox } from "./inbox.ts";
import type { Ledger } from "./ledger.ts";
import { notices, wordsForModel } from "./refusals.ts";
import type { Resumer } from "./resume.ts";

/** How long one process has to act on a decision before another may. */
const LEASE_MS = 60_000;
const MAX_DELIVERIES = 5;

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

/** Takes a notice. If it throws, it is given the notice again in the next few rounds. */
export type OnNotice = (notice: ApprovalNotice) => unknown;

/** Acts on decided requests, each in one process, and says what came of them. */
export class Notifier {
  readonly #ledger: Ledger;
  readonly #inbox: Inbox;
  readonly #resumer: Resumer;
  readonly #undelivered: ((onNotice: OnNotice) => Promise<void>)[] = [];

  constructor(ledger: Ledger, inbox: Inbox, resumer: Resumer) {
    this.#ledger = ledger;
    this.#inbox = inbox;
    this.#resumer = resumer;
  }

  /** Starts work on every request that is due. Each goes on by itself, so none holds up the rest. */
  async start(onNotice: OnNotice): Promise<Promise<void>[]> {
    const isDue = (request: RequestRecord): boolean =>
      request.status !== "pending" && this.#ledger.now() >= (request.takenUntil ?? -Infinity);
    const due = (await this.#inbox.all())
      .filter((request) => isDue(request) && this.#resumer.runner(request) !== "elsewhere");
    const act = async (request: RequestRecord): Promise<void> => {
      if (!await this.#take(request, this.#ledger.now() + LEASE_MS, isDue)) return;
      await this.#deliver(request, await this.#noticeOf(request), onNotice, 1);
    };
    return [...this.#undelivered.splice(0).map((again) => again(onNotice)), ...due.map(act)];
  }

  async #deliver(
    request: RequestRecord,
    notice: ApprovalNotice,
    onNotice: OnNotice,
    tries: number,
  ): Promise<void> {
    try {
      await onNotice(notice);
    } catch (error) {
      if (tries < MAX_DELIVERIES) {
        this.#undelivered.push((next) => this.#deliver(request, notice, next, tries + 1));
      }
      throw error;
    }
    await this.#take(request, request.expiresAt, () => true);
  }

  /** Sets until when a request is taken, if it is still there and `isFree` holds of it. */
  #take(
    { ref }: RequestRecord,
    until: number,
    isFree: (found: RequestRecord) => boolean,
  ): Promise<boolean> {
    return this.#ledger.changeIf((tx) => {
      const found = tx.get(requestAddress(ref));
      if (found?.ref !== ref || !isFree(found)) return false;
      tx.set(requestAddress(ref), { ...found, takenUntil: until });
      return true;
    });
  }

  async #noticeOf(request: RequestRecord): Promise<ApprovalNotice> {
    const { ref, tool, tenantId, actorId, conversation } = request;
    const about = { ref, tool, tenantId, actorId, conversation };
    const call = `The call to ${tool} (request ${ref})`;
    if (request.status === "rejected") {
      return { ...about, status: "rejected", message: notices.rejected(call) };
    }
    if (this.#resumer.runner(request) === "model") {
      return { ...about, status: "repeat", message: notices.repeat(call) };
    }
    const failed = (error: unknown): ApprovalNotice => ({
      ...about,
      status: "failed",
      message: notices.failed(call, wordsForModel(error)),
    });
    try {
      const ending = await this.#resumer.resume(request);
      if (!ending.ok) return failed(ending.thrown);
      const result = ending.output;
      return { ...about, status: "completed", result, message: notices.completed(call, result) };
    } catch (error) {
      // Nothing ran, so it is tried again when the lease is over.
      if (error instanceof AuditUnavailableError && !error.executed) throw error;
      return failed(error);
    }
  }
}
