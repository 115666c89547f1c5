// The containment state of each conversation, stored under a hash of the conversation's name.
//
// The first untrusted text marks a conversation as exposed, and only a reset removes that mark. It
// applies to the whole tenant, because the model has read the text whoever calls next. Vouched
// targets belong to one actor. They are limited in size and expire, and later calls then need
// confirmation. Unconfirmed targets also belong to one actor, and never expire.
import { hash } from "node:crypto";
import type { Ledger } from "../audit/ledger.ts";
import {
  type Conversation,
  conversationLabel,
  type Owner,
  participationId,
} from "../identity/context.ts";
import type { Address } from "../store/address.ts";
import { type Contents, defineTable, OPERATOR, type Table, type TableKey } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import { keptWords, newest, ROOM } from "./kept_words.ts";
import type { Vouched } from "./targets.ts";
import { type Unconfirmed, withDigests } from "./unconfirmed.ts";

const LIFE_MS = 30 * 24 * 3_600_000;

/** Where a conversation first took in untrusted text. */
export interface Exposure {
  /** A tool's name, or what else it was, such as "an attachment". */
  source: string;
  /**
   * User messages no longer vouch for targets. A tool has sent messages as the user, or it is no
   * longer known which targets the user has declined.
   */
  hasToolMessages?: boolean;
}

/** The record of what is vouched for. */
export interface VouchedRecord extends Vouched {
  /** The user's messages in a chat's latest request. Each request replaces them. */
  messages?: string[];
  /** The digests of the notices that Damper really sent. A Flue signal with any other text is untrusted. */
  notices: string[];
  /** Whether an integration has seen everything that the model was shown. */
  isWatched?: boolean;
  conversation: Conversation;
  /** Absent while nobody has called in the conversation. */
  owner?: Owner;
  expiresAt: number;
}

/** A conversation at one moment. */
export interface ConversationState {
  exposure?: Exposure;
  vouched?: VouchedRecord;
  /** Text that was vouched for before the conversation had a caller. */
  unclaimed?: VouchedRecord;
  unconfirmed?: Unconfirmed;
}

/** What to add to a {@linkcode VouchedRecord}. */
export type Additions = Partial<Record<keyof typeof ROOM | "messages", readonly string[]>> & {
  isWatched?: boolean;
};

export const digest = (text: string): string => hash("sha256", text).slice(0, 32);
const name = ({ agent, id }: Conversation): string => digest(JSON.stringify([agent, id]));
/** A damaged exposure record is treated as this worst case. */
const UNKNOWN_EXPOSURE: Exposure = { source: "something unknown", hasToolMessages: true };

const EXPOSURE = {
  people: "nobody",
  erase: "keep",
  expiresAt: "never",
  repair: () => UNKNOWN_EXPOSURE,
} as const;

/** The conversations of each tenant that have taken in untrusted text. */
export const exposures: Table<Exposure, "tenantId" | "conversation"> = defineTable({
  ...EXPOSURE,
  name: "exposed",
  key: ["tenantId", "conversation"],
  tenant: (key: TableKey<"tenantId">) => key.tenantId,
});

/** Exposures from before the conversation's tenant was known. They apply to every tenant. */
export const ownerlessExposures: Table<Exposure, "conversation"> = defineTable({
  ...EXPOSURE,
  name: "exposure",
  key: ["conversation"],
  tenant: OPERATOR,
});

/** Deleting vouched targets is safe: later calls will need confirmation. */
const VOUCHED = {
  contents: (
    _: unknown,
    { conversation, owner, texts, messages, values }: VouchedRecord,
  ): Contents => {
    const label = conversationLabel(conversation);
    return {
      // Words without an owner may be those of anyone who has called in the conversation.
      ids: [owner ? participationId({ ...owner, conversation: label }) : label],
      isUnclaimed: !owner,
      conversation,
      data: [conversation.id, owner?.actorId, texts, messages, values],
    };
  },
  erase: "delete",
  expiresAt: (record: VouchedRecord) => record.expiresAt,
} as const;

