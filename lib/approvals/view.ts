// The public form of approval requests, and the functions that build it.
import type { Conversation } from "../identity/context.ts";
import { credentialMasker } from "../redaction/redactors.ts";
import { type Address, sortable, splitAddress } from "../store/address.ts";
import { after } from "../store/store.ts";
import { canonical } from "../values/canonical.ts";
import { fromExact } from "../values/exact.ts";
import type { Json } from "../values/json.ts";
import { toPlain } from "../values/plain.ts";
import { edits, requestOutcomes, versionKey, versionKeys, versions } from "./history.ts";
import { type ApprovalState, isOpen, type RequestRecord, type Vote } from "./request.ts";
import {
  type Listing,
  listings,
  listName,
  type ListScope,
  type Payload,
  payloads,
} from "./request_records.ts";
import type { Requests } from "./requests.ts";

/** One person's answer. */
export interface ApprovalVote {
  /** Their actor id. */
  by: string;
  /** Whether they said yes. */
  approve: boolean;
  /** Why. */
  reason?: string;
  /** When they answered, in ISO 8601. */
  at: string;
}

/** A call that waits for approval or confirmation, or that did so earlier. */
export interface ApprovalRequest {
  /** Names the request. */
  ref: string;
  /** Where it stands. */
  state: ApprovalState;
  /** Whether its call has begun, and has yet to end. */
  running: boolean;
  /** The tenant. */
  tenantId: string;
  /** Who asked. */
  actorId: string;
  /** The tool. */
  tool: string;
  /** What the tool's definition says that it does, cut after 500 characters. */
  description?: string;
  /** The arguments that will run, with only credentials masked. They are gone once it has ended. */
  args: Json | undefined;
  /** Once it has ended, its last arguments with the audit log's redaction. */
  loggedArgs?: Json;
  /** The call failed or was lost, but may still have taken effect. */
  outcomeUnknown: boolean;
  /** The id for `gov.claims`, if the call's idempotency key is held or was settled. */
  claimId?: string;
  /** Whether anything in `args` is masked. `reveal` shows it. */
  masked: boolean;
  /** Who has been shown these arguments unmasked. */
  revealedTo: string[];
  /** Part of the request cannot be read, so it cannot be approved. */
  damaged?: true;
  /** How often the arguments have been edited. Pass it to `decide`. */
  revision: number;
  /** The last edit: who made it, and the arguments before it, masked as `args` are. */
  lastEdit?: { by: string; before?: Json };
  /** Why the tool asks. */
  reason?: string;
  /** How many people other than the requester must approve. */
  approvers: number;
  /** The role that they need. */
  role: string;
  /** Every role that they need. An edit can add one. */
  roles: string[];
  /** Whether the requester must confirm. */
  needsRequester: boolean;
  /** The answers to the present arguments. */
  votes: ApprovalVote[];
  /** The approvers' words for the model. */
  message?: string;
  /** When it ended, and for a rejection or a cancellation by whom. */
  ended?: { at: string; by?: string; reason?: string };
  /** The id in the log of the call that asked. */
  callId: string;
  /** The chain that has its entries, if that is not the default. */
  chain?: string;
  /** The conversation that asked. */
  conversation?: Conversation;
  /** When the request was opened, in ISO 8601. */
  requestedAt: string;
  /** When the request expires unless its call has started, in ISO 8601. */
  expiresAt: string;
  /** The request's position in the list. Pass it as `after` to get the next page. */
  cursor: string;
}

/** One version of a request's arguments. */
export interface ApprovalVersion {
  /** How many edits came before it. */
  revision: number;
  /** The arguments, with the audit log's redaction. */
  args?: Json;
  /** Why the tool asked for approval of them. */
  reason?: string;
  /** The path of each field that differs from the version before, also where its value is redacted. */
  changed: string[][];
  /** Who made it, when and why. The first version has none. */
  edit?: { by: string; at: string; reason?: string };
  /** The votes on this version. Only the votes on the last version count. */
  votes: ApprovalVote[];
}

