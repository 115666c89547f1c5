// What is stored of a claim, and where. `claim.ts` has the transitions.
import { hash } from "node:crypto";
import { GovernanceConfigError } from "../errors.ts";
import type { Conversation } from "../identity/context.ts";
import { type Address, splitAddress } from "../store/address.ts";
import { defineTable, ERASED, OPERATOR, type Table, type TableKey } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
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

/** What is left of an erased claim. */
export interface SpentClaim {
  /** It was held, so nobody knows whether its effect happened. */
  wasHeld?: boolean;
  expiresAt?: number;
}

/** The fingerprint of a claim whose call is not known. */
export const ANY_CALL = "";
/** Stands in for a claim that could not be read: the idempotency key is spent for every call. */
export const UNREADABLE_CLAIM: DoneClaim = { fingerprint: ANY_CALL, callId: "unknown" };

/** Whether only a person can say what became of a side effect. */
export function isHeld(claim: OpenClaim, now: number): boolean {
  return claim.expiresAt === undefined && (claim.state === "held" || now >= claim.staleAt);
}

/** The key of a claim, as it is given or as it is read back. */
export type ClaimKey = TableKey<keyof Subject>;

/** Erases a claim, and keeps its idempotency key spent. */
function forget(tx: Transaction, at: Address, claim: OpenClaim | DoneClaim): void {
  const key = openClaims.keyOf(at);
  tx.delete(at);
  tx.set(toolsWithSpentKeys.at(key), {});
  tx.set(spentAt(key), { wasHeld: "state" in claim || undefined, expiresAt: claim.expiresAt });
}

/** The claims that are running or held. They are apart from the rest, so that they are quick to list. */
export const openClaims: Table<OpenClaim, keyof Subject> = defineTable({
  name: "open",
  key: ["tenantId", "tool", "key"],
  tenant: (key) => key.tenantId,
  people: (_, claim) => [claim.actorId],
  contents: ({ key }, claim, now) => ({
    ids: [claim.callId],
    conversation: claim.conversation,
    data: [claim.label?.key ?? key, claim.actorId, claim.conversation?.id, claim.error],
    participants: claim.approver?.split(", "),
    isRunning: claim.state === "running" && now < claim.staleAt,
  }),
  erase: forget,
  eraseParticipant: (tx, at, claim) => tx.set(at, { ...claim, approver: ERASED }),
  expiresAt: (claim) => claim.expiresAt,
  repair: () => new GovernanceConfigError("That is a held key. Settle it, with `damper claims`."),
  namesTenantChain: true,
  backUpFirst: true,
});

/** The idempotency keys whose effect has happened. */
export const doneClaims: Table<DoneClaim, keyof Subject> = defineTable({
  name: "done",
  key: ["tenantId", "tool", "key"],
  tenant: (key) => key.tenantId,
  people: (_, claim) => [claim.actorId],
  contents: ({ key }, { callId, actorId, conversation }) => (
    { ids: [callId], conversation, data: [key, actorId, conversation?.id] }
  ),
  erase: forget,
  expiresAt: (claim) => claim.expiresAt,
  repair: () => UNREADABLE_CLAIM,
});

/** A handler's whole result, unredacted, for replays. */
export interface StoredResult {
  json?: Json;
  expiresAt: number;
}

/** Results are in order of expiry, so each new one is appended. */
export const storedResults: Table<StoredResult, "expiresAt" | "callId"> = defineTable({
  name: "result",
  key: ["expiresAt", "callId"],
  partOf: (key) => key.callId,
  contents: (_, result) => ({ data: result.json }),
  erase: "delete",
  expiresAt: "key",
});

/** The idempotency keys that were erased. Only a hash of each is left, which shows no tenant. */
export const spentKeys: Table<SpentClaim, "digest"> = defineTable({
  name: "spent",
  key: ["digest"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: (spent) => spent.expiresAt,
  repair: () => ({ wasHeld: true }),
});

/** Has a record once any key of a tool has been erased. Until then, no call need look for a spent key. */
export const toolsWithSpentKeys: Table<object, "tenantId" | "tool"> = defineTable({
  name: "erasures",
  key: ["tenantId", "tool"],
  tenant: (key) => key.tenantId,
  people: "nobody",
  erase: "keep",
  expiresAt: "never",
  repair: () => ({}),
});

export function resultAt({ resultUntil, callId }: DoneClaim): Address<StoredResult> {
  return storedResults.at({ expiresAt: String(resultUntil), callId });
}

export function spentAt(key: ClaimKey): Address<SpentClaim> {
  const [, ...parts] = splitAddress(openClaims.at(key));
  return spentKeys.at({ digest: hash("sha256", parts.join("\n")) });
}
