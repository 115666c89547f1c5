// What an erasure selects, among entries and among records.
import * as v from "valibot";
import type { AuditEntry } from "../audit/entry.ts";
import { GovernanceConfigError } from "../errors.ts";
import {
  checkConversation,
  type Conversation,
  conversationLabel,
  EVERY_TENANT,
  type TrustedContext,
} from "../identity/context.ts";
import { requireAdmin } from "../identity/operations.ts";
import * as is from "../values/options.ts";

/** What to erase. An entry must match every field that is given. */
export interface EraseSelector {
  /** By default the admin's own. An admin whose `tenantId` is `"*"` acts for all. */
  tenantId?: string;
  /** What this person called, asked for or decided. */
  actorId?: string;
  /** What happened in this conversation. */
  conversation?: Conversation;
  /** Whatever holds this text, of at least three characters. Case matters. */
  contains?: string;
  /** What is older than this. */
  before?: Date;
  /** These entries. */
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
  before: DATE,
  chain: is.text,
  seqs: v.array(
    is.when("a seq", (seq) => Number.isSafeInteger(seq) && Number(seq) >= 0),
    "a list of seqs",
  ),
});

/** Who and where a record is about. */
export interface Subject {
  tenantId?: string;
  /** Everyone that it names. */
  people: unknown[];
  conversation?: Conversation;
  /** All of its data. */
  data: unknown;
}

/** Whether `text` is in any key or value inside `data`. */
function holds(data: unknown, text: string): boolean {
  if (typeof data !== "object" || !data) {
    return data !== undefined && data !== null && String(data).includes(text);
  }
  if (Array.isArray(data)) return data.some((item) => holds(item, text));
  return Object.entries(data).some(([key, value]) => key.includes(text) || holds(value, text));
}

const escaped = (text: string): string => JSON.stringify(text).slice(1, -1);

/** A selector that has been checked. */
export class Selection {
  readonly selector: EraseSelector;
  /** `undefined` is every tenant. */
  readonly tenantId?: string;
  /** The texts that name what is erased, and that must not be in its record. */
  readonly names: string[];
  readonly #label?: string;
  readonly #seqs?: Set<number>;
  readonly #needles: string[];

  /** @throws {AccessDeniedError} Unless `by` is an admin of its tenant. */
  constructor(selector: EraseSelector, by: TrustedContext) {
    const { tenantId = by.tenantId, ...rest } = is.parseOptions("erase", SELECTOR, selector);
    // A field that was meant to narrow it, and is unset by mistake, would erase far more.
    const unset = Object.keys(selector).find((key) => Object(selector)[key] === undefined);
    if (unset || !Object.keys(rest).length) {
      const problem = unset ? `"${unset}" is undefined` : "nothing is selected";
      throw new GovernanceConfigError(
        `erase: ${problem}. Give actorId, conversation, contains, before or seqs.`,
      );
    }
    if (rest.chain && !rest.seqs) {
      throw new GovernanceConfigError('erase: "chain" goes with "seqs". Narrow it by "tenantId".');
    }
    requireAdmin(by, tenantId);
    const { actorId, conversation, contains, seqs } = this.selector = selector;
    this.tenantId = tenantId === EVERY_TENANT ? undefined : tenantId;
    this.#label = conversation && conversationLabel(checkConversation(conversation));
    this.#seqs = seqs && new Set(seqs);
    this.names = [actorId, conversation?.id, contains].filter((name) => name !== undefined);
    this.#needles = [actorId, this.#label, contains].filter((text) => text !== undefined).map(
      escaped,
    );
  }

  /** A quick test that spares most lines their parsing. */
  mayMatch(seq: number, line: string): boolean {
    return (this.#seqs?.has(seq) ?? true) && this.#needles.every((needle) => line.includes(needle));
  }

  matchesEntry(entry: AuditEntry): boolean {
    const { before } = this.selector;
    const { tool, tenantId, actorId, approver, conversation, args } = entry;
    const requester = String(tool).startsWith("damper.") ? Object(args).requester : undefined;
    const { requestedScopes, requestId, idempotencyKey, approvalRef, result, error, detail } =
      entry;
    const data = [
      actorId,
      approver,
      conversation,
      requestedScopes,
      requestId,
      idempotencyKey,
      approvalRef,
      args,
      result,
      error,
      detail,
    ];
    const people = [actorId, approver, ...String(approver ?? "").split(", "), requester];
    return (!before || Date.parse(entry.ts) < +before) &&
      this.#matches({ tenantId, people, data }, conversation);
  }

  /** A record has no seq and no one time, so those select it only through its call's entries. */
  matchesRecord(subject: Subject): boolean {
    const { before, seqs } = this.selector;
    return !before && !seqs && this.#matches(subject, conversationLabel(subject.conversation));
  }

  /** Whether `data` holds the text that is selected. */
  holdsText(data: unknown): boolean {
    return holds(data, this.selector.contains!);
  }

  /** Whether a name is in the text of a key, where an id counts only as a whole word. */
  isNamedIn(key: string): boolean {
    const { contains } = this.selector;
    const isWord = (name: string): boolean =>
      new RegExp(
        `(?<![\\p{L}\\p{N}])${
          name.replace(/[^\p{L}\p{N}]/gu, (sign) => `\\u{${sign.codePointAt(0)!.toString(16)}}`)
        }(?![\\p{L}\\p{N}])`,
        "u",
      ).test(key);
    return this.names.some((name) => key.includes(name) && (name === contains || isWord(name)));
  }

  #matches({ tenantId, people, data }: Subject, label: string | undefined): boolean {
    const { actorId, contains } = this.selector;
    return (this.tenantId ?? tenantId) === tenantId &&
      (actorId === undefined || people.includes(actorId)) &&
      (this.#label ?? label) === label && (contains === undefined || holds(data, contains));
  }
}
