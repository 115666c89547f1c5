import { HTTPException } from "hono/http-exception";
import { parseTime } from "../../lib/values/time_text.ts";
import { visible } from "../../lib/values/visible.ts";
import { type Meta, ownerOf, type Result, RESULTS } from "../meta.ts";

type Values = readonly (string | undefined)[];

/** Each filter's name in a URL, and the metadata that it must equal. */
export const FIELDS = {
  tenant: (meta) => [...new Set([meta.tenantId, ownerOf(meta)])],
  actor: (meta) => [meta.actorId],
  tool: (meta) => [meta.tool],
  decision: (meta) => [meta.decision],
  outcome: (meta) => [meta.outcome],
  conversation: (meta) => [meta.conversation],
  requestId: (meta) => [meta.requestId],
  idempotencyKey: (meta) => [meta.idempotencyKey],
  containment: (meta) => [meta.containment],
  scope: (meta) => meta.requestedScopes,
  call: (meta) => [meta.callId, meta.origin, meta.approvalRef],
  observed: (meta) => Object.values(meta.observed ?? {}),
} satisfies Record<string, (meta: Meta) => Values>;

/** A filter's name. */
export type Field = keyof typeof FIELDS;

/** The filters that the viewer can set, beside {@linkcode FIELDS}. */
const OTHERS = ["from", "to", "before", "after", "limit", "format", "result"];

/** What entries to find: those with every term, in a stretch of time. */
export interface Filter {
  terms: [field: Field, value: string][];
  /** Confines it to one tenant. */
  tenantId?: string;
  from?: number;
  to?: number;
  /** Finds calls, each as its first entry: all of them, or those with one result. */
  calls?: Result | "all";
}

/** A value as filters compare it: as it is shown, with no space around it. */
export function normalize(value: string): string {
  return /^[!-~]*$/.test(value) ? value : visible(value.trim());
}

/** Reads a query. `tenantId` confines it, whatever it asks for. */
export function parseFilter(query: Record<string, string>, tenantId: string | undefined): Filter {
  const terms: Filter["terms"] = [];
  for (const [name, value] of Object.entries(query)) {
    if (Object.hasOwn(FIELDS, name)) {
      if (value.trim()) terms.push([name as Field, value]);
    } else if (!OTHERS.includes(name)) {
      // Ignored, it would give every entry where some were asked for.
      throw bad(
        `There is no filter "${name}". There are ${Object.keys(FIELDS).join(", ")}, from and to.`,
      );
    }
  }
  const [from, to] = [readTime("from", query.from?.trim()), readTime("to", query.to?.trim())];
  if (from! >= to!) throw bad('"From" must be earlier than "Before".');
  const calls = RESULTS.find((result) => result === query.result);
  if (query.result && !calls) throw bad(`"result" is one of ${RESULTS.join(", ")}.`);
  return { terms, tenantId, from, to, calls };
}

function readTime(name: string, text: string | undefined): number | undefined {
  if (!text) return undefined;
  const time = parseTime(text);
  if (Number.isNaN(time)) throw bad(`"${name}" must be a time such as 2027-01-31T09:30.`);
  return time;
}

/** Reads a whole number from a URL. */
export function parseCount(name: string, text: string | undefined): number | undefined {
  if (text && !/^\d{1,15}$/.test(text)) throw bad(`"${name}" must be a whole number.`);
  return text ? Number(text) : undefined;
}

function bad(message: string): HTTPException {
  return new HTTPException(400, { message });
}

/** Whether an entry passes. `from` is inclusive, and `to` is not. */
export function matches({ terms, tenantId, from, to }: Filter, meta: Meta): boolean {
  if (tenantId !== undefined && tenantId !== ownerOf(meta)) return false;
  const time = Date.parse(meta.ts ?? "");
  if ((from !== undefined && !(time >= from)) || (to !== undefined && !(time < to))) return false;
  return terms.every(([field, wanted]) =>
    FIELDS[field](meta).some((value) =>
      value !== undefined && normalize(value) === normalize(wanted)
    )
  );
}
