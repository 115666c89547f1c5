import { GovernanceConfigError } from "../../errors.ts";
import { errorMessage } from "../../values/thrown.ts";

/** The part of [Standard Schema](https://standardschema.dev) that Damper uses. */
export interface StandardSchema<Input = unknown, Output = unknown> {
  /** The standard's one property. */
  readonly "~standard": {
    readonly version: 1;
    readonly vendor: string;
    readonly validate: (value: unknown) => Validation<Output> | Promise<Validation<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output };
  };
}

/** The result of validating a value with a Standard Schema. */
export type Validation<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: readonly Issue[] };

/** One way in which a value fails a schema. */
export interface Issue {
  /** A description of the problem. It may quote the value. */
  readonly message: string;
  /** The path to the invalid field. */
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
}

/** What a schema accepts. */
export type InputOf<S extends StandardSchema> = NonNullable<S["~standard"]["types"]>["input"];

/** What a schema gives: the type of a tool's arguments. */
export type ArgsOf<S extends StandardSchema> = NonNullable<S["~standard"]["types"]>["output"];

/** An issue's place, as `items.0.id`. */
export function issuePath({ path }: Issue): string {
  const keys = path?.map((part) => String(typeof part === "object" ? part.key : part));
  return keys?.join(".") || "the arguments";
}

/** What Zod's converter passes to an `override`. */
interface ZodField {
  zodSchema: { _zod: { def: { type: string; coerce?: boolean } } };
  jsonSchema: Record<string, unknown>;
}

/**
 * Without these options, one field that JSON Schema cannot describe would fail the whole
 * conversion.
 */
const ZOD_OPTIONS = {
  unrepresentable: "any",
  override({ zodSchema: { _zod: { def } }, jsonSchema }: ZodField): void {
    if (!def.coerce) return;
    if (def.type === "date") Object.assign(jsonSchema, { type: "string", format: "date-time" });
    if (def.type === "bigint") jsonSchema.type = "integer";
  },
};

/** A JSON Schema with none of these says nothing about a tool's arguments. */
const SHAPE_KEYWORDS = ["type", "properties", "anyOf", "oneOf", "allOf", "$ref"];

/**
 * Converts a schema's input to JSON Schema, with the schema's own converter.
 *
 * @throws {GovernanceConfigError} If that fails, because the model would not learn the tool's
 *   arguments.
 */
export function ownJsonSchema(
  schema: StandardSchema,
  target: string,
  what = "A tool",
): Record<string, unknown> {
  const { vendor, jsonSchema } = Object(schema["~standard"]);
  const isZod = vendor === "zod";
  let problem = isZod
    ? "zod/mini and Zod before 4.2 give no JSON Schema. Use Zod 4.2 or later, and " +
      "with zod/mini pass z.toJSONSchema(schema), which still validates"
    : `this ${vendor} schema does not implement Standard JSON Schema`;
  try {
    if (jsonSchema) {
      const described = jsonSchema.input({ target, ...isZod && { libraryOptions: ZOD_OPTIONS } });
      if (SHAPE_KEYWORDS.some((keyword) => keyword in described)) return { ...described };
      problem = "its JSON Schema is empty. Use a schema for an object";
    }
  } catch (error) {
    problem = `it cannot be converted to JSON Schema (${errorMessage(error)})`;
  }
  throw undescribable(what, problem);
}

/** The error for a schema that cannot be described to a model. */
export function undescribable(what: string, problem: string): GovernanceConfigError {
  return new GovernanceConfigError(
    `${what}: the model cannot be told the fields of "parameters", because ${problem}.`,
  );
}
