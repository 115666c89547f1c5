// What the index keeps of one entry. It holds no payload, and every id in it is hashed.
import { visible } from "../../lib/values/visible.ts";
import {
  actionOf,
  isNotice,
  type Meta,
  ownerOf,
  type Result,
  resultOf,
  RESULTS,
  VERDICTS,
} from "../meta.ts";

type Values = readonly (string | undefined)[];

/** The filters that take any text, by their names in a URL, and the metadata that each must equal. */
export const IDS = {
  tenant: (meta) => [meta.tenantId, ownerOf(meta)],
  actor: (meta) => [meta.actorId],
  tool: (meta) => [meta.tool],
  conversation: (meta) => [meta.conversation],
  requestId: (meta) => [meta.requestId],
  idempotencyKey: (meta) => [meta.idempotencyKey],
  scope: (meta) => meta.requestedScopes,
  call: (meta) => [meta.callId, meta.origin, meta.approvalRef],
  // The search box finds all of the above, and also the id in `agent/id` and in `order:id`.
  q: ({ conversation, requestedScopes }) => [
    conversation?.slice(conversation.indexOf("/") + 1),
    ...requestedScopes.map((scope) => scope.slice(scope.lastIndexOf(":") + 1)),
  ],
} satisfies Record<string, (meta: Meta) => Values>;

/** The filters that take one of a few words. */
export const CHOICES = {
  result: RESULTS,
  decision: ["allow", "deny", "defer"],
  outcome: ["success", "executing", "replayed", "pending", "denied", "error"],
  containment: ["held", "would_hold", "exposed"],
  observed: VERDICTS,
} as const;

export type IdField = keyof typeof IDS;
export type ChoiceField = keyof typeof CHOICES;

export const ID_FIELDS = Object.keys(IDS) as IdField[];

/** Flags an entry whose body can still be erased. */
export const HAS_BODY = 1;
/** Flags the first entry of a call. */
export const STARTS_CALL = 2;
/** Flags an entry that every tenant of its chain may see. */
export const IS_NOTICE = 4;
/** No entry has this flag, so a filter for an unknown word finds nothing. */
const UNKNOWN_WORD = 8;

let lastFlag = UNKNOWN_WORD;
const FLAGS = new Map(
  Object.entries(CHOICES).map((
    [field, words],
  ) => [field, new Map<unknown, number>(words.map((word) => [word, lastFlag *= 2]))]),
);

/** The bit that stands for one choice of one filter. */
export function flagOf(field: ChoiceField, word: string | undefined): number {
  return FLAGS.get(field)!.get(word) ?? UNKNOWN_WORD;
}

/** The result among a call's flags. */
export function resultIn(flags: number): Result | undefined {
  return RESULTS.find((result) => flags & flagOf("result", result));
}

/** A value as filters compare it: as it is shown, with no space around it. */
export function normalize(value: string): string {
  return /^[!-~]*$/.test(value) ? value : visible(value.trim());
}

/** A hash of 53 bits, from two multiplicative hashes of 32. */
function hashText(text: string): number {
  let [high, low] = [0x811c9dc5, 0x9e3779b9];
  for (let i = 0; i < text.length; i++) {
    high = Math.imul(high ^ high >>> 15 ^ text.charCodeAt(i), 0x2c1b3c6d);
    low = Math.imul(low ^ low >>> 13 ^ text.charCodeAt(i), 0x85ebca6b);
  }
  return (Math.imul(high ^ high >>> 16, 0x297a2d39) >>> 0) * 2 ** 21 +
    (Math.imul(low ^ low >>> 16, 0xc2b2ae35) >>> 11);
}

/** A term is 38 bits of a value's hash and then 4 for its field, so one value's terms are neighbours. */
function termOf(field: IdField, value: string): number {
  return Math.floor(hashText(normalize(value)) / 2 ** 15) * 16 + ID_FIELDS.indexOf(field);
}

