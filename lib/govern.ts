import { createApprovals } from "./calls/approvals.ts";
import { Core } from "./calls/core.ts";
import { outputOf } from "./calls/execution.ts";
import { Resumer } from "./calls/resume.ts";
import { createInstrumentation } from "./flue/instrumentation.ts";
import { Rules } from "./flue/rules.ts";
import type { GovernedTool } from "./flue/spec.ts";
import { Tools } from "./flue/tools.ts";
import type { BoundToolkit, Governor, Manifest, Toolkit } from "./governor.ts";
import { type GovernOptions, servicesOf } from "./options.ts";
import { checkConversation, freezeContext, type TrustedContext } from "./policy/context.ts";
import { describe } from "./policy/manifest.ts";
import { scheduleCheckpoints } from "./proof/signing.ts";
import { checkOptions } from "./values/options.ts";

/**
 * Makes a governor. It opens nothing until first use.
 *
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
  const services = servicesOf(options);
  const { ledger } = services;
  const core = new Core(services, options.context);
  const { identity } = core;
  const tools = new Tools(core);
  const resumer = new Resumer(ledger, identity, tools.registry.find);
  const watchers = new Set<() => Promise<void>>();
  const stopCheckpoints = options.checkpoints &&
    scheduleCheckpoints(ledger.log, options.checkpoints, () => core.isUsed);
  let rules: Rules | undefined;
  let closing: Promise<void> | undefined;

  const toolkit = (context?: TrustedContext): Toolkit => ({
    tool: (spec: object) => tools.define(spec, context) as GovernedTool<never, never>,
    async call(tool, args, options) {
      if (options) checkOptions("gov.call", options, { signal: "object" });
      return outputOf(await tools.call(tool, args, options?.signal, context)) as never;
    },
  });

  function withContext(given: TrustedContext): BoundToolkit {
    const context = freezeContext(given);
    return { ...toolkit(context), use: (tool) => tools.define(tool, context) as typeof tool };
  }

  function manifest(): Manifest {
    return {
      tools: [...tools.registry.latest.keys()].sort().map((name) =>
        describe(tools.registry.latest.get(name)!.tool)
      ),
      rules:
        rules?.all.map(([name, rule]) => rule === "deny" ? { name, deny: true } : describe(rule)) ??
          [],
      otherwise: rules?.otherwise ?? "unseen",
    };
  }

  async function close(): Promise<void> {
    await Promise.all([...watchers].map((stop) => stop()));
    await core.drain();
    await stopCheckpoints?.();
    await ledger.close();
    // A log that was passed in is its owner's to close.
    if (ledger.log !== options.audit) await ledger.log.close();
  }

  const governor: Governor = {
    ...toolkit(),
    run: (context, work) =>
      identity.run(identity.of(freezeContext(context), tools.turn.getStore()), work),
    withContext,
    bind: async (conversation, context) =>
      await identity.requireBindings().bind(
        checkConversation(conversation),
        freezeContext(context),
      ),
    unbind: async (conversation) =>
      await identity.requireBindings().unbind(checkConversation(conversation)),
    instrumentation: (options = {}) =>
      createInstrumentation(core, tools, rules = new Rules(options, services.sources)),
    manifest,
    onEntry: (listener) => ledger.log.onEntry(listener),
    audit: ledger.log,
    approvals: createApprovals(ledger, core.inbox, resumer, watchers),
    claims: core.claims,
    close: () => closing ??= close(),
    [Symbol.asyncDispose]: () => governor.close(),
  };
  core.attachTo(governor);
  return governor;
}
