import type { FlueInstrumentation } from "@flue/runtime";
import { answerModel, outputText } from "../../core/answer.ts";
import type { Core } from "../../core/core.ts";
import { inventedName } from "../../core/hosted.ts";
import type { Rules } from "../../core/rules.ts";
import type { Tool } from "../../core/tool.ts";
import { isGovernanceDenial } from "../../errors.ts";
import type { Conversation } from "../../identity/context.ts";
import { currentTurn } from "../../identity/identity.ts";
import { PLACEHOLDER } from "../../redaction/detector.ts";
import { refusals, refuse } from "../../refusals.ts";
import { onReload } from "../../runtime/dev_server.ts";
import { printFailure } from "../../runtime/time.ts";
import { isRecord } from "../../values/json.ts";
import { CallTracker, type Rejection, type TrackedCall } from "./call_tracker.ts";
import { Inputs } from "./inputs.ts";
import { GOVERNED, type Installed, shared } from "./process_state.ts";

/**
 * How Flue ends a structured answer, and reads the application's own skills. They reach nothing
 * else, and Flue lets no other tool have these names.
 */
const HARMLESS = ["finish", "give_up", "activate_skill", "read_skill_resource"];

/** Tells Damper whose turn each call is in, and governs the tools that the app did not define. */
export function createInstrumentation(core: Core, rules: Rules): FlueInstrumentation {
  const { tools } = core;
  const tracker = new CallTracker();
  const inputs = core.containment && new Inputs(core, core.containment);
  /** The rejections that are being recorded, by conversation. */
  const recording = new Map<string | undefined, Promise<unknown>>();

  let isStale = false;
  onReload("instrumentation", () => isStale = true);
  const self: Installed = {
    isStale: () => isStale || core.isReplaced(),
    knows: (conversation) => core.identity.lookUp(conversation).then(Boolean),
  };
  shared.installed.push(self);

  /** One that a reload has replaced keeps its rules in force until its successor is there. */
  const isRetired = (): boolean => self.isStale() && shared.installed.at(-1) !== self;

  /** Whether this turn is another governor's, and not this one's too. In doubt, it is this one's. */
  async function isAnothersTurn(): Promise<boolean> {
    const others = shared.installed.filter((other) => other !== self && !other.isStale());
    const conversation = currentTurn.getStore();
    if (!others.length || await self.knows(conversation).catch(() => true)) return false;
    const answers = others.map((other) => other.knows(conversation).catch(() => false));
    return (await Promise.all(answers)).includes(true);
  }

  /** Replaces whatever async context Flue has carried over from another user's dispatch. */
  function enter<T>(conversation: Conversation | undefined, work: () => T): T {
    return currentTurn.run(conversation, () => core.identity.run(core.identity.inTurn(), work));
  }

  async function govern<T>(
    name: string,
    { args }: TrackedCall,
    next: () => Promise<T>,
  ): Promise<T> {
    const policy = rules.for(
      name,
      HARMLESS.includes(name) ? "harmless" : name === "task" ? "subagent" : undefined,
    );
    let ran: { result: T } | undefined;
    const answer = answerModel(
      await core.calls.run({
        tool: policy === "deny" ? { name } : policy,
        principal: core.identity.inTurn(),
        input: args,
        refusal: policy === "deny"
          ? refuse("rules", refusals.role("No rule allows this tool."))
          : args === undefined
          ? refuse(
            "validate",
            refusals.invalidArguments(
              "they cannot be matched to this call; give each call its own id",
            ),
          )
          : undefined,
        execute: async () => unwrapOutput((ran = { result: await next() }).result),
      }),
    );
    if (ran) return ran.result;
    // The call waits, or is replayed. This is the form that Flue gives a tool's own answer.
    const { output, terminate } = answer;
    const content = [{ type: "text", text: outputText(output) }];
    return { content, details: { output }, ...terminate && { terminate } } as T;
  }

  async function record({ call, isKnownTool }: Rejection): Promise<void> {
    const isShared = shared.definers.values()
      .some((other) => other !== tools.registry && other.defines(call.name));
    if (isShared && !tools.registry.defines(call.name)) return;
    if (await isAnothersTurn()) return;
    // Only for its redactor.
    const policy = tools.registry.latest.get(call.name)?.tool ?? rules.for(call.name);
    const name = isKnownTool ? call.name : inventedName(call.name);
    const tool: Tool = { ...policy === "deny" ? {} : policy, name, isInvented: !isKnownTool };
    // Two governors have a tool by this name, and either one's redactor may be the one that counts.
    if (isShared) tool.redact = () => PLACEHOLDER;
    const refusal = isKnownTool
      ? refuse("validate", refusals.invalidArguments("Flue rejected them"))
      : refuse("rules", refusals.role("There is no such tool."));
    const principal = core.identity.inTurn();
    const result = await core.calls.run({
      tool,
      principal,
      input: call.arguments,
      refusal,
    });
    if (result.status === "refused" && !isGovernanceDenial(result.error)) {
      printFailure("recording a rejected call")(result.error);
    }
  }

  return {
    observe(event) {
      if (isRetired()) return;
      inputs?.observe(event, toConversation(event));
      const rejections = tracker.observe(event);
      if (!rejections.length) return;
      const { conversationId } = event;
      const done = enter(toConversation(event), () => Promise.all(rejections.map(record)));
      recording.set(conversationId, done.finally(() => recording.delete(conversationId)));
    },
    async interceptor(operation, ctx, next) {
      if (isRetired()) return await next();
      if (operation.type === "agent") {
        // Flue 2.1 names the agent for a submission, but not for the operations inside it.
        const outer = currentTurn.getStore();
        const isInner = !ctx.agentName && outer?.id === ctx.instanceId;
        return await enter(isInner ? outer : toConversation(ctx), next);
      }
      if (inputs && operation.type !== "coordinator") await inputs.stored(currentTurn.getStore());
      if (operation.type !== "tool") {
        // The model hears of a rejection only once it is on the record, as of any other refusal.
        await recording.get(ctx.conversationId);
        return await next();
      }
      const { toolCallId, toolName } = operation;
      const tracked = tracker.take(ctx.conversationId, toolCallId, toolName, GOVERNED);
      if (tracked.isGoverned || await isAnothersTurn()) return await next();
      return await govern(toolName, tracked, next);
    },
    async dispose() {
      shared.installed = shared.installed.filter((other) => other !== self);
      await Promise.all(recording.values());
    },
  };
}

function toConversation(
  { agentName, instanceId }: { agentName?: string; instanceId?: string },
): Conversation | undefined {
  return agentName && instanceId ? { agent: agentName, id: instanceId } : undefined;
}

/** What the model is given of a tool's answer, out of the envelope that Flue puts it in. */
function unwrapOutput(result: unknown): unknown {
  if (!isRecord(result) || !Array.isArray(result.content)) return result;
  if (isRecord(result.details) && "output" in result.details) return result.details.output;
  return result.content.map((part) => part.type === "text" ? part.text : `[${part.type}]`).join(
    "\n",
  );
}
