import { toJsonSchema } from "@valibot/to-json-schema";
import { ownJsonSchema, type StandardSchema } from "../core/tools/schema.ts";

/** A Standard Schema that also gives its JSON Schema. */
interface DescribedSchema {
  "~standard": StandardSchema["~standard"] & {
    jsonSchema: Record<
      "input" | "output",
      (options: { target: string }) => Record<string, unknown>
    >;
  };
}

/**
 * Wraps a schema so that it describes a tool's input to the model, but accepts any value. Only the
 * pipeline then parses the input, so a transform runs once, and invalid arguments get an audit
 * entry.
 */
export function describeOnly(schema: StandardSchema): DescribedSchema {
  function describe({ target }: { target: string }): Record<string, unknown> {
    const { $schema: _, ...described } = schema["~standard"].vendor === "valibot"
      ? toJsonSchema(schema as never, {
        target: target as never,
        typeMode: "input",
        errorMode: "ignore",
      }) as Record<string, unknown>
      : ownJsonSchema(schema, target);
    return { type: "object", ...described };
  }
  return {
    "~standard": {
      version: 1,
      vendor: "damper",
      validate: (value) => ({ value }),
      jsonSchema: { input: describe, output: describe },
    },
  };
}
