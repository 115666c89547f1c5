// The actions that people take on an approval request: decide, edit, cancel and reveal.
import { hash } from "node:crypto";
import {
  AccessDeniedError,
  ApprovalDeniedError,
  GovernanceError,
  InvalidArgumentsError,
} from "../errors.ts";
import { attempt } from "../identity/acts.ts";
import { freezeContext, isActor, type TrustedContext } from "../identity/context.ts";
import { PLACEHOLDER } from "../redaction/detector.ts";
import { logText } from "../redaction/log_view.ts";
import { credentialMasker } from "../redaction/redactors.ts";
import { canonical } from "../values/canonical.ts";
import { clip, type Json } from "../values/json.ts";
import * as is from "../values/options.ts";
import { toPlain } from "../values/plain.ts";
import { changedPaths, edits, versionKey, versions } from "./history.ts";
import * as transitions from "./request.ts";
import type { Need, RequestRecord } from "./request.ts";
import { type Payload, payloads, slotFor } from "./request_records.ts";
import { APPROVAL_TOOL, type Requests, type Transition } from "./requests.ts";
import { plainArguments } from "./view.ts";

/** Who acts on a request, and why. */
export interface ApprovalAct {
  /** The person, as your own login knows them. */
  by: TrustedContext;
  /** Why. It goes to the log and to other approvers, and never to the model. */
  reason?: string;
}

/** A person's cancellation of a request. */
export interface ApprovalCancellation extends ApprovalAct {
  /** A message for the model, such as "Offer store credit." */
  message?: string;
  /**
   * Identifies this answer, such as a form's random id. If the answer is sent again, it counts once
   * and does not throw.
   */
  id?: string;
}

/** A person's answer to a request. */
export interface ApprovalVerdict extends ApprovalCancellation {
  /** Whether the call may run. An edit can leave it out, and then does not count as a vote. */
  approve?: boolean;
  /** New arguments, as the tool's schema takes them. An edit voids the earlier votes. */
  args?: unknown;
  /**
   * The `revision` that the person saw. If the arguments have been edited since, `decide` throws.
   */
  revision?: number;
}

/** An edit that has passed the tool's schema and gates. */
interface CheckedEdit {
  args: Json;
  fingerprint: string;
  need?: Need;
  reason?: string;
  /** What the log may hold of the old arguments and of the new. */
  logged: { before?: Json; after?: Json };
}

/** Passes new arguments through the tool's gates as the requester, or throws. */
export type CheckEdit = (
  request: RequestRecord,
  payload: Payload,
  args: unknown,
) => Promise<CheckedEdit>;

/** A transition, apart from the person who makes it. */
type Change = Omit<Transition, "by">;

const ACT = is.fields({ reason: is.string }, { by: is.object });
const WORDS = { reason: is.string, message: is.string, id: is.id };
const CANCELLATION = is.fields(WORDS, { by: is.object });
const ANSWER = { ...WORDS, args: is.anything, revision: is.amount };
const VOTE = is.fields(ANSWER, { by: is.object, approve: is.flag });
const EDIT = is.fields({
  ...ANSWER,
  approve: is.when("true or left out, since a rejection edits nothing", (yes) => yes === true),
}, { by: is.object });

/** How many answers with an id one request remembers. */
const MAX_ANSWERS = 30;

/** A person's text as a request stores it: shortened, with credentials masked. */
export function keptText(text: string | undefined): string | undefined {
  return text ? clip(credentialMasker.text(text), 2000) : undefined;
}

/**
 * Applies `change` to the current request, and tries again if the request changes meanwhile. A
 * refusal is recorded in the audit log. If a person sends the same `answer` again, nothing changes.
 *
 * @returns The request's revision after the change.
 */
function update(
  requests: Requests,
  ref: string,
  by: TrustedContext,
  answer: unknown,
  change: (request: RequestRecord) => Promise<Change | undefined>,
): Promise<number> {
  const digest = answer ? hash("sha256", canonical([by.actor.id, answer])).slice(0, 24) : undefined;
  return attempt(requests.chains, APPROVAL_TOOL, by, {}, async () => {
    while (true) {
      const request = await requests.require(ref);
      if (by.tenantId !== request.tenantId) {
        throw new AccessDeniedError("The request belongs to another tenant.");
      }
      const { answers = [] } = request;
      const earlier = answers.find(([other]) => other === digest);
      if (earlier) return earlier[1];
      const transition = await change(request);
      if (!transition) return request.revision;
      const next = { ...transition.next };
      if (digest) next.answers = [...answers.slice(1 - MAX_ANSWERS), [digest, next.revision]];
      if (await requests.apply({ ...transition, next, by })) return next.revision;
    }
  });
}

function loggedMessage({ chains }: Requests, message?: string): { message?: string } {
  return message ? { message: logText(message, chains.redactor) } : {};
}

function orThrow(next: RequestRecord | GovernanceError): RequestRecord {
  if (next instanceof GovernanceError) throw next;
  return next;
}

async function readPayload({ ledger }: Requests, request: RequestRecord): Promise<Payload> {
  if (!transitions.isOpen(request)) throw transitions.tooLate(request);
  const { value } = await ledger.records.snapshot(payloads.at(request));
  if (!value) {
    throw new ApprovalDeniedError(
      "The request's arguments are damaged, so it can only be rejected.",
    );
  }
  return value;
}

