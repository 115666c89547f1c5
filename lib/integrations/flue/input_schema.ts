import type { ToolInputSchema } from "@flue/runtime/tool";
import * as v from "valibot";
import { ownJsonSchema, type StandardSchema } from "../../core/schema.ts";

const OBJECT_TYPES = ["object", "strict_object", "loose_object", "object_with_rest"];

/**
 * The schema that Flue is given, which must be a synchronous Valibot object. For any other, Flue
 * gets one that describes the same shape and lets the input through, and the pipeline parses it.
 *
 * Either way it puts the tool's name under `mark` on what it has parsed. That is how the interceptor
 * tells a governed tool from another that has its name or its schema. Were the mark ever lost, a call
 * would be governed twice, not never.
 */
export function flueInputSchema(
  schema: StandardSchema,
  mark: symbol,
  name: string,
): { input: ToolInputSchema; isParsed: boolean } {
  const { type, async } = schema as { type?: string; async?: boolean };
  const isObject = schema["~standard"].vendor === "valibot" && OBJECT_TYPES.includes(type!);
  const shape = !isObject
    // Flue's converter copies metadata into the JSON Schema that the model sees.
    ? v.pipe(v.looseObject({}), v.metadata(ownJsonSchema(schema, "draft-07")))
    : async
    ? { ...schema, async: false, "~run": v.unknown()["~run"] }
    : schema;
  const marked = v.transform((args: unknown) => {
    if (Object.isExtensible(args)) {
      Object.defineProperty(args, mark, { value: name, writable: true });
    }
    return args;
  });
  return { input: v.pipe(shape as ToolInputSchema, marked), isParsed: isObject && !async };
}
