// Decides who owns each entry: one tenant, or the operator.
import { OPERATOR } from "../store/table.ts";
import type { AuditInput } from "./entry.ts";

/** The `actorId` and `tenantId` of a call without an identity. */
export const UNKNOWN = "unknown";

/** The tool names under which Damper records its own maintenance. An app cannot use these names. */
const UPKEEP = ["damper.key", "damper.repair", "damper.recover", "damper.restore"];

/** The tools of the access chain, which records who was shown stored values. */
const ACCESS = /^damper\.(?:reveal|report|export|proof|accept)$/;

/** The fields that decide who owns an entry. An erased entry has no `actorId`. */
export type OwnedEntry =
  & Pick<AuditInput, "tenantId" | "tool" | "gate" | "args">
  & Partial<Pick<AuditInput, "actorId" | "requestedScopes">>;

/**
 * Whether an entry records Damper's own work on its log, such as a change of HMAC key.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { isUpkeep } from "@damper/damper/admin";
 *
 * assertEquals(isUpkeep({ tenantId: "damper", tool: "damper.key" }), true);
 * assertEquals(isUpkeep({ tenantId: "acme", tool: "refund" }), false);
 * ```
 */
export function isUpkeep({ tool }: OwnedEntry): boolean {
  return UPKEEP.includes(tool);
}

/**
 * The tenant that may read an entry, or `"*"` if only the operator may. The entry's `tenantId` is
 * not enough to decide this, because a real tenant's id can be `unknown` or `damper`.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { entryTenant } from "@damper/damper/admin";
 *
 * assertEquals(entryTenant({ tenantId: "acme", tool: "refund" }), "acme");
 * assertEquals(entryTenant({ tenantId: "unknown", tool: "refund", gate: "identity" }), "*");
 * ```
 */
export function entryTenant(entry: OwnedEntry): string {
  const { tenantId, actorId, tool, gate } = entry;
  // An erased entry has no actor, and must keep its owner.
  const hasNoIdentity = tenantId === UNKNOWN &&
    (gate === "identity"
      ? (actorId ?? UNKNOWN) === UNKNOWN
      : actorId === UNKNOWN && (tool === "damper.input" || tool === "damper.binding"));
  // Older entries use the tenant `damper` for an operator. The entries of a real tenant with that
  // id differ in that they have a scope.
  const isOperatorsAccess = tenantId === "damper" && ACCESS.test(tool) &&
    !entry.requestedScopes?.length;
  return hasNoIdentity || isOperatorsAccess || isUpkeep(entry) ? OPERATOR : tenantId;
}

/**
 * Whether only the operator may erase or prune an entry. That includes a tenant's copy of an
 * operator's action.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { isOperatorEntry } from "@damper/damper/admin";
 *
 * const entry = { tenantId: "acme", tool: "damper.erase" };
 * assertEquals(isOperatorEntry(entry), false);
 * assertEquals(isOperatorEntry({ ...entry, args: { byOperator: true } }), true);
 * ```
 */
export function isOperatorEntry(entry: OwnedEntry): boolean {
  return entryTenant(entry) === OPERATOR ||
    (isDampersOwn(entry) && Object(entry.args).byOperator === true);
}

/** Whether Damper wrote an entry's `args`, and not a model. */
export function isDampersOwn({ tool }: OwnedEntry): boolean {
  return String(tool).startsWith("damper.");
}

/** A tenant's copy of an operator's action. It says what happened, but not who did it or why. */
export function copyForTenant(entry: AuditInput, tenantId: string): AuditInput {
  return {
    ...entry,
    tenantId,
    actorId: "operator",
    requestId: undefined,
    detail: undefined,
    callId: crypto.randomUUID(),
    args: { ...Object(entry.args), byOperator: true },
  };
}
