// Turns the proxy's options into a governor, a fixed caller, and a policy for each tool.
import { userInfo } from "node:os";
import type { ApprovalPolicy } from "../../../approvals/policy.ts";
import { type Core, coreOf } from "../../../core/core.ts";
import { ACCEPT } from "../../../core/tools/pins.ts";
import {
  patternTest,
  type Rule,
  RULE_OPTIONS,
  type RuleOptions,
  Rules,
} from "../../../core/tools/rules.ts";
import type { Tool } from "../../../core/tools/tool.ts";
import { govern } from "../../../govern.ts";
import type { Governor } from "../../../governor.ts";
import { freezeContext, type TrustedContext } from "../../../identity/context.ts";
import type { Principal } from "../../../identity/identity.ts";
import type { GovernOptions } from "../../../options.ts";
import * as is from "../../../values/options.ts";
import { actorConversation } from "../conversation.ts";

/**
 * A policy file's default export: the options of `govern()`, and rules that use the server's own
 * tool names.
 */
export interface ProxyPolicy extends GovernOptions, RuleOptions {}

/** The options that set the proxy's policy. */
export interface PolicyOptions {
  /**
   * A name for the server. Its tools appear as `mcp__<name>__<tool>` in the audit log, and its
   * pinned definitions are stored under this name.
   */
  name: string;
  /** The rules, and the options of `govern()`. */
  policy?: ProxyPolicy;
  /** Patterns of tools that need an approver, on top of their rules. */
  ask?: readonly string[];
  /** Patterns of tools that are refused and hidden, whatever their rules say. */
  deny?: readonly string[];
}

/** One server's governor and rules. */
export class Policy {
  readonly server: string;
  readonly gov: Governor;
  readonly core: Core;
  readonly principal: Principal;
  readonly #rules: Rules;
  readonly #ask: RegExp[];
  readonly #deny: RegExp[];
  readonly #patterns: string[];
  readonly #skipsContainmentCheck: boolean;

  constructor({ name, policy = {}, ask = [], deny = [] }: PolicyOptions) {
    const { rules = {}, otherwise } = policy;
    is.parseOptions("The policy", is.fields(RULE_OPTIONS), { rules, otherwise });
    // Every proxy observes untrusted text by default, because another proxy's containment needs to
    // know of it. Rules with `targets` or `vouches` get no default, as their author may expect them
    // to be enforced.
    const hasLabels = Object.values(rules).some((rule) =>
      Object(rule).targets || Object(rule).vouches
    );
    const containment = policy.containment ?? (hasLabels ? undefined : "observe");
    this.#skipsContainmentCheck = !policy.containment;
    this.server = name;
    ({ gov: this.gov, principal: this.principal } = openGovernor({ ...policy, containment }));
    this.core = coreOf(this.gov);

    const compile = (all: [string, Rule | "deny"][], more?: RuleOptions["rules"]): Rules => {
      const named = all.map(([pattern, rule]) => [this.loggedName(pattern), rule]);
      return new Rules({ rules: { ...Object.fromEntries(named), ...more }, otherwise }, this.core);
    };
    this.#rules = compile(Object.entries(rules));
    [this.#ask, this.#deny] = [ask.map(patternTest), deny.map(patternTest)];
    this.#patterns = [...ask, ...deny, ...Object.keys(rules)];
    // Add `--ask` and `--deny` as rules, so that the dashboard shows them.
    this.core.tools.useRules(compile([
      ["*", otherwise === "deny" ? "deny" : {}],
      ...ask.map((pattern): [string, Rule] => [pattern, { approval: true }]),
      ...Object.entries(rules),
      ...deny.map((pattern): [string, "deny"] => [pattern, "deny"]),
    ], { [ACCEPT.name]: { approval: ACCEPT.approval, sideEffect: false } }));
  }

  /** The name of one of the server's tools in the audit log. */
  loggedName(tool: string): string {
    return `mcp__${this.server}__${tool}`;
  }

  /** The policy of the tool that the server calls `name`. A flag can only make a rule stricter. */
  for(name: string): Tool | "deny" {
    if (this.#deny.some((test) => test.test(name))) return "deny";
    const tool = this.#rules.for(this.loggedName(name));
    if (tool === "deny") return tool;
    const isAsked = this.#ask.some((test) => test.test(name));
    const approval = isAsked ? withApprover(tool.approval) : tool.approval;
    return { ...tool, approval, skipsContainmentCheck: this.#skipsContainmentCheck };
  }

  /** The patterns that match none of `names`, and so are probably misspelt. */
  unusedPatterns(names: string[]): string[] {
    return this.#patterns.filter((pattern) =>
      !names.some((name) => patternTest(pattern).test(name))
    );
  }
}

/** Opens a policy's governor, with the caller and the conversation that a user's proxies share. */
export function openGovernor(policy: ProxyPolicy): { gov: Governor; principal: Principal } {
  const { rules: _rules, otherwise: _otherwise, context = systemUser(), ...options } = policy;
  const gov = govern({ ...options, context });
  const caller = typeof context === "function" ? systemUser() : freezeContext(context);
  return { gov, principal: coreOf(gov).identity.ofConversation(actorConversation(caller)) };
}

function systemUser(): TrustedContext {
  return { actor: { id: userInfo().username, roles: [] }, tenantId: "local" };
}

/**
 * Extends the policy `own`, so that an approver is also asked where it asks nobody or only the
 * user.
 */
function withApprover(own: ApprovalPolicy<unknown> | undefined): ApprovalPolicy<unknown> {
  return async (args, ctx) => {
    const answer = await own?.(args, ctx);
    return (typeof answer === "object" && answer?.from ? answer.reason : answer) || true;
  };
}
