// Filters Flue's streaming protocol for browsers. This is an allowlist: a field, part or chunk that
// is not named here is withheld, whatever the wire policy says.
import { PLACEHOLDER } from "../../redaction/detector.ts";
import { type WireKind, type WirePolicy, wireView, withhold } from "../../redaction/wire.ts";
import { isRecord, type Json, type JsonObject, put } from "../../values/json.ts";

type Filter = (value: Json, wire: WirePolicy) => Json | undefined;
type Shape = Readonly<Record<string, Filter>>;

const keep: Filter = (value) => value;
const unknown: Filter = (value) => wireView(withhold, "activity", value);
const payload = (kind: WireKind): Filter => (value, wire) => wireView(wire, kind, value) ?? null;
/** For a field that the protocol says is a string. */
const text = (kind: WireKind): Filter => (value, wire) => {
  const view = wireView(wire, kind, value);
  return typeof view === "string" ? view : PLACEHOLDER;
};
/** For a field that the protocol says is an object. */
const metadata: Filter = (value, wire) => {
  const view = wireView(wire, "activity", value);
  return isRecord(view) ? view : {};
};
const kept = (names: string): Shape =>
  Object.fromEntries(names.split(" ").map((name) => [name, keep]));

const object = (shape: Shape): Filter => (value, wire) => {
  if (!isRecord(value)) return unknown(value, wire);
  const copy: JsonObject = {};
  for (const [key, item] of Object.entries(value)) {
    put(copy, key, (Object.hasOwn(shape, key) ? shape[key] : unknown)(item, wire) ?? null);
  }
  return copy;
};

const list = (filter: Filter): Filter => (value, wire) =>
  Array.isArray(value) ? value.map((item) => filter(item, wire) ?? null) : unknown(value, wire);

/**
 * Picks a shape by the value's `type`. The fields in `always` are kept even for an unknown type.
 */
const byType = (always: string, shapes: Readonly<Record<string, Shape>>): Filter => {
  const filters = new Map(
    Object.entries(shapes).map(([type, shape]) => [type, object({ ...kept(always), ...shape })]),
  );
  const other = object(kept(always));
  return (value, wire) => {
    const type = isRecord(value) ? String(value.type) : "";
    return (filters.get(type) ?? (type.startsWith("data-") && filters.get("data-*") || other))(
      value,
      wire,
    );
  };
};

const TOOL: Shape = {
  ...kept("toolName toolCallId messageId state durationMs timestamp"),
  input: payload("tool_args"),
  output: payload("tool_result"),
  errorText: text("tool_error"),
};

const SETTLEMENT: Shape = {
  ...kept("submissionId outcome answeredBySubmissionId timestamp"),
  error: payload("tool_error"),
};

function messageWith(words: Filter): Filter {
  return object({
    ...kept("id role purpose display submissionId turnId settlement timestamp"),
    signal: object({ tagName: keep, attributes: metadata }),
    metadata,
    parts: list(byType("type", {
      text: { state: keep, text: words },
      reasoning: { state: keep, text: words },
      file: kept("mediaType id size url filename"),
      "dynamic-tool": TOOL,
      "data-*": { data: payload("activity") },
    })),
  });
}

const spoken = messageWith(keep);
/** A signal is a message from the server to the model. It can hold an approved call's result. */
const signalled = messageWith(text("activity"));
const message: Filter = (value, wire) =>
  (isRecord(value) && (value.role === "user" || value.role === "assistant") ? spoken : signalled)(
    value,
    wire,
  );

const snapshot = object({
  ...kept("v conversationId offset incarnation before"),
  messages: list(message),
  settlements: list(object(SETTLEMENT)),
});

const chunks = list(byType("type conversationId position", {
  "stream-checkpoint": kept("incarnation"),
  "conversation-reset": { snapshot },
  "message-appended": { message },
  "message-started": { ...kept("messageId submissionId turnId timestamp"), metadata },
  "message-metadata": { messageId: keep, metadata },
  "message-delta": kept("messageId kind delta"),
  "message-completed": kept("messageId timestamp"),
  "data-part": { ...kept("messageId name"), data: payload("activity") },
  "tool-input": TOOL,
  "tool-output": TOOL,
  "tool-output-error": TOOL,
  "submission-settled": SETTLEMENT,
}));

const control = object(kept("streamNextOffset upToDate"));

/** Filters the JSON of a history or of a page of updates. */
export function filterBody(body: string, wire: WirePolicy): string {
  const value = JSON.parse(body);
  return JSON.stringify((Array.isArray(value) ? chunks : snapshot)(value, wire));
}

/** Filters one server-sent event. Any event but `data` and `control` becomes an empty heartbeat. */
export function filterEvent(event: string, wire: WirePolicy): string {
  const [, name, data] = /^event: ?(data|control)\ndata:([^\n]*)$/.exec(event) ?? [];
  if (!name) return ": heartbeat";
  const filtered = (name === "data" ? chunks : control)(JSON.parse(data), wire);
  return `event: ${name}\ndata:${JSON.stringify(filtered)}`;
}
