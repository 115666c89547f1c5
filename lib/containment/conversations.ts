// What each conversation has taken in. Two records, both under a hash of its name:
//
//   exposure  Set by the first untrusted text, and never removed. It counts even if it cannot be read.
//   vouched   What the user or the app has named. It is bounded and expires, and then more is asked.
import { Buffer } from "node:buffer";
import { hash } from "node:crypto";
import type { Conversation } from "../identity/context.ts";
import type { Operations } from "../identity/operations.ts";
import { type Address, rawAddress } from "../store/address.ts";
import type { RecordReader } from "../store/assumptions.ts";
import type { Transaction } from "../store/transaction.ts";
import type { Vouched } from "./targets.ts";

/** How many bytes of JSON each list keeps. The oldest items go first. */
const ROOM = { texts: 32_000, values: 20_000, notices: 4000 };
const LIFE_MS = 30 * 24 * 3_600_000;

/** Where a conversation first took in untrusted text. */
export interface Exposure {
  /** A tool's name, or what else it was, such as "an attachment". */
  source: string;
  /** A tool has written to it as the user, so its messages no longer vouch by themselves. */
  hasToolMessages?: boolean;
}

/** The record of what is vouched for. */
export interface VouchedRecord extends Vouched {
  /** The digests of Damper's own notices, which are no outsider's text. */
  notices: string[];
  /** An integration has seen all that its model was shown. */
  isWatched?: boolean;
  conversation: Conversation;
  expiresAt: number;
}

/** A conversation at one moment. */
export interface ConversationState {
  exposure?: Exposure;
  vouched?: VouchedRecord;
}

/** What to add to the vouched. */
export type Additions = Partial<Record<keyof typeof ROOM, readonly string[]>> & {
  isWatched?: true;
};

export const digest = (text: string): string => hash("sha256", text).slice(0, 32);
const name = ({ agent, id }: Conversation): string => digest(JSON.stringify([agent, id]));
const exposureAt = (conversation: Conversation): Address<Exposure> =>
  rawAddress("exposure", name(conversation));
const vouchedAt = (conversation: Conversation): Address<VouchedRecord> =>
  rawAddress("vouched", name(conversation));

/** The start of a long text, cut at a space so that no part of a target comes to stand alone. */
export function fitText(text: string): string {
  const most = ROOM.texts / 6 - 2;
  return Buffer.byteLength(JSON.stringify(text)) < ROOM.texts
    ? text
    : text.slice(0, most).replace(/(?<!\S)\S*$/, "");
}

function newest(items: readonly string[], room: number): string[] {
  const fits = (item: string): boolean => {
    const bytes = Buffer.byteLength(JSON.stringify(item)) + 1;
    return bytes <= room && (room -= bytes) >= 0;
  };
  return [...new Set(items.toReversed())].filter(fits).reverse();
}

/** Reads and changes the state of conversations. */
export class Conversations {
  readonly #operations: Operations;

  constructor(operations: Operations) {
    this.#operations = operations;
  }

  /** It shares its request with any other read that is asked for at the same time. */
  async read(
    conversation: Conversation,
    reader: RecordReader = this.#operations.ledger.records,
  ): Promise<ConversationState> {
    const [exposure, vouched] = await reader.snapshots([
      exposureAt(conversation),
      vouchedAt(conversation),
    ]);
    const unreadable = exposure.version === null
      ? undefined
      : { source: "something unknown", hasToolMessages: true };
    return {
      exposure: exposure.value as Exposure ?? unreadable,
      vouched: vouched.value as VouchedRecord,
    };
  }

  /** Notes untrusted text, in a commit. The first source stays. */
  expose(tx: Transaction, conversation: Conversation, exposure: Exposure): void {
    const at = exposureAt(conversation);
    const { version, value } = tx.snapshot(at);
    if (version === null) tx.set(at, exposure);
    else if (value && exposure.hasToolMessages && !value.hasToolMessages) {
      tx.set(at, { ...value, hasToolMessages: true });
    }
  }

  /** Adds to what is vouched for, in a commit. */
  add(tx: Transaction, conversation: Conversation, additions: Additions): void {
    const at = vouchedAt(conversation);
    const before = tx.peek(at);
    const list = (key: keyof typeof ROOM): string[] =>
      newest([...before?.[key] ?? [], ...additions[key] ?? []], ROOM[key]);
    const expiresAt = this.#operations.ledger.now() + LIFE_MS;
    tx.set(at, {
      texts: list("texts"),
      values: list("values"),
      notices: list("notices"),
      isWatched: before?.isWatched ?? additions.isWatched,
      conversation,
      expiresAt,
    });
  }

  /** The same, in a commit of its own. */
  async vouch(conversation: Conversation, additions: Additions): Promise<void> {
    await this.#operations.ledger.commit(undefined, {
      plan: (tx) => this.add(tx, conversation, additions),
    });
  }
}
