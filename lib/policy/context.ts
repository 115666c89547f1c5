import { GovernanceConfigError, messageOf } from "../errors.ts";
import { isPlainObject } from "../values/json.ts";
import { checkOptions } from "../values/options.ts";
import { snapshot } from "../values/snapshot.ts";

/** Who is calling, as the application knows it. Nothing in it may come from the model. */
export interface TrustedContext {
  /** The person or service that the agent acts for. */
  readonly actor: { readonly id: string; readonly roles: readonly string[] };
  /** The customer or workspace. Claims, approvals and limits never cross tenants. */
  readonly tenantId: string;
  /** What the actor may touch, such as `order:o-1` or `customer:c-7:*`. */
  readonly scopes?: readonly string[];
  /** Recorded on each entry, to find it from the application's own logs. */
  readonly requestId?: string;
  /** For gates and handlers. Never recorded. */
  readonly attributes?: Readonly<Record<string, unknown>>;
}

/** A Flue conversation: the agent's name, and the id that the application gave it. */
export interface Conversation {
  /** The agent function's name, or its `agentName`. */
  readonly agent: string;
  /** The conversation's id, as in `dispatch(Agent, { id })`. */
  readonly id: string;
}

const CONTEXT_RULES = {
  actor: "object!",
  tenantId: "id!",
  scopes: "texts",
  requestId: "id",
  attributes: "object",
} as const;
const ACTOR_RULES = { id: "id!", roles: "texts!" } as const;

/** A checked and frozen copy, which no later change to `context` reaches. */
export function freezeContext(context: TrustedContext): TrustedContext {
  // A handler's own context may be passed on: what the call added to it is dropped.
  if (isPlainObject(context) && "authorizedScopes" in context) context = trustedPart(context);
  checkOptions("The context", context, CONTEXT_RULES);
  const { actor, tenantId, scopes, requestId, attributes } = context;
  checkOptions("The context's actor", actor, ACTOR_RULES);
  const copy: { -readonly [K in keyof TrustedContext]: TrustedContext[K] } = {
    actor: Object.freeze({ id: actor.id, roles: Object.freeze(actor.roles.slice()) }),
    tenantId,
  };
  if (scopes) copy.scopes = Object.freeze(scopes.slice());
  if (requestId) copy.requestId = requestId;
  if (attributes) copy.attributes = frozenCopy(attributes);
  return Object.freeze(copy);
}

function trustedPart(
  { actor, tenantId, scopes, requestId, attributes }: TrustedContext,
): TrustedContext {
  return { actor, tenantId, scopes, requestId, attributes };
}

function frozenCopy<T>(attributes: T): T {
  try {
    const copy = snapshot(attributes);
    const open: unknown[] = [copy];
    for (const value of open) {
      if (!(Array.isArray(value) || isPlainObject(value)) || Object.isFrozen(value)) continue;
      for (const item of Object.values(Object.freeze(value))) open.push(item);
    }
    return copy;
  } catch (cause) {
    throw new GovernanceConfigError(
      `The context: "attributes" cannot be read: ${messageOf(cause)}`,
    );
  }
}

/** Whether two contexts are of one actor in one tenant. */
export function isSameActor(a: TrustedContext, b: TrustedContext): boolean {
  return a.actor.id === b.actor.id && a.tenantId === b.tenantId;
}

/** Whether a context is of the actor that a record names. */
export function isActorOf(
  record: { actorId: string; tenantId: string },
  context: TrustedContext,
): boolean {
  return record.actorId === context.actor.id && record.tenantId === context.tenantId;
}

/** A `tenantId` that is present but undefined must not widen a view to every tenant. */
export function refuseUndefinedTenant(what: string, filter: { tenantId?: string }): void {
  if (!("tenantId" in filter) || filter.tenantId !== undefined) return;
  throw new GovernanceConfigError(
    `${what}: "tenantId" is undefined. For all tenants, leave it out.`,
  );
}

/** A checked copy of a conversation's name. */
export function checkConversation(conversation: Conversation): Conversation {
  checkOptions("The conversation", conversation, { agent: "id!", id: "id!" });
  return { agent: conversation.agent, id: conversation.id };
}

/** A conversation as the log names it. */
export function labelOf(conversation: Conversation | undefined): string | undefined {
  return conversation && `${conversation.agent}/${conversation.id}`;
}
