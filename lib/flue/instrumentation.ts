import type { FlueInstrumentation } from "@flue/runtime";
import type { CallRequest } from "../calls/call.ts";
import type { Core } from "../calls/core.ts";
import { refusals } from "../calls/refusals.ts";
import { isGovernanceDenial } from "../errors.ts";
import { printFailure } from "../kv/time.ts";
import type { Conversation } from "../policy/context.ts";
import type { Tool } from "../policy/tool.ts";
import { logText } from "../redaction/log_view.ts";
import { defaultRedactor } from "../redaction/redactors.ts";
import { clip, isRecord } from "../values/json.ts";
import { answerModel } from "./answer.ts";
import type { Rules } from "./rules.ts";
import { type Rejection, type Sighting, Sightings } from "./sightings.ts";
import type { Tools } from "./tools.ts";

/** Tells Damper whose turn each call is in, and governs the tools that the app did not define. */
export function createInstrumentation(core: Core, tools: Tools, rules: Rules): FlueInstrumentation {
  const sightings = new Sightings();
  /** The rejections that are being recorded, by conversation. */
  const recording = new Map<string | undefined, Promise<unknown>>();

  /** Replaces whatever async context Flue has carried over from another user's dispatch. */
  function enter<T>(conversation: Conversation | undefined, work: () => T): T {
    return tools.turn.run(conversation, () => core.identity.run(tools.principal(), work));
  }

  async function govern<T>(name: string, { args }: Sighting, next: () => Promise<T>): Promise<T> {
    const policy = rules.for(name);
    let ran: { result: T } | undefined;
    const answer = await answerModel(core.run({
      tool: policy === "deny" ? { name } : policy,
      principal: tools.principal(),
      input: args,
      refusal: policy === "deny"
        ? { gate: "rules", error: refusals.role("No rule allows this tool.") }
        : args === undefined
        ? {
          gate: "validate",
          error: refusals.invalidArguments(
            "they cannot be matched to this call; give each call its own id",
          ),
        }
        : undefined,
      execute: async () => outputOf((ran = { result: await next() }).result),
    }));
    if (ran) return ran.result;
    // The call waits for approval. This is the form that Flue gives a tool's own answer.
    const content = [{ type: "text", text: JSON.stringify(answer.output) }];
    return { content, details: { output: answer.output }, terminate: true } as T;
  }

  async function record({ call, isKnownTool }: Rejection): Promise<void> {
    // Only for its redactor.
    const policy = tools.registry.latest.get(call.name)?.tool ?? rules.for(call.name);
    // The name of a tool that does not exist is the model's own text.
    const name = isKnownTool ? call.name : clip(logText(call.name, defaultRedactor), 100);
    const tool: Tool = { ...policy === "deny" ? {} : policy, name };
    const refusal: CallRequest["refusal"] = isKnownTool
      ? { gate: "validate", error: refusals.invalidArguments("Flue rejected them") }
      : { gate: "rules", error: refusals.role("There is no such tool.") };
    await core.run({
      tool,
      principal: tools.principal(),
      input: call.arguments,
      refusal,
      execute() {},
    })
      .catch((error) =>
        isGovernanceDenial(error) || printFailure("recording a rejected call")(error)
      );
  }

  return {
    observe(event) {
      const rejections = sightings.observe(event);
      if (!rejections.length) return;
      const { conversationId } = event;
      const done = enter(conversationOf(event), () => Promise.all(rejections.map(record)));
      recording.set(conversationId, done.finally(() => recording.delete(conversationId)));
    },
    async interceptor(operation, ctx, next) {
      if (operation.type === "agent") {
        // Flue 2.1 names the agent for a submission, but not for the operations inside it.
        const outer = tools.turn.getStore();
        const isInner = !ctx.agentName && outer?.id === ctx.instanceId;
        return await enter(isInner ? outer : conversationOf(ctx), next);
      }
      if (operation.type !== "tool") {
        // The model hears of a rejection only once it is on the record, as of any other refusal.
        await recording.get(ctx.conversationId);
        return await next();
      }
      const { toolCallId, toolName } = operation;
      const sighting = sightings.take(ctx.conversationId, toolCallId, toolName, tools.mark);
      return await (sighting.isGoverned ? next() : govern(toolName, sighting, next));
    },
    async dispose() {
      await Promise.all(recording.values());
    },
  };
}

function conversationOf(
  { agentName, instanceId }: { agentName?: string; instanceId?: string },
): Conversation | undefined {
  return agentName && instanceId ? { agent: agentName, id: instanceId } : undefined;
}

/** What the model is given of a tool's answer, out of the envelope that Flue puts it in. */
function outputOf(result: unknown): unknown {
  if (!isRecord(result) || !Array.isArray(result.content)) return result;
  if (isRecord(result.details) && "output" in result.details) return result.details.output;
  return result.content.map((part) => part.type === "text" ? part.text : `[${part.type}]`).join(
    "\n",
  );
}
