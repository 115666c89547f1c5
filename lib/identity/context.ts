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
  /** The customer or workspace. Claims, approvals and limits never cross tenants. */
  readonly tenantId: string;
  /** What the actor may touch, such as `order:o-1` or `customer:c-7:*`. */
  readonly scopes?: readonly string[];
  /** Recorded on each entry, to find it from the application's own logs. */
  readonly requestId?: string;
  /** For gates and handlers. Never recorded. */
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

/** A checked and frozen copy, which no later change to `context` reaches. */
export function freezeContext(context: TrustedContext): TrustedContext {
  // A handler's own context may be passed on: what the call added to it is dropped.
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

/** Throws for the context of an admin of all tenants, since whatever a tool does belongs to one tenant. */
export function requireTenant({ tenantId }: TrustedContext): void {
  if (tenantId !== OPERATOR) return;
  throw new GovernanceConfigError(
    `The tenantId "${OPERATOR}" is reserved for admins of all tenants, and cannot call a tool or own a conversation.`,
  );
}

/** A context in the form that is stored, or a `config_error` if it would not come back the same. */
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

/** Whether two contexts are of one actor in one tenant. */
export function isSameActor(a: TrustedContext, b: TrustedContext): boolean {
  return a.actor.id === b.actor.id && a.tenantId === b.tenantId;
}

/** The actor that a record belongs to. */
export interface Owner {
  tenantId: string;
  actorId: string;
}

/** The owner of what is done in a context. */
export function ownerOf({ tenantId, actor }: TrustedContext): Owner {
  return { tenantId, actorId: actor.id };
}

/** The id that ties one actor's entries in a conversation to the records of what they said in it. */
export function participationId(
  { tenantId, actorId, conversation }: Owner & { conversation?: string },
): string {
  return JSON.stringify([tenantId, actorId, conversation]);
}

/** Whether a context is of the actor that a record names. */
export function isActor(
  record: Owner,
  context: TrustedContext,
): boolean {
  return record.actorId === context.actor.id && record.tenantId === context.tenantId;
}

/** A checked copy of a conversation's name. */
export function checkConversation(conversation: Conversation): Conversation {
  return is.parseOptions("The conversation", CONVERSATION, conversation);
}

/** A conversation as the log names it. */
export function conversationLabel(conversation: Conversation | undefined): string | undefined {
  return conversation && `${conversation.agent}/${conversation.id}`;
}

/** The conversation that the log names by `agent/id`, if `label` is such a name. */
export function parseConversationLabel(label: string): Conversation | undefined {
  const [, agent, id] = /^([^/]+)\/(.+)$/s.exec(label) ?? [];
  return id ? { agent, id } : undefined;
}
