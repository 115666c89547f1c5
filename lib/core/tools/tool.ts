import * as v from "valibot";
import { always, type ApprovalPolicy } from "../../approvals/policy.ts";
import { GovernanceConfigError } from "../../errors.ts";
import type { TrustedContext } from "../../identity/context.ts";
import type { Limit } from "../../limits/budget.ts";
import type { Redactor } from "../../redaction/redactors.ts";
import * as is from "../../values/options.ts";
import type { Gate, TrustedSources } from "../gates/authorize.ts";
import type { StandardSchema } from "./schema.ts";

/** Makes a retry replay the first result, and not run again. */
export interface Idempotency<Args> {
  /**
   * Returns the idempotency key, which names the operation within the tenant and the tool. It is
   * logged unredacted.
   */
  key: (args: Args, ctx: TrustedContext) => string | Promise<string>;
  /** How long after a call completes its idempotency key can be used again. By default, never. */
  ttlMs?: number;
  /**
   * Return `true` if the handler's error proves that nothing happened. The idempotency key is then
   * released for a retry.
   */
  releaseOn?: (error: unknown) => boolean | Promise<boolean>;
}

/** The gates that can also be tried out, under `observe`. */
export interface ObservedGates<Args> {
  /** The actor needs at least one of these roles. */
  requireRoles?: readonly string[];
  /** The resources that the call touches. Each must match one of the context's `scopes`. */
  scope?: (
    args: Args,
    ctx: TrustedContext,
  ) => string | readonly string[] | Promise<string | readonly string[]>;
  /** A check made by `caller()` or `trusted()`. */
  authorize?: Gate<Args>;
  /** Whether a person must approve first. */
  approval?: boolean | ApprovalPolicy<Args>;
}

/** What is checked before a call runs, and how it is recorded. */
export interface Gates<Args> extends ObservedGates<Args> {
  /** The call changes something. Its intent is recorded before it runs. */
  sideEffect?: boolean;
  /**
   * Gates to try out. Their verdicts are recorded in the entry's `observed`, and are never
   * enforced.
   */
  observe?: ObservedGates<Args>;
  /** Rate limits and spending limits. A call must fit in all of them. */
  limits?: readonly Limit<Args>[];
  /**
   * The redactor for this tool's arguments, results and errors, in place of the global `redaction`.
   */
  redact?: Redactor;
  /** `"primitive"` marks a shell, raw SQL or the like, whose arguments do not show its reach. */
  kind?: "scoped" | "primitive";
  /**
   * For containment: whether the result can hold text that an outsider wrote.
   *
   * @default {"untrusted"}
   */
  source?: "trusted" | "untrusted";
  /**
   * For containment: whom or what the call reaches. `"none"` means that it reaches nobody but
   * the user.
   */
  targets?: "none" | ((args: Args, ctx: TrustedContext) => Values | Promise<Values>);
}

/** One value, or lists and sets of them at any depth. `undefined`, `null` and `""` are ignored. */
export type Values =
  | string
  | number
  | URL
  | undefined
  | null
  | readonly Values[]
  | ReadonlySet<Values>;

/** The governor's settings that a tool or a rule is checked against. */
export interface ToolSettings {
  sources: TrustedSources;
  /** Whether `containment` was given, even as `"off"`. */
  hasContainmentSetting: boolean;
}

/** {@linkcode ObservedGates}, after validation. */
export interface Checks extends Omit<ObservedGates<unknown>, "approval"> {
  approval?: ApprovalPolicy<unknown>;
}

/** A tool's validated and frozen policy. The pipeline knows nothing else about the tool. */
export interface Tool extends Omit<Gates<unknown>, "approval" | "observe">, Checks {
  name: string;
  observe?: Checks;
  description?: string;
  parameters?: StandardSchema;
  execute?: (args: unknown, ctx: unknown) => unknown;
  annotations?: object;
  harness?: boolean;
  idempotency?: Idempotency<unknown>;
  toModelOutput?: (result: unknown, ctx: never) => unknown;
  vouches?: (result: unknown) => unknown;
  timeoutMs?: number;
  durable?: boolean;
  egressControlled?: boolean;
  unsafeAllowUnauthorized?: boolean;
  /** The tool can only run inside an agent's turn. */
  needsTurn?: boolean;
  /** Containment treats the tool's result as untrusted text, but does not check its calls. */
  skipsContainmentCheck?: boolean;
  /** The model called a tool that does not exist, so `name` is the model's own text. */
  isInvented?: boolean;
}

