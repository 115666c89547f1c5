// Helpers for integrations whose framework keeps no state between calls, such as the AI SDK and
// MCP.
import { answerOwn, type OwnAnswer, withdrawOwn } from "../approvals/own_answer.ts";
import { awaitsRequester, isOpen } from "../approvals/request.ts";
import { payloads } from "../approvals/request_records.ts";
import { type ApprovalRequest, show } from "../approvals/view.ts";
import { GovernanceConfigError } from "../errors.ts";
import { logText } from "../redaction/log_view.ts";
import { defaultRedactor } from "../redaction/redactors.ts";
import { clip, type Json } from "../values/json.ts";
import { Call, type CallRequest, type CallResult, type Pending } from "./call.ts";
import { type Core, coreOf } from "./core.ts";
import { findRequest } from "./gates/approval_gate.ts";
import { checkArguments } from "./gates/gates.ts";
import type { Services } from "./services.ts";
import type { Tool } from "./tools/tool.ts";
import type { DefinedTool } from "./tools/tools.ts";

/** The parts of a call that identify its approval request. */
export type HostedCall = Pick<CallRequest, "tool" | "principal" | "input">;

/**
 * Sends a tool's calls into the pipeline, whether `gov.tool` defined the tool or a rule governs it.
 */
export interface HostedTool {
  tool: Tool;
  /** Runs a call. A tool under a rule has no handler, so the request brings one. */
  run(request: Omit<CallRequest, "tool">): Promise<CallResult>;
  /** Opens an approval request if the call needs one. It never runs the handler. */
  prompt(request: Omit<CallRequest, "tool">): Promise<Pending | undefined>;
}

/** The latest approval request for a call, as the requester sees it. */
export interface OwnRequest {
  request: ApprovalRequest;
  /** Whether it waits for its requester's confirmation. */
  needsConfirmation: boolean;
  /** False if an approver has edited the request, so that it is no longer for this call. */
  hasSameArguments: boolean;
  /** Records the requester's answer. */
  answer(answer: OwnAnswer): Promise<void>;
  /** If an approver's edit is approved, leaves its run to the model and returns its arguments. */
  takeApprovedEdit(): Promise<Json | undefined>;
  /** Cancels the request, if it is still open. */
  withdraw(reason: string): Promise<void>;
}

/** Makes a {@linkcode HostedTool} from a policy that `Rules.for` returned. */
export function hostedByRule({ calls }: Core, tool: Tool): HostedTool {
  return {
    tool,
    run: (request) => calls.run({ ...request, tool }),
    prompt: (request) => calls.prompt({ ...request, tool }),
  };
}

/**
 * The name to log for a tool that does not exist. The model wrote the name, so it is redacted, and
 * must not look like one of Damper's own `damper.` entries.
 */
export function inventedName(name: string): string {
  return clip(logText(name, defaultRedactor), 100).replace(/^damper\./, "damper_");
}

/**
 * Finds the definition of each tool in `handles`. `what` names the calling function in errors.
 *
 * @throws {GovernanceConfigError} If a name repeats, or a tool is tied to one caller.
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
      async takeApprovedEdit() {
        if (found.state !== "approved" || !isOpen(found)) return undefined;
        const { value } = await call.ledger.records.snapshot(payloads.at(found));
        return value?.edited !== undefined && await requests.leaveToModel(found)
          ? value.edited
          : undefined;
      },
      withdraw: (reason: string) => withdrawOwn(requests, found.ref, call.ctx, reason, isOpen),
    };
  });
}
