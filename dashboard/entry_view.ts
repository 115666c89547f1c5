import type { AuditEntry } from "../lib/audit/entry.ts";
import { parseLine } from "../lib/audit/line.ts";
import type { Row } from "../lib/audit/log.ts";
import { publishRaw, type WireKind, wireView } from "../lib/redaction/wire.ts";
import { type Json, put } from "../lib/values/json.ts";
import { explain } from "./explanations.ts";
import type { Visit } from "./site.ts";

/** Who, what and when: always shown, and all that filters can see. */
const TEXT_FIELDS = [
  "ts",
  "tenantId",
  "actorId",
  "tool",
  "decision",
  "outcome",
  "gate",
  "kind",
  "conversation",
  "requestId",
  "idempotencyKey",
  "callId",
  "origin",
  "approvalRef",
  "approver",
  "keyId",
  "handover",
  "prevHash",
  "hash",
] as const;

const NOT_PAYLOAD = new Set<string>([...TEXT_FIELDS, "seq", "requestedScopes", "durationMs"]);
const KINDS: Record<string, WireKind> = {
  args: "tool_args",
  result: "tool_result",
  error: "tool_error",
};

/** An entry's metadata, in sure types even if the entry is forged. */
export interface Meta extends Partial<Record<typeof TEXT_FIELDS[number], string>> {
  seq: number;
  requestedScopes: string[];
  durationMs?: number;
  /** The error, if it is one of Damper's codes. Any other is a handler's text, and a payload. */
  code?: string;
  /** Why the row is no entry. */
  unreadable?: string;
}

/** A row as the dashboard reads it. */
export interface Found {
  meta: Meta;
  entry?: AuditEntry;
}

const textOf = (value: unknown): string | undefined =>
  typeof value === "string" || value === undefined ? value : JSON.stringify(value);

/** Reads a row. Its place is where it is stored, whatever it says of itself. */
export function readRow({ position: seq, text }: Row): Found {
  const parsed = parseLine(text);
  if (typeof parsed === "string") return { meta: { seq, requestedScopes: [], unreadable: parsed } };
  const { entry } = parsed;
  const scopes = Array.isArray(entry.requestedScopes) ? entry.requestedScopes : [];
  const meta: Meta = { seq, requestedScopes: scopes.map((scope) => textOf(scope) ?? "") };
  for (const field of TEXT_FIELDS) meta[field] = textOf(entry[field]);
  if (typeof entry.durationMs === "number") meta.durationMs = entry.durationMs;
  // flue-guard writes a pending call's ref after its code.
  const code = entry.decision === "allow" ? entry.error : textOf(entry.error)?.split(":", 1)[0];
  if (typeof code === "string" && explain(code)) meta.code = code;
  return { meta, entry };
}

/** Every field that is not metadata, as this viewer may see it. No payload leaves by another way. */
export function payloadsOf(c: Visit, { meta, entry }: Found): Record<string, Json> {
  const policy = c.var.revealed ? publishRaw : c.var.site.wire;
  const payloads: Record<string, Json> = {};
  for (const [field, value] of Object.entries(entry ?? {})) {
    if (NOT_PAYLOAD.has(field) || (field === "error" && meta.code)) continue;
    const view = wireView(policy, Object.hasOwn(KINDS, field) ? KINDS[field] : "activity", value);
    if (view !== undefined) put(payloads, field, view);
  }
  return payloads;
}

/** An entry for JSON and for exports. */
export function entryView(c: Visit, found: Found): Record<string, unknown> {
  const { code, ...meta } = found.meta;
  return { ...payloadsOf(c, found), ...meta, ...code && { error: code } };
}

/** How a call ended, in the four kinds that the chart and the badges use. */
export type Ending = "allowed" | "refused" | "failed" | "waiting";

/** How the entry's call ended. An intent is no ending. */
export function endingOf({ decision, outcome }: Meta): Ending | undefined {
  if (outcome === "executing") return undefined;
  if (decision === "deny") return "refused";
  return decision === "defer" ? "waiting" : outcome === "error" ? "failed" : "allowed";
}