/** What each actor has named in each conversation. */
export const vouchedTargets: Table<VouchedRecord, keyof Owner | "conversation"> = defineTable({
  ...VOUCHED,
  name: "named",
  key: ["tenantId", "actorId", "conversation"],
  tenant: (key) => key.tenantId,
  people: (key) => [key.actorId],
});

/** Vouched text from before a conversation had a caller. The first caller becomes its owner. */
export const unclaimedWords: Table<VouchedRecord, "conversation"> = defineTable({
  ...VOUCHED,
  name: "vouched",
  key: ["conversation"],
  tenant: OPERATOR,
  people: "nobody",
});

/** A damaged record of unconfirmed targets is treated as this worst case. */
const UNKNOWN_UNCONFIRMED: Unconfirmed = { digests: [], isIncomplete: true };

/**
 * The targets that each actor has not confirmed. They never expire, because a chat can resend old
 * messages.
 */
export const unconfirmedTargets: Table<Unconfirmed, keyof Owner | "conversation"> = defineTable({
  name: "unconfirmed",
  key: ["tenantId", "actorId", "conversation"],
  tenant: (key) => key.tenantId,
  people: (key) => [key.actorId],
  // It has no ids, because erasing one call must not let the user's words vouch for these targets.
  contents: (_, { conversation, actorId }) => ({ conversation, data: [conversation?.id, actorId] }),
  // The chat can go on, and resend the words with which the user declined a target.
  erase(tx, at) {
    tx.delete(at);
    const exposure = exposures.at(unconfirmedTargets.keyOf(at));
    tx.set(exposure, { ...tx.peek(exposure) ?? UNKNOWN_EXPOSURE, hasToolMessages: true });
  },
  expiresAt: "never",
  repair: () => UNKNOWN_UNCONFIRMED,
});

const unconfirmedAt = (conversation: Conversation, owner: Owner): Address<Unconfirmed> =>
  unconfirmedTargets.at({ ...owner, conversation: name(conversation) });

const toUnconfirmed = (
  { version, value }: { version: unknown; value?: unknown },
): Unconfirmed | undefined =>
  version === null ? undefined : value as Unconfirmed ?? UNKNOWN_UNCONFIRMED;

function exposureAt(conversation: Conversation, owner?: Owner): Address<Exposure> {
  const key = { conversation: name(conversation) };
  return owner ? exposures.at({ ...owner, ...key }) : ownerlessExposures.at(key);
}

function vouchedAt(conversation: Conversation, owner?: Owner): Address<VouchedRecord> {
  const key = { conversation: name(conversation) };
  return owner ? vouchedTargets.at({ ...owner, ...key }) : unclaimedWords.at(key);
}

/** Marks a conversation as exposed, inside a commit. An earlier exposure keeps its `source`. */
export function addExposure(
  tx: Transaction,
  conversation: Conversation,
  owner: Owner | undefined,
  exposure: Exposure,
): void {
  const at = exposureAt(conversation, owner);
  const { version, value } = tx.snapshot(at);
  if (version === null) tx.set(at, exposure);
  else if (value && exposure.hasToolMessages && !value.hasToolMessages) {
    tx.set(at, { ...value, hasToolMessages: true });
  }
}

/**
 * Adds vouched text and targets, inside a commit. Without an owner, they go to the conversation's
 * first caller.
 */
export function addVouched(
  tx: Transaction,
  conversation: Conversation,
  owner: Owner | undefined,
  additions: Additions,
  now: number,
): void {
  const at = vouchedAt(conversation, owner);
  const before = tx.peek(at);
  const list = (key: keyof typeof ROOM): string[] =>
    newest([...before?.[key] ?? [], ...additions[key] ?? []], ROOM[key]);
  tx.set(at, {
    ...keptWords(before, additions),
    values: list("values"),
    notices: list("notices"),
    isWatched: before?.isWatched ?? additions.isWatched,
    conversation,
    owner: owner && { tenantId: owner.tenantId, actorId: owner.actorId },
    expiresAt: now + LIFE_MS,
  });
}

