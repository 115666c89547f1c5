import * as v from "valibot";
import { GovernanceConfigError } from "../../errors.ts";
import type { TrustedContext } from "../../identity/context.ts";
import { currentTurn } from "../../identity/identity.ts";
import { SharedBudgets } from "../../limits/shared_budgets.ts";
import { onReload, reloadCount } from "../../runtime/dev_server.ts";
import * as is from "../../values/options.ts";
import type { CallRequest, CallResult, Pending } from "../call.ts";
import type { Calls } from "../calls.ts";
import type { Services } from "../services.ts";
import { createManifest, type Manifest } from "./manifest.ts";
import { type Definition, Registry } from "./registry.ts";
import type { Rules } from "./rules.ts";
import type { StandardSchema } from "./schema.ts";
import { compileTool, GATES, type Tool, type ToolSettings } from "./tool.ts";

const SPEC = is.fields({
  ...GATES,
  toModelOutput: is.callback,
  egressControlled: is.flag,
  unsafeAllowUnauthorized: is.flag,
  timeoutMs: is.positive,
  durable: is.flag,
  harness: is.flag,
  annotations: is.fields({
    title: is.string,
    readOnlyHint: is.flag,
    destructiveHint: is.flag,
    idempotentHint: is.flag,
    openWorldHint: is.flag,
  }),
}, {
  name: is.when<string>(
    'up to 512 characters, without the prefix "damper.", which is Damper\'s own',
    (name) => v.is(is.id, name) && !/^damper\./.test(name),
  ),
  description: is.text,
  parameters: is.when<StandardSchema>(
    "a Standard Schema, such as v.object({})",
    (schema) => typeof schema?.["~standard"]?.validate === "function",
  ),
  execute: is.callback,
});

/** What an integration supplies for a call: everything except the tool and its handler. */
export type HostRequest =
  & Omit<CallRequest, "tool" | "execute" | "principal">
  & Partial<Pick<CallRequest, "principal">>;

/** A governed tool, before it is wrapped for a framework. */
export interface DefinedTool extends Definition {
  /** Set by `gov.withContext`. */
  context?: TrustedContext;
  /**
   * Runs a call for a framework that enforces the tool's timeout. The caller defaults to that of
   * the current turn.
   */
  invoke(request: HostRequest): Promise<CallResult>;
  /** Opens an approval request if the call needs one. It never runs the handler. */
  prompt(request: HostRequest): Promise<Pending | undefined>;
}

/** An app may compute its rules for each request, so only the latest sets are kept. */
const MAX_RULE_SETS = 100;

const SILENT = Object.freeze({ info() {}, warn() {}, error() {} });
/** Outside a turn there is nowhere to store a step's result, so the step just runs. */
const STEP = Object.freeze({ do: async (_: string, work: () => unknown) => await work() });

/** A governor's tools. */
export class Tools {
  readonly registry: Registry = new Registry();
  /** The sets of rules by id, least recently used first. */
  readonly #rules = new Map<string, Rules>();
  readonly #budgets = new SharedBudgets();
  readonly #byHandle = new WeakMap<object, DefinedTool>();
  readonly #services: Services;
  readonly #calls: Calls;

  constructor(services: Services, calls: Calls) {
    this.#services = services;
    this.#calls = calls;
  }

  /**
   * Defines a tool from a spec, or from an existing tool of this governor. `context` fixes who
   * calls the tool, and `shape` builds the object that users hold.
   */
  define<T extends { run: object }>(
    source: object,
    context: TrustedContext | undefined,
    shape: (defined: DefinedTool) => T,
  ): T {
    const { identity, containment } = this.#services;
    const known = this.#byHandle.get((source as T)?.run);
    const tool = known?.tool ?? compile(source, this.#services);
    for (const rules of this.#rules.values()) rules.refuseOverlap(tool.name);
    const facilities = { log: SILENT, ...tool.durable && { step: STEP } };
    const complete = (request: HostRequest): CallRequest => (
      { tool, facilities, ...request, principal: request.principal ?? identity.inTurn(context) }
    );
    const noteAsker = <T extends CallResult | undefined>(result: Promise<T>): Promise<T> => {
      if (tool.approval || containment) {
        result.then((end) => end?.status === "pending" && this.registry.asked(end.ref, defined));
      }
      return result;
    };
    const defined: DefinedTool = {
      tool,
      context,
      owner: { context: context ?? identity.surrounding(), conversation: currentTurn.getStore() },
      invoke: (request) => noteAsker(this.#calls.run(complete(request))),
      prompt: (request) =>
        noteAsker(
          this.#calls.prompt(
            complete({ ...request, signal: withTimeout(request.signal, tool.timeoutMs) }),
          ),
        ),
      run: (request) =>
        defined.invoke({ ...request, signal: withTimeout(request.signal, tool.timeoutMs) }),
    };
    const handle = shape(defined);
    this.#byHandle.set(handle.run, defined);
    if (!known) {
      const isTopLevel = onReload(`tool ${tool.name}`, () => this.registry.retire(defined));
      if (!isTopLevel) defined.reloads = reloadCount();
      this.#budgets.add(`Tool "${tool.name}"`, tool.limits);
      this.registry.add(defined);
    }
    return handle;
  }

  /** Registers a set of rules, replacing any earlier set with the same `id`. */
  useRules(rules: Rules, id: string = ""): void {
    for (const name of this.registry.latest.keys()) rules.refuseOverlap(name);
    for (const [pattern, rule] of rules.all) {
      if (rule !== "deny") this.#budgets.add(`Rule "${pattern}"`, rule.limits);
    }
    this.#rules.delete(id);
    this.#rules.set(id, rules);
    if (this.#rules.size > MAX_RULE_SETS) {
      this.#rules.delete([...this.#rules.keys()].find(Boolean)!);
    }
  }

  /** The policy of all that is defined so far. */
  manifest(): Manifest {
    const tools = [...this.registry.latest.values()].map(({ tool }) => tool);
    const ruleSets = [...this.#rules.keys()].sort().map((id) => this.#rules.get(id)!);
    return createManifest(tools, ruleSets, this.#services.containment);
  }

  /**
   * Finds a tool's definition, for a call outside Flue. It throws if the tool needs Flue's harness.
   */
  find(handle: { run: object }): DefinedTool {
    const defined = this.#byHandle.get(handle?.run);
    if (!defined) {
      throw new GovernanceConfigError(
        "Expected a tool that was made by this governor's gov.tool().",
      );
    }
    const { name, harness } = defined.tool;
    if (harness) {
      throw new GovernanceConfigError(`"${name}" needs a harness, so only an agent can call it.`);
    }
    return defined;
  }
}

function compile(source: object, settings: ToolSettings): Tool {
  const what = `Tool ${JSON.stringify((source as Tool)?.name) ?? "spec"}`;
  const spec = is.parseOptions(what, SPEC, source as Tool);
  return compileTool(what, { ...spec, needsTurn: spec.durable || spec.harness }, settings);
}

function withTimeout(
  signal: AbortSignal | undefined,
  ms: number | undefined,
): AbortSignal | undefined {
  return ms ? AbortSignal.any([AbortSignal.timeout(ms), ...signal ? [signal] : []]) : signal;
}
