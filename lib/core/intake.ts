// Tells containment about text that reaches a model without passing through a governed tool.
import { UNKNOWN } from "../audit/ownership.ts";
import { addExposure, type Exposure, type VouchedRecord } from "../containment/conversations.ts";
import { keptMessages, ownWords } from "../containment/kept_words.ts";
import { actEntry } from "../identity/acts.ts";
import { conversationLabel, ownerOf, type TrustedContext } from "../identity/context.ts";
import type { Principal } from "../identity/identity.ts";
import { OPERATOR } from "../store/table.ts";
import type { Services } from "./services.ts";

const NOBODY = { actor: { id: UNKNOWN, roles: [] }, tenantId: OPERATOR };

/** What an integration finds in a model's messages. */
export interface Intake {
  /** The user's messages. A message that contains one of Damper's notices is not stored. */
  texts: string[];
  /** Whether `texts` is the whole chat, and so replaces the messages of the last request. */
  isWholeChat?: boolean;
  /** Names the first untrusted content in the messages, such as "an attachment". */
  source?: string;
  /**
   * Whether the messages hold tool results. They are untrusted unless Damper was already watching
   * the conversation.
   */
  hasResults: boolean;
}

/** The present context of a principal's conversation, if it has one yet. */
async function findContext(
  { identity }: Services,
  principal: Principal,
): Promise<TrustedContext | undefined> {
  return principal.context ?? await identity.lookUp(principal.conversation);
}

/** Marks a conversation as exposed to untrusted text, and records that in the audit log. */
export async function expose(
  services: Services,
  principal: Principal,
  exposure: Exposure,
): Promise<void> {
  const { chains } = services;
  const conversation = principal.conversation!;
  // An exposure with no owner counts for every tenant, so a look-up that fails hides nothing.
  const context = await findContext(services, principal).catch(() => undefined);
  const entry = actEntry(chains, "damper.input", context ?? NOBODY, {
    conversation: conversationLabel(conversation),
    containment: "exposed",
    args: { source: exposure.source },
  });
  await (context ? chains.ofOrHome(context) : chains.home).commit(entry, {
    plan: (tx) => addExposure(tx, conversation, context && ownerOf(context), exposure),
    persist: true,
  });
}

/**
 * Updates a conversation's containment state from its messages. `sort` gets the digests of Damper's
 * own notices.
 */
export async function takeInMessages(
  services: Services,
  principal: Principal,
  sort: (notices: VouchedRecord["notices"]) => Intake,
): Promise<void> {
  const { conversations } = services.containment!;
  const conversation = principal.conversation!;
  const context = await findContext(services, principal);
  const owner = context && ownerOf(context);
  const state = await conversations.read(conversation, owner);
  const { exposure, vouched } = state.unclaimed
    ? await conversations.claim(conversation, owner!)
    : state;
  const found = sort(vouched?.notices ?? []);
  const source = found.source ??
    (found.hasResults && !vouched?.isWatched ? "an earlier tool" : undefined);
  if (source && !exposure) await expose(services, { ...principal, context }, { source });
  const texts = exposure?.hasToolMessages ? [] : found.texts;
  const known = new Set(vouched?.texts);
  const isNew = (text: string): boolean => !known.has(text);
  const messages = found.isWholeChat && keptMessages(texts, vouched?.messages);
  const hasChanged = messages
    ? JSON.stringify(messages) !== JSON.stringify(vouched?.messages ?? [])
    : ownWords(texts.filter(isNew)).some(isNew);
  if (!vouched?.isWatched || hasChanged) {
    const words = messages ? { messages } : { texts };
    await conversations.vouch(conversation, owner, { ...words, isWatched: true });
  }
}
