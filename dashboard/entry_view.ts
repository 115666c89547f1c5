import { publishRaw, type WireKind } from "../lib/adapters.ts";
import { wireView } from "../lib/admin.ts";
import type { Fault } from "../lib/audit.ts";
import { type Json, put } from "../lib/values/json.ts";
import { hasOnlyFacts } from "./facts.ts";
import { TEXT_FIELDS } from "./meta.ts";
import type { Found } from "./reader.ts";
import type { Filter } from "./search/filter.ts";
import { type Position, readFound, withoutPayloads } from "./search/search.ts";
import type { Visit } from "./site.ts";

const NOT_PAYLOAD = new Set<string>([
  ...TEXT_FIELDS,
  "seq",
  "requestedScopes",
  "durationMs",
  "erased",
  "observed",
  "facts",
]);
const KINDS: Record<string, WireKind> = {
  args: "tool_args",
  result: "tool_result",
  error: "tool_error",
};

/** Every field that is not metadata, as this viewer may see it. No payload leaves by another way. */
export function visiblePayloads(c: Visit, { meta, entry }: Found): Record<string, Json> {
  const policy = c.var.revealed ? publishRaw : c.var.site.wire;
  const payloads: Record<string, Json> = {};
  for (const [field, value] of Object.entries(entry ?? {})) {
    if (field === "erases") payloads.erases = value;
    if (
      field === "erases" || field === "prunes" || NOT_PAYLOAD.has(field) || field === "salt" ||
      (field === "error" && meta.code)
    ) continue;
    const view = field === "args" && hasOnlyFacts(entry!)
      ? value
      : wireView(policy, Object.hasOwn(KINDS, field) ? KINDS[field] : "activity", value);
    // Beside the facts of a refusal, a withheld detail would suggest that its cause is hidden.
    const isSuperfluous = field === "detail" && view !== value && !!meta.code && !!entry!.facts;
    if (view !== undefined && !isSuperfluous) put(payloads, field, view);
  }
  return payloads;
}

/** An entry for JSON and for reports. */
function entryView(c: Visit, found: Found): Record<string, unknown> {
  const { code, isApproved: _, ...meta } = found.meta;
  const callResult = found.site.monitor.index.call(meta.seq)?.result;
  return {
    ...visiblePayloads(c, found),
    ...meta,
    ...code && { error: code },
    callResult,
    chain: found.site.name,
  };
}

/** Reads entries as this viewer may see them, each with what it is worth once all have been checked. */
export async function readViews(
  c: Visit,
  positions: Position[],
  filter: Filter,
): Promise<Record<string, unknown>[]> {
  const items = await readFound(
    positions,
    filter,
    (found) => ({ view: entryView(c, found), checked: withoutPayloads(found) }),
  );
  return items.map(({ view, checked }) => ({ ...view, check: checked.check }));
}

/** Why the chain does not verify. The reason can give the log's length, so one tenant gets less. */
export function reasonFor(c: Visit, { reason, needsKey }: Fault): string {
  return c.var.viewer.tenantId === undefined || needsKey ? reason : "a check failed";
}
