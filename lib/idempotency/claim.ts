// A claim is a call's reservation of its idempotency key. These are its states and transitions.
//
//   (none)  --take-->      running   before the handler runs
//   running --complete-->  done      the handler returned. A retry gets the stored result
//   running --release-->   (none)    the call had no side effect
//   running --hold-->      held      the handler threw, or is still running after `staleAt`
//   held    --settle-->    done, or (none), by a person
//   held    --complete-->  done      the handler returned late
//   done    --time-->      (none)    only with `ttlMs`
//   done or held --forget--> spent   by an erasure. Only a hash of the idempotency key is left
//   (none)  --adopt-->     done, or held, from an imported log
import type { AuditEntry } from "../audit/entry.ts";
import { refusals, refuse, type Refused } from "../refusals.ts";
import { type Address, isHashed } from "../store/address.ts";
import { type Records, valueOrThrow } from "../store/records.ts";
import type { Transaction } from "../store/transaction.ts";
import { clip } from "../values/json.ts";
import {
  ANY_CALL,
  type Claimant,
  type DoneClaim,
  doneClaims,
  isHeld,
  type OpenClaim,
  openClaims,
  spentAt,
  type SpentClaim,
  type Subject,
  toolsWithSpentKeys,
  UNREADABLE_CLAIM,
} from "./claim_records.ts";

const STALE_MS = 5 * 60_000;
/** How long a result is stored if the tool's `idempotency` has no `ttlMs`. */
const RESULT_MS = 7 * 24 * 3_600_000;

/** The verdict on a call whose idempotency key is already done. */
export interface Replay {
  status: "replay";
  claim: DoneClaim;
}

/**
 * Reserves the idempotency key of an imported call, unless it is already taken. The call's
 * arguments are unknown, so a retry is refused and never replayed.
 */
export function adopt(tx: Transaction, intent: AuditEntry, isDone: boolean): void {
  const { tenantId, tool, actorId, callId = `imported-${intent.seq}` } = intent;
  const key = { tenantId, tool, key: intent.idempotencyKey! };
  const [open, done] = [openClaims.at(key), doneClaims.at(key)];
  if (tx.snapshot(open).version || tx.snapshot(done).version) return;
  const claim = { fingerprint: ANY_CALL, callId };
  if (isDone) return tx.set(done, claim);
  const startedAt = Date.parse(intent.ts) || 0;
  tx.set(open, {
    ...claim,
    actorId,
    role: "approver",
    state: "held",
    startedAt,
    staleAt: startedAt,
  });
}

function doneClaim(
  { fingerprint, callId, actorId, conversation, ttlMs }: Claimant,
  now: number,
  hasResult: boolean,
): DoneClaim {
  return {
    fingerprint,
    callId,
    actorId,
    conversation,
    resultUntil: hasResult ? now + (ttlMs ?? RESULT_MS) : undefined,
    expiresAt: ttlMs === undefined ? undefined : now + ttlMs,
  };
}

/** How long a call may run before it is considered lost. */
export function staleAfterMs({ timeoutMs = STALE_MS }: { timeoutMs?: number }): number {
  return timeoutMs;
}

/** Ends a held or damaged claim, after a person has checked whether the side effect happened. */
export function settle(
  tx: Transaction,
  at: Address<OpenClaim>,
  isDone: boolean,
  now: number,
): void {
  const claim = tx.peek(at);
  tx.delete(at);
  if (!isDone) return;
  const done = claim ? doneClaim(claim, now, false) : UNREADABLE_CLAIM;
  tx.set(doneClaims.at(openClaims.keyOf(at)), done);
}

function refuseSpent(spent: SpentClaim | undefined, now: number): Refused | undefined {
  if (!spent || now >= (spent.expiresAt ?? Infinity)) return undefined;
  const refusal = spent.wasHeld ? refusals.outcomeUnknown : refusals.alreadyDone;
  return refuse("idempotency", refusal("The call that used this idempotency key was erased."));
}

/** One call's claim on its idempotency key. */
export class Claim {
  /** The unfinished claim that this same call left before a crash, and now takes over. */
  recovered?: OpenClaim;
  readonly #open: Address<OpenClaim>;
  readonly #done: Address<DoneClaim>;
  readonly #subject: Subject;
  readonly #own: Claimant;
  readonly #tool: { sideEffect?: boolean; timeoutMs?: number };

  constructor(subject: Subject, own: Claimant, tool: { sideEffect?: boolean; timeoutMs?: number }) {
    this.#open = openClaims.at(subject);
    this.#done = doneClaims.at(subject);
    this.#subject = subject;
    this.#own = own;
    this.#tool = tool;
  }

