// What is stored of a claim, and where. `claim.ts` has the transitions.
import { hash } from "node:crypto";
import type { Conversation } from "../identity/context.ts";
import { type Address, rawAddress, splitAddress } from "../store/address.ts";
import type { Json } from "../values/json.ts";

/** What a claim is on. */
export interface Subject {
  tenantId: string;
  tool: string;
  key: string;
}

/** What a call's claim says of the call. */
export interface Claimant {
  /** A hash of the actor and the arguments. */
  fingerprint: string;
  callId: string;
  actorId: string;
  /** The role that may settle it, which another process does not know. */
  role: string;
  ttlMs?: number;
  /** A durable call's token, by which its recovery knows its own claim. */
  attempt?: string;
  conversation?: Conversation;
}

/** A claim that is `running` or `held`. */
export interface OpenClaim extends Claimant {
  /** Where its entries go, if not to the default chain. */
  chain?: string;
  state: "running" | "held";
  /** Only if the address holds a hash in place of one of these. */
  label?: Subject;
  startedAt: number;
  staleAt: number;
  approver?: string;
  /** The request whose approval it spent. */
  spends?: string;
  /** What the handler threw, redacted, and whether that only cut it off. */
  error?: string;
  isAbort?: boolean;
  /** Only a read's claim lapses, as nothing can have happened. */
  expiresAt?: number;
}

/** A claim whose effect has happened: the idempotency record. */
export interface DoneClaim {
  fingerprint: string;
  callId: string;
  /** So that an erasure finds it after its entries are pruned. */
  actorId?: string;
  conversation?: Conversation;
  /** When the stored result expires. Absent if there is none. */
  resultUntil?: number;
  isLarge?: boolean;
  expiresAt?: number;
}

/** A handler's whole result, unredacted. Results are in order of expiry, so they are appended. */
export function resultAt(
  { resultUntil, callId }: DoneClaim,
): Address<{ json?: Json; expiresAt: number }> {
  return rawAddress("result", String(resultUntil), callId);
}

/** Open and done claims have a table each, so the open ones are listed without reading the rest. */
export function doneAt(open: Address<OpenClaim>): Address<DoneClaim> {
  return rawAddress("done", ...splitAddress(open).slice(1));
}

/** What is left of an erased claim. */
export interface SpentClaim {
  /** It was held, so nobody knows whether its effect happened. */
  wasHeld?: boolean;
  expiresAt?: number;
}

export function spentAt(claim: Address): Address<SpentClaim> {
  return rawAddress("spent", hash("sha256", splitAddress(claim).slice(1).join("\n")));
}

/** Is there once any key of a tool has been erased. Until then, no call need look for a spent one. */
export function hasSpentAt(claim: Address): Address {
  return rawAddress("erasures", ...splitAddress(claim).slice(1, 3));
}

/** What the claim at `at` is on. */
export function claimSubject(at: Address<OpenClaim>, claim?: OpenClaim): Subject {
  const [, tenantId, tool, key] = splitAddress(at);
  return claim?.label ?? { tenantId, tool, key };
}
