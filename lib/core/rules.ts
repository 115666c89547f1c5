import * as v from "valibot";
import { GovernanceConfigError } from "../errors.ts";
import { isPlainObject } from "../values/json.ts";
import * as is from "../values/options.ts";
import type { TrustedSources } from "./authorize.ts";
import {
  compileTool,
  GATES,
  type Gates,
  type Idempotency,
  type Tool,
  type Values,
} from "./tool.ts";

/** The gates of a tool that the application did not define. It is a side effect unless it says not. */
export interface Rule extends Gates<Record<string, unknown>> {
  /** Makes a repeated call replay the first result, and not reach the tool again. */
  idempotency?: Idempotency<Record<string, unknown>>;
  /** For containment: the values in its result that come from the application's own systems. */
  vouches?: (result: unknown) => Values | Promise<Values>;
}

/** Options of `gov.instrumentation()`. */
export interface InstrumentationOptions {
  /**
   * By tool name, or by a pattern with `*`. A name beats a pattern, and a longer pattern a shorter.
   * No rule applies to a tool made by `gov.tool`, and one that names such a tool is an error.
   */
  rules?: Readonly<Record<string, Rule | "deny">>;
  /**
   * For a tool with no rule: run it after recording an intent, or refuse.
   * @default {"record"}
   */
  otherwise?: "record" | "deny";
}

const OPTIONS = is.fields({
  // A Map's rules, or inherited ones, would be passed over.
  rules: is.when("a plain object", isPlainObject),
  otherwise: v.picklist(["record", "deny"], '"record" or "deny"'),
});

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

  constructor(options: InstrumentationOptions, sources: TrustedSources) {
    this.otherwise = is.parseOptions("instrumentation", OPTIONS, options).otherwise ?? "record";
    const rank = (pattern: string): number =>
      pattern.includes("*") ? pattern.replaceAll("*", "").length : Number.MAX_SAFE_INTEGER;
    this.all = Object.entries(options.rules ?? {})
      .sort(([a], [b]) => rank(b) - rank(a))
      .map((
        [pattern, rule],
      ) => [pattern, rule === "deny" ? rule : compileRule(pattern, rule, sources)]);
    this.#tests = this.all.map(([pattern]) => patternTest(pattern));
  }

  /** Throws if a rule names a governed tool, to which it would seem to apply and would not. */
  refuseOverlap(name: string): void {
    if (!this.all.some(([pattern]) => pattern === name)) return;
    throw new GovernanceConfigError(
      `"${name}" has a rule, and is defined by gov.tool, to which no rule applies. Put the gates in its spec, or rename one.`,
    );
  }

  /** Whether the pattern at `index` matches `name`. */
  matches(index: number, name: string): boolean {
    return this.#tests[index].test(name);
  }

  /** The policy of the tool `name`. One that `isHarmless` needs no rule. */
  for(name: string, isHarmless = false): Tool | "deny" {
    const policy = this.all[this.#tests.findIndex((test) => test.test(name))]?.[1];
    if (policy) return policy === "deny" ? policy : { ...policy, name };
    if (isHarmless) return { name, source: "trusted" };
    if (this.otherwise === "deny") return "deny";
    // A subagent shares its parent's conversation, so what it reads and reaches is judged there.
    return { name, sideEffect: true, ...name === "task" && { source: "trusted", targets: "none" } };
  }
}

function compileRule(pattern: string, rule: Rule, sources: TrustedSources): Tool {
  const what = `Rule "${pattern}"`;
  const gates = is.parseOptions(what, is.fields(GATES), rule as Gates<unknown>);
  // The application has mounted the tool already, so a rule only ever adds to what is checked.
  const tool = compileTool(what, { ...gates, name: pattern, sideEffect: false }, sources);
  return { ...tool, sideEffect: gates.sideEffect ?? true, needsTurn: true };
}
