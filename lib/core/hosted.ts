// What an integration needs of a tool when its framework keeps no state between calls.
import { answerOwn, type OwnAnswer } from "../approvals/own_answer.ts";
import { awaitsRequester } from "../approvals/request.ts";
import { type ApprovalRequest, show } from "../approvals/view.ts";
import { GovernanceConfigError } from "../errors.ts";
import { logText } from "../redaction/log_view.ts";
import { defaultRedactor } from "../redaction/redactors.ts";
import { clip } from "../values/json.ts";
import { findRequest } from "./approval_gate.ts";
import { Call, type CallRequest, type CallResult, type Pending } from "./call.ts";
import { type Core, coreOf } from "./core.ts";
import { checkArguments } from "./gates.ts";
import type { Services } from "./services.ts";
import type { Tool } from "./tool.ts";
import type { DefinedTool } from "./tools.ts";

/** A call as such a framework knows it. */
export type HostedCall = Pick<CallRequest, "tool" | "principal" | "input">;

/** A tool's way into the pipeline, whether `gov.tool` defined it or a rule governs it. */
export interface HostedTool {
  tool: Tool;
  /** Runs a call. A tool under a rule has no handler, so the request brings one. */
  run(request: Omit<CallRequest, "tool">): Promise<CallResult>;
  /** Opens the call's request if the call must wait for people, and does nothing else. */
  prompt(request: Omit<CallRequest, "tool">): Promise<Pending | undefined>;
}

/** The latest request that a call has made. */
export interface OwnRequest {
  request: ApprovalRequest;
  /** Whether it waits for its requester's confirmation. */
  needsConfirmation: boolean;
  /** False if an approver has edited the request, so that it is no longer for this call. */
  hasSameArguments: boolean;
  /** Records the requester's answer. */
  answer(answer: OwnAnswer): Promise<void>;
}

/** The tool that has the policy `tool`, from `Rules.for`. */
export function hostedByRule({ calls }: Core, tool: Tool): HostedTool {
  return {
    tool,
    run: (request) => calls.run({ ...request, tool }),
    prompt: (request) => calls.prompt({ ...request, tool }),
  };
}

/** What the log calls a tool that does not exist. The model wrote the name, so it must not pass for Damper's. */
export function inventedName(name: string): string {
  return clip(logText(name, defaultRedactor), 100).replace(/^damper\./, "damper_");
}

/**
 * What stands behind each of `handles`.
 * @throws {GovernanceConfigError} If they cannot be offered together to the callers of `what`.
 */
export function findTools(what: string, gov: object, handles: readonly object[]): DefinedTool[] {
  const tools = coreOf(gov).tools;
  if (!Array.isArray(handles)) throw new GovernanceConfigError(`${what} takes a list of tools.`);
  const names = new Set<string>();
  return handles.map((handle) => {
    const defined = tools.find(handle);
    const { name } = defined.tool;
    const problem = names.has(name)
      ? "is in the list twice"
      : defined.context && "was made by withContext, and would act for that one caller";
    if (problem) throw new GovernanceConfigError(`${what}: "${name}" ${problem}.`);
    names.add(name);
    return defined;
  });
}

/** The latest request that the same actor made with the same call, in the same conversation. */
export function findOwnRequest(
  { chains, identity, approval: { requests } }: Services,
  hosted: HostedCall,
): Promise<OwnRequest | undefined> {
  const call = new Call(hosted, chains);
  return identity.run(hosted.principal, async () => {
    call.ctx = await hosted.principal.identify();
    if (await checkArguments(call) || !call.isComparable) return undefined;
    const { found } = await findRequest(call, requests);
    return found && {
      request: await show(requests, found),
      needsConfirmation: awaitsRequester(found),
      hasSameArguments: found.fingerprint === call.exact.fingerprint,
      answer: (answer: OwnAnswer) => answerOwn(requests, found.ref, call.ctx, answer),
    };
  });
}
