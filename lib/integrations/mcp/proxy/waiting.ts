// Keeps a call open while people decide on it.
import { awaitsRequester } from "../../../approvals/request.ts";
import { type ApprovalRequest, show } from "../../../approvals/view.ts";
import type { Core } from "../../../core/core.ts";
import { delay } from "../../../runtime/time.ts";
import { ask, findReply, type Reply } from "../confirmation.ts";
import { type Message, metaOf } from "./messages.ts";
import type { Peer } from "./peer.ts";

const POLL_MS = 100;
const PROGRESS_MS = 5000;

/** One call's wait for approval. The wait ends when `signal` fires. */
export class Wait {
  readonly #core: Core;
  readonly #client: Peer;
  readonly #signal: AbortSignal;
  readonly #timer?: ReturnType<typeof setInterval>;

  constructor(core: Core, client: Peer, request: Message, signal: AbortSignal) {
    this.#core = core;
    this.#client = client;
    this.#signal = signal;
    const { progressToken } = metaOf(request);
    if (progressToken === undefined) return;
    let count = 0;
    const report = (): void =>
      client.notify("notifications/progress", {
        progressToken,
        // Progress must increase, so stay below the numbers that the server will report later.
        progress: count++ / 1e6,
        message: "Waiting for approval",
      });
    report();
    this.#timer = setInterval(report, PROGRESS_MS);
  }

  /** Stops reporting progress. */
  end(): void {
    clearInterval(this.#timer);
  }

  /** Waits until a request is decided or needs the user's confirmation, or the time is up. */
  async forApprovers(ref: string): Promise<"decided" | "timeout" | ApprovalRequest> {
    const { requests } = this.#core.approval;
    while (!this.#signal.aborted) {
      const request = await requests.current(ref);
      if (request?.state !== "waiting") return "decided";
      if (awaitsRequester(request)) return await show(requests, request);
      await delay(POLL_MS);
    }
    return "timeout";
  }

  /** Asks the user of a 2025 client to confirm. Gives nothing if no answer comes in time. */
  async forUser(request: ApprovalRequest): Promise<Reply | undefined> {
    const [[key, { method, params }]] = Object.entries(ask(request).inputRequests);
    const response = await this.#client.request(method, params, this.#signal).catch(() => {});
    return findReply({ [key]: response });
  }
}