/** The transition for an edit. An approval that repeats the current arguments is no edit. */
async function prepareEdit(
  requests: Requests,
  checkEdit: CheckEdit,
  request: RequestRecord,
  { by, args, reason, message, approve }: ApprovalVerdict,
): Promise<Change | undefined> {
  if (isActor(request, by)) throw new AccessDeniedError("Only an approver can edit a request.");
  const payload = await readPayload(requests, request);
  const [plain = null, edited] = [plainArguments(payload), toPlain(args).json];
  const hasMask = (value: unknown): boolean => !!JSON.stringify(value)?.includes(PLACEHOLDER);
  if (hasMask(edited) && !hasMask(plain)) {
    throw new InvalidArgumentsError(
      `The edit contains ${PLACEHOLDER}, which the tool would get literally. Start from the result of reveal().`,
    );
  }
  const checked = await checkEdit(request, payload, args);
  const { need = request.need, fingerprint, logged } = checked;
  if (fingerprint === request.fingerprint) {
    if (approve) return undefined;
    throw new InvalidArgumentsError("The edit changes nothing that the tool's schema takes.");
  }
  const slot = slotFor(request.tenantId, request.tool, fingerprint, request.conversation);
  const change = { fingerprint, slot, need, reason: checked.reason, message: keptText(message) };
  const next = orThrow(transitions.edit(request, by, change));
  const { ledger } = requests;
  const { expiresAt } = request;
  const nextPayload = {
    ...payload,
    args: checked.args,
    edited,
    before: credentialMasker.json(plain),
  };
  const changed = changedPaths([plain, plainArguments(nextPayload)], [logged.before, logged.after]);
  const key = versionKey(next);
  const [write, version] = await Promise.all([
    ledger.stage(payloads.at(request), nextPayload),
    ledger.stage(versions.at(key), { args: logged.after, reason: next.reason, changed, expiresAt }),
  ]);
  const edit = { by: by.actor.id, at: ledger.now(), reason: keptText(reason) };
  return {
    next,
    action: "edit",
    fields: { args: { ...logged, ...loggedMessage(requests, message) }, detail: reason },
    also(tx) {
      tx.peek(write.address);
      tx.put(write);
      tx.put(version);
      tx.set(edits.at(key), { ...edit, voided: request.votes, expiresAt });
    },
  };
}

/** Records an edit, a vote, or an edit followed by a vote. */
export async function decide(
  requests: Requests,
  checkEdit: CheckEdit,
  ref: string,
  verdict: ApprovalVerdict,
): Promise<void> {
  const isEdit = verdict?.args !== undefined;
  const answer = is.parseOptions("approvals.decide", isEdit ? EDIT : VOTE, verdict);
  const { approve, reason, message, args, id } = answer;
  const by = freezeContext(verdict.by);
  let { revision } = verdict;
  const requireSeen = (request: RequestRecord): void => {
    const refusal = transitions.mayNotAnswer(request, by);
    if (refusal) throw refusal;
    if (request.state !== "waiting") throw transitions.tooLate(request);
    // If the caller gave no revision, keep the first one read, so that a concurrent edit is not
    // approved unseen.
    if ((revision ??= request.revision) !== request.revision) {
      throw new ApprovalDeniedError(
        "The arguments have been edited since you read them. Read them again.",
      );
    }
  };

  if (isEdit) {
    const editId = id && [id, "edit", toPlain(args).json];
    revision = await update(requests, ref, by, editId, (request) => {
      requireSeen(request);
      return prepareEdit(requests, checkEdit, request, { ...answer, by });
    });
  }
  if (approve === undefined) return;
  await update(requests, ref, by, id && [id, approve, revision], async (request) => {
    requireSeen(request);
    if (approve) await readPayload(requests, request);
    const vote = { approve, reason: keptText(reason), at: requests.ledger.now() };
    const next = orThrow(transitions.vote(request, by, vote, keptText(message)));
    const action = !approve ? "reject" : isActor(request, by) ? "confirm" : "approve";
    const logged = loggedMessage(requests, message);
    return { next, action, fields: { approver: by.actor.id, detail: reason, args: logged } };
  });
}

/** Ends a request that has not begun to run. */
export async function cancel(
  requests: Requests,
  ref: string,
  act: ApprovalCancellation,
): Promise<void> {
  const { reason, message, id } = is.parseOptions("approvals.cancel", CANCELLATION, act);
  const by = freezeContext(act.by);
  await update(requests, ref, by, id && [id, "cancel"], (request) => {
    const next = orThrow(transitions.cancel(request, by, requests.ledger.now(), keptText(reason)));
    return Promise.resolve({
      // The model is told that a message comes from an approver, so the requester's own message is
      // dropped.
      next: { ...next, message: isActor(request, by) ? undefined : keptText(message) },
      action: "cancel",
      fields: { detail: reason, args: loggedMessage(requests, message) },
    });
  });
}

/** Records the reveal in the audit log, and only then returns the unmasked arguments. */
export async function reveal(
  requests: Requests,
  ref: string,
  act: ApprovalAct,
): Promise<Json | undefined> {
  const { reason } = is.parseOptions("approvals.reveal", ACT, act);
  const by = freezeContext(act.by);
  let args;
  await update(requests, ref, by, undefined, async (request) => {
    const refusal = transitions.mayNotAnswer(request, by);
    if (refusal) throw refusal;
    args = plainArguments(await readPayload(requests, request));
    const revealedTo = [...new Set([...request.revealedTo, by.actor.id])].slice(-50);
    return { next: { ...request, revealedTo }, action: "reveal", fields: { detail: reason } };
  });
  return args;
}
