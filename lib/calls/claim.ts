import { type Address, addressAt, addressOf, isHashed, partsOf } from "../kv/address.ts";
import type { Transaction } from "../kv/batch.ts";
import type { Records } from "../kv/records.ts";
import { clip, type Json } from "../values/json.ts";
import type { Call } from "./call.ts";
import { refusals } from "./refusals.ts";

const STALE_MS = 5 * 60_000;
/** How long a result is kept when the key has no `ttlMs`. */
const RESULT_MS = 7 * 24 * 3_600_000;

/** What a claim is on, for an operator's eyes. */
interface Label {
  tenantId: string;
  tool: string;
  key: string;
}

/** A claim whose handler is `running`, or has thrown and so is `held`. */
export interface OpenClaim {
  state: "running" | "held";
  fingerprint: string;
  callId: string;
  actorId: string;
  /** Only if the address holds a hash in place of one of these. */
  label?: Label;
  /** The role that may settle it, which another process does not know. */
  role: string;
  startedAt: number;
  staleAt: number;
  ttlMs?: number;
  /** A durable call's token, by which its recovery knows its own claim. */
  attempt?: string;
  approver?: string;
  /** Only a read's claim lapses, as nothing can have happened. */
  expiresAt?: number;
}

/** What the claim at `address` is on. */
export function labelOf(address: Address<OpenClaim>, { label }: OpenClaim): Label {
  const [tenantId, tool, key] = partsOf(address);
  return label ?? { tenantId, tool, key };
}

/** Whether only a person can say what became of a side effect. */
export function isHeld(claim: OpenClaim, now: number): boolean {
  return claim.expiresAt === undefined && (claim.state === "held" || now >= claim.staleAt);
}

/** A claim whose effect has happened. */
export interface DoneClaim {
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

/**
 * A key's claim is in one table until it is done, and in another after that. So the open ones can be
 * listed without reading the rest, and the large table is written only once for each key.
 */
export interface ClaimAddresses {
  open: Address<OpenClaim>;
  done: Address<DoneClaim>;
}

/** The addresses that go with an open claim's. */
export function claimAddresses(open: Address<OpenClaim>): ClaimAddresses {
  return { open, done: addressAt(["done", ...partsOf(open)]) };
}

/** The claim that stands once an effect is known to have happened. */
export function doneClaim(
  { fingerprint, callId, ttlMs }: OpenClaim,
  now: number,
  hasResult: boolean,
): DoneClaim {
  return {
    fingerprint,
    callId,
    resultUntil: hasResult ? now + (ttlMs ?? RESULT_MS) : undefined,
    expiresAt: ttlMs === undefined ? undefined : now + ttlMs,
  };
}

/** Thrown out of a plan when the key's work is done: the call is to be replayed. */
export class AlreadyDone {
  constructor(readonly claim: DoneClaim) {}
}

/** One call's claim on its idempotency key. */
export class Claim {
  /** The unfinished claim of this same call from before a crash, which it takes over. */
  recovered?: OpenClaim;
  readonly #at: ClaimAddresses;
  readonly #call: Call;
  readonly #fingerprint: string;
  readonly #role: string;
  readonly #attempt?: string;
  #mine!: OpenClaim;

  constructor(call: Call, key: string, role: string, attempt?: string) {
    this.#at = claimAddresses(addressOf("open", call.ctx.tenantId, call.tool.name, key));
    this.#call = call;
    this.#fingerprint = call.exact.fingerprint;
    this.#role = role;
    this.#attempt = attempt;
  }

  /** Finds out ahead of the intent what {@linkcode take} would throw, and notices a recovery. */
  async lookAhead(records: Records, running: ReadonlySet<string>): Promise<void> {
    const [open, done] = await records.readTogether(this.#at.open, this.#at.done);
    const isOwn = open?.state === "running" && open.attempt !== undefined &&
      open.attempt === this.#attempt && open.fingerprint === this.#fingerprint;
    if (isOwn && !running.has(open.callId)) {
      this.recovered = open;
      this.#call.origin = open.callId;
      this.#call.approver = open.approver;
    }
    this.#check(open, done, records.clock());
  }

  /** Takes the key, or throws a refusal or {@linkcode AlreadyDone}. */
  take(tx: Transaction, now: number): void {
    this.#check(tx.get(this.#at.open), tx.get(this.#at.done), now);
    const { id, ctx, tool, key, approver } = this.#call;
    this.#mine = {
      state: "running",
      fingerprint: this.#fingerprint,
      callId: id,
      actorId: ctx.actor.id,
      label: isHashed(this.#at.open)
        ? { tenantId: ctx.tenantId, tool: tool.name, key: clip(key!, 500) }
        : undefined,
      role: this.#role,
      startedAt: now,
      staleAt: now + (tool.timeoutMs ?? STALE_MS),
      ttlMs: tool.idempotency!.ttlMs,
      attempt: this.#attempt,
      approver,
      expiresAt: tool.sideEffect ? undefined : now + (tool.timeoutMs ?? STALE_MS),
    };
    tx.set(this.#at.open, this.#mine);
  }

  /** Nothing happened in this call, so the key is as it was before. */
  release(tx: Transaction): void {
    // An earlier try may have done something.
    if (this.recovered) this.hold(tx);
    else if (this.#holder(tx, this.#at.open) === "me") tx.delete(this.#at.open);
  }

  /** Something may have happened, so the key stays taken until an operator settles it. */
  hold(tx: Transaction): void {
    if (this.#holder(tx, this.#at.open) !== "me") return;
    tx.set(this.#at.open, { ...this.#mine, state: "held" });
  }

  /** The claim that will stand when this call is complete. */
  done(now: number, hasResult: boolean): DoneClaim {
    return doneClaim(this.#mine, now, hasResult);
  }

  /** Also takes back a key that an operator freed too early: the effect did happen. */
  complete(tx: Transaction, done: DoneClaim): void {
    const holder = this.#holder(tx, this.#at.open);
    if ((holder === "nobody" ? this.#holder(tx, this.#at.done) : holder) === "another") return;
    tx.delete(this.#at.open);
    tx.set(this.#at.done, done);
  }

  #check(open: OpenClaim | undefined, done: DoneClaim | undefined, now: number): void {
    if (this.recovered && open?.callId !== this.recovered.callId) {
      // Its approval and its budget were spent on the claim that is gone.
      throw refusals.stillRunning("The claim changed while its call was being recovered.");
    }
    const found = [open, done].find((claim) => claim && now < (claim.expiresAt ?? Infinity));
    if (!found) return;
    if (found.fingerprint !== this.#fingerprint) {
      throw refusals.mismatch(
        `Call ${found.callId} has this key, with other arguments or another actor.`,
      );
    }
    if (!("state" in found)) throw new AlreadyDone(found);
    if (this.recovered) return;
    if (!isHeld(found, now)) throw refusals.stillRunning(`Call ${found.callId} has this key.`);
    throw refusals.outcomeUnknown(`Call ${found.callId} holds the key until it is settled.`);
  }

  /** Never throws, since that would take the outcome's entry with it. */
  #holder(tx: Transaction, address: Address<OpenClaim | DoneClaim>): "me" | "nobody" | "another" {
    try {
      const callId = tx.get(address)?.callId;
      return !callId ? "nobody" : callId === this.#call.id ? "me" : "another";
    } catch {
      return "another";
    }
  }
}
