// What an erasure selects, among entries and among records.
import * as v from "valibot";
import type { AuditEntry } from "../audit/entry.ts";
import { isDampersOwn, isOperatorEntry } from "../audit/ownership.ts";
import { GovernanceConfigError } from "../errors.ts";
import { requireAdmin } from "../identity/acts.ts";
import {
  checkConversation,
  type Conversation,
  conversationLabel,
  type TrustedContext,
} from "../identity/context.ts";
import { isPart, type Part } from "../store/address.ts";
import { type Contents, OPERATOR } from "../store/table.ts";
import * as is from "../values/options.ts";

/** What to erase. An entry must match every field that is given. */
export interface EraseSelector {
  /**
   * The tenant. The default is the admin's own tenant, or every tenant if the admin's `tenantId` is
   * `"*"`.
   */
  tenantId?: string;
  /** Selects the calls, requests and decisions of this person. */
  actorId?: string;
  /** Selects what happened in this conversation. */
  conversation?: Conversation;
  /** Selects whatever contains this text, which needs at least three characters. Case matters. */
  contains?: string;
  /**
   * Selects whatever has this id as a whole value or a whole scope segment. That is what
   * `kept.mentions` lists.
   */
  mentions?: string;
  /** Selects what is older than this time. */
  before?: Date;
  /** Selects the entries with these seqs. */
  seqs?: readonly number[];
  /** The `chain` of the log that `seqs` are in, if it is not the default. */
  chain?: string;
}

/** The schema of a time that was given as a `Date`. */
export const DATE: is.Schema = is.when(
  "a valid Date",
  (date) => date instanceof Date && !Number.isNaN(+date),
);

const SELECTOR = is.fields({
  tenantId: is.tenantFilter,
  actorId: is.id,
  conversation: is.object,
  contains: is.when<string>(
    "a text of at least three characters",
    (text) => typeof text === "string" && text.trim().length >= 3,
  ),
  mentions: is.id,
  before: DATE,
  chain: is.text,
  seqs: v.array(
    is.when("a seq", (seq) => Number.isSafeInteger(seq) && Number(seq) >= 0),
    "a list of seqs",
  ),
});

/** Who owns an entry or a record, and what it contains. */
export interface Subject extends Pick<Contents, "about" | "participants" | "data"> {
  owner: Part;
  people: (Part | undefined)[];
  isIn(conversation: Conversation): boolean;
  /** Its call or its request has the selected text somewhere else, such as in a stored result. */
  isLinkedToText?: boolean;
}

/** Why something is selected: it is the selected person's own, or they only acted on it. */
export type Match = "whole" | "participant";

/** The people that an entry belongs to, and everyone who has acted in it. */
export function namesIn(entry: AuditEntry): { people: string[]; participants: string[] } {
  const { actorId, approver, args } = entry;
  // A decision is part of its requester's call, and a switch is about the actor that it names.
  const act = isDampersOwn(entry) ? Object(args) : {};
  const approvers = approver ? [approver, ...String(approver).split(", ")] : [];
  return {
    people: [act.requester ?? actorId, ...act.actorId ? [act.actorId] : []],
    participants: [actorId, ...approvers],
  };
}

/** Whether any key or value inside `data` passes `test`. */
function someText(data: unknown, test: (text: string) => boolean): boolean {
  if (typeof data !== "object" || !data) {
    return data !== undefined && data !== null && test(String(data));
  }
  if (Array.isArray(data)) return data.some((item) => someText(item, test));
  return Object.entries(data).some(([key, value]) => test(key) || someText(value, test));
}

/** Whether `id` is all of `text`, or a whole segment of it, as in the scope `customer:<id>:orders`. */
function hasSegment(text: string, id: string): boolean {
  const isEdge = (at: number): boolean => at < 0 || at >= text.length || ":/".includes(text[at]);
  for (let at = text.indexOf(id); at >= 0; at = text.indexOf(id, at + 1)) {
    if (isEdge(at - 1) && isEdge(at + id.length)) return true;
  }
  return false;
}

/** The characters that end an id in a sentence. A full stop counts only at the end of a word. */
const WORD_BREAK = /[\s,;:!?'"`()[\]{}<>=]|\.(?!\w)/;

const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);

/** A selector that has been checked. */
export class Selection {
  readonly selector: EraseSelector;
  /** The selected tenant, or `undefined` for every tenant. */
  readonly tenantId?: string;
  /** The selector's values, which must not appear in the erasure record. */
  readonly names: string[];
  /** The ids of the calls and requests whose stored state holds the selected text. */
  readonly idsWithText: Set<string> = new Set();
  /** The admin who erases. */
  readonly by: TrustedContext;
  /** Whether it selects by content, with `contains` or `mentions`. */
  readonly isByText: boolean;
  /**
   * Whether records can be selected directly, and not only through their entries. They cannot be
   * with `seqs` or `before`, because a record has no seq and no single time.
   */
  readonly selectsRecords: boolean;
  /** With `actorId`, the selection of everything that only mentions that actor. */
  readonly ofMentions?: Selection;
  readonly #seqs?: Set<number>;
  readonly #texts: string[];
  readonly #needles: string[];

