// Which of a user's words containment keeps: none that contain a notice, and the newest that fit.
import { Buffer } from "node:buffer";
import { containsNotice } from "../notice_words.ts";

/**
 * How many bytes of JSON each list keeps. The oldest items are dropped first. `messages` shares the
 * room of `texts`.
 */
export const ROOM = { texts: 32_000, values: 20_000, notices: 4000 };

type Words = Partial<Record<"texts" | "messages", readonly string[]>>;

/**
 * Shortens a long text. It cuts at a space, so that part of a target cannot pass for a whole
 * target.
 */
function fitText(text: string): string {
  const most = ROOM.texts / 6 - 2;
  return Buffer.byteLength(JSON.stringify(text)) < ROOM.texts
    ? text
    : text.slice(0, most).replace(/(?<!\S)\S*$/, "");
}

/**
 * The user's messages, shortened for storage. A message that contains a notice is dropped, because
 * the user did not write it.
 */
export function ownWords(texts: readonly string[]): string[] {
  return texts.filter((text) => !containsNotice(text)).map(fitText);
}

/** The newest distinct items that fit in `room` bytes of JSON, in their order. */
export function newest(items: readonly string[], room: number): string[] {
  const fits = (item: string): boolean => {
    const bytes = Buffer.byteLength(JSON.stringify(item)) + 1;
    return bytes <= room && (room -= bytes) >= 0;
  };
  return [...new Set(items.toReversed())].filter(fits).reverse();
}

/**
 * What is kept of the user's messages in a chat's request. A chat resends its messages on every
 * turn, and those that are `stored` have been checked already.
 */
export function keptMessages(messages: readonly string[], stored?: readonly string[]): string[] {
  const checked = new Set(stored);
  const words = messages.flatMap((text) => checked.has(text) ? text : ownWords([text]));
  return newest(words, ROOM.texts);
}

/**
 * Fits `texts` and `messages` into their shared room. The list that is being written has priority.
 */
export function keptWords(
  before: Words | undefined,
  added: Words,
): { texts: string[]; messages?: string[] } {
  const roomBeside = (list: string[]): number =>
    ROOM.texts + 1 - Buffer.byteLength(JSON.stringify(list));
  const texts = newest([...before?.texts ?? [], ...ownWords(added.texts ?? [])], ROOM.texts);
  if (!added.messages) {
    return { texts, messages: before?.messages && newest(before.messages, roomBeside(texts)) };
  }
  const messages = keptMessages(added.messages, before?.messages);
  return { texts: newest(texts, roomBeside(messages)), messages };
}
