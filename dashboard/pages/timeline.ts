// A call's entries, each in a few words.
import { html } from "hono/html";
import type { GovernanceErrorCode } from "../../mod.ts";
import { actionOf, type Meta, resultOf } from "../meta.ts";
import type { Call } from "../search/chain_index.ts";
import type { Timeline } from "../search/timeline.ts";
import type { Visit } from "../site.ts";
import { checkMark, type Html, marks, number, plural, text, time } from "./parts.ts";

const ACTIONS: Record<string, string> = {
  approve: "Approved by",
  confirm: "Confirmed by",
  reject: "Rejected by",
  edit: "Edited by",
  reveal: "Masked values shown to",
  cancel: "Cancelled by",
  raise: "Sent back for more answers by",
  expire: "Expired, as recorded by",
  fail: "Given up by",
  lose: "Lost in mid-call, as recorded by",
  done: "Settled as done by",
  "not-done": "Settled as not done by",
};

/** What is still known of an action whose entry was erased, and what is not. */
export const ERASED_ACTIONS: Map<string | undefined, [known: string, unknown: string]> = new Map([
  ["erased-settlement", ["Its held key was settled", "Whether the call took effect is unknown."]],
  ["erased-step", ["Someone acted on the request", "Whether it is approved is unknown."]],
  ["erased-ending", ["The request ended", "How it ended is unknown."]],
]);

const REFUSALS: Record<GovernanceErrorCode, string> = {
  missing_context: "No caller was known",
  invalid_arguments: "Invalid arguments",
  access_denied: "Not permitted",
  scope_violation: "Outside the actor's scopes",
  authorization_denied: "Not authorized",
  approval_denied: "Not approved",
  approval_pending: "Needs approval",
  idempotency_conflict: "Already running or done",
  idempotency_mismatch: "Idempotency key reused",
  outcome_unknown: "An earlier try is unsettled",
  limit_exceeded: "Over a limit",
  tool_disabled: "Switched off",
  audit_unavailable: "The audit log was unavailable",
  governance_error: "A check failed to run",
  config_error: "Set up wrongly",
};

/** In a few words, why an entry ended its call, or nothing if the call simply ran or still waits. */
export function describeEnding(meta: Meta): Html | string {
  const { action = "", code, decision } = meta;
  if (action === "expire") return "Nobody answered in time";
  if (Object.hasOwn(ACTIONS, action) || ERASED_ACTIONS.has(actionOf(meta))) {
    return describeStep(meta);
  }
  return code && decision !== "defer" ? REFUSALS[code as GovernanceErrorCode] : "";
}

/** Says how long a call waited for approval before it ran, if it did. */
export function waited(first: Meta, call: Call): Html | string {
  if (call.seq === first.seq) return "";
  const seconds = Math.max(0, Math.round((call.time - Date.parse(first.ts ?? "")) / 1000) || 0);
  const [length, unit] = seconds < 120
    ? [1, "second"]
    : seconds < 7200
    ? [60, "minute"]
    : [3600, "hour"];
  return html`<span class="soft">after waiting ${
    plural(Math.round(seconds / length), unit)
  } for approval</span>`;
}

export function describeStep(meta: Meta): Html {
  const { tool, decision, outcome, gate, approver, actorId, durationMs, action = "" } = meta;
  const [known] = ERASED_ACTIONS.get(actionOf(meta)) ?? [];
  if (known) return text(`${known} (details erased)`);
  const took = durationMs === undefined ? "" : ` in ${number(durationMs)} ms`;
  if (Object.hasOwn(ACTIONS, action)) return text(`${ACTIONS[action]} ${actorId}`);
  if (tool === "damper.approval" && approver) {
    return text(`${decision === "allow" ? "Approved" : "Rejected"} by ${approver}`);
  }
  if (tool === "damper.claim" && decision === "allow") {
    return text(`Settled by ${actorId}`);
  }
  if (tool === "damper.approval" && decision === "allow") return text("Answered");
  if (decision === "defer") return text("Approval requested");
  if (decision === "deny") return text(gate ? `Refused at ${gate}` : "Refused");
  if (outcome === "executing") return text("Intent recorded");
  if (outcome === "replayed") return text("Replayed, and not run again");
  return text((outcome === "error" ? "Failed" : "Completed") + took);
}

/** `current` is the entry that the page is of, if it is of one. */
export function timeline(c: Visit, steps: Timeline, current?: number): Html {
  const items = steps.map(({ meta, check }) => {
    const tone = check === "failed"
      ? "refused"
      : meta.outcome === "replayed" || ERASED_ACTIONS.has(actionOf(meta))
      ? undefined
      : resultOf(meta);
    const link = meta.seq === current
      ? "this entry"
      : html`<a href="${c.var.base}/entries/${meta.seq}">entry ${meta.seq}</a>`;
    return html`
      <li id="step/entries/${meta.seq}" class="${tone ??
        "neutral"}" aria-current="${String(meta.seq === current)}"
        data-check="${check}">
        <h3>${check === "failed" ? "" : describeStep(meta)} ${checkMark(check)} ${marks(
          meta,
        )}</h3>
        <p class="soft">${time(meta.ts)} · ${link}</p>
      </li>
    `;
  });
  return html`
    <section class="card">
      <h2>Timeline</h2>
      <ol class="timeline">${items}</ol>
      ${steps.omitted
        ? html`<p class="soft">Left out here: ${
          plural(steps.omitted, "earlier replay or retry", "earlier replays or retries")
        }.</p>`
        : ""}
    </section>
  `;
}
