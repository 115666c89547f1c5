import { HTTPException } from "hono/http-exception";
import { parseTime } from "../../lib/values/time_text.ts";
import { type Meta, RESULTS } from "../meta.ts";
import {
  type ChoiceField,
  CHOICES,
  flagOf,
  ID_FIELDS,
  type IdField,
  IDS,
  normalize,
  termsOf,
} from "./summary.ts";

/** A filter's name. */
export type Field = IdField | ChoiceField;

const FIELDS: string[] = [...ID_FIELDS, ...Object.keys(CHOICES)];
/** The other parameters of a list's URL. The view reads `chain`. */
const OTHERS = ["chain", "from", "to", "before", "after", "limit", "format"];

/** What to find: entries that have every term, or calls in which some entry has each. */
export interface Filter {
  terms: [field: Field, value: string][];
  /** Confines it to one tenant. */
  tenantId?: string;
  /** Inclusive. */
  from?: number;
  /** Exclusive. */
  to?: number;
  /** Finds calls, each as its first entry. */
  calls?: boolean;
}

/** A filter in the form that a block compares. */
export interface Query extends Omit<Filter, "terms"> {
  /** The same for equal queries. */
  key: string;
  terms: [first: number, last: number][];
  flags: number;
}

const isId = (field: Field): field is IdField => Object.hasOwn(IDS, field);

/** `flags` are required beside those of the filter's terms. */
export function toQuery({ terms, ...rest }: Filter, flags = 0): Query {
  const ranges: Query["terms"] = [];
  for (const [field, value] of terms) {
    if (isId(field)) ranges.push(termsOf(field, value));
    else flags |= flagOf(field, value.trim());
  }
  const query = { ...rest, terms: ranges, flags };
  return { ...query, key: JSON.stringify(query) };
}

/** Whether an entry has a filter's ids, of which the index compares only hashes. */
export function hasIds({ terms }: Filter, meta: Meta): boolean {
  return terms.every(([field, wanted]) =>
    !isId(field) ||
    (field === "q" ? ID_FIELDS : [field]).flatMap((one) => IDS[one](meta))
      .some((value) => value && normalize(value) === normalize(wanted))
  );
}

/** Reads a query. `tenantId` confines it, whatever it asks for. */
export function parseFilter(query: Record<string, string>, tenantId: string | undefined): Filter {
  const terms: Filter["terms"] = [];
  for (const [name, value] of Object.entries(query)) {
    if (FIELDS.includes(name)) {
      if (value.trim() && (name !== "result" || value !== "all")) {
        terms.push([name as Field, value]);
      }
    } else if (!OTHERS.includes(name)) {
      // Ignored, it would give every entry where some were asked for.
      throw bad(
        `There is no filter "${name}". There are ${FIELDS.join(", ")}, chain, from and to.`,
      );
    }
  }
  const [from, to] = [readTime("from", query.from?.trim()), readTime("to", query.to?.trim())];
  if (from! >= to!) throw bad('"From" must be earlier than "Before".');
  if (query.result && ![...RESULTS, "all"].includes(query.result)) {
    throw bad(`"result" is one of ${RESULTS.join(", ")} and all.`);
  }
  return { terms, tenantId, from, to, calls: !!query.result };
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
