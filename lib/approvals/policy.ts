import * as v from "valibot";
import type { TrustedContext } from "../identity/context.ts";
import * as is from "../values/options.ts";
import { combine, type Need } from "./request.ts";

/** Who must approve a call, and why. */
export interface ApprovalRequirement {
  /** The reason that approvers read. */
  reason?: string;
  /**
   * How many different people must approve.
   * @default {1}
   */
  approvers?: number;
  /** The role that approvers need, in place of the inbox's default role. */
  role?: string;
  /**
   * Asks the calling user to confirm, and nobody else. A user's own confirmation is not
   * authorization, so a side effect also needs `scope`, `authorize` or `requireRoles`.
   */
  from?: "requester";
}

/** A requirement, a reason or `true` asks for approval. Only `false` and `undefined` do not. */
export type ApprovalAnswer = ApprovalRequirement | string | boolean | undefined;

/** Whether a call needs a person's approval. */
export interface ApprovalPolicy<Args> {
  /** Answers for one call. */
  (args: Args, ctx: TrustedContext): ApprovalAnswer | Promise<ApprovalAnswer>;
  /** Set by {@linkcode always} and {@linkcode never}. Only `"always"` counts as a gate. */
  readonly asks?: "always" | "requester" | "never";
  /** What {@linkcode always} was given, for the manifest. */
  readonly requires?: Pick<ApprovalRequirement, "approvers" | "role">;
}

/** A policy's answer in normalized form, if it asks for approval. */
export interface Demand {
  need: Need;
  reason?: string;
  /** The policy gave a reason or `true`, and not a requirement object. */
  isPlain?: boolean;
}

const REQUIREMENT = v.pipe(
  is.fields({
    reason: is.string,
    approvers: is.when<number>(
      "a whole number from 1 to 10",
      (n) => Number.isInteger(n) && n >= 1 && n <= 10,
    ),
    role: is.id,
    from: v.literal("requester", '"requester"'),
  }),
  is.when<ApprovalRequirement>(
    'either "from", or "approvers" and "role"',
    ({ from, approvers, role }) => !from || !(approvers ?? role),
  ) as is.Schema,
);

/** Reads a policy's answer. Throws for a requirement that is malformed. */
export function toDemand(answer: ApprovalAnswer, inboxRole: string): Demand | undefined {
  if (answer === false || answer === undefined) return undefined;
  const isPlain = typeof answer !== "object" || answer === null;
  const { reason, from, approvers = 1, role = inboxRole }: ApprovalRequirement = isPlain
    ? { reason: typeof answer === "string" ? answer : undefined }
    : is.parseOptions("approval", REQUIREMENT, answer);
  return {
    reason: reason || undefined,
    isPlain,
    need: {
      approvers: from ? 0 : approvers,
      roles: [role],
      isNamed: role !== inboxRole,
      requester: !!from,
    },
  };
}

/**
 * Makes an `approval` policy that requires approval of every call.
 *
 * @param requirement The reason that approvers read, or an object that says who must approve.
 * @throws {GovernanceConfigError} If the requirement is malformed.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { always, govern } from "@damper/damper";
 *
 * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
 * await using gov = govern({ kv: ":memory:", context });
 * const refund = gov.tool({
 *   name: "refund",
 *   description: "Refund an order.",
 *   parameters: v.object({ orderId: v.string() }),
 *   sideEffect: true,
 *   approval: always({ approvers: 2, role: "finance" }),
 *   execute: () => "Refunded.",
 * });
 *
 * const { needs } = await gov.check(refund, { orderId: "o-1" }, { explain: true });
 * assertEquals(needs, { approvers: 2, role: "finance", confirmation: false });
 * ```
 */
export function always(requirement?: string | ApprovalRequirement): ApprovalPolicy<unknown> {
  if (typeof requirement !== "object") {
    return Object.assign(() => requirement || true, { asks: "always" as const });
  }
  const parsed = is.parseOptions("always", REQUIREMENT, requirement);
  const { from, approvers, role } = parsed;
  return Object.assign(() => parsed, {
    asks: from ?? "always" as const,
    requires: { approvers, role },
  });
}

/**
 * Makes an `approval` policy that never requires approval. It only documents that choice, and does
 * not count as a gate.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern, never } from "@damper/damper";
 *
 * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
 * await using gov = govern({ kv: ":memory:", context });
 * const refund = gov.tool({
 *   name: "refund",
 *   description: "Refund an order.",
 *   parameters: v.object({ orderId: v.string() }),
 *   sideEffect: true,
 *   requireRoles: ["support"],
 *   approval: never(),
 *   execute: () => "Refunded.",
 * });
 *
 * assertEquals(await gov.call(refund, { orderId: "o-1" }), "Refunded.");
 * ```
 */
export function never(): ApprovalPolicy<unknown> {
  return Object.assign((): ApprovalAnswer => false, { asks: "never" as const });
}

/** An approval system's answer. Only `approved: true`, without `pending`, lets the call run. */
export interface ApprovalDecision {
  /** Whether the call may run. */
  approved: boolean;
  /** Nobody has decided yet. */
  pending?: boolean;
  /** The system's own name for the request. */
  ref?: string;
  /** Who decided. */
  approver?: string;
  /** Why. It goes to the log, and not to the model. */
  reason?: string;
}

/** An application's own approval system, in place of the built-in inbox. */
export interface ApprovalAdapter {
  /**
   * Runs for every call that needs approval. The adapter must make sure that each approval is used
   * only once.
   */
  request(
    request:
      & { tool: string; args: unknown; ctx: TrustedContext }
      & Omit<ApprovalRequirement, "from">,
  ): ApprovalDecision | Promise<ApprovalDecision>;
}

/**
 * An approval adapter for local development. It approves every call, and the audit log names
 * "auto-approve" as the approver.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import * as v from "valibot";
 * import { govern } from "@damper/damper";
 * import { autoApprove } from "@damper/damper/adapters";
 *
 * const context = { actor: { id: "u-1", roles: [] }, tenantId: "acme" };
 * await using gov = govern({ kv: ":memory:", context, approval: autoApprove });
 * const refund = gov.tool({
 *   name: "refund",
 *   description: "Refund an order.",
 *   parameters: v.object({ orderId: v.string() }),
 *   approval: true,
 *   execute: () => "Refunded.",
 * });
 *
 * assertEquals(await gov.call(refund, { orderId: "o-1" }), "Refunded.");
 * ```
 */
export const autoApprove: ApprovalAdapter = {
  request: () => ({ approved: true, approver: "auto-approve" }),
};

/** A demand that also needs the requester's confirmation, which vouches for `targets`. */
export function withConfirmation(
  demand: Demand | undefined,
  role: string,
  { reason, targets }: { reason?: string; targets?: string[] },
): Demand {
  const need = { approvers: 0, roles: [role], requester: true, targets };
  return {
    ...demand,
    need: demand ? combine(demand.need, need) : need,
    reason: joinReasons(reason, demand?.reason),
  };
}

/** Two reasons, as sentences that a reader can tell apart. */
function joinReasons(first?: string, second?: string): string | undefined {
  if (!first || !second || first === second) return first || second || undefined;
  const sentence = (text: string): string => text.trim().replace(/(?<!\p{STerm})$/u, ".");
  return `${sentence(first)} Also: ${sentence(second)}`;
}
