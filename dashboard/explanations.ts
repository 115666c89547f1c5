import { describeSwitchFacts } from "../lib/admin.ts";
import { TIME_UNITS, waitText } from "../lib/values/time_text.ts";
import type { GovernanceErrorCode, SwitchSelector } from "../mod.ts";
import type { EntryFacts } from "./facts.ts";

const EXPLANATIONS: Record<GovernanceErrorCode, string> = {
  missing_context: "Nothing said who was calling: the conversation had no binding.",
  invalid_arguments: "The arguments failed the tool's schema, or were too large.",
  access_denied: "The actor lacks a role, or is not allowed this tool, request or conversation.",
  scope_violation: "The call named a resource that none of the actor's scopes covers.",
  authorization_denied: "The tool's own check of the arguments did not answer true.",
  approval_denied: "The request was rejected, had expired, or was already spent.",
  approval_pending: "The call was put off until a person decides.",
  idempotency_conflict:
    "The same operation was still running, or was done with no result to replay.",
  idempotency_mismatch: "The key had been used with other arguments, or by another actor.",
  outcome_unknown:
    "An earlier try may have taken effect, so the key was held for a person to settle.",
  limit_exceeded: "The call would have passed one of the tool's limits.",
  tool_disabled: "An admin had switched off the tool, the tenant or the actor.",
  audit_unavailable: "The store answered too late, so the call was not carried out.",
  governance_error: "A check threw, or the call was cancelled before it ran.",
  config_error: "The tool or its key is set up wrongly, or a stored record could not be trusted.",
};

/** What an error code means, or `undefined` if it is not one. It needs no payload to be shown. */
export function explain(code: string): string | undefined {
  return Object.hasOwn(EXPLANATIONS, code) ? EXPLANATIONS[code as GovernanceErrorCode] : undefined;
}

const amount = (value = 0): string => value.toLocaleString("en-US", { maximumFractionDigits: 15 });

/** A window in its largest whole unit. */
export function duration(ms: number): string {
  const [unit, length] = TIME_UNITS.find(([, length]) => ms % length === 0) ?? ["millisecond", 1];
  return `${amount(ms / length)} ${unit}${ms === length ? "" : "s"}`;
}

/** What a switch covers, in words. */
export function describeScope({ tool, tenantId = "*", actorId }: SwitchSelector): string {
  const where = tenantId === "*" ? "every tenant" : `the tenant “${tenantId}”`;
  const who = actorId === undefined ? "everyone" : `the actor “${actorId}”`;
  return `${tool === undefined ? "every tool" : `“${tool}”`} for ${who} in ${where}`;
}

function describeRetry(ts: string | undefined, retryAfterMs: number | undefined): string {
  if (retryAfterMs === undefined) return "The cost of this call can never fit.";
  // Rounded up to the second that is shown.
  const at = new Date(Math.ceil((Date.parse(ts ?? "") + retryAfterMs) / 1000) * 1000).toJSON();
  const when = at ? `, at ${at.slice(0, 10)} ${at.slice(11, 19)} UTC` : "";
  return `There is room for this call ${waitText(retryAfterMs)} after it was refused${when}.`;
}

/** An entry's facts as sentences: why a call was refused, or what an admin did. It is plain text. */
export function describeFacts(
  { tool, ts, decision, facts }: {
    tool?: string;
    ts?: string;
    decision?: string;
    facts?: EntryFacts;
  },
): string | undefined {
  if (!facts) return undefined;
  const { budget, spent, max, windowMs = 0, maxWaiting, retryAfterMs } = facts;
  if (budget !== undefined) {
    return `The budget “${budget}” had ${amount(spent)} of ${amount(max)} in ${
      duration(windowMs)
    } in use. ${describeRetry(ts, retryAfterMs)}`;
  }
  if (maxWaiting !== undefined) {
    return `The actor had ${amount(maxWaiting)} requests waiting, which is the most allowed. ${
      describeRetry(ts, retryAfterMs)
    }`;
  }
  if (facts.switchedOff) return describeSwitchFacts(facts);
  if (facts.untrusted) return "Its result is untrusted: an outsider may have written it.";
  if (tool === "damper.switch") {
    const verb = decision === "allow" ? "Switched" : "Tried to switch";
    const scope = describeScope(facts as SwitchSelector);
    if (facts.wasOff) return `Gave another reason to keep off ${scope}.`;
    return `${verb} ${facts.action === "enable" ? "on" : "off"} ${scope}.`;
  }
  const named = Object.entries(facts).map(([name, value]) =>
    `${name.replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`)}: ${value}`
  ).join("; ");
  return `${named[0].toUpperCase()}${named.slice(1)}.`;
}
