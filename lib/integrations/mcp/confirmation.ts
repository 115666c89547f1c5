// A confirmation as an elicitation. The SDK serves it to clients of the 2025 and 2026 protocols alike.
import type { InputRequiredResult, McpServer, ServerContext } from "@modelcontextprotocol/server";
import type { ApprovalRequest } from "../../approvals/view.ts";
import { visible, visibleJson } from "../../values/visible.ts";

const CAPABILITIES = "io.modelcontextprotocol/clientCapabilities";
const KEY = /^damper-([0-9a-f]{32})-(\d{1,9})$/;

/** What a client has brought back. `approve` is unset if its user closed the form. */
export interface Reply {
  id: string;
  ref: string;
  revision: number;
  approve?: boolean;
}

/** Whether the client can show a form. A bare `elicitation` means that it can. */
export function canAsk({ server }: McpServer, { mcpReq }: ServerContext): boolean {
  const declared = Object(mcpReq.envelope)[CAPABILITIES] ?? server.getClientCapabilities();
  const modes = declared?.elicitation;
  return !!modes && (!!modes.form || !modes.url);
}

/** Asks the user to confirm. The key ties the reply to this request, and to these arguments. */
export function ask({ ref, revision, tool, reason, args }: ApprovalRequest): InputRequiredResult {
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

/** The reply that a call comes back with, if any. Only a ticked box confirms. */
export function findReply({ mcpReq }: ServerContext): Reply | undefined {
  for (const [id, response] of Object.entries(mcpReq.inputResponses ?? {})) {
    const [, ref, revision] = KEY.exec(id) ?? [];
    if (!ref) continue;
    const { action, content } = Object(response);
    const approve = action === "accept"
      ? content?.confirm === true
      : action === "decline"
      ? false
      : undefined;
    return { id, ref, revision: Number(revision), approve };
  }
}
