// Valibot schemas for options. Each message finishes the sentence "… must be".
import * as v from "valibot";
import { GovernanceConfigError } from "../errors.ts";
import { isRecord } from "./json.ts";

/** A Valibot schema for one option. */
export type Schema<T = unknown> = v.GenericSchema<unknown, T>;

/** A schema that passes a value on as it is, if `test` holds. */
export function when<T>(expected: string, test: (value: T) => boolean): Schema<T> {
  return v.custom<T>(test as (value: unknown) => boolean, expected) as Schema<T>;
}

const isText = (value: unknown): boolean => typeof value === "string" && /\S/.test(value);

export const anything: Schema = v.unknown();
export const flag: Schema<boolean> = v.boolean("true or false") as Schema<boolean>;
export const string: Schema<string> = v.string("a string") as Schema<string>;
export const callback: Schema = v.function("a function");
export const object: Schema = when("an object", isRecord);
export const text: Schema<string> = when<string>("a non-empty string", isText);
export const texts: Schema = when<unknown[]>(
  "a list of non-empty strings",
  (list) => Array.isArray(list) && list.findIndex((item) => !isText(item)) < 0,
);
export const id: Schema<string> = when(
  "a non-empty string of up to 512 characters",
  (value) => isText(value) && value.length <= 512,
);
export const positive: Schema<number> = when(
  "a number above 0",
  (n) => Number.isFinite(n) && n > 0,
);
export const amount: Schema<number> = when(
  "a number, 0 or above",
  (n) => Number.isFinite(n) && n >= 0,
);

/** A `tenantId` that is present but undefined must not widen a view to every tenant. */
export const tenantFilter: Schema = when(
  "a tenant's id, and never undefined. For all tenants, leave it out",
  (value) => v.is(id, value),
);

/** An object that has these methods. */
export function withMethods(...names: string[]): Schema {
  return when<Record<string, unknown>>(
    `an object with the function ${names.join(" and ")}`,
    (value) => names.every((name) => typeof value?.[name] === "function"),
  );
}

/** One of several schemas. */
export function either(...choices: Schema[]): Schema {
  return v.union(choices, ({ issues }) => issues!.map(({ message }) => message).join(" or "));
}

/** An object with only these properties. Inherited values are read too, so that no gate is lost. */
export function fields(
  optional: Record<string, Schema>,
  required: Record<string, Schema> = {},
): Schema {
  const entries = { ...required };
  for (const [key, schema] of Object.entries(optional)) {
    entries[key] = schema === tenantFilter ? v.exactOptional(schema) : v.optional(schema);
  }
  const message = ({ expected, path }: v.StrictObjectIssue): string =>
    expected === "never"
      ? `left out: it is an unknown key. The keys are ${Object.keys(entries).join(", ")}`
      : path
      ? "given"
      : "an object";
  return v.pipe(object, v.strictObject(entries, message) as Schema);
}

/** Validates `options` and returns a copy. An error starts with `what`, and names the property. */
export function parseOptions<T>(what: string, schema: Schema, options: T): T {
  const { issues, output } = v.safeParse(schema, options, ABORT_EARLY);
  if (!issues) return output as T;
  const keys = issues[0].path?.map(({ key }) => key).filter((key) => typeof key === "string") ?? [];
  const key = keys.pop();
  const place = [what, ...keys].join(", ") + (key === undefined ? "" : `: "${key}"`);
  throw new GovernanceConfigError(`${place} must be ${issues[0].message}.`);
}

const ABORT_EARLY = { abortEarly: true };
