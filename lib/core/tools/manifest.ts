import type { Containment } from "../gates/containment_gate.ts";
import type { Rules } from "./rules.ts";
import type { Checks, Tool } from "./tool.ts";

/** A tool's gates, as data. A callback appears only as `true`, so a reviewer must read its code. */
export interface ManifestEntry {
  /** The tool's name, or the rule's pattern. */
  name: string;
  /** Whether the tool is a side effect, whose intent is recorded before it runs. */
  sideEffect: boolean;
  /** `"primitive"` marks a tool, such as a shell, whose arguments do not show what it can reach. */
  kind: "scoped" | "primitive";
  /** Its roles, sorted. */
  requireRoles: string[];
  /** Whether it has a scope. */
  scope: boolean;
  /** `"caller"`, `"trusted:<source>"`, or `null` if the tool has no `authorize`. */
  authorize: string | null;
  /** When it asks for approval. */
  approval: "always" | "requester" | "conditional" | "never";
  /** How many people must approve, if `always()` sets that. */
  approvers?: number;
  /** The role that approvers need, if `always()` sets one. */
  role?: string;
  /** The lifetime of its idempotency keys, and whether it has `releaseOn`. */
  idempotency: { ttlMs: number | null; releaseOn: boolean } | null;
  /**
   * Its limits. `budget` names a shared budget, and `key` and `cost` say whether those callbacks
   * are set.
   */
  limits: { budget?: string; max: number; windowMs: number; key: boolean; cost: boolean }[];
  /** The gates under `observe`, which are recorded but not enforced. */
  observe?: Pick<
    ManifestEntry,
    "requireRoles" | "scope" | "authorize" | "approval" | "approvers" | "role"
  >;
  /**
   * Whether its result can hold untrusted text. `source`, `targets` and `vouches` appear only if
   * declared.
   */
  source?: "trusted" | "untrusted";
  /** `true` if it has a `targets` function, or `"none"` if it declares that it has no targets. */
  targets?: true | "none";
  /** Whether it vouches for values in its result. */
  vouches?: true;
  /** Whether it has its own redactor. */
  redact: boolean;
  /** Whether the model gets less than the whole result. */
  toModelOutput: boolean;
  /**
   * Whether the application declares that something outside Damper restricts what the tool can
   * reach.
   */
  egressControlled: boolean;
  /** Whether it may have a side effect with no gate. */
  unsafeAllowUnauthorized: boolean;
}

/** Every tool and rule with its gates, in a stable order. */
export interface Manifest {
  /** The tools that `gov.tool` has defined so far, by name. */
  tools: ManifestEntry[];
  /**
   * The rules of the instrumentation and of every chat, each set in the order that it is tried.
   * `except` lists the `gov.tool` tools that a pattern matches but does not apply to.
   */
  rules: ((ManifestEntry | { name: string; deny: true }) & { except?: string[] })[];
  /**
   * What happens to a tool that has no rule. It is `"deny"` only if every set of rules says so, and
   * `"unseen"` if there is no set of rules.
   */
  otherwise: "record" | "deny" | "unseen";
  /** The mode of containment, if it is on. */
  containment?: "enforce" | "observe";
  /** The targets that containment never asks about, sorted, if there are any. */
  allow?: string[];
}

/** Describes a governor's policy. The same policy always gives the same JSON. */
export function createManifest(
  tools: Tool[],
  ruleSets: Rules[],
  containment?: Containment,
): Manifest {
  const sorted = tools.toSorted((a, b) => a.name < b.name ? -1 : 1);
  const entries = ruleSets.flatMap((rules) =>
    rules.all.map((rule, index) => {
      const except = sorted.map((tool) => tool.name).filter((tool) => rules.matches(index, tool));
      return { ...describeRule(rule), ...except.length && { except } };
    })
  );
  const loosest = ruleSets.find(({ otherwise }) => otherwise === "record") ?? ruleSets.at(0);
  return {
    tools: sorted.map(describe),
    rules: [...new Map(entries.map((entry) => [JSON.stringify(entry), entry])).values()],
    otherwise: loosest?.otherwise ?? "unseen",
    ...containment && { containment: containment.mode },
    ...containment?.allow.patterns.length && { allow: [...containment.allow.patterns] },
  };
}

/** Identifies a set of rules. Two sets get the same text if the manifest would show them alike. */
export function describeRules({ all, otherwise }: Rules): string {
  return JSON.stringify([all.map(describeRule), otherwise]);
}

function describeRule([name, rule]: Rules["all"][number]): Manifest["rules"][number] {
  return rule === "deny" ? { name, deny: true } : describe(rule);
}

function describeChecks(
  { requireRoles, scope, authorize, approval }: Checks,
): NonNullable<ManifestEntry["observe"]> {
  const anchor = authorize?.anchor;
  return {
    requireRoles: requireRoles?.toSorted() ?? [],
    scope: !!scope,
    authorize: typeof anchor === "object" ? `trusted:${anchor.source}` : anchor ?? null,
    approval: approval ? approval.asks ?? "conditional" : "never",
    ...JSON.parse(JSON.stringify(approval?.requires ?? {})),
  };
}

function describe(tool: Tool): ManifestEntry {
  const { idempotency } = tool;
  return {
    name: tool.name,
    sideEffect: !!tool.sideEffect,
    kind: tool.kind ?? "scoped",
    ...describeChecks(tool),
    idempotency: idempotency
      ? { ttlMs: idempotency.ttlMs ?? null, releaseOn: !!idempotency.releaseOn }
      : null,
    limits: (tool.limits ?? []).map(({ budget, max, windowMs, key, cost }) => (
      { ...budget && { budget }, max, windowMs, key: !!key, cost: !!cost }
    )),
    ...tool.observe && { observe: describeChecks(tool.observe) },
    ...tool.source && { source: tool.source },
    ...tool.targets && { targets: tool.targets === "none" ? "none" : true },
    ...tool.vouches && { vouches: true },
    redact: !!tool.redact,
    toModelOutput: !!tool.toModelOutput,
    egressControlled: !!tool.egressControlled,
    unsafeAllowUnauthorized: !!tool.unsafeAllowUnauthorized,
  };
}