/** All that has happened to a request. */
export interface ApprovalHistory {
  /** The request as it now stands. */
  request: ApprovalRequest;
  /** Every version of its arguments, oldest first. */
  versions: ApprovalVersion[];
  /** What its handler returned, with the audit log's redaction. */
  result?: Json;
  /** What its handler threw, with the audit log's redaction. */
  error?: string;
}

/** A request that waits. */
export type PendingApproval = ApprovalRequest;

/** Which requests to list. */
export interface ApprovalFilter {
  /** Only this tenant's. Left out, every tenant's. */
  tenantId?: string;
  /** Only this actor's. */
  actorId?: string;
  /** Only this tool's. */
  tool?: string;
  /** Only those that someone other than the requester must answer. */
  needsApprovers?: boolean;
  /** Only those that an approver with these roles can answer. */
  roles?: readonly string[];
  /**
   * `approved` lists those that have yet to run.
   * @default {"waiting"}
   */
  state?: "waiting" | "approved";
  /** The `cursor` of the last request of the page before. */
  after?: string;
  /** At most this many. */
  limit?: number;
}

const MAY_HAVE_RUN = "The database was restored, so check that this call has not run already.";

const iso = (time: number): string => new Date(time).toISOString();

/** A payload's arguments as plain JSON, unmasked. */
export function plainArguments({ args }: Payload): Json | undefined {
  return toPlain(fromExact(args)).json;
}

const showVote = (vote: Vote): ApprovalVote => ({ ...vote, at: iso(vote.at) });

/** The arguments that a person is shown: masked ones until a request ends, and then the audit log's. */
export async function readArguments(
  { ledger: { records } }: Requests,
  request: Pick<RequestRecord, "ref" | "revision">,
  isEnded: boolean,
): Promise<{ payload?: Payload; plain?: Json; args?: Json; loggedArgs?: Json }> {
  if (isEnded) {
    return { loggedArgs: (await records.snapshot(versions.at(versionKey(request)))).value?.args };
  }
  const { value: payload } = await records.snapshot(payloads.at(request));
  const plain = payload && plainArguments(payload);
  return { payload, plain, args: plain === undefined ? plain : credentialMasker.json(plain) };
}

/** Builds the public form of a request. `request` must already have been through `asOf`. */
export async function show(
  requests: Requests,
  request: RequestRecord,
  isUnmasked = false,
): Promise<ApprovalRequest> {
  const { ref, state, need, ended, effect } = request;
  const { payload, plain, loggedArgs, ...found } = await readArguments(requests, request, !!ended);
  // The arguments are read after the request, and an edit in between must not come out unmasked.
  const mayUnmask = isUnmasked && (await requests.read(ref))?.revision === request.revision;
  const args = mayUnmask ? plain : found.args;
  return {
    ref,
    state,
    running: state === "approved" && !!request.running,
    tenantId: request.tenantId,
    actorId: request.actorId,
    tool: request.tool,
    description: request.description,
    args,
    ...ended && { loggedArgs },
    outcomeUnknown: effect === "unknown",
    claimId: effect && effect !== "none" ? request.run?.claimId : undefined,
    masked: canonical(args) !== canonical(plain),
    revealedTo: request.revealedTo,
    ...isOpen(request) && !payload && { damaged: true },
    revision: request.revision,
    lastEdit: request.editedBy === undefined
      ? undefined
      : { by: request.editedBy, before: payload?.before },
    reason: request.restoreId ? `${MAY_HAVE_RUN} ${request.reason ?? ""}`.trim() : request.reason,
    approvers: need.approvers,
    role: need.roles[0],
    roles: need.roles,
    needsRequester: need.requester,
    votes: request.votes.map(showVote),
    message: request.message,
    ended: ended && { at: iso(ended.at), by: ended.by, reason: ended.reason },
    callId: request.callId,
    ...request.chain && { chain: request.chain },
    conversation: request.conversation,
    requestedAt: iso(request.requestedAt),
    expiresAt: iso(request.deadline),
    cursor: `${sortable(request.deadline)}.${request.order}`,
  };
}

