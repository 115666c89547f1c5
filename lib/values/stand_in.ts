import { toBuffer } from "./bytes.ts";
import { put } from "./json.ts";

/**
 * Returns a substitute for an object whose contents `JSON.stringify` would lose. It converts only
 * the top level.
 */
export function standIn(value: object): unknown {
  if (value instanceof ArrayBuffer || ArrayBuffer.isView(value)) {
    return { type: value.constructor.name, base64: toBuffer(value).toString("base64") };
  }
  const { toJSON } = value as { toJSON?: unknown };
  if (typeof toJSON === "function") return toJSON.call(value);
  if (value instanceof Error) return errorFields(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Map) {
    const named = value.keys().every((key) => typeof key === "string");
    return named ? Object.fromEntries(value) : [...value];
  }
  if (value instanceof Headers || value instanceof FormData) return [...value];
  if (value instanceof RegExp || value instanceof URLSearchParams) return String(value);
  if (value instanceof Response) return { status: value.status, url: value.url };
  if ([String, Number, Boolean, BigInt].some((box) => value instanceof box)) return value.valueOf();
  // A promise, a stream or a class with only private state: its name says more than `{}`.
  return Object.keys(value).length ? value : `[${value.constructor?.name || "Object"}]`;
}

/** The stack is left out: it names the server's files, and the model may be shown this value. */
function errorFields(error: Error): Record<string, unknown> {
  const fields: Record<string, unknown> = {};
  for (const key of new Set(["name", "message", ...Object.keys(error), "cause", "errors"])) {
    if (key !== "stack") put(fields, key, Reflect.get(error, key));
  }
  return fields;
}
