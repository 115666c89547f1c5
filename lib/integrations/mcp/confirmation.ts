// Asks the user to confirm a call through MCP elicitation, for `registerTools` and for the proxy.
import type { OwnAnswer } from "../../approvals/own_answer.ts";
import type { ApprovalRequest } from "../../approvals/view.ts";
import type { Core } from "../../core/core.ts";
import { findOwnRequest, type HostedCall } from "../../core/hosted.ts";
import { refusals, refuse, type Refused } from "../../refusals.ts";
import { visible, visibleJson } from "../../values/visible.ts";

const CAPABILITIES = "io.modelcontextprotocol/clientCapabilities";
const KEY = /^damper-([0-9a-f]{32})-(\d{1,9})$/;

/** The client's reply to an elicitation. `approve` is unset if the user gave no answer. */
export interface Reply extends Omit<OwnAnswer, "approve"> {
  ref: string;
  approve?: boolean;
}

/** The request that shows the user a form with one checkbox. */
export interface Elicitation {
  method: "elicitation/create";
  params: {
    mode: "form";
    message: string;
    requestedSchema: {
      type: "object";
      properties: { confirm: { type: "boolean"; title: string; default: false } };
      required: string[];
    };
  };
}

/**
 * Whether the client can show a form. A client of the 2026 protocol says so in each request's `meta`,
 * and an older one in the capabilities that it `declared` at the start.
 */
export function canAsk(meta: unknown, declared: unknown): boolean {
  const modes = Object(Object(meta)[CAPABILITIES] ?? declared).elicitation;
  // An `elicitation` capability that names no mode means that forms are supported.
  return !!modes && (!!modes.form || !modes.url);
}

/**
 * Asks the user to confirm. The elicitation's id ties the reply to this approval request and to
 * this revision of its arguments.
 */
export function ask(
  { ref, revision, tool, reason, args }: ApprovalRequest,
): { resultType: "input_required"; inputRequests: Record<string, Elicitation> } {
  const message = `${visible(reason ?? "Confirm this call.")}\n\n${tool} ${visibleJson(args, 2)}`;
  const confirm = { type: "boolean", title: `Run ${tool}`, default: false } as const;
  return {
    resultType: "input_required",
    inputRequests: {
      [`damper-${ref}-${revision}`]: {
        method: "elicitation/create",
        params: {
          mode: "form",
          message,
          requestedSchema: { type: "object", properties: { confirm }, required: ["confirm"] },
        },
      },
    },
  };
}

/** The reply among a call's `inputResponses`, if any. Only a ticked box confirms. */
export function findReply(inputResponses: unknown): Reply | undefined {
  for (const [id, response] of Object.entries(inputResponses ?? {})) {
    const [, ref, revision] = KEY.exec(id) ?? [];
    if (!ref) continue;
    const { action, content } = Object(response);
    // Some clients accept a form without showing its fields. That is neither a yes nor a no.
    const isFilledIn = action === "accept" && typeof content?.confirm === "boolean";
    const approve = isFilledIn ? content.confirm : action === "decline" ? false : undefined;
    return { id, ref, revision: Number(revision), approve };
  }
}

/** Records the user's answer to the call's approval request. Returns a refusal if that fails. */
export async function recordReply(
  core: Core,
  call: HostedCall,
  reply: Reply | undefined,
): Promise<Refused | undefined> {
  if (reply?.approve === undefined) return undefined;
  try {
    const own = await findOwnRequest(core, call);
    if (own?.request.ref === reply.ref) await own.answer({ ...reply, approve: reply.approve });
  } catch (error) {
    return refuse("audit", refusals.notRecorded(error, "none"));
  }
}
