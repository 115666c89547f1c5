// The targets that a user was asked to confirm in a chat, and did not. Messages no longer vouch for
// these targets, because "Never mail x@example.net" names the address just as "Mail x@example.net"
// does.
import { hash } from "node:crypto";
import type { Conversation } from "../identity/context.ts";
import { linksIn, trimPunctuation } from "./links.ts";
import { lowerCase, parseWebLink } from "./parsing.ts";

/** How many digests a conversation keeps for each actor. None is dropped to make room. */
export const MAX_UNCONFIRMED = 1000;

/** What one actor has not confirmed in one conversation. */
export interface Unconfirmed {
  /** From {@linkcode targetDigest}. */
  digests: string[];
  /** Some digests did not fit, so the user's messages no longer vouch for any target. */
  isIncomplete?: boolean;
  /** An erasure finds the record by these two. They are absent after a repair. */
  conversation?: Conversation;
  actorId?: string;
}

const ADDRESS = /\w[\w.+'-]{0,63}@[a-z\d.-]{1,253}/gi;

/** A target, and each address and link that a lenient program could find in it. */
export function readingsOf(target: string): string[] {
  return [...new Set([target, ...target.match(ADDRESS) ?? [], ...linksIn(target)])];
}

/** Hashes a target, ignoring letter case, surrounding punctuation and the web scheme. */
export function targetDigest(target: string): string {
  const bare = trimPunctuation(target.trim());
  const link = parseWebLink(bare);
  return hash("sha256", lowerCase(link ? link.host + link.port + link.rest : bare)).slice(0, 16);
}

/** `before`, with more digests. */
export function withDigests(before: Unconfirmed | undefined, added: string[]): Unconfirmed {
  const digests = [...new Set([...before?.digests ?? [], ...added])];
  return {
    digests: digests.slice(0, MAX_UNCONFIRMED),
    isIncomplete: before?.isIncomplete || digests.length > MAX_UNCONFIRMED,
  };
}