/** Notes that `owner` has confirmed the targets with these digests, in a commit. */
export function removeUnconfirmed(
  tx: Transaction,
  conversation: Conversation,
  owner: Owner,
  confirmed: string[],
): void {
  const at = unconfirmedAt(conversation, owner);
  const before = tx.peek(at);
  if (!before) return;
  const digests = before.digests.filter((one) => !confirmed.includes(one));
  if (digests.length || before.isIncomplete) tx.set(at, { ...before, digests });
  else tx.delete(at);
}

/** Gives a conversation's unclaimed words to `owner`, in a commit. */
export function claimWords(tx: Transaction, conversation: Conversation, owner: Owner): void {
  const words = tx.peek(vouchedAt(conversation));
  if (!words) return;
  tx.delete(vouchedAt(conversation));
  const expiresAt = Math.max(
    words.expiresAt,
    tx.peek(vouchedAt(conversation, owner))?.expiresAt ?? 0,
  );
  addVouched(tx, conversation, owner, words, expiresAt - LIFE_MS);
}

/** Forgets a conversation's untrusted text and what `owner` has vouched for, in a commit. */
export function resetConversation(tx: Transaction, conversation: Conversation, owner: Owner): void {
  tx.delete(exposureAt(conversation, owner));
  tx.delete(exposureAt(conversation));
  tx.delete(vouchedAt(conversation, owner));
}

/** Reads and changes the state of conversations. */
export class Conversations {
  readonly #ledger: Ledger;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  /**
   * Reads a conversation's state for one actor. Concurrent reads share one request to the database.
   */
  async read(conversation: Conversation, owner: Owner | undefined): Promise<ConversationState> {
    const [exposure, ownerless, vouched, unclaimed, unconfirmed] = await this.#ledger.records
      .snapshots([
        exposureAt(conversation, owner),
        exposureAt(conversation),
        vouchedAt(conversation, owner),
        vouchedAt(conversation),
        ...owner ? [unconfirmedAt(conversation, owner)] : [],
      ]);
    const found = [ownerless, exposure].filter(({ version }) => version !== null)
      .map(({ value }) => value as Exposure ?? UNKNOWN_EXPOSURE);
    return {
      exposure: found[0] &&
        { ...found[0], hasToolMessages: found.some((one) => one.hasToolMessages) },
      vouched: vouched.value as VouchedRecord,
      unclaimed: owner && unclaimed.value as VouchedRecord,
      unconfirmed: unconfirmed && toUnconfirmed(unconfirmed),
    };
  }

  /** Makes `owner` the conversation's first caller, unless someone else already is, and reads it again. */
  async claim(conversation: Conversation, owner: Owner): Promise<ConversationState> {
    await this.#ledger.commit(undefined, { plan: (tx) => claimWords(tx, conversation, owner) });
    return { ...await this.read(conversation, owner), unclaimed: undefined };
  }

  /** Stores the digests of the targets that `owner` is asked to confirm, in a separate commit. */
  async addUnconfirmed(conversation: Conversation, owner: Owner, digests: string[]): Promise<void> {
    const at = unconfirmedAt(conversation, owner);
    await this.#ledger.commit(undefined, {
      plan: (tx) =>
        void tx.set(at, {
          ...withDigests(toUnconfirmed(tx.snapshot(at)), digests),
          conversation,
          actorId: owner.actorId,
        }),
    });
  }

  /** Adds vouched text and targets, in a separate commit. */
  async vouch(
    conversation: Conversation,
    owner: Owner | undefined,
    additions: Additions,
  ): Promise<void> {
    await this.#ledger.commit(undefined, {
      plan: (tx) => addVouched(tx, conversation, owner, additions, this.#ledger.now()),
    });
  }
}
