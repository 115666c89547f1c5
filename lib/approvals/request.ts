// A request is a call that waits for people. Every state and transition is in this file, each as a
// function from one record to the next. `requests.ts` stores each with its entry.
//
//   (none)   --open-->    waiting
//   waiting  --vote-->    waiting, until all have approved; then approved. One "no": rejected
//   waiting  --edit-->    waiting, with no votes
//   approved --raise-->   waiting      the call has come to need one more answer
//   waiting or approved --reopen--> waiting: a restore may have lost the call's run
//   approved --start-->   approved, and running: stored with the call's intent
//   running  --unstart--> approved     the call did not run after all
//   running  --finish-->  done, or failed: stored with the call's outcome
//   approved --finish-->  failed       a gate refused it for good
//   waiting or approved --cancel--> cancelled
//   waiting or approved --tick-->   expired
//   running  --tick-->    failed       its process is gone. A late outcome still finishes it
//   failed   --settle-->  done, or failed: a person has found out what its held key's call did
import { AccessDeniedError, ApprovalDeniedError, type GovernanceError } from "../errors.ts";
import { type Conversation, isActor, type TrustedContext } from "../identity/context.ts";
import { ERASED } from "../store/table.ts";

/** Where a request stands. */
export type ApprovalState =
  | "waiting"
  | "approved"
  | "rejected"
  | "cancelled"
  | "expired"
  | "done"
  | "failed";

/** Who must answer a request. */
export interface Need {
  /** How many different people, other than the requester. */
  approvers: number;
  /** The roles that each of them must have. */
  roles: string[];
  /** Whether the tool's policy named these roles, in place of the inbox's default role. */
  isNamed?: boolean;
  /** Whether the requester must confirm. */
  requester: boolean;
  /** The targets that the requester's confirmation vouches for. */
  targets?: string[];
}

/** One person's answer, to the present arguments. */
export interface Vote {
  by: string;
  approve: boolean;
  reason?: string;
  at: number;
}

/** A request, as it is stored. */
export interface RequestRecord {
  ref: string;
  state: ApprovalState;
  /** Increases with every change, so that a change based on an outdated read is refused. */
  version: number;
  /** Counts the edits. */
  revision: number;
  /** Who made the last edit. */
  editedBy?: string;
  /** Everyone who has edited it, or whose vote an edit has voided. `history.ts` has what they did. */
  earlierDeciders?: string[];
  /** A hash of each of the latest answers that had an id, and the revision that it led to. */
  answers?: [digest: string, revision: number][];
  tenantId: string;
  actorId: string;
  tool: string;
  description?: string;
  conversation?: Conversation;
  /** Where its entries go, if not to the default chain. */
  chain?: string;
  /** The call that first asked. */
  callId: string;
  /** A hash of the actor and the present arguments. */
  fingerprint: string;
  /** The slots of the original and current arguments, by which a repeated call finds it. */
  slots: string[];
  reason?: string;
  need: Need;
  votes: Vote[];
  /** Who has been shown the present arguments unmasked. */
  revealedTo: string[];
  /** The approvers' words for the model. */
  message?: string;
  /** The id of the last restore that found it open. Its call may have run since that backup. */
  restoreId?: string;
  /** Only the model can run the call, by making it again. */
  needsTurn: boolean;
  requestedAt: number;
  deadline: number;
  /** Orders the requests that have the same deadline. */
  order: string;
  /** Once it is approved, no watcher runs it before this time. */
  runAfter?: number;
  running?: { staleAt: number };
  /** The call that spent its approval, and the id of that call's claim on an idempotency key. */
  run?: { callId: string; claimId?: string };
  /** What is known of the side effect, once it has failed or has been settled. */
  effect?: "none" | "unknown" | "settled";
  ended?: { at: number; by?: string; reason?: string; was?: "waiting" | "approved" };
  /** When the record itself is deleted. */
  expiresAt: number;
}

/** If an expiry is dated this far in the future, the clock that recorded it was wrong. */
const WRONG_CLOCK_MS = 3_600_000;
/** An expiry noticed this soon after the deadline is final. A later one may be a clock error. */
const ON_TIME_MS = 60_000;
/** How often one request can be edited, so that its history can be read and erased at once. */
const MAX_EDITS = 50;

/** Why a request is cancelled when its call no longer needs approval. */
export const RAN_WITHOUT = "The call ran without it.";

type Next = RequestRecord | GovernanceError;

/** A request as it stands at `now`, whether or not its expiry has been recorded. */
export function asOf(request: RequestRecord, now: number): RequestRecord {
  const { ended, deadline } = request;
  if (isOpen(request) && now >= deadline) {
    return { ...request, state: "expired", ended: { at: deadline } };
  }
  if (isLost(request, now)) return lose(request, request.running!.staleAt);
  const isMistake = ended?.was && now < deadline && ended.at > now + WRONG_CLOCK_MS;
  return isMistake ? { ...request, state: ended.was!, ended: undefined } : request;
}

function isLost({ state, running }: RequestRecord, now: number): boolean {
  return state === "approved" && !!running && now >= running.staleAt;
}

