import { entryTenant } from "../lib/admin.ts";
import type { AuditEntry, Observed } from "../mod.ts";
import { explain } from "./explanations.ts";
import { type EntryFacts, factsOf } from "./facts.ts";

/** Who, what and when: always shown, and all that filters can see. */
export const TEXT_FIELDS = [
  "ts",
  "tenantId",
  "actorId",
  "tool",
  "decision",
  "outcome",
  "gate",
  "kind",
  "containment",
  "conversation",
  "requestId",
  "idempotencyKey",
  "callId",
  "origin",
  "approvalRef",
  "approver",
  "keyId",
  "handover",
  "bodyHash",
  "prevHash",
  "hash",
] as const;

/** An entry's metadata, in sure types even if the entry is forged. */
export interface Meta extends Partial<Record<typeof TEXT_FIELDS[number], string>> {
  seq: number;
  requestedScopes: string[];
  durationMs?: number;
  /** If its body is gone, the entry that vouches for that. */
  erased?: number;
  /** The error, if it is one of Damper's codes. Any other is a handler's text, and a payload. */
  code?: string;
  /** Of an entry for a request or a held key, what was done to it. */
  action?: string;
  /** Whether that gave the request all its answers. */
  isApproved?: boolean;
  observed?: Observed;
  facts?: EntryFacts;
  /** Why the row is no entry. */
  unreadable?: string;
}

/** What an observed gate can say. */
export const VERDICTS = ["deny", "ask", "error", "timeout", "allow"] as const;
const OBSERVED = ["requireRoles", "scope", "authorize", "approval"] as const;

const asText = (value: unknown): string | undefined =>
  typeof value === "string" || value === undefined ? value : JSON.stringify(value);

/** The metadata of a position that holds no entry. */
export function unreadableMeta(seq: number, problem: string): Meta {
  return { seq, requestedScopes: [], unreadable: problem };
}

/** Only the known gates and verdicts, since a forged entry can hold anything. */
function knownVerdicts(observed: Observed): Observed {
  const known = OBSERVED.filter((gate) => VERDICTS.includes(observed[gate]!));
  return Object.fromEntries(known.map((gate) => [gate, observed[gate]]));
}

/** An entry's metadata. Its place is `seq`, whatever it says of itself. */
export function toMeta(seq: number, entry: AuditEntry): Meta {
  const scopes = Array.isArray(entry.requestedScopes) ? entry.requestedScopes : [];
  const meta: Meta = { seq, requestedScopes: scopes.map((scope) => asText(scope) ?? "") };
  for (const field of TEXT_FIELDS) meta[field] = asText(entry[field]);
  if (typeof entry.durationMs === "number") meta.durationMs = entry.durationMs;
  if (typeof entry.erased === "number") meta.erased = entry.erased;
  if (entry.observed) meta.observed = knownVerdicts(entry.observed);
  meta.facts = factsOf(entry);
  const { action, state } = Object(entry.args);
  if (
    /^damper\.(?:approval|claim)$/.test(entry.tool) && /^[a-z-]{1,12}$/.test(asText(action) ?? "")
  ) {
    meta.action = action;
    meta.isApproved = state === "approved";
  }
  // flue-guard writes a pending call's ref after its code.
  const code = entry.decision === "allow" ? entry.error : asText(entry.error)?.split(":", 1)[0];
  if (typeof code === "string" && explain(code)) meta.code = code;
  return meta;
}

/** The tenant that an entry belongs to, or `"*"` for the operator. */
export function ownerOf({ tenantId = "", tool = "", actorId, gate }: Meta): string {
  return entryTenant({ tenantId, tool, actorId, gate } as AuditEntry);
}

/**
 * Whether an entry tells all of a chain's tenants that an operator pruned or restored it. Such a copy
 * names nobody, and stays the operator's own.
 */
export function isNotice({ tenantId, tool, facts }: Meta): boolean {
  return tenantId === "*" && facts?.byOperator === true &&
    (tool === "damper.prune" || tool === "damper.restore");
}

/** Whether a tenant's viewers may see an entry of one of their chains. An operator has no `tenantId`. */
export function isShownTo(tenantId: string | undefined, meta: Meta): boolean {
  return tenantId === undefined || tenantId === ownerOf(meta) || isNotice(meta);
}

/** What an entry did to a request or a held key. Of an erased one, only the kind of action is known. */
export function actionOf({ action, erased, tool, decision, gate }: Meta): string | undefined {
  if (erased === undefined) return action;
  if (tool === "damper.claim" && decision === "allow") return "erased-settlement";
  if (tool !== "damper.approval") return undefined;
  if (decision === "allow") return "erased-step";
  // An answer that was itself refused has no gate.
  return gate === "approval" ? "erased-ending" : undefined;
}

/** Where a call can stand. `running` is an intent with no outcome, and `unknown` an erased settlement. */
export const RESULTS = ["allowed", "refused", "failed", "waiting", "running", "unknown"] as const;

/** Where a call stands. */
export type Result = typeof RESULTS[number];

/** Where a call stands, if this entry is its last. */
export function resultOf({ decision, outcome }: Meta): Result {
  if (outcome === "executing") return "running";
  if (decision === "deny") return "refused";
  return decision === "defer" ? "waiting" : outcome === "error" ? "failed" : "allowed";
}
