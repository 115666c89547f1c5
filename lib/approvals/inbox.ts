// What people do to a request.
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
import { clip, type Json } from "../values/json.ts";
import * as is from "../values/options.ts";
import { toPlain } from "../values/plain.ts";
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

/** A person's answer to a request. */
export interface ApprovalVerdict extends ApprovalAct {
  /** Whether the call may run. It can be left out of an edit, which is then no vote. */
  approve?: boolean;
  /** Words for the model, such as "Offer store credit." */
  message?: string;
  /** New arguments, as the tool's schema takes them. An edit voids the earlier votes. */
  args?: unknown;
  /** The `revision` that the person saw. If the arguments have been edited since, it throws. */
  revision?: number;
}

/** An edit that has passed the tool's schema and gates. */
export interface CheckedEdit {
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

const ACT = is.fields({ reason: is.string }, { by: is.object });
const ANSWER = { reason: is.string, message: is.string, args: is.anything, revision: is.amount };
const VOTE = is.fields(ANSWER, { by: is.object, approve: is.flag });
const EDIT = is.fields({
  ...ANSWER,
  approve: is.when("true or left out, since a rejection edits nothing", (yes) => yes === true),
}, { by: is.object });

/** A person's words as a request keeps them. */
export function keptText(text: string | undefined): string | undefined {
  return text ? clip(credentialMasker.text(text), 2000) : undefined;
}

/** Makes a transition from the request as it now stands, again if another comes first. A refusal is recorded. */
function update(
  requests: Requests,
  ref: string,
  by: TrustedContext,
  change: (request: RequestRecord) => Promise<Omit<Transition, "by"> | undefined>,
): Promise<RequestRecord> {
  return attempt(requests.chains, APPROVAL_TOOL, by, {}, async () => {
    while (true) {
      const request = await requests.require(ref);
      if (by.tenantId !== request.tenantId) {
        throw new AccessDeniedError("The request is another tenant's.");
      }
      const transition = await change(request);
      if (!transition) return request;
      if (await requests.apply({ ...transition, by })) return transition.next;
    }
  });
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

/** The transition of an edit. An approval that only repeats the arguments needs none. */
async function prepareEdit(
  requests: Requests,
  checkEdit: CheckEdit,
  request: RequestRecord,
  { by, args, reason, approve }: ApprovalVerdict,
): Promise<Omit<Transition, "by"> | undefined> {
  if (isActor(request, by)) throw new AccessDeniedError("Only an approver can edit a request.");
  const payload = await readPayload(requests, request);
  const [plain = null, edited] = [plainArguments(payload), toPlain(args).json];
  const hasMask = (value: unknown): boolean => !!JSON.stringify(value)?.includes(PLACEHOLDER);
  if (hasMask(edited) && !hasMask(plain)) {
    throw new InvalidArgumentsError(
      `The edit holds ${PLACEHOLDER}, which would run as it is. Start from what reveal() gives.`,
    );
  }
  const checked = await checkEdit(request, payload, args);
  const { need = request.need, fingerprint } = checked;
  if (fingerprint === request.fingerprint) {
    if (approve) return undefined;
    throw new InvalidArgumentsError("The edit changes nothing that the tool's schema takes.");
  }
  const slot = slotFor(request.tenantId, request.tool, fingerprint, request.conversation);
  const next = orThrow(
    transitions.edit(request, by, { fingerprint, slot, need, reason: checked.reason }),
  );
  const before = credentialMasker.json(plain);
  const write = await requests.ledger.stage(payloads.at(request), {
    ...payload,
    args: checked.args,
    edited,
    before,
  });
  return {
    next,
    action: "edit",
    fields: { args: checked.logged, detail: reason },
    also(tx) {
      tx.peek(write.address);
      tx.put(write);
    },
  };
}

/** Records an edit, a vote, or one and then the other. */
export async function decide(
  requests: Requests,
  checkEdit: CheckEdit,
  ref: string,
  verdict: ApprovalVerdict,
): Promise<void> {
  const isEdit = verdict?.args !== undefined;
  const { approve, reason, message, args } = is.parseOptions(
    "approvals.decide",
    isEdit ? EDIT : VOTE,
    verdict,
  );
  const by = freezeContext(verdict.by);
  let { revision } = verdict;
  const requireSeen = (request: RequestRecord): void => {
    const refusal = transitions.mayNotAnswer(request, by);
    if (refusal) throw refusal;
    if (request.state !== "waiting") throw transitions.tooLate(request);
    // Also where the caller named none: an edit must not slip in while this answer is on its way.
    if ((revision ??= request.revision) !== request.revision) {
      throw new ApprovalDeniedError(
        "The arguments have been edited since you read them. Read them again.",
      );
    }
  };

  if (isEdit) {
    const edited = await update(requests, ref, by, (request) => {
      requireSeen(request);
      return prepareEdit(requests, checkEdit, request, { by, args, reason, approve });
    });
    revision = edited.revision;
  }
  if (approve === undefined) return;
  await update(requests, ref, by, async (request) => {
    requireSeen(request);
    if (approve) await readPayload(requests, request);
    const answer = { approve, reason: keptText(reason), at: requests.ledger.now() };
    const next = orThrow(transitions.vote(request, by, answer, keptText(message)));
    const action = !approve ? "reject" : isActor(request, by) ? "confirm" : "approve";
    const logged = message ? { message: logText(message, requests.chains.redactor) } : {};
    return { next, action, fields: { approver: by.actor.id, detail: reason, args: logged } };
  });
}

/** Ends a request that has not begun to run. */
export async function cancel(requests: Requests, ref: string, act: ApprovalAct): Promise<void> {
  const { reason } = is.parseOptions("approvals.cancel", ACT, act);
  const by = freezeContext(act.by);
  await update(requests, ref, by, (request) => {
    const next = orThrow(transitions.cancel(request, by, requests.ledger.now(), keptText(reason)));
    return Promise.resolve({
      next: { ...next, message: undefined },
      action: "cancel",
      fields: { detail: reason },
    });
  });
}

/** Gives the arguments unmasked, once that is on the record. */
export async function reveal(
  requests: Requests,
  ref: string,
  act: ApprovalAct,
): Promise<Json | undefined> {
  const { reason } = is.parseOptions("approvals.reveal", ACT, act);
  const by = freezeContext(act.by);
  let args;
  await update(requests, ref, by, async (request) => {
    const refusal = transitions.mayNotAnswer(request, by);
    if (refusal) throw refusal;
    args = plainArguments(await readPayload(requests, request));
    const revealedTo = [...new Set([...request.revealedTo, by.actor.id])].slice(-50);
    return { next: { ...request, revealedTo }, action: "reveal", fields: { detail: reason } };
  });
  return args;
}