function lose(request: RequestRecord, at: number): RequestRecord {
  return { ...request, state: "failed", effect: "unknown", ended: { at } };
}

/** Whether a request has neither ended nor started to run. */
export function isOpen({ state, running }: RequestRecord): boolean {
  return state === "waiting" || (state === "approved" && !running);
}

/** The need that asks for the larger number of approvers, and for every role that either names. */
export function combine(a: Need, b: Need): Need {
  const roles = [a, b].flatMap((need) => need.isNamed ? need.roles : []);
  return {
    approvers: Math.max(a.approvers, b.approvers),
    roles: roles.length ? [...new Set(roles)] : a.roles,
    isNamed: roles.length > 0,
    requester: a.requester || b.requester,
    targets: b.targets ?? a.targets,
  };
}

/** Whether `by` can count as one of a request's approvers. */
function isApprover({ tenantId, actorId, need }: RequestRecord, by: TrustedContext): boolean {
  return by.tenantId === tenantId && by.actor.id !== actorId &&
    need.roles.every((role) => by.actor.roles.includes(role));
}

/** Returns an error if `by` may not answer the request. */
export function mayNotAnswer(
  request: RequestRecord,
  by: TrustedContext,
): AccessDeniedError | undefined {
  const { need } = request;
  if (isActor(request, by)) {
    return need.requester
      ? undefined
      : new AccessDeniedError("Nobody may decide their own request.");
  }
  if (!need.approvers) return new AccessDeniedError("Only the person who asked can confirm this.");
  if (isApprover(request, by)) return undefined;
  return new AccessDeniedError(
    `Deciding a request needs the role "${need.roles.join('" and "')}" in its tenant.`,
  );
}

/** The error for acting on a request too late. It says who decided, and what happened then. */
export function tooLate(request: RequestRecord): ApprovalDeniedError {
  const { state, votes, ended, running, effect } = request;
  const approved = `approved by ${votes.map((vote) => vote.by).join(" and ")}`;
  const words: Record<ApprovalState, string> = {
    waiting: "is still waiting",
    approved: `was already ${approved}, and ${running ? "is running" : "has yet to run"}`,
    rejected: `was already rejected by ${ended?.by}`,
    cancelled: `was cancelled by ${ended?.by}`,
    expired: "has expired",
    done: votes.length ? `was already ${approved}, and has run` : "has already run",
    failed: `was already ${approved}, and ${
      effect === "unknown" ? "its outcome is unknown" : "failed"
    }`,
  };
  return new ApprovalDeniedError(`The request ${words[state]}.`);
}

export function vote(
  request: RequestRecord,
  by: TrustedContext,
  answer: Omit<Vote, "by">,
  message?: string,
): Next {
  const { id } = by.actor;
  const refusal = mayNotAnswer(request, by) ??
    (request.state === "waiting" ? undefined : tooLate(request));
  if (refusal) return refusal;
  if (answer.approve && request.votes.some((earlier) => earlier.by === id)) {
    return new ApprovalDeniedError(`${id} has already approved. The request needs someone else.`);
  }
  const votes = [...request.votes.filter((earlier) => earlier.by !== id), { by: id, ...answer }];
  // A rejection replaces an earlier approver's message, which would mislead the model.
  if (!answer.approve) {
    return { ...request, votes, message, state: "rejected", ended: { at: answer.at, by: id } };
  }
  const next = { ...request, votes, message: message ?? request.message };
  return isSatisfied(next, next.need) ? { ...next, state: "approved" } : next;
}

/** Whether the votes so far meet `need`. */
export function isSatisfied({ votes, actorId }: RequestRecord, need: Need): boolean {
  const others = votes.filter((vote) => vote.by !== actorId).length;
  return others >= need.approvers && (!need.requester || others < votes.length);
}

/** Whether a request still needs the requester's confirmation. It may need approvers too. */
export function awaitsRequester({ state, need, votes, actorId }: RequestRecord): boolean {
  return state === "waiting" && need.requester && !votes.some((vote) => vote.by === actorId);
}

/** Whether a request still needs approval from someone other than the requester. */
export function needsApprover(request: RequestRecord): boolean {
  return !isSatisfied(request, { ...request.need, requester: false });
}

/** Whether the requester's confirmation is all that a request still needs. */
export function waitsOnlyForRequester(request: RequestRecord): boolean {
  return request.state === "waiting" && !needsApprover(request);
}

