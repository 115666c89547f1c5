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

/** What a Standard Schema makes of a value. */
export type Validation<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: readonly Issue[] };

/** One way in which a value fails a schema. */
export interface Issue {
  /** In words. It may quote the value. */
  readonly message: string;
  /** Where. */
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

/** The JSON Schema that a schema offers of its input, if any. Without one it still validates. */
export function ownJsonSchema(schema: StandardSchema, target: string): Record<string, unknown> {
  try {
    return { ...Object(schema["~standard"]).jsonSchema?.input({ target }) };
  } catch {
    // Some types have none.
    return {};
  }
}
