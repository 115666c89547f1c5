// What Damper itself wrote on an entry. None of it is a payload, so no wire policy applies to it.
import type { AuditEntry, Facts } from "../mod.ts";

type Fact = string | number | boolean;

/** An entry's `facts`. For one of Damper's own entries, they are what was done. */
export type EntryFacts = Facts & Partial<Record<string, Fact>>;

const CALL_FACTS: Record<keyof Facts, "string" | "number" | "boolean"> = {
  budget: "string",
  spent: "number",
  max: "number",
  windowMs: "number",
  maxWaiting: "number",
  retryAfterMs: "number",
  switchedOff: "string",
  switchedOffFor: "string",
  untrusted: "boolean",
};

/** The `args` of Damper's own entries that say what was done. Any other is treated as a payload. */
const ACT_FACTS = new Map(Object.entries({
  "damper.switch": ["action", "tool", "tenantId", "actorId", "wasOff"],
  "damper.approval": ["action", "state", "tool", "requester"],
  "damper.claim": ["action", "done", "tool", "requester"],
  "damper.binding": ["action"],
  "damper.input": ["source"],
  "damper.erase": ["selectedBy", "records"],
  "damper.prune": ["from", "before", "archived", "chain"],
  "damper.restore": ["count"],
  "damper.clear": ["table"],
  "damper.recover": ["from", "archived", "count", "valid", "brokenAt"],
  "damper.key": ["from", "to"],
  "damper.repair": ["offset"],
}));

/** An entry's facts, in sure types even if the entry is forged. */
export function factsOf({ tool, args, facts }: AuditEntry): EntryFacts | undefined {
  const names = ACT_FACTS.get(tool);
  if (!names && !facts) return undefined;
  const pairs = names
    ? [...names, "byOperator"].map((name) => [name, Object(args)[name]])
      .map((
        [name, value],
      ) => [name, Array.isArray(value) ? value.filter(isFact).join(", ") : value])
    : Object.entries(CALL_FACTS).map(([name, type]) => [name, Object(facts)[name], type])
      .filter(([, value, type]) => Object.is(typeof value, type));
  const known = pairs.filter(([, value]) => isFact(value));
  return known.length ? Object.fromEntries(known) : undefined;
}

function isFact(value: unknown): value is Fact {
  return ["string", "number", "boolean"].includes(typeof value);
}

/** Whether an entry's `args` hold nothing but facts. */
export function hasOnlyFacts(entry: AuditEntry): boolean {
  const facts = ACT_FACTS.has(entry.tool) && factsOf(entry);
  return !!facts && Object.keys(Object(entry.args)).every((name) => Object.hasOwn(facts, name));
}
