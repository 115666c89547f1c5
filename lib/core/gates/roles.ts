import type { TrustedContext } from "../../identity/context.ts";

/** Replaces the check behind `requireRoles`, for example to support a hierarchy of roles. */
export interface RbacAdapter {
  /** Whether the actor may call the tool. Only `true` allows the call. */
  can(
    request: { tool: string; requiredRoles: readonly string[]; ctx: TrustedContext },
  ): boolean | Promise<boolean>;
}

/**
 * The default role check. It allows an actor who has any one of the required roles.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { defaultRbac } from "@damper/damper/adapters";
 *
 * const ctx = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
 * const requiredRoles = ["support", "finance"];
 * assertEquals(await defaultRbac.can({ tool: "refund", requiredRoles, ctx }), true);
 * ```
 */
export const defaultRbac: RbacAdapter = {
  can: ({ requiredRoles, ctx }) => requiredRoles.some((role) => ctx.actor.roles.includes(role)),
};
