import { GovernanceConfigError } from "../errors.ts";
import type { Redactor } from "../redaction/redactors.ts";
import { checkedCopy } from "../values/options.ts";
import { always, type ApprovalPolicy } from "./approval.ts";
import type { Gate, TrustedSources } from "./authorize.ts";
import type { TrustedContext } from "./context.ts";
import type { StandardSchema } from "./schema.ts";

/** A ceiling on calls, or on their summed cost, in any stretch of `windowMs`. */
export interface Limit<Args> {
  /** The most that may be spent. */
  max: number;
  /** The length of the sliding window. */
  windowMs: number;
  /** Whose budget it is, within the tenant and the tool. The actor's by default. */
  key?: (args: Args, ctx: TrustedContext) => string | Promise<string>;
  /** What the call spends, 0 or more. 1 by default. */
  cost?: (args: Args) => number | Promise<number>;
}

/** Makes a retry replay the first result, and not run again. */
export interface Idempotency<Args> {
  /** Names the operation, within the tenant and the tool. It is recorded unredacted. */
  key: (args: Args, ctx: TrustedContext) => string | Promise<string>;
  /** How long after its completion the key is free again. Never, by default. */
  ttlMs?: number;
  /** Answers `true` if the handler's error proves that nothing happened. */
  releaseOn?: (error: unknown) => boolean | Promise<boolean>;
}

/** What is checked before a call runs, and how it is recorded. */
export interface Gates<Args> {
  /** The call changes something. Its intent is recorded before it runs. */
  sideEffect?: boolean;
  /** Roles, of which the actor needs one. */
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
  /** Ceilings, all of which must hold. */
  limits?: readonly Limit<Args>[];
  /** What the log stores of this tool's values, in place of the global `redaction`. */
  redact?: Redactor;
  /** `"primitive"` marks a shell, raw SQL or the like, whose arguments do not show its reach. */
  kind?: "scoped" | "primitive";
}

/** A tool's checked and frozen policy: all that the pipeline knows of it. */
export interface Tool extends Omit<Gates<unknown>, "approval"> {
  name: string;
  parameters?: StandardSchema;
  approval?: ApprovalPolicy<unknown>;
  idempotency?: Idempotency<unknown>;
  toModelOutput?: (result: unknown, ctx: never) => unknown;
  timeoutMs?: number;
  durable?: boolean;
  egressControlled?: boolean;
  unsafeAllowUnauthorized?: boolean;
  /** It can only run inside an agent's turn. */
  needsTurn?: boolean;
}

/** The keys of {@linkcode Gates}. */
export const GATE_RULES = {
  sideEffect: "boolean",
  requireRoles: "texts",
  scope: "function",
  authorize: "function",
  approval: ["boolean", "function"],
  limits: "list",
  redact: "function",
  kind: "text",
} as const;

const LIMIT_RULES = {
  max: "amount!",
  windowMs: "positive!",
  key: "function",
  cost: "function",
} as const;
const KEY_RULES = { key: "function!", ttlMs: "positive", releaseOn: "function" } as const;

/** Copies a spec whose keys have been checked, and refuses one that would fail open. */
export function compileTool(
  what: string,
  spec: Omit<Tool, "approval"> & Gates<unknown>,
  sources: TrustedSources,
): Tool {
  const refuse = (problem: string): never => {
    throw new GovernanceConfigError(`${what}: ${problem}`);
  };
  const { requireRoles, authorize, kind, sideEffect } = spec;
  const approval = spec.approval === true ? always() : spec.approval || undefined;
  if (kind !== undefined && kind !== "scoped" && kind !== "primitive") {
    refuse('"kind" must be "scoped" or "primitive".');
  }
  if (requireRoles?.length === 0) refuse('"requireRoles" is empty. Name a role, or leave it out.');
  if (authorize && !authorize.anchor) refuse('"authorize" must be made by caller() or trusted().');
  if (typeof authorize?.anchor === "object" && !Object.hasOwn(sources, authorize.anchor.source)) {
    refuse(`unknown trusted source "${authorize.anchor.source}". Add it to trustedSources.`);
  }
  const idempotency = spec.idempotency &&
    checkedCopy(`${what}, idempotency`, spec.idempotency, KEY_RULES);
  const limits = spec.limits?.map((limit) => checkedCopy(`${what}, limits`, limit, LIMIT_RULES));

  const isGated = spec.scope || authorize || requireRoles || approval?.asks === "always";
  if (sideEffect && !isGated && !spec.unsafeAllowUnauthorized) {
    refuse(
      "a side effect needs a gate: scope, authorize, requireRoles, or an approval that is always " +
        "asked. To let anyone call it, say unsafeAllowUnauthorized: true.",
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
  return Object.freeze({
    ...spec,
    approval: approval?.asks === "never" ? undefined : approval,
    requireRoles: requireRoles && Object.freeze([...requireRoles]),
    idempotency,
    limits,
  });
}
