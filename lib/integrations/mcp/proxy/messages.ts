// JSON-RPC messages. Each message is parsed and serialized again, so that the other side reads
// exactly what the proxy read, even if the line had a duplicate property. Unknown methods and
// fields are kept.
import { isRecord } from "../../../values/json.ts";

/** The parameters or the result of a message. */
export type Fields = Record<string, unknown>;

/** A request, a notification or a response. */
export interface Message {
  jsonrpc?: string;
  id?: unknown;
  method?: string;
  params?: Fields;
  result?: Fields;
  error?: { code: number; message: string };
}

/** Receives the response to a request, or nothing if the request was cancelled. */
export type Respond = (response?: Message) => void;

/** JSON-RPC's error codes. */
export const CODES = { parse: -32700, invalid: -32600, internal: -32603 } as const;

const KEYS = new Set(["jsonrpc", "id", "method", "params", "result", "error"]);
const VERSION = "io.modelcontextprotocol/protocolVersion";

// Node 22 and Deno have both functions, but TypeScript has no types for them.
const { rawJSON, isRawJSON } = JSON as unknown as {
  rawJSON(text: string): unknown;
  isRawJSON(value: unknown): boolean;
};

/** Parses a line. A number that JavaScript would change, such as a 64-bit id, keeps its text. */
export function parse(line: string): unknown {
  const parsed = JSON.parse(line);
  if (!someValue(parsed, isUnsafe)) return parsed;
  return JSON.parse(line, (_, value, context?: { source: string }) => {
    const isChanged = isUnsafe(value) && context!.source !== String(value) &&
      (!Number.isFinite(value) || /^-?\d+$/.test(context!.source));
    return isChanged ? rawJSON(context!.source) : value;
  });
}

function isUnsafe(value: unknown): boolean {
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

function someValue(value: unknown, test: (value: unknown) => boolean): boolean {
  return test(value) ||
    (typeof value === "object" && !!value &&
      Object.values(value).some((one) => someValue(one, test)));
}

/** Whether a parsed value has a number that a rule could not read exactly. */
export function hasInexactNumber(value: unknown): boolean {
  return someValue(value, isRawJSON);
}

/**
 * Whether a value is an unambiguous message. Unknown top-level fields are refused, because some
 * parsers would read `Method` as `method`.
 */
export function isMessage(value: unknown): value is Message {
  if (!isRecord(value) || !Object.keys(value).every((key) => KEYS.has(key))) return false;
  const kinds = ["method", "result", "error"].filter((key) => key in value);
  return kinds.length === 1 && (kinds[0] !== "method" || typeof value.method === "string");
}

/** A request's id as a key of a map. The number 1 and the text "1" are different ids. */
export function idKey(id: unknown): string {
  return JSON.stringify(id);
}

/** A message's `_meta`. */
export function metaOf({ params }: Message): Fields {
  return Object(params?._meta);
}

/** Whether a request is of the 2026 protocol, in which each request names its version. */
export function isStateless(request: Message): boolean {
  return VERSION in metaOf(request);
}

/** The part of a request's `_meta` that the 2026 protocol requires of every request. */
export function envelopeOf(request: Message): { _meta?: Fields } {
  const isEnvelope = ([key]: [string, unknown]): boolean =>
    /^io\.modelcontextprotocol\/(?:protocolVersion|client\w+)$/.test(key);
  const entries = Object.entries(metaOf(request)).filter(isEnvelope);
  return entries.length ? { _meta: Object.fromEntries(entries) } : {};
}

/** The response that gives `result`, in the form of the request's protocol. */
export function success(request: Message, result: Fields): Message {
  const type = isStateless(request) && { resultType: "complete" };
  return { jsonrpc: "2.0", id: request.id, result: { ...type, ...result } };
}

/** An error response. */
export function failure({ id = null }: Message, code: number, message: string): Message {
  return { jsonrpc: "2.0", id, error: { code, message } };
}
