// The stored records of idempotency keys. `claim.ts` has the transitions between them.
import { hash } from "node:crypto";
import { GovernanceConfigError } from "../errors.ts";
import type { Conversation } from "../identity/context.ts";
import { type Address, splitAddress } from "../store/address.ts";
import { defineTable, ERASED, OPERATOR, type Table, type TableKey } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import type { Json } from "../values/json.ts";

/** An idempotency key, with the tenant and the tool that it applies to. */
export interface Subject {
  tenantId: string;
  tool: string;
  key: string;
}

/** What a claim stores about the call that made it. */
export interface Claimant {
  /** A hash of the actor and the arguments. */
  fingerprint: string;
  callId: string;
  actorId: string;
  /** The role that may settle the claim. It is stored because other processes do not know it. */
  role: string;
  ttlMs?: number;
  /** A durable call's token. After a crash, the call recognizes its own claim by this token. */
  attempt?: string;
  conversation?: Conversation;
}

/** A claim that is `running` or `held`. */
export interface OpenClaim extends Claimant {
  /** The chain that records the call, unless that is the default chain. */
  chain?: string;
  state: "running" | "held";
  /** The readable tenant, tool and idempotency key, if the KV key holds a hash of any of them. */
  label?: Subject;
  startedAt: number;
  staleAt: number;
  approver?: string;
  /** The approval request that the call used up. */
  spends?: string;
  /** The handler's error, redacted. `isAbort` says whether the call was only cut off. */
  error?: string;
  isAbort?: boolean;
  /** Set only for a tool without a side effect, whose claim can safely expire. */
  expiresAt?: number;
}

/** A claim whose effect has happened: the idempotency record. */
export interface DoneClaim {
  fingerprint: string;
  callId: string;
  /** Lets an erasure find this record after the call's audit entries are pruned. */
  actorId?: string;
  conversation?: Conversation;
  /** When the stored result expires. Absent if there is none. */
  resultUntil?: number;
  isLarge?: boolean;
  expiresAt?: number;
}

/** What is left of an erased claim. */
export interface SpentClaim {
  /** The claim was held, so nobody knows whether the side effect happened. */
  wasHeld?: boolean;
  expiresAt?: number;
}

/** The fingerprint of a claim whose call is not known. */
export const ANY_CALL = "";
/** Stands in for a claim that could not be read: the idempotency key is spent for every call. */
export const UNREADABLE_CLAIM: DoneClaim = { fingerprint: ANY_CALL, callId: "unknown" };

/** Whether a side effect's outcome is unknown, so that a person must settle the claim. */
export function isHeld(claim: OpenClaim, now: number): boolean {
  return claim.expiresAt === undefined && (claim.state === "held" || now >= claim.staleAt);
}

/** Erases a claim, and keeps its idempotency key spent. */
function forget(tx: Transaction, at: Address, claim: OpenClaim | DoneClaim): void {
  const key = openClaims.keyOf(at);
  tx.delete(at);
  tx.set(toolsWithSpentKeys.at(key), {});
  tx.set(spentAt(key), { wasHeld: "state" in claim || undefined, expiresAt: claim.expiresAt });
}

/**
 * The claims that are running or held. They have their own table, so that they are quick to list.
 */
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
  repair: () =>
    new GovernanceConfigError("That is a held idempotency key. Settle it with `damper claims`."),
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

/**
 * Has a record for each tool with an erased idempotency key. Calls to other tools skip the read of
 * `spentKeys`.
 */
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

export function spentAt(key: TableKey<keyof Subject>): Address<SpentClaim> {
  const [, ...parts] = splitAddress(openClaims.at(key));
  return spentKeys.at({ digest: hash("sha256", parts.join("\n")) });
}
