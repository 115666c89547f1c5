import type { ToolInputSchema } from "@flue/runtime/tool";
import * as v from "valibot";
import type { StandardSchema } from "../policy/schema.ts";

const OBJECT_TYPES = ["object", "strict_object", "loose_object", "object_with_rest"];

interface WithJsonSchema {
  jsonSchema?: { input(options: { target: string }): Record<string, unknown> };
}

/**
 * The schema that Flue is given, which must be a synchronous Valibot object. For any other, Flue
 * gets one that describes the same shape and lets the input through, and the pipeline parses it.
 */
export function inputSchemaOf(
  schema: StandardSchema,
): { input: ToolInputSchema; isParsed: boolean } {
  const { type, async } = schema as { type?: string; async?: boolean };
  if (schema["~standard"].vendor === "valibot" && OBJECT_TYPES.includes(type!)) {
    const input = async ? { ...schema, async: false, "~run": v.unknown()["~run"] } : schema;
    return { input: input as ToolInputSchema, isParsed: !async };
  }
  // Flue's converter copies metadata into the JSON Schema that the model sees.
  return { input: v.pipe(v.looseObject({}), v.metadata(shapeOf(schema))), isParsed: false };
}

function shapeOf(schema: StandardSchema): Record<string, unknown> {
  try {
    const { jsonSchema } = schema["~standard"] as WithJsonSchema;
    return { ...jsonSchema?.input({ target: "draft-07" }) };
  } catch {
    // Some types have no JSON Schema. They are still validated.
    return {};
  }
}
