import { clip, type Json } from "../values/json.ts";
import { type Plain, toPlain } from "../values/plain.ts";
import { PLACEHOLDER } from "./detector.ts";
import { redactJson, redactLargeJson, type Redactor } from "./redactors.ts";

const PREVIEW_LENGTH = 2000;
/**
 * Redact far more than the preview shows, so that cutting the input cannot expose part of a secret.
 */
const PREVIEW_SOURCE_BYTES = 256 * 1024;

/** What the log stores of a value: all of it, redacted, or past the limit its size and a preview. */
export function logView(plain: Plain, redactor: Redactor): Json | undefined {
  if (!plain.truncated) return redactJson(plain.json, redactor);
  const redacted = redactJson(toPlain(plain.json, PREVIEW_SOURCE_BYTES).json, redactor);
  const preview = clip(JSON.stringify(redacted) ?? "", PREVIEW_LENGTH);
  return { truncated: true, bytes: plain.bytes, preview };
}

/** A larger value takes so long to redact that it must not block other calls. */
export const LARGE_BYTES = 64 * 1024;

/** As {@linkcode logView}, but a large value gives a promise, and is redacted in slices of time. */
export function slicedLogView(
  plain: Plain,
  redactor: Redactor,
): Json | undefined | Promise<Json | undefined> {
  return plain.bytes > LARGE_BYTES && !plain.truncated
    ? redactLargeJson(plain.json!, redactor)
    : logView(plain, redactor);
}

/** What the log stores of an error or a reason. It is cut last, so that no secret is cut in two. */
export function logText(text: string, redactor: Redactor): string {
  const redacted = redactJson(text, redactor);
  return typeof redacted === "string" ? clip(redacted, PREVIEW_LENGTH) : PLACEHOLDER;
}
