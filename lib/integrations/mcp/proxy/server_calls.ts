// Follows an allowed call until the server has finished it. That can take several requests, because
// the server may ask the client for input or start a task. Together they count as one call, with
// one approval, one idempotency key and one outcome.
import { mcpWords } from "../../../refusals.ts";
import { canonical } from "../../../values/canonical.ts";
import { errorMessage } from "../../../values/thrown.ts";
import { ToolError, type ToolResult } from "../results.ts";
import type { Fields, Message, Respond } from "./messages.ts";
import type { Peer } from "./peer.ts";

/** How long a client has to come back with the input that the server asked for. */
const INPUT_TIMEOUT_MS = 10 * 60_000;

/** One of the client's requests, and the way to answer it. */
export interface Turn {
  request: Message;
  respond: Respond;
  /** The server's response, which is held back until the call's outcome is stored. */
  response?: Message;
}

/** Holds the request that the call's final result will answer. `turn` is unset between requests. */
export interface Progress {
  turn?: Turn;
}

interface Suspended {
  key: string;
  resume(turn: Turn | Error): void;
}

/**
 * A call that was cut off. The name `AbortError` makes the pipeline hold the idempotency key,
 * whatever `releaseOn` says.
 */
class CutOffError extends Error {
  override readonly name = "AbortError";
}

/** The calls that the server has begun. */
export class ServerCalls {
  readonly #server: Peer;
  readonly #suspended = new Set<Suspended>();
  #ended?: Error;

  constructor(server: Peer) {
    this.#server = server;
  }

  /** Sends a call, and gives its final result. It throws if the call failed or was cut off. */
  async run(progress: Progress): Promise<unknown> {
    const { response: { result, error } = {}, request } = await this.#lastTurn(progress).catch(
      (cause) => {
        throw new CutOffError(mcpWords.cutOff(errorMessage(cause)));
      },
    );
    // No code proves that nothing ran: the official SDK also answers -32602 when a handler has run
    // and its result is malformed. So the idempotency key is held, unless `releaseOn` frees it.
    if (error) throw Object.assign(new Error(error.message), { code: error.code });
    const isStatus = request.method === "tasks/get" || request.method === "tasks/cancel";
    if (isStatus && result?.status !== "completed") {
      if (result?.status === "failed") throw new Error(`The task failed. ${taskProblem(result)}`);
      throw new CutOffError(mcpWords.cutOff("Its task was cancelled."));
    }
    const final = (isStatus ? result!.result : result) as ToolResult | undefined;
    if (final?.isError) throw new ToolError(final);
    return final;
  }

  /** Resumes a call, if this `tools/call` brings the input that the server asked for. */
  resumeWithInput(turn: Turn): boolean {
    const { params } = turn.request;
    return this.#suspended.size > 0 && !!(params?.inputResponses ?? params?.requestState) &&
      this.#resume(inputKey(params!, params!.requestState), turn);
  }

  /** Resumes a call, if this response about a task holds the call's outcome. */
  resumeWithOutcome(turn: Turn): boolean {
    const { request: { method, params }, response: { result } = {} } = turn;
    const { status } = result ?? {};
    // In the 2025 protocol, only tasks/result has a completed task's result.
    const isOutcome = method === "tasks/result" ||
      (method === "tasks/get" && (status === "failed" || !!result?.result)) ||
      (/^tasks\/(?:get|cancel)$/.test(method!) && status === "cancelled");
    return isOutcome && this.#resume(taskKey(params?.taskId), turn);
  }

  /** Cuts off the calls that are between two requests. */
  end(reason: Error): void {
    this.#ended = reason;
    for (const call of this.#suspended) call.resume(reason);
  }

  async #lastTurn(progress: Progress): Promise<Turn> {
    while (true) {
      const turn = progress.turn!;
      turn.response = await this.#server.exchange(turn.request);
      const { resultType, requestState, task, taskId } = turn.response.result ?? {};
      const id = resultType === "task" ? taskId : turn.request.params!.task && Object(task).taskId;
      if (!id && resultType !== "input_required") return turn;
      progress.turn = undefined;
      turn.respond(turn.response);
      if (id) return progress.turn = await this.#suspend(taskKey(id));
      const key = inputKey(turn.request.params!, requestState);
      progress.turn = await this.#suspend(key, INPUT_TIMEOUT_MS);
    }
  }

  #suspend(key: string, timeoutMs?: number): Promise<Turn> {
    return new Promise((resolve, reject) => {
      if (this.#ended) return reject(this.#ended);
      const giveUp = (): void => call.resume(new Error("The client did not send the input."));
      const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
      const call: Suspended = {
        key,
        resume: (turn) => {
          clearTimeout(timer);
          this.#suspended.delete(call);
          turn instanceof Error ? reject(turn) : resolve(turn);
        },
      };
      this.#suspended.add(call);
    });
  }

  #resume(key: string, turn: Turn): boolean {
    const call = this.#suspended.values().find((call) => call.key === key);
    call?.resume(turn);
    return !!call;
  }
}

/**
 * Identifies a suspended call, so that it resumes only with the tool and arguments that were
 * checked.
 */
function inputKey({ name, arguments: args }: Fields, requestState: unknown): string {
  return canonical(["input", name, args, requestState]);
}

function taskKey(id: unknown): string {
  return canonical(["task", id]);
}

function taskProblem({ error, statusMessage }: Fields): string {
  return String(Object(error).message ?? statusMessage ?? "");
}
