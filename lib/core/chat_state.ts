// What a chat must remember between turns. The messages cannot hold this state, because they come
// back from a browser, which drops unanswered prompts and can replace an error's text.
import { Buffer } from "node:buffer";
import type { Ledger } from "../audit/ledger.ts";
import { RETENTION_MS } from "../approvals/notices.ts";
import { digest } from "../containment/conversations.ts";
import {
  type Conversation,
  conversationLabel,
  type Owner,
  participationId,
} from "../identity/context.ts";
import type { Address } from "../store/address.ts";
import { defineTable, type Table, type TableKey } from "../store/table.ts";

/** An approval request from this chat that was still open when it was last read. */
export interface Wait {
  ref: string;
  /** The digest of the call that made the request. */
  call: string;
  /** The user is being asked to confirm that call. */
  isPrompt?: boolean;
  /** The digest of the last notice about it. */
  told?: string;
}

/** The lists of one chat, oldest first. */
export interface ChatState {
  waits: Wait[];
  /** Damper's words for each call that did not run, by the digest of the call. */
  refusals: { call: string; words: string }[];
  /**
   * The notices that the model was given, each with the digest of the message that it came before.
   * `repeats` is the request whose call the notice tells the model to make again.
   */
  notices: { before: string; words: string; repeats?: string }[];
}

interface ChatRecord extends ChatState {
  conversation: Conversation;
  owner: Owner;
  expiresAt: number;
}

type ChatKey = keyof Owner | "app" | "conversation";

/** How many bytes of JSON each list keeps, so that the record fits in one KV value. */
const ROOM = 16_000;

export const EMPTY_CHAT: ChatState = { waits: [], refusals: [], notices: [] };

/** The state of each actor's chats. Deleting a record is safe, because no gate reads it. */
export const chats: Table<ChatRecord, ChatKey> = defineTable({
  name: "chat",
  key: ["tenantId", "actorId", "app", "conversation"],
  tenant: (key: TableKey<ChatKey>) => key.tenantId,
  people: (key: TableKey<ChatKey>) => [key.actorId],
  contents: (_: unknown, { conversation, owner, refusals, notices }: ChatRecord) => ({
    ids: [participationId({ ...owner, conversation: conversationLabel(conversation) })],
    conversation,
    data: [conversation.id, owner.actorId, [...refusals, ...notices].map(({ words }) => words)],
  }),
  erase: "delete",
  expiresAt: (record: ChatRecord) => record.expiresAt,
});

function keepNewest<T>(items: T[]): T[] {
  let room = ROOM;
  const first = items.findLastIndex((item) =>
    (room -= Buffer.byteLength(JSON.stringify(item))) < 0
  );
  return items.slice(first + 1);
}

/** Reads and changes the state of one actor's chat. */
export class StoredChat {
  readonly #ledger: Ledger;
  readonly #whose: Pick<ChatRecord, "owner" | "conversation">;
  readonly #at: Address<ChatRecord>;

  constructor(ledger: Ledger, owner: Owner, conversation: Conversation) {
    this.#ledger = ledger;
    this.#whose = { owner, conversation };
    const name = digest(JSON.stringify([conversation.agent, conversation.id]));
    this.#at = chats.at({ ...owner, app: ledger.chain, conversation: name });
  }

  async read(): Promise<ChatState> {
    return (await this.#ledger.records.snapshot(this.#at)).value ?? EMPTY_CHAT;
  }

  /**
   * Replaces the lists that `change` returns. `change` runs again if another turn has written
   * first.
   */
  async update(change: (state: ChatState) => Partial<ChatState>): Promise<void> {
    await this.#ledger.commit(undefined, {
      plan: (tx) => {
        const before = tx.peek(this.#at) ?? EMPTY_CHAT;
        const { waits, refusals, notices } = { ...before, ...change(before) };
        tx.set(this.#at, {
          waits: keepNewest(waits),
          refusals: keepNewest(refusals),
          notices: keepNewest(notices),
          ...this.#whose,
          expiresAt: this.#ledger.now() + RETENTION_MS,
        });
      },
    });
  }
}
