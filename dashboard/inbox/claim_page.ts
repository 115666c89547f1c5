// One held key: what the call was, how it ended, and the way to settle it.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import type { Json } from "../../lib/values/json.ts";
import type { HeldClaim } from "../../mod.ts";
import { can } from "../auth.ts";
import { chainPath } from "../pages/chains.ts";
import { page } from "../pages/layout.ts";
import { facts, type Html, text } from "../pages/parts.ts";
import type { Filter } from "../search/filter.ts";
import { search } from "../search/search.ts";
import type { Visit } from "../site.ts";
import { fields } from "./arguments.ts";
import { type Draft, findDraft, type Form } from "./drafts.ts";
import {
  caller,
  choice,
  choiceForm,
  entriesLink,
  heading,
  keepRefused,
  problemAlert,
  textField,
  UNCONFIRMED,
  when,
} from "./forms.ts";
import { claimBadge, maySeeClaim } from "./held_keys.ts";

const CAUSES: Record<HeldClaim["cause"], string> = {
  error: "The tool failed with an error",
  stale: "The tool did not finish in time",
  damaged: "The record of this call is damaged",
};

/** The claim that the URL names. A claim outside this viewer's inbox gets a 404. */
export async function findClaim(c: Visit): Promise<HeldClaim> {
  const claim = await c.var.site.gov.claims.get(c.req.param("id")!).catch((error) => {
    if (error?.code !== "config_error") throw error;
  });
  if (claim && maySeeClaim(c, claim)) return claim;
  throw new HTTPException(404, {
    message: "No such key is held in your inbox. Its call may have finished after all.",
  });
}

/** The arguments and the error, as the log has them. */
async function evidence(c: Visit, { callId, tenantId, error }: HeldClaim): Promise<Html> {
  const filter: Filter = { terms: [["call", callId], ["outcome", "executing"]], tenantId };
  const { items: [intent] } = await search(
    c.var.site,
    filter,
    { limit: 1 },
    ({ entry, check }) => check === "failed" ? undefined : entry,
  );
  return html`
    <section class="card">
      <h2>Arguments</h2>
      ${intent?.args === undefined
        ? html`<p class="soft">The log does not have them.</p>`
        : fields(intent.args as Json)}
      ${error ? html`<h2>Error</h2>${fields(error)}` : ""}
    </section>
  `;
}

function answerCard(c: Visit, { id, actorId, role }: HeldClaim, typed?: Form): Html {
  const { viewer } = c.var;
  if (viewer.id === actorId) {
    return html`<p class="card soft">This is your own call, so someone else must settle it.</p>`;
  }
  if (!can(viewer, role)) {
    return html`<p class="card soft">Settling this needs the role ${text(role)}.</p>`;
  }
  const notDone = choice("not-done", "It did not happen");
  const content = html`
    ${textField("reason", "How you know", typed?.reason, true)}
    <div class="row">${notDone} ${choice("done", "It happened", "primary")}</div>
    <p
      class="soft">If it did not happen, the call can be made again. If it happened, retries are told that it is already done. You cannot change your answer later.</p>
  `;
  return html`
    <section class="card">
      <h2>Your finding</h2>
      ${choiceForm(c, `/claims/${id}`, content)}
    </section>
  `;
}

function standing({ settled, cause, mayBeRunning }: HeldClaim): Html {
  if (!settled) {
    const consequence =
      "so the call may or may not have taken effect. Retries are blocked until someone checks the system that it calls, and records what happened.";
    const warning = mayBeRunning
      ? html`<strong>The tool may still be running.</strong> Make sure that it has stopped before you answer “It did not happen”.`
      : "";
    return html`<p class="callout failed">${CAUSES[cause]}, ${consequence} ${warning}</p>`;
  }
  return html`
    <p class="callout neutral" role="status">
      <strong>Settled as ${settled.done ? "done" : "not done"} by ${text(settled.by)}.</strong>
      ${settled.done
        ? "Retries are told that it is already done."
        : "Damper does not retry the call, but it can now be made again."}
    </p>
  `;
}

/** The page of one held key, also after it is settled. */
export async function claimPage(c: Visit, refused?: Draft): Promise<Response> {
  const claim = await findClaim(c);
  const { id, tool, settled, chain = c.var.home.name } = claim;
  // The arguments are read from the chain that recorded the call, so that chain serves the page.
  if (chain !== c.var.site.name && !refused) {
    return c.redirect(`${chainPath(c, chain)}/claims/${id}${new URL(c.req.url).search}`);
  }
  const draft = refused ?? findDraft(c);
  const body = html`
    ${heading(c, tool, claimBadge(claim))} ${problemAlert(draft)}
    ${c.req.query("unconfirmed") && !settled ? UNCONFIRMED : ""} ${standing(claim)}
    <div class="split">
      <div class="stack">
        ${can(c.var.viewer, claim.role) ? await evidence(c, claim) : ""}
        ${settled ? "" : answerCard(c, claim, draft.typed)}
      </div>
      <section class="card">
        <h2>The call</h2>
        ${facts([
          ["Called by", caller(claim)],
          ["Idempotency key", text(claim.key, 501)],
          ["Started", claim.cause !== "damaged" && when(claim.startedAt)],
          ["Settled", settled && when(settled.at)],
          ["Reason", settled?.reason && text(settled.reason, 2000)],
          ["Audit log", entriesLink(c, claim.callId, chain)],
        ])}
      </section>
    </div>
  `;
  return await page(c, `Held key of ${tool}`, body, keepRefused(c, `/claims/${id}`, refused));
}
