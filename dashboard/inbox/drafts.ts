// Keeps the input and the error of a form that decided nothing. An open page updates itself with
// GET requests, which would otherwise lose both.
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { Visit } from "../site.ts";

const MAX_DRAFTS = 50;
const MAX_DRAFT_LENGTH = 200_000;
const LIFE_MS = 3_600_000;

/** The fields of a form, by name. */
export type Form = Record<string, string | undefined>;

/** Why an answer was not taken. */
export interface Problem {
  status: ContentfulStatusCode;
  message: string;
}

export interface Draft {
  typed?: Form;
  problem?: Problem;
}

/** Drafts stay in this process's memory, since a URL would put them in access logs. */
const drafts = new Map<string, Draft & { expiresAt: number }>();

const keyOf = (c: Visit, id?: string): string =>
  JSON.stringify([c.var.viewer.id, c.req.param(), id]);

/** Keeps a draft for this viewer and this page, and gives the value for the URL's `draft`. */
export function keepDraft(c: Visit, draft: Draft): string {
  for (const [key, { expiresAt }] of drafts) {
    if (drafts.size >= MAX_DRAFTS || Date.now() >= expiresAt) drafts.delete(key);
  }
  const id = crypto.randomUUID();
  // Only an edit as JSON can be that long.
  const isTooLong = JSON.stringify(draft).length > MAX_DRAFT_LENGTH;
  const { reason, message } = draft.typed ?? {};
  const typed = isTooLong
    ? { reason: reason?.slice(0, 2000), message: message?.slice(0, 2000) }
    : draft.typed;
  drafts.set(keyOf(c, id), { ...draft, typed, expiresAt: Date.now() + LIFE_MS });
  return id;
}

/** The draft that the URL names, if this process has it. */
export function findDraft(c: Visit): Draft {
  const draft = drafts.get(keyOf(c, c.req.query("draft")));
  return draft && Date.now() < draft.expiresAt ? draft : {};
}
