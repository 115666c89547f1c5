// Takes each `tools/call` through the pipeline.
import { answerModel } from "../../../core/answer.ts";
import type { CallResult } from "../../../core/call.ts";
import type { Tool } from "../../../core/tools/tool.ts";
import { AccessDeniedError } from "../../../errors.ts";
import { logText } from "../../../redaction/log_view.ts";
import { defaultRedactor } from "../../../redaction/redactors.ts";
import { mcpWords, refusals, refuse, type Refused } from "../../../refusals.ts";
import { clip, isRecord } from "../../../values/json.ts";
import { errorMessage } from "../../../values/thrown.ts";
import { ask, canAsk, findReply, recordReply } from "../confirmation.ts";
import { errorResult, textOf } from "../results.ts";
import { findMiscased } from "./argument_names.ts";
import type { Catalog } from "./catalog.ts";
import {
  CODES,
  failure,
  type Fields,
  hasInexactNumber,
  isStateless,
  type Message,
  metaOf,
  success,
} from "./messages.ts";
import type { Peer } from "./peer.ts";
import type { Policy } from "./policy.ts";
import type { Progress, ServerCalls, Turn } from "./server_calls.ts";
import { Wait } from "./waiting.ts";

/** What the calls of one connection share. */
export interface Connection {
  policy: Policy;
  catalog: Catalog;
  client: Peer;
  serverCalls: ServerCalls;
  /** The capabilities that a client of the 2025 protocol declared in `initialize`. */
  capabilities?: unknown;
  /** The command that opens the dashboard. */
  inbox: string;
  waitMs: number;
  /** Fires when the connection begins to end. */
  closing: AbortSignal;
}

/** Answers a `tools/call`. `signal` fires if the client cancels it. */
export async function callTool(
  connection: Connection,
  turn: Turn,
  signal: AbortSignal,
): Promise<void> {
  const { policy: { core, principal }, client, serverCalls, inbox } = connection;
  const { request } = turn;
  const giveUpAt = performance.now() + connection.waitMs;
  const { tool, refusal } = await screen(connection, request);
  const call = { tool, principal, input: request.params?.arguments ?? {} };
  const isAskable = canAsk(metaOf(request), connection.capabilities);
  let reply = findReply(request.params?.inputResponses);
  // The user's answer is for Damper. The server gets the call as the client first made it.
  const params = { ...request.params, ...reply && { inputResponses: undefined } };
  const progress: Progress = { turn: { ...turn, request: { ...request, params } } };
  const run = async (isAnswered: boolean): Promise<CallResult> =>
    await core.calls.run({
      ...call,
      signal,
      isAnswered,
      // An approval adapter may answer without a person, so it never stands in for the user.
      approverConfirms: !isAskable && !core.approval.adapter,
      refusal: refusal ?? await recordReply(core, call, reply),
      execute: () => serverCalls.run(progress),
    });
  const tell = (text: string): void => turn.respond(refusalOf(request, text));

  let result = await run(!!reply);
  while (result.status === "pending") {
    const { ref } = result;
    // An approval adapter's requests are not in the inbox, so there is nothing to watch.
    if (core.approval.adapter && !await core.approval.requests.read(ref)) {
      return tell(mcpWords.pending(ref));
    }
    const timeout = AbortSignal.timeout(Math.max(1, Math.ceil(giveUpAt - performance.now())));
    const over = AbortSignal.any([signal, connection.closing, timeout]);
    const wait = new Wait(core, client, request, over);
    try {
      const found = await wait.forApprovers(ref);
      if (found === "timeout") return tell(mcpWords.pending(ref, inbox));
      if (found !== "decided") {
        if (!isAskable || reply) return tell(mcpWords.unconfirmed(isAskable));
        if (isStateless(request)) return turn.respond(success(request, ask(found)));
        reply = await wait.forUser(found);
        if (reply?.approve === undefined) return tell(mcpWords.unconfirmed(true));
      }
    } finally {
      wait.end();
    }
    // The tool may have changed while the call waited.
    const late = (await screen(connection, request)).refusal;
    result = await (late ? core.calls.run({ ...call, refusal: late }) : run(true));
  }
  progress.turn?.respond(responseTo(progress.turn, result, inbox));
}

/** Finds a call's policy, and refuses the call if that is possible without running the gates. */
async function screen(
  { policy, catalog, inbox }: Connection,
  request: Message,
): Promise<{ tool: Tool; refusal?: Refused }> {
  const name = String(request.params?.name);
  const rule = policy.for(name);
  const tool = rule === "deny" ? { name: policy.loggedName(name) } : rule;
  // Until the server has listed the tool, its name is untrusted text from the model.
  const unlisted = (refusal: Refused): { tool: Tool; refusal: Refused } => {
    const logged = policy.loggedName(clip(logText(name, defaultRedactor), 100));
    return { tool: { ...tool, name: logged }, refusal };
  };
  const problem = findProblem(request);
  if (problem) return unlisted(refuse("validate", refusals.invalidArguments(problem)));
  if (rule === "deny") return unlisted(refuse("rules", refusals.role("No rule allows this tool.")));
  try {
    const standing = await catalog.standing(name, request);
    if (standing === "pinned") {
      const field = findMiscased(catalog.schemaOf(name), request.params!.arguments);
      if (field === undefined) return { tool };
      const problem = `write the name "${field}" in exactly that case`;
      return { tool, refusal: refuse("validate", refusals.invalidArguments(problem)) };
    }
    if (standing === "changed") return unlisted(refuse("pins", mcpWords.changed(inbox)));
    tool.isInvented = true;
    return unlisted(refuse("rules", refusals.role("There is no such tool.")));
  } catch (cause) {
    if (cause instanceof AccessDeniedError) return unlisted(refuse("rules", cause));
    return unlisted(refuse("pins", refusals.checkFailed(cause, errorMessage(cause))));
  }
}

/**
 * Finds anything that could make the server read the call differently from the gates, or never
 * answer it.
 */
export function findProblem({ id, params }: Message): string | undefined {
  if (id === undefined || id === null) return "the request has no id";
  if (!isRecord(params) || typeof params.name !== "string") return "the request names no tool";
  if (!isRecord(params.arguments ?? {})) return "they are not an object";
  if (hasInexactNumber(params.arguments)) return "a number is too large to check; send it as text";
  const twin = Object.keys(params).find((key) =>
    /^(?:name|arguments)$/iu.test(key) && key !== "name" && key !== "arguments"
  );
  return twin && `the request has a field "${twin}"`;
}

/**
 * The response for the client: the server's own once the outcome is stored, or else a replayed
 * result or Damper's refusal.
 */
function responseTo({ request, response }: Turn, result: CallResult, inbox: string): Message {
  if (response && result.status !== "refused") return response;
  try {
    const output = answerModel(result).output as Fields;
    return expectsResult(request)
      ? success(request, output)
      : refusalOf(request, mcpWords.replayedTask(textOf(output)));
  } catch (error) {
    const isHeld = result.status === "refused" && result.isKeyHeld;
    return refusalOf(request, errorMessage(error) + (isHeld ? mcpWords.heldKey(inbox) : ""));
  }
}

/**
 * Whether a tool result can answer the request. It cannot if the request starts or polls a task.
 */
function expectsResult({ method, params }: Message): boolean {
  return method === "tools/call" && !params?.task;
}

/**
 * Builds the response to a refused call. A call that awaits approval is reported as an error too,
 * because a client would check any other result against the tool's output schema.
 */
function refusalOf(request: Message, text: string): Message {
  return expectsResult(request)
    ? success(request, errorResult(text))
    : failure(request, CODES.internal, text);
}
