// Handles the inbox's forms. Each reports whether the answer was stored, was refused, or timed out.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import { errorMessage } from "../../lib/values/thrown.ts";
import {
  AccessDeniedError,
  ApprovalDeniedError,
  type ApprovalRequest,
  AuditUnavailableError,
  type GovernanceError,
  type GovernanceErrorCode,
  InvalidArgumentsError,
  isGovernanceError,
} from "../../mod.ts";
import { asOperator } from "../auth.ts";
import { page } from "../pages/layout.ts";
import type { Visit } from "../site.ts";
import { hasVoted, TOKEN_COUNTS_ONCE } from "./answer_form.ts";
import { withInputs } from "./arguments.ts";
import { claimPage, findClaim } from "./claim_page.ts";
import { type Form, keepDraft, type Problem } from "./drafts.ts";
import { heading, inboxUrl, listQuery, UNCONFIRMED } from "./forms.ts";
import { findRequest, requestPage } from "./request_page.ts";
import { lacksApprovers, ownInbox } from "./standing.ts";

const STATUSES: Partial<Record<GovernanceErrorCode, Problem["status"]>> = {
  access_denied: 403,
  invalid_arguments: 400,
};

/** A gate words its refusal for the model. These are for the person whose edit it refused. */
const EDIT_REFUSALS: Partial<Record<GovernanceErrorCode, string>> = {
  scope_violation: "The edited call is outside what the person who asked may touch.",
  limit_exceeded: "The edited call would go over a limit.",
  tool_disabled: "The tool is switched off.",
  idempotency_conflict: "The edited call's idempotency key is already in use.",
  outcome_unknown: "The edited call's idempotency key is held.",
  governance_error: "One of the tool's checks failed to answer. Try again later.",
};

function messageForApprover({ code, message, detail, cause }: GovernanceError): string {
  // An error with a `detail` is worded for the model. Any other is already fit for a person.
  if (detail === undefined) return message;
  if (code === "invalid_arguments") return `The tool does not take these arguments: ${cause}.`;
  return EDIT_REFUSALS[code] ?? `The person who asked may not make the edited call (${code}).`;
}

function toProblem(error: unknown): Problem {
  if (!isGovernanceError(error)) throw error;
  return { status: STATUSES[error.code] ?? 409, message: messageForApprover(error) };
}

/** The page for a timeout. It needs no store, and updates to the page at `url` once the store is back. */
function unconfirmedPage(c: Visit, tool: string, url: string): Promise<Response> {
  const top = heading(c, tool, html``);
  const body = html`${top} ${UNCONFIRMED}<p><a href="${url}">Look again</a></p>`;
  return page(c, tool, body, { status: 503, updatesFrom: url });
}

async function readForm(c: Visit, ...choices: string[]): Promise<Form> {
  const fields = Object.entries(await c.req.parseBody());
  const form = Object.fromEntries(fields.filter(([, value]) => typeof value === "string")) as Form;
  if (choices.includes(form.choice!)) return form;
  throw new HTTPException(400, { message: `"choice" is one of ${choices.join(", ")}.` });
}

function parseEdit(text = ""): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InvalidArgumentsError(`The edit is not JSON: ${errorMessage(error)}`);
  }
}

async function act(c: Visit, request: ApprovalRequest, form: Form): Promise<void> {
  const { site: { gov: { approvals } }, viewer } = c.var;
  const [{ ref }, { choice }] = [request, form];
  const by = asOperator(viewer, request.tenantId, request.roles);
  if (choice === "reveal") {
    if (request.masked) await approvals.reveal(ref, { by });
    return;
  }
  const [reason, message] = [form.reason?.trim(), form.message?.trim()];
  const said = { by, reason, message, ...form.id && { id: form.id } };
  if (choice === "cancel") return await approvals.cancel(ref, said);
  // A form without a revision was made for the first arguments.
  const answer = { ...said, revision: Number(form.revision ?? 0) };
  if (choice === "reject") return await approvals.decide(ref, { ...answer, approve: false });
  if (request.masked && request.state === "waiting" && answer.revision === request.revision) {
    throw new AccessDeniedError("Show the masked values before you approve or edit.");
  }
  if (choice === "approve") return await approvals.decide(ref, { ...answer, approve: true });
  const args = choice === "edit" ? parseEdit(form.args) : withInputs(request.args ?? {}, form);
  await approvals.decide(ref, { ...answer, args });
}

/** The request after `decided` that needs this viewer, in the list that they came from. */
async function nextRequest(c: Visit, decided: ApprovalRequest): Promise<string | undefined> {
  const query = { ...ownInbox(c), list: "needsMe", text: listQuery(c).q, limit: 1 } as const;
  for (const from of [{ after: decided.cursor }, {}]) {
    const { requests: [next] } = await c.var.site.gov.approvals.search({ ...query, ...from });
    if (next) return next.ref;
  }
}

/** Approves, rejects, edits or cancels a request, or shows its masked values. */
export async function answer(c: Visit): Promise<Response> {
  const form = await readForm(c, "approve", "reject", "edit", "edit-fields", "cancel", "reveal");
  const { request, request: { ref } } = await findRequest(c);
  const path = `/approvals/${ref}`;
  try {
    await act(c, request, form);
  } catch (error) {
    if (error instanceof AuditUnavailableError) {
      if (form.choice === "reveal") throw error;
      const query = { unconfirmed: `${form.choice}.${Number(form.revision ?? 0)}` };
      const draft = keepDraft(c, { typed: form });
      return await unconfirmedPage(c, request.tool, inboxUrl(c, path, { ...query, draft }));
    }
    const { request: present } = await findRequest(c);
    const isTokenAgain = error instanceof ApprovalDeniedError && form.choice === "approve" &&
      c.var.viewer.by !== "application" && hasVoted(c, present) && lacksApprovers(present);
    const problem = { ...toProblem(error), ...isTokenAgain && { message: TOKEN_COUNTS_ONCE } };
    return await requestPage(c, { problem, typed: form });
  }
  if (form.choice === "reveal") {
    return c.redirect(inboxUrl(c, path, { draft: keepDraft(c, { typed: form }) }), 303);
  }
  if (form.choice!.startsWith("edit")) return c.redirect(inboxUrl(c, path), 303);
  // The decision is stored, so a search that fails must not look like a refusal.
  const next = await nextRequest(c, request).catch(() => undefined) ?? ref;
  return c.redirect(inboxUrl(c, `/approvals/${next}`, { decided: ref }), 303);
}

/** Settles a held key. */
export async function settle(c: Visit): Promise<Response> {
  const { site: { gov }, viewer } = c.var;
  const form = await readForm(c, "done", "not-done");
  const { id, tool, tenantId, role } = await findClaim(c);
  const [path, done, reason] = [`/claims/${id}`, form.choice === "done", form.reason?.trim()];
  try {
    if (!reason) throw new InvalidArgumentsError("Say how you know. The reason cannot be blank.");
    await gov.claims.settle(id, { by: asOperator(viewer, tenantId, [role]), done, reason });
  } catch (error) {
    if (error instanceof AuditUnavailableError) {
      const query = { unconfirmed: "settle", draft: keepDraft(c, { typed: form }) };
      return await unconfirmedPage(c, tool, inboxUrl(c, path, query));
    }
    // A double click sends the same finding twice, and the first was taken.
    const { settled } = await findClaim(c);
    if (settled?.by !== viewer.id || settled.done !== done) {
      return await claimPage(c, { problem: toProblem(error), typed: form });
    }
  }
  return c.redirect(inboxUrl(c, path), 303);
}
