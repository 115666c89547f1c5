import type { FlueInstrumentation } from "@flue/runtime";
import { answerModel, outputText } from "../../core/answer.ts";
import type { Core } from "../../core/core.ts";
import { inventedName } from "../../core/hosted.ts";
import type { Rules } from "../../core/tools/rules.ts";
import type { Tool } from "../../core/tools/tool.ts";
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
 * Flue's own tools for ending a structured answer and reading the application's skills. They can
 * reach nothing else, and Flue lets no other tool have these names.
 */
const HARMLESS = ["finish", "give_up", "activate_skill", "read_skill_resource"];

/**
 * Tells Damper which conversation each call belongs to, and applies `rules` to the tools that
 * `gov.tool` did not define.
 */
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

  /**
   * After a hot reload, the old instrumentation enforces its rules until the new one is installed.
   */
  const isRetired = (): boolean => self.isStale() && shared.installed.at(-1) !== self;

  /**
   * Whether only another governor knows this conversation. In doubt, this governor handles the
   * turn.
   */
  async function isOtherGovernorsTurn(): Promise<boolean> {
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
    // The handler did not run: the call needs approval, or was replayed. Answer in the form that
    // Flue uses for a tool's result.
    const { output, terminate } = answer;
    const content = [{ type: "text", text: outputText(output) }];
    return { content, details: { output }, ...terminate && { terminate } } as T;
  }

  async function record({ call, isKnownTool }: Rejection): Promise<void> {
    const isShared = shared.definers.values()
      .some((other) => other !== tools.registry && other.defines(call.name));
    if (isShared && !tools.registry.defines(call.name)) return;
    if (await isOtherGovernorsTurn()) return;
    // The policy is needed only for its redactor.
    const policy = tools.registry.latest.get(call.name)?.tool ?? rules.for(call.name);
    const name = isKnownTool ? call.name : inventedName(call.name);
    const tool: Tool = { ...policy === "deny" ? {} : policy, name, isInvented: !isKnownTool };
    // Two governors have a tool of this name. It is unknown whose redactor applies, so mask
    // everything.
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
        // Like any other refusal, a rejection is recorded before the model is told of it.
        await recording.get(ctx.conversationId);
        return await next();
      }
      const { toolCallId, toolName } = operation;
      const tracked = tracker.take(ctx.conversationId, toolCallId, toolName, GOVERNED);
      if (tracked.isGoverned || await isOtherGovernorsTurn()) return await next();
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

/** Takes the output that the model will see out of Flue's result envelope. */
function unwrapOutput(result: unknown): unknown {
  if (!isRecord(result) || !Array.isArray(result.content)) return result;
  if (isRecord(result.details) && "output" in result.details) return result.details.output;
  return result.content.map((part) => part.type === "text" ? part.text : `[${part.type}]`).join(
    "\n",
  );
}
