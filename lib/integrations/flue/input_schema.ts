import type { ToolInputSchema } from "@flue/runtime/tool";
import * as v from "valibot";
import { ownJsonSchema, type StandardSchema, undescribable } from "../../core/tools/schema.ts";

const OBJECT_TYPES = ["object", "strict_object", "loose_object", "object_with_rest"];

/**
 * Builds the schema for Flue, which takes only a synchronous Valibot object. For any other schema,
 * Flue gets a substitute that describes the same shape and accepts any input. The pipeline then
 * parses the input.
 *
 * The schema also stores the tool's name under `mark` on the parsed arguments. That is how the
 * interceptor tells a governed tool from another tool with the same name or schema. If the mark
 * were lost, the call would be checked twice, and never left unchecked.
 */
export function flueInputSchema(
  schema: StandardSchema,
  mark: symbol,
  name: string,
): { input: ToolInputSchema; isParsed: boolean } {
  const { type, async } = schema as { type?: string; async?: boolean };
  const isValibot = schema["~standard"].vendor === "valibot";
  const what = `Tool ${JSON.stringify(name)}`;
  // A bare `v.any()` has no fields to describe. These schemas have fields that only their code
  // knows.
  if (isValibot && (type === "custom" || (/^(?:any|unknown)$/.test(type!) && "pipe" in schema))) {
    throw undescribable(what, `v.${type}() names none. Use a schema for an object`);
  }
  const isObject = isValibot && OBJECT_TYPES.includes(type!);
  const isParsed = isObject && !async;
  // Flue's converter merges all of a pipe, metadata too, into the JSON Schema that the model sees.
  const described = isObject ? schema : v.pipe(
    v.looseObject({}),
    isValibot ? schema as never : v.metadata(ownJsonSchema(schema, "draft-07", what)),
  );
  const shape = isParsed ? schema : { ...described, async: false, "~run": v.unknown()["~run"] };
  const marked = v.transform((args: unknown) => {
    if (Object.isExtensible(args)) {
      Object.defineProperty(args, mark, { value: name, writable: true });
    }
    return args;
  });
  return { input: v.pipe(shape as ToolInputSchema, marked), isParsed };
}
