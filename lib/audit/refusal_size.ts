import { Buffer } from "node:buffer";
import { hash } from "node:crypto";
import { clip } from "../values/json.ts";
import type { AuditInput } from "./entry.ts";

/** This leaves room for the chain's own fields, so that a refusal's entry stays under 16 kB. */
const MAX_BYTES = 15_000;
const PREVIEW_LENGTH = 200;

/**
 * Truncates a refusal's largest fields until it fits, so that refused calls cannot fill the log.
 */
export function fitRefusal(entry: AuditInput): AuditInput {
  if (Buffer.byteLength(JSON.stringify(entry)) <= MAX_BYTES) return entry;
  const fitted: AuditInput & Record<string, unknown> = { ...entry, cut: {} };
  const largestFirst = Object.entries(entry)
    .map(([field, value]) => ({ field, value, json: JSON.stringify(value) ?? "" }))
    .sort((a, b) => b.json.length - a.json.length);
  for (const { field, value, json } of largestFirst) {
    const bytes = Buffer.byteLength(json);
    fitted.cut![field] = { bytes, sha256: hash("sha256", json) };
    const preview = clip(typeof value === "string" ? value : json, PREVIEW_LENGTH);
    fitted[field] = typeof value === "string"
      ? preview
      : field === "requestedScopes"
      ? [clip(value[0], PREVIEW_LENGTH)]
      : { truncated: true, bytes, preview };
    if (Buffer.byteLength(JSON.stringify(fitted)) <= MAX_BYTES) break;
  }
  return fitted;
}
