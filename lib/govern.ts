import { setTimeout } from "node:timers";
import { createApprovals } from "./approvals/approvals.ts";
import { onSettled } from "./approvals/settlement.ts";
import { driverOf } from "./audit/log.ts";
import { unwrap } from "./core/answer.ts";
import type { CallRequest } from "./core/call.ts";
import { Calls } from "./core/calls.ts";
import { attachCore, type Core } from "./core/core.ts";
import { startMaintenance } from "./core/maintenance.ts";
import { createRunner } from "./core/runner.ts";
import { TABLES } from "./core/tables.ts";
import { publishTools } from "./core/tools/published.ts";
import { RULE_OPTIONS, Rules } from "./core/tools/rules.ts";
import type { GovernedTool } from "./core/tools/spec.ts";
import { type DefinedTool, Tools } from "./core/tools/tools.ts";
import { GovernanceConfigError } from "./errors.ts";
import type { BoundToolkit, CallOptions, Governor, Toolkit } from "./governor.ts";
import { createClaims } from "./idempotency/claims.ts";
import {
  checkConversation,
  freezeContext,
  ownerOf,
  type TrustedContext,
} from "./identity/context.ts";
import { createInstrumentation } from "./integrations/flue/instrumentation.ts";
import { mayBeInUnseenTurn, shared } from "./integrations/flue/process_state.ts";
import { toFlueTool } from "./integrations/flue/tool.ts";
import { moveSwitch } from "./limits/move_switch.ts";
import { createServices, type GovernOptions } from "./options.ts";
import { scheduleCheckpoints } from "./proof/schedule.ts";
import { erase } from "./retention/erase.ts";
import { prune } from "./retention/prune.ts";
import { hideFile, onReload } from "./runtime/dev_server.ts";
import { requireSupportedNode } from "./runtime/environment.ts";
import { deadline, printFailure } from "./runtime/time.ts";
import * as is from "./values/options.ts";

const CALL_FIELDS = { signal: is.object, conversation: is.object };
const CALL_OPTIONS = is.fields(CALL_FIELDS);
const CHECK_OPTIONS = is.fields({ ...CALL_FIELDS, explain: is.flag });
/** After a hot reload, Flue gives the turns that run the old code 30 seconds to finish. */
const RELOAD_GRACE_MS = 60_000;

/**
 * Creates a governor, which checks and records tool calls. The database is opened on first use.
 *
 * @throws {GovernanceConfigError} If an option is unknown or wrong.
 * @example
 * ```ts
 * import { assertEquals, assertRejects } from "@std/assert";
 * import * as v from "valibot";
 * import { govern, ScopeViolationError } from "@damper/damper";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const lookup = gov.tool({
 *   name: "lookup_order",
 *   description: "Look up an order.",
 *   parameters: v.object({ id: v.string() }),
 *   scope: (a) => `order:${a.id}`,
 *   execute: (a) => ({ id: a.id, status: "shipped" }),
 * });
 *
 * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme", scopes: ["order:o-1"] };
 * await gov.run(context, async () => {
 *   assertEquals((await gov.call(lookup, { id: "o-1" })).status, "shipped");
 *   await assertRejects(() => gov.call(lookup, { id: "o-2" }), ScopeViolationError);
 * });
 * assertEquals(await gov.audit.verify(), { valid: true });
 * ```
 */