const CHECKS = {
  requireRoles: is.texts,
  scope: is.callback,
  authorize: is.when<Gate<unknown>>(
    "made by caller() or trusted()",
    (gate) => typeof gate === "function" && !!gate.anchor,
  ),
  approval: is.either(is.flag, is.callback),
};

/** The schemas of {@linkcode Gates}, and of what else a tool and a rule both take. */
export const GATES: Record<string, is.Schema> = {
  ...CHECKS,
  sideEffect: is.flag,
  observe: is.fields(CHECKS),
  idempotency: is.fields({ ttlMs: is.positive, releaseOn: is.callback }, { key: is.callback }),
  limits: v.array(
    is.fields({ budget: is.id, key: is.callback, cost: is.callback }, {
      max: is.amount,
      windowMs: is.positive,
    }),
    "a list",
  ),
  redact: is.callback,
  source: v.picklist(["trusted", "untrusted"], '"trusted" or "untrusted"'),
  targets: is.when(
    '"none" or a function',
    (targets) => targets === "none" || typeof targets === "function",
  ),
  vouches: is.callback,
  kind: v.picklist(["scoped", "primitive"], '"scoped" or "primitive"'),
};

function compileChecks(
  what: string,
  { requireRoles, scope, authorize, approval }: ObservedGates<unknown>,
  sources: TrustedSources,
): Checks {
  if (requireRoles?.length === 0) {
    throw new GovernanceConfigError(
      `${what}: "requireRoles" is empty. Name a role, or leave it out.`,
    );
  }
  if (typeof authorize?.anchor === "object" && !Object.hasOwn(sources, authorize.anchor.source)) {
    throw new GovernanceConfigError(
      `${what}: unknown trusted source "${authorize.anchor.source}". Add it to trustedSources.`,
    );
  }
  const policy = approval === true ? always() : approval || undefined;
  return {
    requireRoles: requireRoles && Object.freeze([...requireRoles]),
    scope,
    authorize,
    approval: policy?.asks === "never" ? undefined : policy,
  };
}

/** Freezes a parsed spec, and refuses one that would fail open. */
export function compileTool(
  what: string,
  spec: Omit<Tool, "approval" | "observe"> & Gates<unknown>,
  { sources, hasContainmentSetting }: ToolSettings,
): Tool {
  const refuse = (problem: string): never => {
    throw new GovernanceConfigError(`${what}: ${problem}`);
  };
  const { kind, sideEffect, idempotency } = spec;
  const checks = compileChecks(what, spec, sources);
  const observe = spec.observe && compileChecks(`${what}, observe`, spec.observe, sources);

  const isGated = checks.scope || checks.authorize || checks.requireRoles ||
    checks.approval?.asks === "always";
  if (sideEffect && !isGated && !spec.unsafeAllowUnauthorized) {
    refuse(
      "a side effect needs a gate: scope, authorize, requireRoles, or an approval that is always " +
        "asked of someone else. To let anyone call it, say unsafeAllowUnauthorized: true.",
    );
  }
  if (sideEffect && kind === "primitive" && !spec.egressControlled) {
    refuse(
      "no gate can see what a primitive's side effect reaches. Confine it outside Damper, and " +
        "then say egressControlled: true.",
    );
  }
  if (sideEffect && spec.durable && !idempotency) {
    refuse('a durable side effect is run again after a crash, so it needs an "idempotency" key.');
  }
  if ((spec.targets || spec.vouches) && !hasContainmentSetting) {
    refuse(
      `"${
        spec.targets ? "targets" : "vouches"
      }" does nothing, because govern() has no "containment" setting. ` +
        'Set it to "enforce", to "observe", or to "off" to run without containment.',
    );
  }
  return Object.freeze({ ...spec, ...checks, approval: checks.approval, observe });
}
