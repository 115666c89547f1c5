import * as v from "valibot";
import { GovernanceConfigError } from "../../errors.ts";
import { isPlainObject } from "../../values/json.ts";
import * as is from "../../values/options.ts";
import {
  compileTool,
  GATES,
  type Gates,
  type Idempotency,
  type Tool,
  type ToolSettings,
  type Values,
} from "./tool.ts";

/**
 * The gates of a tool that `gov.tool` did not define. The tool counts as a side effect unless the
 * rule has `sideEffect: false`.
 */
export interface Rule<Args = Record<string, unknown>, Result = unknown> extends Gates<Args> {
  /** Makes a repeated call replay the first result, and not reach the tool again. */
  idempotency?: Idempotency<Args>;
  /** For containment: the values in its result that come from the application's own systems. */
  vouches?: (result: Result) => Values | Promise<Values>;
}

/** Options of `gov.instrumentation()`. */
export type InstrumentationOptions = RuleOptions;

/** The policy for the tools that the application did not define, in any framework. */
export interface RuleOptions {
  /**
   * Rules by tool name, or by a pattern with `*`. An exact name wins over a pattern, and a longer
   * pattern wins over a shorter one. Rules never apply to a tool made by `gov.tool`, and a rule
   * that names such a tool is an error.
   */
  rules?: Readonly<Record<string, Rule | "deny">>;
  /**
   * For a tool with no rule: run it after recording an intent, or refuse.
   * @default {"record"}
   */
  otherwise?: "record" | "deny";
}

/** The schemas of {@linkcode RuleOptions}, for each framework's own options. */
export const RULE_OPTIONS: Record<string, is.Schema> = {
  // Rules in a Map or on a prototype would be silently ignored.
  rules: is.when("a plain object", isPlainObject),
  otherwise: v.picklist(["record", "deny"], '"record" or "deny"'),
};

const RULE = is.fields(GATES);

const escapeRegExp = (text: string): string => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");

/** The test of whether a tool's name fits a rule's pattern. */
export function patternTest(pattern: string): RegExp {
  return new RegExp(`^${pattern.split("*").map(escapeRegExp).join(".*")}$`, "s");
}

/** The policies of the tools that the application did not define. */
export class Rules {
  readonly otherwise: "record" | "deny";
  /** Most specific first. */
  readonly all: readonly (readonly [pattern: string, policy: Tool | "deny"])[];
  readonly #tests: RegExp[];

  /** `options` must have passed {@linkcode RULE_OPTIONS}. */
  constructor(options: RuleOptions, settings: ToolSettings) {
    this.otherwise = options.otherwise ?? "record";
    const rank = (pattern: string): number =>
      pattern.includes("*") ? pattern.replaceAll("*", "").length : Number.MAX_SAFE_INTEGER;
    this.all = Object.entries(options.rules ?? {})
      .sort(([a], [b]) => rank(b) - rank(a))
      .map((
        [pattern, rule],
      ) => [pattern, rule === "deny" ? rule : compileRule(pattern, rule, settings)]);
    this.#tests = this.all.map(([pattern]) => patternTest(pattern));
  }

  /** Whether a rule has exactly this name. */
  names(name: string): boolean {
    return this.all.some(([pattern]) => pattern === name);
  }

  /** Throws if a rule names a `gov.tool` tool, because the rule would be silently ignored. */
  refuseOverlap(name: string): void {
    if (!this.names(name)) return;
    throw new GovernanceConfigError(
      `"${name}" has a rule, and is defined by gov.tool, to which no rule applies. Put the gates in its spec, or rename one.`,
    );
  }

  /** Whether the pattern at `index` matches `name`. */
  matches(index: number, name: string): boolean {
    return this.#tests[index].test(name);
  }

  /**
   * The policy of the tool `name`. `builtIn` classifies a framework's own tool, in case no rule
   * matches.
   */
  for(name: string, builtIn?: "harmless" | "subagent"): Tool | "deny" {
    const policy = this.all[this.#tests.findIndex((test) => test.test(name))]?.[1];
    if (policy) return policy === "deny" ? policy : { ...policy, name };
    if (builtIn === "harmless") return { name, source: "trusted" };
    if (this.otherwise === "deny") return "deny";
    const recorded = { name, sideEffect: true, needsTurn: true };
    // A subagent shares its parent's conversation, so containment checks the subagent's own calls
    // there.
    return builtIn === "subagent" ? { ...recorded, source: "trusted", targets: "none" } : recorded;
  }
}

function compileRule(pattern: string, rule: Rule, settings: ToolSettings): Tool {
  const what = `Rule "${pattern}"`;
  const gates = is.parseOptions(what, RULE, rule as Gates<unknown>);
  // The tool is callable with or without a rule, so a rule for a side effect is not required to
  // have a gate.
  const tool = compileTool(what, { ...gates, name: pattern, sideEffect: false }, settings);
  return { ...tool, sideEffect: gates.sideEffect ?? true, needsTurn: true };
}
