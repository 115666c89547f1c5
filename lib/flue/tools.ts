import { AsyncLocalStorage } from "node:async_hooks";
import type { FlueLogger, ToolStep } from "@flue/runtime";
import { defineTool } from "@flue/runtime/tool";
import type { CallRequest, Principal } from "../calls/call.ts";
import type { Core } from "../calls/core.ts";
import type { Ending } from "../calls/execution.ts";
import type { Resumable } from "../calls/resume.ts";
import { GovernanceConfigError, messageOf } from "../errors.ts";
import type { Conversation, TrustedContext } from "../policy/context.ts";
import { compileTool, GATE_RULES, type Tool } from "../policy/tool.ts";
import { checkOptions } from "../values/options.ts";
import { answerModel } from "./answer.ts";
import { inputSchemaOf } from "./input_schema.ts";
import type { GovernedTool, KeyedToolSpec } from "./spec.ts";

const SPEC_RULES = {
  name: "id!",
  description: "text!",
  parameters: ["object", "function"],
  execute: "function!",
  ...GATE_RULES,
  idempotency: "object",
  toModelOutput: "function",
  egressControlled: "boolean",
  unsafeAllowUnauthorized: "boolean",
  timeoutMs: "positive",
  durable: "boolean",
  harness: "boolean",
  annotations: "object",
} as const;

/** A description that changes with every render must not grow the registry without end. */
const MAX_DESCRIPTIONS = 1000;
const SILENT: FlueLogger = Object.freeze({ info() {}, warn() {}, error() {} });
/** Outside a turn there is nothing to remember a step in, so it simply runs. */
const DIRECT = { log: SILENT };
const DIRECT_DURABLE = { log: SILENT, step: { do: async (_, work) => await work() } as ToolStep };

type AnySpec = KeyedToolSpec<never, unknown, unknown, boolean, boolean>;

/** What stands behind a governed tool. */
export interface Definition extends Resumable {
  tool: Tool;
  spec: AnySpec;
  /** Set by `gov.withContext`. */
  context?: TrustedContext;
  run(request: Omit<CallRequest, "tool" | "execute">): Promise<Ending>;
}

/** A governor's tools: how they are defined, and how Flue and direct callers reach the pipeline. */
export class Tools {
  /** The conversation whose turn this is. Only the instrumentation sets it. */
  readonly turn: AsyncLocalStorage<Conversation | undefined> = new AsyncLocalStorage();
  /** The latest definition of each name. */
  readonly byName: Map<string, Definition> = new Map();
  readonly #descriptions = new Map<string, Set<string>>();
  readonly #byRun = new WeakMap<object, Definition>();
  readonly #core: Core;

  constructor(core: Core) {
    this.#core = core;
  }

  /** Defines a tool from a spec, or anew from one of these tools. `context` fixes who calls it. */
  define(source: object, context?: TrustedContext): GovernedTool {
    const known = this.#byRun.get((source as GovernedTool)?.run);
    const spec = known?.spec ?? checkedSpec(source);
    const { name, description, timeoutMs, durable, harness, annotations } = spec;
    const needsTurn = durable || harness;
    const what = `Tool "${name}"`;
    const tool = known?.tool ??
      compileTool(what, { ...spec, needsTurn } as never, this.#core.services.sources);
    const execute = spec.execute as CallRequest["execute"];
    const facilities = durable ? DIRECT_DURABLE : DIRECT;
    const definition: Definition = {
      tool,
      spec,
      context,
      owner: known?.owner ?? { context, conversation: this.turn.getStore() },
      run: (request) => this.#core.run({ tool, execute, facilities, ...request }),
    };
    const { input, isParsed } = inputSchemaOf(tool.parameters!);
    let governed;
    try {
      governed = defineTool({
        ...{ name, description, input, timeoutMs, durable, harness, annotations },
        run: (flue) => answerModel(definition.run(this.#request(flue, isParsed, context))),
      });
    } catch (cause) {
      throw new GovernanceConfigError(`${what}: ${messageOf(cause)}`, { cause });
    }
    this.#byRun.set(governed.run, definition);
    if (!known) this.#register(definition);
    return governed as GovernedTool;
  }

  /** Calls a tool without an agent. */
  call(
    governed: GovernedTool,
    input: unknown,
    given?: AbortSignal,
    context?: TrustedContext,
  ): Promise<Ending> {
    const definition = this.#byRun.get(governed?.run);
    if (!definition) throw new GovernanceConfigError("gov.call takes a tool made by the same gov.");
    const { spec: { name, harness, timeoutMs } } = definition;
    if (harness) {
      throw new GovernanceConfigError(`"${name}" needs a harness, so only an agent can call it.`);
    }
    const { identity } = this.#core;
    const fixed = definition.context ?? context;
    const principal = fixed ? identity.of(fixed, this.turn.getStore()) : identity.current();
    const signal = timeoutMs
      ? AbortSignal.any([AbortSignal.timeout(timeoutMs), ...given ? [given] : []])
      : given;
    return definition.run({ principal, input, signal });
  }

  /** Whether the tool that a model was offered is one of these. Another agent's may share a name. */
  owns(name: string, description: string | undefined): boolean {
    return description !== undefined && !!this.#descriptions.get(name)?.has(description);
  }

  /** Who a call in the present turn is made for. */
  principal(context?: TrustedContext): Principal {
    const { identity } = this.#core;
    const conversation = this.turn.getStore();
    return context ? identity.of(context, conversation) : identity.ofConversation(conversation);
  }

  #request(
    { data, signal, log, step, harness }: FlueCall,
    isParsed: boolean,
    context: TrustedContext | undefined,
  ): Parameters<Definition["run"]>[0] {
    return {
      principal: this.principal(context),
      input: data,
      isParsed,
      signal,
      facilities: { log, ...step && { step }, ...harness && { harness } },
      // Flue remembers a step across a crash, so the recovered call gets the same token.
      attempt: step && (() => step.do("damper:attempt", () => crypto.randomUUID())),
    };
  }

  #register(definition: Definition): void {
    const { name, description } = definition.spec;
    this.byName.set(name, definition);
    const descriptions = this.#descriptions.get(name) ?? new Set();
    descriptions.delete(description);
    if (descriptions.size >= MAX_DESCRIPTIONS) {
      descriptions.delete(descriptions.values().next().value!);
    }
    this.#descriptions.set(name, descriptions.add(description));
  }
}

interface FlueCall {
  data: unknown;
  signal?: AbortSignal;
  log: FlueLogger;
  step?: ToolStep;
  harness?: object;
}

function checkedSpec(source: object): AnySpec {
  const what = `Tool ${JSON.stringify((source as AnySpec)?.name) ?? "spec"}`;
  checkOptions(what, source, SPEC_RULES);
  // By name, so that a gate which the spec inherits is not lost in the copy.
  const spec = Object.fromEntries(
    Object.keys(SPEC_RULES).map((key) => [key, Reflect.get(source, key)]),
  );
  if (typeof spec.parameters?.["~standard"]?.validate !== "function") {
    throw new GovernanceConfigError(
      `${what}: "parameters" must be a Standard Schema, such as v.object({}).`,
    );
  }
  if (spec.name.startsWith("damper.")) {
    throw new GovernanceConfigError(`${what}: names that start with "damper." are Damper's own.`);
  }
  return spec as AnySpec;
}