/** The first and the last of the terms that a filter finds. */
export function termsOf(field: IdField, value: string): [first: number, last: number] {
  const term = termOf(field, value);
  return [field === "q" ? termOf(ID_FIELDS[0], value) : term, term];
}

/** One entry, as plain data that can be saved. */
export interface Summary {
  seq: number;
  /** It is 0 if the entry has no time that can be read. */
  time: number;
  /** The start of the entry's hash, if it was verified. */
  print?: string;
  owner: string;
  tool: string;
  flags: number;
  terms: number[];
  /** The ids by which it may belong to an earlier call, and later entries to its call. */
  links: number[];
  /** Whether it names an earlier call. */
  hasOrigin?: boolean;
  /** The result of the call that it starts, if it belongs to no earlier one. */
  starts?: Result;
  /** The result that it gives to its call, if that is waiting for approval. */
  ifWaiting?: Result;
  /** The result that it gives to any other call. */
  otherwise?: Result;
  erases?: [number, number][];
  /** How many entries it records as pruned. */
  prunes?: number;
}

const BY_ACTION = new Map<string | undefined, Result>([
  ["reject", "refused"],
  ["cancel", "refused"],
  ["expire", "refused"],
  ["fail", "failed"],
  ["lose", "failed"],
  ["done", "allowed"],
  ["not-done", "failed"],
  ["erased-settlement", "unknown"],
]);

/** Whether Damper wrote an entry about its own work, and not about a call of a tool. */
export function isOwnAct(tool: string | undefined): boolean {
  return !!tool?.startsWith("damper.");
}

/** What a later entry makes of its call, if it changes anything. */
function nextResult(meta: Meta, isWaiting: boolean): Result | undefined {
  const { tool, decision, gate, approver, isApproved } = meta;
  if (isOwnAct(tool)) {
    const action = actionOf(meta);
    if (isWaiting && (isApproved || action === "raise" || action === "erased-step")) {
      return "waiting";
    }
    // Once its call has started, a request ends in an entry of its own only if the run is lost.
    if (action === "erased-ending") return isWaiting ? "refused" : "failed";
    // An older entry has no action, and its decision says whether the request ended.
    const isRejection = tool === "damper.approval" && decision === "deny" && !!approver;
    return BY_ACTION.get(action) ?? (isRejection ? "refused" : undefined);
  }
  if (decision === "allow") return resultOf(meta);
  // A refusal at any other gate leaves the request as it was.
  if (decision === "deny" && gate === "approval" && isWaiting) return "refused";
}

export function summarize(meta: Meta): Summary {
  const { seq, tool = "", decision, outcome, containment, callId } = meta;
  const owner = ownerOf(meta);
  const terms: number[] = [];
  for (const field of ID_FIELDS) {
    for (const value of IDS[field](meta)) {
      const term = value ? termOf(field, value) : undefined;
      if (term !== undefined && term !== terms.at(-1)) terms.push(term);
    }
  }
  let flags = flagOf("decision", decision) | flagOf("outcome", outcome) |
    flagOf("containment", containment);
  for (const verdict of Object.values(meta.observed ?? {})) flags |= flagOf("observed", verdict);
  if (isNotice(meta)) flags |= IS_NOTICE;
  // A replay names the call that it repeats, and is a call of its own.
  const ids = outcome === "replayed" ? [] : [meta.approvalRef, callId, meta.origin];
  // flue-guard's intent has no id, so its outcome stands for the call.
  const isCall = tool && !isOwnAct(tool) && (outcome !== "executing" || callId);
  return {
    seq,
    time: Math.max(0, Date.parse(meta.ts ?? "") || 0),
    owner,
    tool: tool.trim(),
    flags: flags & ~UNKNOWN_WORD | (meta.bodyHash && meta.erased === undefined ? HAS_BODY : 0),
    terms,
    links: ids.filter(Boolean).map((id) => hashText(`${owner}\n${id}`)),
    hasOrigin: !!meta.origin,
    starts: isCall ? resultOf(meta) : undefined,
    ifWaiting: nextResult(meta, true),
    otherwise: nextResult(meta, false),
  };
}