export function govern(options: GovernOptions = {}): Governor {
  requireSupportedNode();
  /** The tenants' chains that have grown since the last round of checkpoints. */
  const written = new Set<string>();
  const services = createServices(options, options.checkpoints && ((chain) => written.add(chain)));
  const { chains, chains: { home: ledger }, identity, containment, approval: { requests, role } } =
    services;
  const { deadlineMs } = ledger.database.connection;
  // Maintenance starts with the first call, so a process that only reads the log writes nothing.
  let stopMaintenance: (() => Promise<void>) | undefined;
  const calls = new Calls(services, () => {
    stopMaintenance ??= startMaintenance(requests, () => publishTools(ledger, tools));
  });
  const tools: Tools = new Tools(services, calls);
  const core: Core = { ...services, calls, tools, isReplaced: () => isReplaced };
  const watchers = new Set<() => Promise<void>>();
  const stopCheckpoints = options.checkpoints && scheduleCheckpoints({
    home: ledger.log,
    named: (name) => chains.named(name).log,
    due() {
      const names = [...stopMaintenance ? [ledger.chain] : [], ...written];
      written.clear();
      return names;
    },
    deadlineMs,
  }, options.checkpoints);
  let isReplaced = false;
  let closing: Promise<void> | undefined;

  /** Finds the tool of a `gov.call` or a `gov.check`, and works out who is calling it. */
  function toDirectCall(
    handle: { run: object },
    input: unknown,
    { signal, conversation }: CallOptions,
    context: TrustedContext | undefined,
  ): [DefinedTool, Pick<CallRequest, "principal" | "input" | "signal">] {
    const defined = tools.find(handle);
    const fixed = defined.context ?? context;
    const caller = fixed ? identity.inTurn(fixed) : identity.current(mayBeInUnseenTurn);
    const principal = conversation
      ? identity.within(caller, checkConversation(conversation))
      : caller;
    return [defined, { principal, input, signal }];
  }

  const toolkit = (context?: TrustedContext): Toolkit => ({
    tool: (spec: object) => tools.define(spec, context, toFlueTool) as GovernedTool<never, never>,
    async call(handle, input, options) {
      const given = options ? is.parseOptions("gov.call", CALL_OPTIONS, options) : {};
      const [defined, request] = toDirectCall(handle, input, given, context);
      return unwrap(await defined.run(request)) as never;
    },
    async check(handle, input, options) {
      const given = options ? is.parseOptions("gov.check", CHECK_OPTIONS, options) : {};
      const [{ tool }, request] = toDirectCall(handle, input, given, context);
      return await calls.check({ tool, ...request }, given.explain);
    },
  });

  function withContext(given: TrustedContext): BoundToolkit {
    const context = freezeContext(given);
    return {
      ...toolkit(context),
      use: (tool) => tools.define(tool, context, toFlueTool) as typeof tool,
    };
  }

  /**
   * Hands over to the governor that a hot reload has created. Turns that are already running keep
   * using this governor.
   */
  function retire(): void {
    isReplaced = true;
    stopWatching();
    setTimeout(() => governor.close().catch(printFailure("closing")), RELOAD_GRACE_MS).unref();
  }

  function stopWatching(): Promise<unknown> {
    shared.definers.delete(tools.registry);
    return Promise.all([...watchers].map((stop) => stop()));
  }

  async function close(): Promise<void> {
    const drained = Promise.all([calls.close(), stopMaintenance?.()]);
    calls.tracer?.stop();
    // Wait longer than a gate's deadline, so that a call with a stuck gate can record its refusal.
    await Promise.all([stopWatching(), deadline(drained, 1.25 * deadlineMs).catch(() => {})]);
    await stopCheckpoints?.();
    // If the application passed in the log, the application closes it.
    const ownLog = ledger.log === options.audit ? undefined : ledger.log;
    await ownLog?.close();
    await ledger.database.close();
    // Close the log again, to wait for the listeners of the last entries.
    await ownLog?.close();
  }

  const governor: Governor = {
    ...toolkit(),
    run: (context, work) => identity.runAs(freezeContext(context), work),
    withContext,
    bind: async (conversation, context) =>
      await identity.requireBindings().bind(
        checkConversation(conversation),
        freezeContext(context),
      ),
    unbind: async (conversation) =>
      await identity.requireBindings().unbind(checkConversation(conversation)),
    async vouch(conversation, text) {
      checkConversation(conversation);
      if (typeof text !== "string") {
        throw new GovernanceConfigError("gov.vouch takes a conversation and a text.");
      }
      if (!containment) return;
      const context = identity.surrounding() ?? await identity.lookUp(conversation);
      await containment.conversations.vouch(conversation, context && ownerOf(context), {
        texts: [text],
      });
    },
    instrumentation(options = {}) {
      const rules = new Rules(
        is.parseOptions("instrumentation", is.fields(RULE_OPTIONS), options),
        services,
      );
      tools.useRules(rules);
      return createInstrumentation(core, rules);
    },
    manifest: () => tools.manifest(),
    disable: (selector, act) => moveSwitch(chains, "disable", selector, act),
    enable: (selector, act) => moveSwitch(chains, "enable", selector, act),
    disabled: (filter) => services.switches.list(filter),
    onEntry(listener) {
      const stop = driverOf(ledger.log).listeners.add(listener);
      onReload(`listener ${ledger.chain}`, stop);
      return stop;
    },
    erase: (selector, options) =>
      erase(
        {
          chains,
          tables: TABLES,
          requests,
          switches: services.switches,
          running: () => calls.underWay(),
        },
        selector,
        options,
      ),
    prune: (selector, options) => prune(chains, selector, options),
    audit: ledger.log,
    chain(name) {
      if (typeof name !== "string" || !name || !ledger.isAtomic) {
        throw new GovernanceConfigError(
          'gov.chain takes a chain name, and cannot be used with the "audit" option.',
        );
      }
      return chains.chosen(name).log;
    },
    async *chains() {
      for await (const { log } of chains.all()) yield log;
    },
    approvals: createApprovals(requests, createRunner(services, calls, tools.registry), watchers),
    claims: createClaims(chains, role, onSettled),
    close: () => closing ??= close(),
    [Symbol.asyncDispose]: () => governor.close(),
  };
  attachCore(governor, core);
  for (const place of [options.kv, options.audit]) {
    if (typeof place === "string" && /\.\w+$/.test(place)) hideFile(place);
  }
  shared.definers.add(tools.registry);
  onReload(`governor ${ledger.chain} ${options.kv}`, retire);
  return governor;
}
