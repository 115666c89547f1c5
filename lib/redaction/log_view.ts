import { clip, type Json } from "../values/json.ts";
import type { Plain } from "../values/plain.ts";
import { PLACEHOLDER } from "./detector.ts";
import { redactJson, type Redactor } from "./redactors.ts";

const PREVIEW_LENGTH = 2000;

/** What the log stores of a value: all of it, redacted, or past the limit its size and a preview. */
export function logView(plain: Plain, redactor: Redactor): Json | undefined {
  const redacted = redactJson(plain.json, redactor);
  if (!plain.truncated) return redacted;
  const preview = clip(JSON.stringify(redacted) ?? "", PREVIEW_LENGTH);
  return { truncated: true, bytes: plain.bytes, preview };
}

/** What the log stores of an error or a reason. It is cut last, so that no secret is cut in two. */
export function logText(text: string, redactor: Redactor): string {
  const redacted = redactJson(text, redactor);
  return typeof redacted === "string" ? clip(redacted, PREVIEW_LENGTH) : PLACEHOLDER;
}
