import { answerModel } from "../../core/answer.ts";
import type { FlueCall, GovernedTool } from "../../core/tools/spec.ts";
import type { DefinedTool } from "../../core/tools/tools.ts";
import { flueInputSchema } from "./input_schema.ts";
import { GOVERNED, shared } from "./process_state.ts";

/** Converts a tool to the plain object that Flue's `useTool` takes, without importing Flue. */
export function toFlueTool({ tool, invoke }: DefinedTool): GovernedTool {
  const { name, description, timeoutMs, durable, harness, annotations } = tool;
  const { input, isParsed } = flueInputSchema(tool.parameters!, GOVERNED, name);
  return Object.freeze({
    ...{ name, description, input, timeoutMs, durable, harness, annotations },
    // Only Flue reads this field.
    get output(): undefined {
      shared.isFlueInUse = true;
      return undefined;
    },
    run: ({ data, signal, log, step, harness }: FlueCall) =>
      invoke({
        input: data,
        isParsed,
        signal,
        facilities: { log, ...step && { step }, ...harness && { harness } },
        // Flue remembers a step across a crash, so the recovered call gets the same token.
        attempt: step && (() => step.do("damper:attempt", () => crypto.randomUUID())),
      }).then(answerModel),
  }) as GovernedTool;
}
