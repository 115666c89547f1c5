// A call's entries, each in a few words.
import { html } from "hono/html";
import { type Meta, resultOf } from "../meta.ts";
import type { Checked } from "../reader.ts";
import type { Visit } from "../site.ts";
import { checkMark, type Html, marks, number, text, time } from "./parts.ts";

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

export function describeStep(
  { tool, decision, outcome, gate, approver, actorId, durationMs, action = "" }: Meta,
): Html {
  const took = durationMs === undefined ? "" : ` in ${number(durationMs)} ms`;
  if (Object.hasOwn(ACTIONS, action)) return text(`${ACTIONS[action]} ${actorId}`);
  if (tool === "damper.approval" && approver) {
    return text(`${decision === "allow" ? "Approved" : "Rejected"} by ${approver}`);
  }
  if (tool === "damper.claim" && decision === "allow") {
    return text(`Settled by ${actorId ?? "an operator"}`);
  }
  if (tool === "damper.approval" && decision === "allow") return text("Answered");
  if (decision === "defer") return text("Approval requested");
  if (decision === "deny") return text(gate ? `Refused at ${gate}` : "Refused");
  if (outcome === "executing") return text("Intent recorded");
  if (outcome === "replayed") return text("Replayed, and not run again");
  return text((outcome === "error" ? "Failed" : "Completed") + took);
}

/** `current` is the entry that the page is of, if it is of one. */
export function timeline(c: Visit, steps: Checked[], current?: number): Html {
  const items = steps.map(({ meta, check }) => {
    const tone = check === "failed"
      ? "refused"
      : meta.outcome === "replayed"
      ? undefined
      : resultOf(meta);
    const link = meta.seq === current
      ? "this entry"
      : html`<a href="${c.var.base}/entries/${meta.seq}">entry ${meta.seq}</a>`;
    return html`
      <li class="${tone ?? "neutral"}" aria-current="${meta.seq === current}" data-check="${check}">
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
    </section>
  `;
}
