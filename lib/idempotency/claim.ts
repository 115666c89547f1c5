// A claim is a call's hold on its idempotency key. These are its states and transitions.
//
//   (none)  --take-->      running   with the intent
//   running --complete-->  done      with the outcome. A retry is replayed
//   running --release-->   (none)    nothing happened
//   running --hold-->      held      the handler threw. So is a running claim past `staleAt`
//   held    --settle-->    done, or (none), by a person
//   held    --complete-->  done      the handler came back late
//   done    --time-->      (none)    only with `ttlMs`
//   done or held --forget--> spent   by an erasure. Only a hash of the key is left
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
/** How long a result is kept when the key has no `ttlMs`. */
const RESULT_MS = 7 * 24 * 3_600_000;

/** The verdict on a call whose key is done. */
export interface Replay {
  status: "replay";
  claim: DoneClaim;
}

/** Takes the key of an imported intent, unless it is taken. Its arguments are not known, so it never replays. */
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

/** How long a call may run before it is taken for lost. */
export function staleAfterMs({ timeoutMs = STALE_MS }: { timeoutMs?: number }): number {
  return timeoutMs;
}

/** Ends a held or damaged claim by a person's finding. */
export function settle(
  tx: Transaction,
  at: Address<OpenClaim>,
  isDone: boolean,
  now: number,
): void {
  const claim = tx.peek(at);
  tx.delete(at);
  if (isDone) {
    tx.set(
      doneClaims.at(openClaims.keyOf(at)),
      claim ? doneClaim(claim, now, false) : UNREADABLE_CLAIM,
    );
  }
}

function refuseSpent(spent: SpentClaim | undefined, now: number): Refused | undefined {
  if (!spent || now >= (spent.expiresAt ?? Infinity)) return undefined;
  return refuse(
    "idempotency",
    refusals[spent.wasHeld ? "outcomeUnknown" : "alreadyDone"]("The key's call was erased."),
  );
}

/** One call's claim. */
export class Claim {
  /** The unfinished claim of this same call from before a crash, which it takes over. */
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

  /** Finds out ahead of the intent what {@linkcode take} would say, and notices a recovery. */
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

  /** Takes the key, or says why not. */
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

  /** Nothing happened in this call, so the key is as it was before. */
  release(tx: Transaction): void {
    // An earlier try may have done something.
    if (this.recovered) this.hold(tx);
    else if (this.#holder(tx, this.#open) === "me") tx.delete(this.#open);
  }

  /** Something may have happened, so the key stays taken until an operator settles it. */
  hold(tx: Transaction, why?: Pick<OpenClaim, "error" | "isAbort">): void {
    if (this.#holder(tx, this.#open) === "me") {
      tx.set(this.#open, { ...tx.get(this.#open)!, ...why, state: "held" });
    }
  }

  /** The claim that will stand when this call is complete. */
  asDone(now: number, hasResult: boolean): DoneClaim {
    return doneClaim(this.#own, now, hasResult);
  }

  /** Also takes back a key that an operator freed too early: the effect did happen. */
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
    ): Refused => refuse("idempotency", refusals[error](detail));
    if (this.recovered && open?.callId !== this.recovered.callId) {
      // Its approval and its budget were spent on the claim that is gone.
      return no("stillRunning", "The claim changed while its call was being recovered.");
    }
    // A backup can have both, of a call that ended while it was made.
    const found = [open?.callId === done?.callId ? undefined : open, done].find((claim) =>
      claim && now < (claim.expiresAt ?? Infinity)
    );
    if (!found) return;
    if (found.fingerprint === ANY_CALL) {
      return no(
        "state" in found ? "outcomeUnknown" : "alreadyDone",
        "The key was imported, or its record was damaged.",
      );
    }
    if (found.fingerprint !== this.#own.fingerprint) {
      return no(
        "mismatch",
        `Call ${found.callId} has this key, with other arguments or another actor.`,
      );
    }
    if (!("state" in found)) return { status: "replay", claim: found };
    if (this.recovered) return;
    if (!isHeld(found, now)) return no("stillRunning", `Call ${found.callId} has this key.`);
    return no("outcomeUnknown", `Call ${found.callId} holds the key until it is settled.`);
  }

  /** Never throws, since that would take the outcome's entry with it. */
  #holder(tx: Transaction, at: Address<OpenClaim | DoneClaim>): "me" | "nobody" | "another" {
    const { value, error } = tx.snapshot(at);
    return value?.callId === this.#own.callId ? "me" : value || error ? "another" : "nobody";
  }
}