export function edit(
  request: RequestRecord,
  by: TrustedContext,
  change: Pick<RequestRecord, "fingerprint" | "need" | "reason" | "message"> & { slot: string },
): Next {
  if (request.state !== "waiting") return tooLate(request);
  if (request.revision >= MAX_EDITS) {
    return new ApprovalDeniedError(`A request can be edited at most ${MAX_EDITS} times.`);
  }
  const { earlierDeciders = [], votes } = request;
  const need = combine(request.need, change.need);
  if (!isApprover({ ...request, need }, by)) {
    return new AccessDeniedError(
      `The edited call would need the role "${need.roles.join('" and "')}", which you lack.`,
    );
  }
  return {
    ...request,
    revision: request.revision + 1,
    editedBy: by.actor.id,
    earlierDeciders: [
      ...new Set([...earlierDeciders, ...votes.map((vote) => vote.by), by.actor.id]),
    ],
    fingerprint: change.fingerprint,
    slots: [...new Set([request.slots[0], change.slot])],
    // The requester is shown a new reason that may not list the old targets, so confirming must not
    // vouch for them.
    need: { ...need, targets: undefined },
    reason: change.reason,
    votes: [],
    message: change.message,
    revealedTo: [by.actor.id],
  };
}

export function raise(
  request: RequestRecord,
  need: Need,
  reason: string | undefined,
): RequestRecord {
  return { ...request, state: "waiting", need: combine(request.need, need), reason };
}

/** Notes that an open request may have run since a backup, and voids an approval that is complete. */
export function reopen(request: RequestRecord, restoreId: string): RequestRecord | undefined {
  const { state, votes, earlierDeciders = [] } = request;
  // Another process may have done this already, and the request may have been approved again since.
  if (!isOpen(request) || request.restoreId === restoreId) return undefined;
  if (state === "waiting") return { ...request, restoreId };
  const deciders = [...new Set([...earlierDeciders, ...votes.map((vote) => vote.by)])];
  return { ...request, restoreId, state: "waiting", votes: [], earlierDeciders: deciders };
}

export function cancel(
  request: RequestRecord,
  by: TrustedContext,
  now: number,
  reason?: string,
): Next {
  if (!isActor(request, by) && !isApprover(request, by)) {
    return new AccessDeniedError(
      "Only the person who asked, or an approver, can cancel a request.",
    );
  }
  if (!isOpen(request)) return tooLate(request);
  return { ...request, state: "cancelled", ended: { at: now, by: by.actor.id, reason } };
}

/** A vote, an edit or an ending, without its author's name and reason if the author is `id`. */
export function withoutAuthor<T extends { by?: string }>(act: T, id: string): T {
  return act.by === id ? { ...act, by: ERASED, reason: undefined } : act;
}

/** A request without the name and the words of someone who acted on it. */
export function withoutPerson(request: RequestRecord, id: string): RequestRecord {
  const { state, votes, ended, editedBy, revealedTo, message } = request;
  const mayHaveWritten = [editedBy, ended?.by, ...votes.map((vote) => vote.by)].includes(id);
  return {
    ...request,
    // While the request waits, the person's vote is removed. An anonymous vote would let them vote
    // twice.
    votes: state === "waiting"
      ? votes.filter((vote) => vote.by !== id)
      : votes.map((vote) => withoutAuthor(vote, id)),
    message: mayHaveWritten ? undefined : message,
    ended: ended && withoutAuthor(ended, id),
    editedBy: editedBy === id ? ERASED : editedBy,
    earlierDeciders: request.earlierDeciders?.filter((other) => other !== id),
    revealedTo: revealedTo.filter((other) => other !== id),
  };
}

/** Spends the approval, if it is for exactly these arguments. */
export function start(
  request: RequestRecord,
  fingerprint: string,
  staleAt: number,
  run: RequestRecord["run"],
): RequestRecord | undefined {
  const isReady = request.state === "approved" && !request.running &&
    request.fingerprint === fingerprint;
  return isReady ? { ...request, running: { staleAt }, run } : undefined;
}

export function unstart(request: RequestRecord): RequestRecord | undefined {
  return request.state === "approved" && request.running
    ? { ...request, running: undefined, run: undefined }
    : undefined;
}

/** Ends a request with its call's outcome. `unknown` is a failure that may have taken effect. */
export function finish(
  request: RequestRecord,
  outcome: "done" | "failed" | "unknown",
  now: number,
): RequestRecord | undefined {
  if (!isOpen(request) && !request.running) return undefined;
  const ended = { ...request, running: undefined, ended: { at: now } };
  if (outcome === "done") return { ...ended, state: "done", effect: undefined };
  // A person's settlement outranks an error that arrives late.
  if (request.effect === "settled") return { ...request, running: undefined };
  return { ...ended, state: "failed", effect: outcome === "unknown" ? outcome : "none" };
}

/** Updates a request after a person has settled its call's held idempotency key. */
export function settle(request: RequestRecord, isDone: boolean, now: number): RequestRecord {
  const { ended = { at: now } } = request;
  return { ...request, state: isDone ? "done" : "failed", effect: "settled", ended };
}

/** Returns the request as expired or lost if its time has run out, and otherwise `undefined`. */
export function tick(request: RequestRecord, now: number): RequestRecord | undefined {
  const { state, deadline } = request;
  if (isLost(request, now)) return lose(request, now);
  if (!isOpen(request) || now < deadline) return undefined;
  // If the expiry is noticed late, this clock may be wrong, so keep the earlier state in `was`.
  const was = now - deadline < ON_TIME_MS ? undefined : state as "waiting" | "approved";
  return { ...request, state: "expired", ended: { at: now, was } };
}