/** Like {@linkcode show}, with the history. */
export async function showHistory(
  requests: Requests,
  request: RequestRecord,
  isUnmasked: boolean,
): Promise<ApprovalHistory> {
  const read = async <T extends object>(at: Address<T>): Promise<T | undefined> =>
    (await requests.ledger.records.snapshot(at)).value;
  const keys = versionKeys(request);
  const [shown, stored, made, outcome] = await Promise.all([
    show(requests, request, isUnmasked),
    Promise.all(keys.map((key) => read(versions.at(key)))),
    Promise.all(keys.map((key) => read(edits.at(key)))),
    request.ended && read(requestOutcomes.at(request)),
  ]);
  return {
    request: shown,
    versions: stored.map(({ args, reason, changed = [] } = { expiresAt: 0 }, revision) => {
      const edit = made[revision];
      const votes = revision === request.revision ? request.votes : made[revision + 1]?.voided;
      return {
        revision,
        args,
        reason,
        changed,
        edit: edit && { by: edit.by, at: iso(edit.at), reason: edit.reason },
        votes: votes?.map(showVote) ?? [],
      };
    }),
    result: outcome?.result,
    error: outcome?.error,
  };
}

function passes(row: Listing, filter: ApprovalFilter): boolean {
  const { state = "waiting", actorId = row.actorId, tool = row.tool, roles } = filter;
  return row.state === state && row.actorId === actorId && row.tool === tool &&
    filter.needsApprovers !== !row.roles &&
    (!roles || !!row.roles?.every((role) => roles.includes(role)));
}

/** The narrowest list that has all that a filter can find. */
function listScope({ tenantId, actorId }: ApprovalFilter): ListScope {
  if (tenantId === undefined) return [];
  return actorId === undefined ? [tenantId] : [tenantId, actorId];
}

/** A row of a list, with its place. */
export type Row = Listing & { cursor: string };

/** All that a list knows of a request whose own record cannot be read. */
export function showDamaged(
  { ref, state, tenantId, actorId, tool, roles = [], cursor }: Row,
): ApprovalRequest {
  return {
    ref,
    state,
    running: false,
    tenantId,
    actorId,
    tool,
    damaged: true,
    args: undefined,
    outcomeUnknown: false,
    masked: false,
    revealedTo: [],
    revision: 0,
    votes: [],
    callId: "",
    requestedAt: "",
    approvers: Math.min(1, roles.length),
    role: roles[0],
    roles,
    needsRequester: !roles.length,
    expiresAt: iso(parseInt(cursor)),
    cursor,
  };
}

/** The rows that pass a filter, soonest deadline first. It reads only the index. */
export async function findRows(requests: Requests, filter: ApprovalFilter): Promise<Row[]> {
  const { ledger } = requests;
  const limit = Math.floor(filter.limit ?? Infinity);
  const list = listName(listScope(filter));
  const from = [filter.after ?? "", `${sortable(ledger.now())}.~`].sort()[1];
  const [deadline, order] = from.split(".");
  const last = listings.at({ app: ledger.chain, list, deadline, order });
  const range = after(last.key, listings.range(ledger.chain, list));
  const rows: Row[] = [];
  if (!limit) return rows;
  for await (const [at, found] of ledger.records.scan<Listing>(range, Math.min(limit + 5, 200))) {
    if (await ledger.classify(found) !== "own" || !passes(found.value!, filter)) continue;
    rows.push({ ...found.value!, cursor: splitAddress(at).slice(-2).join(".") });
    if (rows.length === limit) break;
  }
  return rows;
}
