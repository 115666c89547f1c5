// A request's history: each version of its arguments, each edit, and its call's result. It is kept
// as long as the request itself. Arguments and results are stored only with the audit log's
// redaction.
import type { Address } from "../store/address.ts";
import { defineTable, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import { canonical } from "../values/canonical.ts";
import { clip, type Json } from "../values/json.ts";
import { type RequestRecord, type Vote, withoutAuthor } from "./request.ts";

/** How many changed fields an edit names. Past this, it counts as a change of everything. */
const MAX_CHANGES = 100;
/** A result that is longer than this as JSON is kept as a preview, so that it fits in one record. */
const MAX_RESULT_LENGTH = 16_000;

/** One version of a request's arguments. */
export interface VersionRecord {
  args?: Json;
  /** Why the tool asked for approval of these arguments. */
  reason?: string;
  /** The path of each field that differs from the version before. */
  changed?: string[][];
  expiresAt: number;
}

/** Who made an edit, and the votes that the edit voided. */
export interface EditRecord {
  by: string;
  at: number;
  reason?: string;
  voided: Vote[];
  expiresAt: number;
}

/** What a request's handler returned or threw. */
interface OutcomeRecord {
  result?: Json;
  error?: string;
  expiresAt: number;
}

/** Every version of each request's arguments. */
export const versions: Table<VersionRecord, "ref" | "revision"> = defineTable({
  name: "version",
  key: ["ref", "revision"],
  partOf: (key) => key.ref,
  contents: (_, { args, reason }) => ({ data: [args, reason] }),
  erase: "delete",
  expiresAt: (version) => version.expiresAt,
});

/**
 * Each edit. It is stored apart from its version, which can be too large to rewrite when a voter is
 * erased.
 */
export const edits: Table<EditRecord, "ref" | "revision"> = defineTable({
  name: "edit",
  key: ["ref", "revision"],
  partOf: (key) => key.ref,
  contents: (_, { by, reason, voided }) => ({
    data: [by, reason, voided.map((vote) => [vote.by, vote.reason])],
  }),
  erase: "delete",
  expiresAt: (edit) => edit.expiresAt,
});

/** The outcome of each request that has run. */
export const requestOutcomes: Table<OutcomeRecord, "ref"> = defineTable({
  name: "outcome",
  key: ["ref"],
  partOf: (key) => key.ref,
  contents: (_, { result, error }) => ({ data: [result, error] }),
  erase: "delete",
  expiresAt: (outcome) => outcome.expiresAt,
});

/** The KV key of a request's current version, and of the edit that made it. */
export function versionKey(
  { ref, revision }: Pick<RequestRecord, "ref" | "revision">,
): { ref: string; revision: string } {
  return { ref, revision: String(revision) };
}

/** The KV keys of all of a request's versions, oldest first. */
export function versionKeys({ ref, revision }: RequestRecord): ReturnType<typeof versionKey>[] {
  return Array.from({ length: revision + 1 }, (_, revision) => versionKey({ ref, revision }));
}

/** Keeps the result or the error that an outcome's audit entry has. */
export function saveOutcome(
  tx: Transaction,
  { ref, expiresAt }: RequestRecord,
  { result, error }: { result?: unknown; error?: string },
): void {
  const text = JSON.stringify(result) ?? "";
  const kept = text.length > MAX_RESULT_LENGTH
    ? { truncated: true, preview: clip(text, 2000) }
    : result as Json | undefined;
  tx.set(requestOutcomes.at({ ref }), { result: kept, error, expiresAt });
}

/** Deletes a request's versions and edits. */
export function deleteVersions(tx: Transaction, request: RequestRecord): void {
  for (const key of versionKeys(request)) {
    for (const at of [versions.at(key), edits.at(key)] as Address[]) {
      if (tx.snapshot(at).version) tx.delete(at);
    }
  }
}

/** Takes a person's name and words out of a request's edits and voided votes. */
export function eraseFromEdits(tx: Transaction, request: RequestRecord, id: string): void {
  for (const key of versionKeys(request)) {
    const at = edits.at(key);
    const edit = tx.peek(at);
    if (edit && [edit, ...edit.voided].some(({ by }) => by === id)) {
      const voided = edit.voided.map((vote) => withoutAuthor(vote, id));
      tx.set(at, { ...withoutAuthor(edit, id), voided });
    }
  }
}

/** A value before an edit, and after it. */
type Change = [before: unknown, after: unknown];

const isNested = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null;

function* differences(real: Change, logged: Change, path: string[]): Generator<string[]> {
  const [before, after] = real;
  if (canonical(before) === canonical(after)) return;
  if (!isNested(before) || !isNested(after) || Array.isArray(before) !== Array.isArray(after)) {
    return yield path;
  }
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const field = (pair: Change): Change =>
      pair.map((one) => isNested(one) && Object.hasOwn(one, key) ? one[key] : undefined) as Change;
    const isLogged = field(logged).some((value) => value !== undefined);
    const inner = differences(field(real), field(logged), [...path, key]);
    if (isLogged) yield* inner;
    else if (!inner.next().done) yield path;
  }
}

/**
 * The paths of the fields that an edit changed. It compares the real values, so a change behind a mask
 * is found. A path names only fields that the audit log shows, since a field's name can be private too.
 */
export function changedPaths(real: Change, logged: Change): string[][] {
  const paths = [...differences(real, logged, []).take(MAX_CHANGES + 1)];
  return paths.length > MAX_CHANGES ? [[]] : paths;
}