  /**
   * Predicts what {@linkcode take} would return, without writing. It also sets `recovered` if the
   * call is resuming after a crash.
   */
  async lookAhead(
    records: Records,
    running: ReadonlyMap<string, unknown>,
  ): Promise<Refused | Replay | undefined> {
    const found = await records.snapshots([this.#open, this.#done, spentAt(this.#subject)]);
    const [open, done, spent] = found.map(valueOrThrow) as [OpenClaim?, DoneClaim?, SpentClaim?];
    const now = records.connection.clock();
    const { attempt, fingerprint } = this.#own;
    const isOwn = open?.state === "running" && attempt && open.attempt === attempt &&
      open.fingerprint === fingerprint;
    if (isOwn && !running.has(open.callId)) this.recovered = open;
    return refuseSpent(spent, now) ?? this.#judge(open, done, now);
  }

  /** Reserves the idempotency key. If it is already taken, returns a refusal or a replay. */
  take(
    tx: Transaction,
    now: number,
    { approver, spends, chain }: Pick<OpenClaim, "approver" | "spends" | "chain">,
  ): Refused | Replay | undefined {
    const spent = tx.snapshot(toolsWithSpentKeys.at(this.#subject)).version
      ? tx.get(spentAt(this.#subject))
      : undefined;
    const verdict = refuseSpent(spent, now) ??
      this.#judge(tx.get(this.#open), tx.get(this.#done), now);
    if (verdict) return verdict;
    const staleAt = now + staleAfterMs(this.#tool);
    tx.set(this.#open, {
      ...this.#own,
      chain,
      state: "running",
      label: isHashed(this.#open)
        ? { ...this.#subject, key: clip(this.#subject.key, 500) }
        : undefined,
      startedAt: now,
      staleAt,
      approver,
      spends,
      expiresAt: this.#tool.sideEffect ? undefined : staleAt,
    });
  }

  /** Frees the idempotency key, because this call had no side effect. */
  release(tx: Transaction): void {
    // The attempt before the crash may have had a side effect.
    if (this.recovered) this.hold(tx);
    else if (this.#holder(tx, this.#open) === "me") tx.delete(this.#open);
  }

  /** Holds the idempotency key until a person settles it, as the side effect may have happened. */
  hold(tx: Transaction, why?: Pick<OpenClaim, "error" | "isAbort">): void {
    if (this.#holder(tx, this.#open) === "me") {
      tx.set(this.#open, { ...tx.get(this.#open)!, ...why, state: "held" });
    }
  }

  /** Builds the record that marks this call's idempotency key as done. */
  asDone(now: number, hasResult: boolean): DoneClaim {
    return doneClaim(this.#own, now, hasResult);
  }

  /**
   * Marks the idempotency key as done, unless another call has taken it. This applies even if a
   * person freed it too early, because the side effect did happen.
   */
  complete(tx: Transaction, done: DoneClaim): void {
    const holder = this.#holder(tx, this.#open);
    if ((holder === "nobody" ? this.#holder(tx, this.#done) : holder) === "another") return;
    tx.delete(this.#open);
    tx.set(this.#done, done);
  }

  #judge(
    open: OpenClaim | undefined,
    done: DoneClaim | undefined,
    now: number,
  ): Refused | Replay | undefined {
    const no = (
      error: "stillRunning" | "mismatch" | "outcomeUnknown" | "alreadyDone",
      detail: string,
      isKeyHeld = error === "outcomeUnknown",
    ): Refused => ({ ...refuse("idempotency", refusals[error](detail)), isKeyHeld });
    if (this.recovered && open?.callId !== this.recovered.callId) {
      // This call's approval and budget were spent on the claim that is now gone.
      return no("stillRunning", "The claim changed while its call was being recovered.");
    }
    // A backup can hold both records for a call that ended while the backup was being made.
    const found = [open?.callId === done?.callId ? undefined : open, done].find((claim) =>
      claim && now < (claim.expiresAt ?? Infinity)
    );
    if (!found) return;
    if (found.fingerprint === ANY_CALL) {
      return no(
        "state" in found ? "outcomeUnknown" : "alreadyDone",
        "The idempotency key was imported, or its record was damaged.",
      );
    }
    if (found.fingerprint !== this.#own.fingerprint) {
      return no(
        "mismatch",
        `Call ${found.callId} used this idempotency key with other arguments or another actor.`,
        "state" in found && isHeld(found, now),
      );
    }
    if (!("state" in found)) return { status: "replay", claim: found };
    if (this.recovered) return;
    if (!isHeld(found, now)) {
      return no("stillRunning", `Call ${found.callId} is still running with this idempotency key.`);
    }
    return no(
      "outcomeUnknown",
      `Call ${found.callId} holds the idempotency key until it is settled.`,
    );
  }

  /**
   * Which call holds the record. It never throws, or the outcome's audit entry would be lost too.
   */
  #holder(tx: Transaction, at: Address<OpenClaim | DoneClaim>): "me" | "nobody" | "another" {
    const { value, error } = tx.snapshot(at);
    return value?.callId === this.#own.callId ? "me" : value || error ? "another" : "nobody";
  }
}