  /** @throws {AccessDeniedError} Unless `by` is an admin of its tenant. */
  constructor(selector: EraseSelector, by: TrustedContext) {
    const { tenantId = by.tenantId, ...rest } = is.parseOptions("erase", SELECTOR, selector);
    // If a field that should narrow the selection is unset by mistake, far too much would be
    // erased.
    const unset = Object.keys(selector).find((key) => Object(selector)[key] === undefined);
    if (unset || !Object.keys(rest).length) {
      const problem = unset ? `"${unset}" is undefined` : "nothing is selected";
      throw new GovernanceConfigError(
        `erase: ${problem}. Give actorId, conversation, contains, mentions, before or seqs.`,
      );
    }
    if (rest.chain && !rest.seqs) {
      throw new GovernanceConfigError(
        'erase: "chain" can only be used with "seqs". To erase in one tenant, give "tenantId".',
      );
    }
    requireAdmin(by, tenantId);
    const { actorId, conversation, contains, mentions, before, seqs } = this.selector = selector;
    this.tenantId = tenantId === OPERATOR ? undefined : tenantId;
    this.by = by;
    this.#seqs = seqs && new Set(seqs);
    this.names = [actorId, conversation?.id, contains, mentions].filter((name) =>
      name !== undefined
    );
    this.#texts = [contains, mentions].filter((text) => text !== undefined).map(escaped);
    this.isByText = this.#texts.length > 0;
    this.selectsRecords = !before && !seqs;
    const { actorId: _, ...others } = selector;
    if (actorId !== undefined) {
      this.ofMentions = new Selection({ ...others, mentions: actorId }, by);
    }
    this.#needles = [actorId, conversation && conversationLabel(checkConversation(conversation))]
      .filter((text) => text !== undefined).map(escaped);
  }

  /** Whether an entry is among the `seqs`, if any are given. */
  covers(seq: number): boolean {
    return this.#seqs?.has(seq) ?? true;
  }

  /** A quick test on the raw line, so that most lines need not be parsed. */
  mayMatch(line: string): boolean {
    const isIn = (text: string): boolean => line.includes(text);
    return this.#needles.every(isIn) && (this.idsWithText.size > 0 || this.#texts.every(isIn));
  }

  /** Whether an entry is selected. */
  matchEntry(entry: AuditEntry): Match | undefined {
    const { before } = this.selector;
    return before && !(Date.parse(entry.ts) < +before)
      ? undefined
      : this.#match(this.#subjectOf(entry));
  }

  /** Whether a record is selected directly, as opposed to through its call's entries. */
  matchRecord(subject: Subject): Match | undefined {
    return this.selectsRecords ? this.#match(subject) : undefined;
  }

  /**
   * Whether the erasure may touch something at all: it must belong to the selected tenant. An admin
   * of all tenants also reaches the operator's records about that tenant.
   */
  reaches({ owner, about }: Pick<Subject, "owner" | "about">): boolean {
    const { tenantId } = this;
    if (tenantId === undefined || isPart(owner, tenantId)) return true;
    return this.by.tenantId === OPERATOR && (about === OPERATOR || isPart(about, tenantId));
  }

  /** Whether `data` holds the text that is selected. */
  holdsText(data: unknown): boolean {
    const { contains, mentions } = this.selector;
    return (contains === undefined || someText(data, (text) => text.includes(contains))) &&
      (mentions === undefined || someText(data, (text) => hasSegment(text, mentions)));
  }

  /** Whether an entry that the admin may touch has the selected id as a word of a longer text. */
  hasIdInText(entry: AuditEntry): boolean {
    const id = this.selector.mentions ?? this.selector.actorId;
    const subject = this.#subjectOf(entry);
    return id !== undefined && this.reaches(subject) &&
      someText(subject.data, (text) => text.split(WORD_BREAK).includes(id));
  }

  #subjectOf(entry: AuditEntry): Subject {
    const { actorId, approver, conversation, callId, approvalRef, origin, args } = entry;
    const { requestedScopes, requestId, idempotencyKey, result, error, detail } = entry;
    const act = isDampersOwn(entry) ? Object(args) : {};
    const ids = [
      actorId,
      approver,
      conversation,
      requestedScopes,
      requestId,
      idempotencyKey,
      approvalRef,
    ];
    return {
      owner: isOperatorEntry(entry) ? OPERATOR : entry.tenantId,
      about: act.tenantId ?? (act.byOperator && entry.tenantId),
      ...namesIn(entry),
      isIn: (selected) => conversationLabel(selected) === conversation,
      data: [ids, args, result, error, detail],
      isLinkedToText: [callId, approvalRef, origin].some((id) => this.idsWithText.has(id!)),
    };
  }

  #match(subject: Subject): Match | undefined {
    const { actorId, conversation } = this.selector;
    if (!this.reaches(subject) || (conversation && !subject.isIn(conversation))) return undefined;
    if (!subject.isLinkedToText && !this.holdsText(subject.data)) return undefined;
    if (actorId === undefined || subject.people.some((id) => isPart(id, actorId))) return "whole";
    return subject.participants?.includes(actorId) ? "participant" : undefined;
  }
}
