import { GovernanceConfigError } from "../errors.ts";
import { OPERATOR } from "../store/table.ts";
import { fromExact, toExact } from "../values/exact.ts";
import { isPlainObject, type Json } from "../values/json.ts";
import * as is from "../values/options.ts";
import { snapshot } from "../values/snapshot.ts";
import { errorMessage } from "../values/thrown.ts";

/** Who is calling, as the application knows it. Nothing in it may come from the model. */
export interface TrustedContext {
  /** The person or service that the agent acts for. */
  readonly actor: { readonly id: string; readonly roles: readonly string[] };
  /** The customer or workspace. Idempotency keys, approvals and rate limits never cross tenants. */
  readonly tenantId: string;
  /** What the actor may touch, such as `order:o-1` or `customer:c-7:*`. */
  readonly scopes?: readonly string[];
  /** Recorded on each audit entry, so that you can match the entry to your application's logs. */
  readonly requestId?: string;
  /** Extra data for gates and handlers. It is never written to the audit log. */
  readonly attributes?: Readonly<Record<string, unknown>>;
}

/** A conversation: the agent's name, and the id that the application gave it. */
export interface Conversation {
  /** The agent function's name, or its `agentName`. */
  readonly agent: string;
  /** The conversation's id, as in `dispatch(Agent, { id })`. */
  readonly id: string;
}

const CONTEXT = is.fields({ scopes: is.texts, requestId: is.id, attributes: is.object }, {
  actor: is.fields({}, { id: is.id, roles: is.texts }),
  tenantId: is.id,
});
const CONVERSATION = is.fields({}, { agent: is.id, id: is.id });

/**
 * Validates a context and returns a frozen copy, so that later changes to `context` have no effect.
 */
export function freezeContext(context: TrustedContext): TrustedContext {
  // A handler may pass on its own `ctx`. Drop the fields that its call added.
  if (isPlainObject(context) && "authorizedScopes" in context) context = trustedPart(context);
  const { actor, tenantId, scopes, requestId, attributes } = is.parseOptions(
    "The context",
    CONTEXT,
    context,
  );
  const copy: { -readonly [K in keyof TrustedContext]: TrustedContext[K] } = {
    actor: Object.freeze({ id: actor.id, roles: Object.freeze([...actor.roles]) }),
    tenantId,
  };
  if (scopes) copy.scopes = Object.freeze([...scopes]);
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
      `The context: "attributes" cannot be read: ${errorMessage(cause)}`,
    );
  }
}

/**
 * Throws if the context is that of an admin of all tenants, because every tool call must belong to
 * one tenant.
 */
export function requireTenant({ tenantId }: TrustedContext): void {
  if (tenantId !== OPERATOR) return;
  throw new GovernanceConfigError(
    `The tenantId "${OPERATOR}" is reserved for admins of all tenants, and cannot call a tool or own a conversation.`,
  );
}

/**
 * Converts a context to JSON for storage. Throws `config_error` if it could not be restored
 * exactly.
 */
export function storeContext(context: TrustedContext): Json {
  let problem = "it holds an instance of a class";
  try {
    const { json, restorable } = toExact(context);
    if (restorable) return json;
  } catch (error) {
    problem = errorMessage(error);
  }
  throw new GovernanceConfigError(`The context's "attributes" cannot be stored: ${problem}.`);
}

/** The context that {@linkcode storeContext} stored. */
export function restoreContext(json: Json): TrustedContext {
  return freezeContext(fromExact(json) as TrustedContext);
}

/** Whether two contexts have the same actor and the same tenant. */
export function isSameActor(a: TrustedContext, b: TrustedContext): boolean {
  return a.actor.id === b.actor.id && a.tenantId === b.tenantId;
}

/** The actor that a record belongs to. */
export interface Owner {
  tenantId: string;
  actorId: string;
}

/** The owner of the records that are created in a context. */
export function ownerOf({ tenantId, actor }: TrustedContext): Owner {
  return { tenantId, actorId: actor.id };
}

/**
 * An id for one actor in one conversation. It links their audit entries to their containment
 * records.
 */
export function participationId(
  { tenantId, actorId, conversation }: Owner & { conversation?: string },
): string {
  return JSON.stringify([tenantId, actorId, conversation]);
}

/** Whether a record belongs to the context's actor. */
export function isActor(
  record: Owner,
  context: TrustedContext,
): boolean {
  return record.actorId === context.actor.id && record.tenantId === context.tenantId;
}

/** Validates a conversation's agent name and id, and returns a copy. */
export function checkConversation(conversation: Conversation): Conversation {
  return is.parseOptions("The conversation", CONVERSATION, conversation);
}

/** A conversation's label in the audit log: `agent/id`. */
export function conversationLabel(conversation: Conversation | undefined): string | undefined {
  return conversation && `${conversation.agent}/${conversation.id}`;
}

/**
 * Parses an `agent/id` label. Returns `undefined` if `label` has another form.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { parseConversationLabel } from "@damper/damper/admin";
 *
 * assertEquals(parseConversationLabel("support/c-1"), { agent: "support", id: "c-1" });
 * ```
 */
export function parseConversationLabel(label: string): Conversation | undefined {
  const [, agent, id] = /^([^/]+)\/(.+)$/s.exec(label) ?? [];
  return id ? { agent, id } : undefined;
}
