// Lists and settles held idempotency keys: those whose call may or may not have taken effect.
import { Buffer } from "node:buffer";
import { AccessDeniedError, GovernanceConfigError, IdempotencyConflictError } from "../errors.ts";
import { actEntry, attempt } from "../identity/acts.ts";
import type { Chains } from "../identity/chains.ts";
import {
  type Conversation,
  conversationLabel,
  freezeContext,
  type TrustedContext,
} from "../identity/context.ts";
import { logText } from "../redaction/log_view.ts";
import { type Address, isPart, rawAddress, splitAddress } from "../store/address.ts";
import type { Snapshot } from "../store/record_cache.ts";
import { defineTable, ERASED, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import * as is from "../values/options.ts";
import { settle as settleClaim } from "./claim.ts";
import { isHeld, type OpenClaim, openClaims } from "./claim_records.ts";

/** An idempotency key whose side effect may or may not have happened. */
export interface HeldClaim {
  /** Names this one attempt, for `get` and `settle`. */
  id: string;
  /** The tenant. */
  tenantId: string;
  /** The tool. */
  tool: string;
  /** The idempotency key, cut after 500 characters. */
  key: string;
  /** Who called. */
  actorId: string;
  /** The conversation that called. */
  conversation?: Conversation;
  /** The call's id in the log. */
  callId: string;
  /** The chain that has its entries, if that is not the default. */
  chain?: string;
  /** The role that may settle it. */
  role: string;
  /** When the call started, in ISO 8601. */
  startedAt: string;
  /**
   * `error` if the handler threw, `stale` if it never returned, or `damaged` if the claim's record
   * cannot be read.
   */
  cause: "error" | "stale" | "damaged";
  /** What the handler threw, redacted. */
  error?: string;
  /** The handler never returned, or was aborted, so its side effect may still happen. */
  mayBeRunning: boolean;
  /** Set by `get`, once it is settled. */
  settled?: { by: string; done: boolean; reason?: string; at: string };
}

/** What a person has found out about a held idempotency key. */
export interface Settlement {
  /**
   * Who settles the claim. They need the claim's `role` in its tenant, and cannot be the actor who
   * made the call.
   */
  by: TrustedContext;
  /**
   * Whether the side effect happened. If it did not, the idempotency key is released for a retry.
   */
  done: boolean;
  /** How they know. */
  reason?: string;
}

/** Which claims to list. */
export interface ClaimFilter {
  /** Only this tenant's. Left out, every tenant's. */
  tenantId?: string;
  /** At most this many. */
  limit?: number;
}

/** The idempotency keys that are held until a person finds out what happened, as `gov.claims`. */
export interface Claims {
  /**
   * Lists the held idempotency keys, oldest first.
   *
   * @param filter Which claims to list. By default, those of every tenant.
   * @throws {GovernanceConfigError} If the claims need another HMAC key.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   sideEffect: true,
   *   requireRoles: ["support"],
   *   idempotency: { key: (a) => a.orderId },
   *   execute: () => Promise.reject(new Error("The bank did not answer.")),
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }));
   *
   * const [claim] = await gov.claims.list({ tenantId: "acme" });
   * assertEquals(claim.key, "o-1");
   * ```
   */
  list(filter?: ClaimFilter): Promise<HeldClaim[]>;
  /**
   * Reads one claim, while it is held and for 30 days after it is settled.
   *
   * @param id The claim's `id`, from {@linkcode list}.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   sideEffect: true,
   *   requireRoles: ["support"],
   *   idempotency: { key: (a) => a.orderId },
   *   execute: () => Promise.reject(new Error("The bank did not answer.")),
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }));
   * const [{ id }] = await gov.claims.list();
   *
   * assertEquals((await gov.claims.get(id))?.error, "The bank did not answer.");
   * ```
   */
  get(id: string): Promise<HeldClaim | undefined>;
  /**
   * Records in the audit log whether a held call took effect. The call's conversation gets a
   * notice.
   *
   * @param id The claim's `id`, from {@linkcode list}.
   * @param settlement Who checked, and whether the side effect happened.
   * @throws {AccessDeniedError} If `by` may not settle the claim.
   * @throws {AuditUnavailableError} If the store does not answer. The settlement may still be
   *   stored.
   * @throws {IdempotencyConflictError} If the claim is already settled, or its call is still
   *   running.
   *
   * @example
   * ```ts
   * import { assertEquals, assertRejects } from "@std/assert";
   * import * as v from "valibot";
   * import { govern } from "@damper/damper";
   *
   * const context = { actor: { id: "u-1", roles: ["support"] }, tenantId: "acme" };
   * await using gov = govern({ kv: ":memory:", context });
   * const refund = gov.tool({
   *   name: "refund",
   *   description: "Refund an order.",
   *   parameters: v.object({ orderId: v.string() }),
   *   sideEffect: true,
   *   requireRoles: ["support"],
   *   idempotency: { key: (a) => a.orderId },
   *   execute: () => Promise.reject(new Error("The bank did not answer.")),
   * });
   * await assertRejects(() => gov.call(refund, { orderId: "o-1" }));
   * const [{ id }] = await gov.claims.list();
   *
   * const by = { actor: { id: "kim", roles: ["approver"] }, tenantId: "acme" };
   * await gov.claims.settle(id, { by, done: false, reason: "The bank has no such refund." });
   * assertEquals(await gov.claims.list(), []);
   * ```
   */
  settle(id: string, settlement: Settlement): Promise<void>;
}

const TOOL = "damper.claim";
const KEPT_MS = 30 * 24 * 3_600_000;
const FILTER = is.fields({ tenantId: is.tenantFilter, limit: is.amount });
const SETTLEMENT = is.fields({ reason: is.string }, { by: is.object, done: is.flag });

/** How each held idempotency key was settled. */
export const settlements: Table<{ claim: HeldClaim; expiresAt: number }, "callId"> = defineTable({
  name: "settled",
  key: ["callId"],
  tenant: (_, { claim }) => claim.tenantId,
  people: (_, { claim }) => [claim.actorId],
  contents: (_, { claim: { id, callId, key, error, actorId, conversation, settled } }) => ({
    ids: [callId, id],
    conversation,
    data: [key, error, actorId, conversation?.id, settled?.by, settled?.reason],
    participants: [settled?.by],
  }),
  erase: "delete",
  eraseParticipant(tx, at, { claim, expiresAt }) {
    const settled = { ...claim.settled!, by: ERASED, reason: undefined };
    tx.set(at, { claim: { ...claim, settled }, expiresAt });
  },
  expiresAt: (record) => record.expiresAt,
});

/** Builds `gov.claims`. `onSettled` adds to a settlement's commit, and is told which request's approval the call spent. */
export function createClaims(
  chains: Chains,
  defaultRole: string,
  onSettled: (tx: Transaction, claim: HeldClaim, request?: string) => void,
): Claims {
  const ledger = chains.home;

  async function describe(
    at: Address<OpenClaim>,
    snapshot: Snapshot<OpenClaim>,
  ): Promise<HeldClaim | undefined> {
    const { value: claim, version } = snapshot;
    if (await ledger.classify(snapshot) === "other" || (claim && !isHeld(claim, ledger.now()))) {
      return;
    }
    const [, tenantId, tool, key] = splitAddress(at);
    // A damaged claim has no call id, so its record's version distinguishes it from a later claim.
    const {
      callId = `damaged-${version}`,
      actorId = "unknown",
      role = defaultRole,
      startedAt = 0,
      conversation,
      error,
      chain,
    } = claim ?? {};
    return {
      id: claimId(callId, at),
      ...claim?.label ?? { tenantId, tool, key },
      actorId,
      callId,
      role,
      ...conversation && { conversation },
      ...error && { error },
      ...chain && { chain },
      startedAt: new Date(startedAt).toISOString(),
      cause: !claim ? "damaged" : claim.state === "held" ? "error" : "stale",
      mayBeRunning: claim?.state !== "held" || !!claim.isAbort,
    };
  }

  async function list(filter: ClaimFilter = {}): Promise<HeldClaim[]> {
    const { tenantId, limit } = is.parseOptions("claims.list", FILTER, filter);
    const held: HeldClaim[] = [];
    const range = tenantId ? openClaims.range(tenantId) : openClaims.range();
    for await (const [at, snapshot] of ledger.records.scan<OpenClaim>(range)) {
      const claim = await describe(at, snapshot);
      if (claim) held.push(claim);
    }
    return held.sort((a, b) => a.startedAt.localeCompare(b.startedAt)).slice(0, limit);
  }

  async function get(id: string): Promise<HeldClaim | undefined> {
    const [callId, at] = parseId(id);
    const claim = await describe(at, await ledger.records.snapshot(at));
    if (claim?.callId === callId) return claim;
    const { chain, value } = await ledger.records.snapshot(settlements.at({ callId }));
    return chain === ledger.chain && value?.claim.id === id ? value.claim : undefined;
  }

  async function settle(id: string, settlement: Settlement): Promise<void> {
    const { done, reason } = is.parseOptions("claims.settle", SETTLEMENT, settlement);
    const by = freezeContext(settlement.by);
    const [callId, at] = parseId(id);
    await attempt(chains, TOOL, by, {}, async () => {
      if (!isPart(openClaims.keyOf(at).tenantId, by.tenantId)) {
        throw new AccessDeniedError("The claim belongs to another tenant.");
      }
      while (true) {
        const { version } = await ledger.records.snapshot(at);
        const claim = await get(id);
        requireMaySettle(claim, by);
        const { tool, key, actorId, conversation } = claim;
        const settled = {
          by: by.actor.id,
          done,
          reason: reason && logText(reason, chains.redactor),
          at: ledger.timestamp(),
        };
        const record = { claim: { ...claim, settled }, expiresAt: ledger.now() + KEPT_MS };
        const args = { action: done ? "done" : "not-done", tool, done, requester: actorId };
        const entry = actEntry(chains, TOOL, by, {
          idempotencyKey: key,
          origin: callId,
          conversation: conversationLabel(conversation),
          args,
          detail: reason,
        });
        const own = claim.cause === "damaged" ? await chains.find(by) : chains.named(claim.chain);
        const veto = await own.commit(entry, {
          plan(tx) {
            if (tx.snapshot(at).version !== version) return "changed";
            const request = tx.peek(at)?.spends;
            settleClaim(tx, at, done, ledger.now());
            tx.set(settlements.at({ callId }), record);
            onSettled(tx, record.claim, request);
          },
        });
        if (!veto) return;
      }
    });
  }

  return { list, get, settle };
}

function requireMaySettle(claim: HeldClaim | undefined, by: TrustedContext): asserts claim {
  if (!claim) {
    throw new IdempotencyConflictError(
      "That claim is not held: its call has ended, or is still running.",
    );
  }
  const { role, settled, actorId } = claim;
  if (!by.actor.roles.includes(role)) {
    throw new AccessDeniedError(`Settling this claim needs the role "${role}".`);
  }
  if (settled) {
    const finding = settled.done ? "done" : "not done";
    throw new IdempotencyConflictError(`${settled.by} has already settled it as ${finding}.`);
  }
  if (by.actor.id === actorId) throw new AccessDeniedError("Nobody may settle their own call.");
}

/** The id of one call's claim. */
export function claimId(callId: string, at: Address<OpenClaim>): string {
  return Buffer.from(JSON.stringify([callId, ...splitAddress(at).slice(1)])).toString("base64url");
}

function parseId(id: string): [callId: string, address: Address<OpenClaim>] {
  try {
    const parts = JSON.parse(Buffer.from(id, "base64url").toString());
    const isText = (part: unknown): boolean => typeof part === "string" && part.length <= 128;
    if (parts.length === 4 && parts.every(isText)) {
      return [parts[0], rawAddress(openClaims.name, ...parts.slice(1))];
    }
  } catch {
    // The error below says more than a parser's would.
  }
  throw new GovernanceConfigError("That is not the id of a claim. Take one from claims.list().");
}
