import type { Transaction } from "../kv/batch.ts";
import { type Address, addressAt, addressOf, markAt, partsOf } from "../kv/records.ts";
import { clip, type Json } from "../values/json.ts";
import type { Call } from "./call.ts";
import { refusals } from "./refusals.ts";

const STALE_MS = 5 * 60_000;
/** How long a result is kept when the key has no `ttlMs`. */
const RESULT_MS = 7 * 24 * 3_600_000;

/** Who has an idempotency key, and how far they have come. */
export type ClaimRecord = OpenClaim | DoneClaim;

/** A claim whose handler is `running`, or has thrown and so is `held`. It never expires. */
export interface OpenClaim {
  state: "running" | "held";
  fingerprint: string;
  callId: string;
  actorId: string;
  /** For an operator's eyes, as the address may hold hashes. */
  label: { tenantId: string; tool: string; key: string };
  startedAt: number;
  staleAt: number;
  ttlMs?: number;
  /** A durable call's token, by which its recovery knows its own claim. */
  attempt?: string;
  approver?: string;
}

/** A claim whose effect has happened. */
export interface DoneClaim {
  state: "done";
  fingerprint: string;
  callId: string;
  /** When the stored result expires. Absent if there is none. */
  resultUntil?: number;
  expiresAt?: number;
}

/** A handler's whole result, unredacted. */
export interface StoredResult {
  json?: Json;
  expiresAt: number;
}

/** Results are in order of expiry, so that they are appended and not scattered. */
export function resultAddress({ resultUntil, callId }: DoneClaim): Address<StoredResult> {
  return addressAt(["result", String(resultUntil), callId]);
}

/** The index of claims that are not done, so that listing them does not read every claim. */
export function openAddress(claim: Address): Address {
  return addressAt(["open", ...partsOf(claim)]);
}

/** The claim that stands once an effect is known to have happened. */
export function doneClaim(
  { fingerprint, callId, ttlMs }: OpenClaim,
  now: number,
  hasResult: boolean,
): DoneClaim {
  return {
    state: "done",
    fingerprint,
    callId,
    resultUntil: hasResult ? now + (ttlMs ?? RESULT_MS) : undefined,
    expiresAt: ttlMs === undefined ? undefined : now + ttlMs,
  };
}

/** Replaces an open claim with a done one, or with none. */
export function closeClaim(tx: Transaction, address: Address<ClaimRecord>, done?: DoneClaim): void {
  if (done) tx.set(address, done);
  else tx.delete(address);
  tx.delete(openAddress(address));
}

/** Thrown out of a plan when the key's work is done: the call is to be replayed. */
export class AlreadyDone {
  constructor(readonly claim: DoneClaim) {}
}

/** One call's claim on its idempotency key. */
export class Claim {
  readonly address: Address<ClaimRecord>;
  /** The unfinished claim of this same call from before a crash, which it takes over. */
  recovered?: OpenClaim;
  readonly #call: Call;
  readonly #fingerprint: string;
  readonly #attempt?: string;
  #mine!: OpenClaim;

  constructor(call: Call, key: string, attempt?: string) {
    this.address = addressOf("claim", call.ctx.tenantId, call.tool.name, key);
    this.#call = call;
    this.#fingerprint = call.exact.fingerprint;
    this.#attempt = attempt;
  }

  /** Notes `found` as this call's own, if it is, and its handler is not running here. */
  recover(found: ClaimRecord | undefined, isRunning: (callId: string) => boolean): void {
    const isOwn = found?.state === "running" && found.attempt !== undefined &&
      found.attempt === this.#attempt && found.fingerprint === this.#fingerprint;
    if (!isOwn || isRunning(found.callId)) return;
    this.recovered = found;
    this.#call.origin = found.callId;
    this.#call.approver = found.approver;
  }

  /** Returns if the key is free to take. Otherwise throws a refusal, or {@linkcode AlreadyDone}. */
  check(found: ClaimRecord | undefined, now: number): void {
    if (this.recovered && found?.callId !== this.recovered.callId) {
      // Its approval and its budget were spent on the claim that is gone.
      throw refusals.stillRunning("The claim changed while its call was being recovered.");
    }
    if (!found || (found.state === "done" && now >= (found.expiresAt ?? Infinity))) return;
    const isStale = found.state === "held" || (found.state === "running" && now >= found.staleAt);
    if (isStale && !this.#call.tool.sideEffect) return;
    if (found.fingerprint !== this.#fingerprint) {
      throw refusals.mismatch(
        `Call ${found.callId} has this key, with other arguments or another actor.`,
      );
    }
    if (found.state === "done") throw new AlreadyDone(found);
    if (this.recovered) return;
    if (isStale) {
      throw refusals.outcomeUnknown(`Call ${found.callId} holds the key until it is settled.`);
    }
    throw refusals.stillRunning(`Call ${found.callId} has this key.`);
  }

  take(tx: Transaction, now: number): void {
    this.check(tx.get(this.address), now);
    const { id, ctx, tool, key, approver } = this.#call;
    this.#mine = {
      state: "running",
      fingerprint: this.#fingerprint,
      callId: id,
      actorId: ctx.actor.id,
      label: { tenantId: ctx.tenantId, tool: tool.name, key: clip(key!, 500) },
      startedAt: now,
      staleAt: now + (tool.timeoutMs ?? STALE_MS),
      ttlMs: tool.idempotency!.ttlMs,
      attempt: this.#attempt,
      approver,
    };
    tx.set(this.address, this.#mine);
    if (tool.sideEffect) tx.put(markAt(openAddress(this.address)));
  }

  /** Nothing happened in this call, so the key is as it was before. */
  release(tx: Transaction): void {
    if (!this.#isMine(tx)) return;
    // An earlier try may have done something.
    if (this.recovered) tx.set(this.address, { ...this.#mine, state: "held" });
    else closeClaim(tx, this.address);
  }

  /** Something may have happened, so the key stays taken until an operator settles it. */
  hold(tx: Transaction): void {
    if (this.#isMine(tx)) tx.set(this.address, { ...this.#mine, state: "held" });
  }

  /** The claim that will stand when this call is complete. */
  done(now: number, hasResult: boolean): DoneClaim {
    return doneClaim(this.#mine, now, hasResult);
  }

  /** Also takes back a key that an operator freed too early: the effect did happen. */
  complete(tx: Transaction, done: DoneClaim): void {
    if (this.#isMine(tx, true)) closeClaim(tx, this.address, done);
  }

  /** Never throws, since that would take the outcome's entry with it. */
  #isMine(tx: Transaction, orSettled = false): boolean {
    try {
      const found = tx.get(this.address);
      if (!found) return orSettled;
      return found.callId === this.#call.id && (orSettled || found.state !== "done");
    } catch {
      return false;
    }
  }
}
