import type { Tool } from "./tool.ts";

/** A tool's gates, as data. A callback shows as `true`: its code is for the review to read. */
export interface ManifestEntry {
  /** The tool's name, or the rule's pattern. */
  name: string;
  /** Whether an intent is recorded first. */
  sideEffect: boolean;
  /** Whether it is a primitive. */
  kind: "scoped" | "primitive";
  /** Its roles, sorted. */
  requireRoles: string[];
  /** Whether it has a scope. */
  scope: boolean;
  /** `"caller"`, `"trusted:<source>"`, or nothing. */
  authorize: string | null;
  /** When it asks for approval. */
  approval: "always" | "conditional" | "never";
  /** Its key's lifetime, and whether an error can free it. */
  idempotency: { ttlMs: number | null; releaseOn: boolean } | null;
  /** Its limits, and whether each has its own key and cost. */
  limits: { max: number; windowMs: number; key: boolean; cost: boolean }[];
  /** Whether it has its own redactor. */
  redact: boolean;
  /** Whether the model gets less than the whole result. */
  toModelOutput: boolean;
  /** Whether the application vouches for its confinement. */
  egressControlled: boolean;
  /** Whether it may have a side effect with no gate. */
  unsafeAllowUnauthorized: boolean;
}

/** Describes a tool. The same policy always gives the same JSON. */
export function describe(tool: Tool): ManifestEntry {
  const { authorize, approval, idempotency } = tool;
  const anchor = authorize?.anchor;
  return {
    name: tool.name,
    sideEffect: !!tool.sideEffect,
    kind: tool.kind ?? "scoped",
    requireRoles: tool.requireRoles?.toSorted() ?? [],
    scope: !!tool.scope,
    authorize: typeof anchor === "object" ? `trusted:${anchor.source}` : anchor ?? null,
    approval: approval ? approval.asks ?? "conditional" : "never",
    idempotency: idempotency
      ? { ttlMs: idempotency.ttlMs ?? null, releaseOn: !!idempotency.releaseOn }
      : null,
    limits: (tool.limits ?? []).map(({ max, windowMs, key, cost }) => (
      { max, windowMs, key: !!key, cost: !!cost }
    )),
    redact: !!tool.redact,
    toModelOutput: !!tool.toModelOutput,
    egressControlled: !!tool.egressControlled,
    unsafeAllowUnauthorized: !!tool.unsafeAllowUnauthorized,
  };
}
