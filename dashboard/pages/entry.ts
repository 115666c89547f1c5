// The page of one entry, and the page of one call.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import { can, hasInbox } from "../auth.ts";
import { visiblePayloads } from "../entry_view.ts";
import { describeFacts, explain } from "../explanations.ts";
import { actionOf, isShownTo, type Meta, resultOf } from "../meta.ts";
import { type Check, type Found, readEntry } from "../reader.ts";
import { lastOf, readPositions } from "../search/search.ts";
import { findTimeline } from "../search/timeline.ts";
import type { Visit } from "../site.ts";
import { baseOf } from "./chains.ts";
import { page } from "./layout.ts";
import {
  action,
  badge,
  checkMark,
  code,
  facts,
  filterLink,
  type Html,
  resultBadge,
  text,
  time,
  toolName,
  worst,
} from "./parts.ts";
import { describeStep, ERASED_ACTIONS, timeline, waited } from "./timeline.ts";

/** A longer payload is cut on the page. The reports have all of it. */
const PAYLOAD_LENGTH = 100_000;
/** How many of a call's replays, and of its retries, a timeline shows. */
const MAX_REPEATS = 20;
/** What it means that a request ended without its call. */
const ENDINGS = new Map<string | undefined, string>(Object.entries({
  reject: "A person turned the request down, so the call did not run.",
  cancel: "The request was withdrawn, so the call did not run.",
  expire: "The request ran out of time, so the call did not run.",
}));
const TITLES = new Map(
  Object.entries({
    args: "Arguments",
    erases: "The seqs that were erased",
    result: "Result",
    error: "Error",
    detail: "Detail",
  }),
);

const REASONS = new Map<string | undefined, string>([
  ["reject", "Why it was rejected"],
  ["cancel", "Why it was cancelled"],
]);

const CHECKS: Record<Check, [tone: string, word: string]> = {
  verified: ["allowed", "Verified"],
  unverified: ["neutral", "Not verified"],
  doubtful: ["refused", "In doubt"],
  failed: ["refused", "Not to be trusted"],
};

/** The entry that the URL names. Another tenant's is not there, as far as this viewer can tell. */
export async function findEntry(c: Visit): Promise<Found> {
  const { site, viewer: { tenantId } } = c.var;
  const param = c.req.param("seq") ?? "";
  const found = /^\d{1,15}$/.test(param) && await readEntry(site, Number(param));
  if (found && isShownTo(tenantId, found.meta)) return found;
  const first = found ? 0 : await site.log.prunedCount();
  if (Number(param) < first) {
    throw new HTTPException(410, {
      message:
        `Entry ${param} was pruned, on the record. The log starts at entry ${first}, and its archive has the rest.`,
    });
  }
  throw new HTTPException(404, { message: "There is no such entry." });
}

/** The payloads of some of a call's entries. Of each field, the last entry's is shown, but every reason is. */
function payloads(c: Visit, ...entries: Found[]): Html {
  const { viewer, revealed, site } = c.var;
  const fields = new Map<string, Html>();
  for (const found of entries) {
    const { decision, tool, action } = found.meta;
    for (const [field, value] of Object.entries(visiblePayloads(c, found))) {
      // An answer's own arguments are not the call's.
      if (tool !== entries[0].meta.tool && field !== "detail") continue;
      const reason = decision === "defer" ? "Why it needed approval" : REASONS.get(action);
      const title = field === "detail" && reason || TITLES.get(field);
      fields.set(
        title ?? `.${field}`,
        html`<h3>${title ?? text(field)}</h3>${code(value, PAYLOAD_LENGTH)}`,
      );
    }
  }
  const blocks = [...fields.values()];
  const mayReveal = !revealed && can(viewer, "auditor") && !site.monitor.isReadOnly &&
    blocks.length > 0;
  return html`
    <section class="card">
      <div class="row spread"><h2>Payloads</h2>${mayReveal
        ? action(c, "/reveal", "Show stored values")
        : ""}</div>
      ${blocks.length ? blocks : html`<p class="soft">There are none.</p>`}
    </section>
  `;
}

function links(c: Visit, { meta: { seq, hash, prevHash, keyId }, check }: Found): Html {
  const { site, viewer, base } = c.var;
  const { checkpoint = 0, count } = site.monitor.current;
  const isWhole = viewer.tenantId === undefined;
  const digest = (value: string | undefined): Html =>
    html`<span class="mono">${text(value, 64)}</span>`;
  const [tone, word] = CHECKS[check];
  const proof = seq >= checkpoint
    ? html`<p class="soft">It has a proof once a checkpoint covers it.</p>`
    : can(viewer, "auditor") && !site.monitor.isReadOnly
    ? action(c, `/entries/${seq}/proof`, "Download proof")
    : html`<p class="soft">An auditor can download its proof.</p>`;
  const previous = isWhole && seq
    ? html`<a href="${base}/entries/${seq - 1}">${digest(prevHash)}</a>`
    : digest(prevHash);
  return html`
    <section class="card" id="place" data-check="${check}">
      <div class="row spread"><h2>Place in the chain</h2><span class="badge ${tone}">${word}</span></div>
      ${facts([
        ["Hash", hash && digest(hash)],
        ["Previous hash", prevHash && previous],
        ["Key id", keyId && digest(keyId)],
        [
          "Next",
          isWhole && seq + 1 < count &&
          html`<a href="${base}/entries/${seq + 1}">Entry ${seq + 1}</a>`,
        ],
      ])} ${check === "failed" ? "" : proof}
    </section>
  `;
}

/** Whether this viewer is offered to erase an entry. */
export function mayErase({ var: { site, viewer } }: Visit, meta: Meta): boolean {
  const { erased, unreadable, facts } = meta;
  if (facts?.byOperator && viewer.tenantId !== undefined) return false;
  return can(viewer, "admin") && site.log.chain !== undefined && !site.monitor.isReadOnly &&
    erased === undefined && !unreadable;
}

/** Who called what. Each value links to the others in the list at `path` that share it. */
function callCard(c: Visit, meta: Meta, path: string): Html {
  const link = (field: string, value?: string): Html | undefined =>
    value ? filterLink(c, field, value, path) : undefined;
  const scopes = meta.requestedScopes.slice(0, 50).map((scope) =>
    html`<div>${link("scope", scope)}</div>`
  );
  const hasRequest = hasInbox(c) && /^[0-9a-f-]{32,41}$/.test(meta.approvalRef ?? "");
  return html`
    <section class="card">
      <div class="row spread">
        <h2>The call</h2>
        ${mayErase(c, meta)
          ? html`<a href="${c.var.base}/entries/${meta.seq}/erase">Erase…</a>`
          : ""}
      </div>
      ${facts([
        ["Time (UTC)", meta.ts && time(meta.ts)],
        ["Actor", link("actor", meta.actorId)],
        ["Tenant", link("tenant", meta.tenantId)],
        [
          "Conversation",
          meta.conversation && filterLink(c, "conversation", meta.conversation, "/calls"),
        ],
        ["Request id", link("requestId", meta.requestId)],
        ["Scopes", scopes.length > 0 && html`${scopes}`],
        ["Idempotency key", link("idempotencyKey", meta.idempotencyKey)],
        [
          "Approval",
          hasRequest && html`<a href="${c.var.base}/approvals/${meta.approvalRef}">The request</a>`,
        ],
        ["Approver", meta.approver && text(meta.approver)],
        ["Chain", c.var.view.visible.length > 1 && text(c.var.site.name, 80)],
        ["Kind", meta.kind && text(meta.kind)],
        ["Call id", meta.callId && html`<span class="mono">${text(meta.callId)}</span>`],
      ])}
    </section>
  `;
}

/** Says that an entry was erased, and what that leaves unknown. The page's details are of `shown`. */
async function erasureCallout(c: Visit, { site, meta }: Found, shown: Meta): Promise<Html> {
  const [known, unknown] = ERASED_ACTIONS.get(actionOf(meta)) ?? [];
  const [title, rest] = shown.erased === undefined
    ? ["A later entry of this call was erased.", "The details below are from its first entry."]
    : ["This entry's data was erased.", "What is left is unchanged."];
  const record = await readEntry(site, meta.erased!);
  const link = record && isShownTo(c.var.viewer.tenantId, record.meta) &&
    html`<a href="${
      baseOf(c, site)
    }/entries/${meta.erased}">Entry ${meta.erased}</a> records the erasure.`;
  return html`
    <p class="callout neutral"><strong>${title}</strong>
      ${known ? `${known}. ${unknown}` : ""} ${rest} ${link || ""}</p>
  `;
}

/** Why an entry ended as it did, or why it is not to be believed. */
async function callout(c: Visit, found: Found, shown = found.meta): Promise<Html | string> {
  const { meta, check } = found;
  if (check === "failed") {
    const reason = meta.unreadable ??
      "is not the entry that was written, so nothing below can be believed";
    return html`<p class="callout refused"><strong>This entry is broken:</strong> it ${reason}.</p>`;
  }
  if (meta.erased !== undefined) return await erasureCallout(c, found, shown);
  if (ENDINGS.has(meta.action)) {
    return html`<p class="callout refused"><strong>${describeStep(meta)}.</strong> ${
      ENDINGS.get(meta.action)
    }</p>`;
  }
  const told = text(meta.action ? undefined : describeFacts(meta), 2000);
  if (!meta.code && !meta.action && resultOf(meta) === "failed") {
    const { revealed, viewer } = c.var;
    const how = can(viewer, "auditor") ? "“Show stored values” shows it" : "an auditor can show it";
    return html`<p class="callout failed"><strong>The call passed its gates, and then failed.</strong>
      Its error is under Payloads${
      revealed ? "" : `. If it is withheld there, ${how}`
    }. ${told}</p>`;
  }
  if (!meta.code) {
    return meta.facts && !meta.action ? html`<p class="callout neutral">${told}</p>` : "";
  }
  return html`
    <p
      class="callout ${resultOf(meta)}"><strong>${describeStep(meta)}: <code>${meta
        .code}</code>.</strong> ${explain(meta.code)} ${told}</p>
  `;
}

/** One entry: why it ended as it did, its call's timeline, and its place in the chain. */
export async function entryPage(c: Visit): Promise<Response> {
  const found = await findEntry(c);
  const { meta, entry } = found;
  const steps = entry
    ? timeline(c, await findTimeline(c.var.site, found, MAX_REPEATS), meta.seq)
    : "";
  const body = html`
    <div>
      <p class="soft">Entry ${meta.seq}</p>
      <div class="row"><h1>${meta.tool
        ? toolName(meta.tool)
        : "Broken entry"}</h1>${found.check === "failed" ? "" : badge(meta)}</div>
    </div>
    ${await callout(c, found)}
    <div class="split">
      <div class="stack">${callCard(c, meta, "/entries")} ${payloads(c, found)}</div>
      <div class="stack">${steps} ${links(c, found)}</div>
    </div>
  `;
  return await page(c, `Entry ${meta.seq}`, body);
}

/** One call, by its first entry: its final result, and the entries that led to it. */
export async function callPage(c: Visit): Promise<Response> {
  const { site, view, base, viewer } = c.var;
  const first = await findEntry(c);
  const { seq, tool } = first.meta;
  const call = site.monitor.index.call(seq);
  if (!call || first.check === "failed") return c.redirect(`${base}/entries/${seq}`);
  const end = lastOf(call, site, view.visible);
  const [last = first] = end.site !== site || end.seq > seq
    ? await readPositions([end], viewer.tenantId, (found) => found)
    : [];
  const moved = end.site === site ? "" : html`
    <p class="soft">After a recovery, this call went on in the chain ${text(end.site.name, 80)}, at
      <a href="${baseOf(c, end.site)}/entries/${end.seq}">entry ${end.seq}</a>.</p>
  `;
  const steps = await findTimeline(site, first, MAX_REPEATS);
  const check = worst([first, last, ...steps]);
  // A result that rests on a changed entry is not shown.
  const result = check === "failed"
    ? ""
    : html`${resultBadge(call.result, last.meta)} ${waited(first.meta, call)}`;
  const body = html`
    <div>
      <p class="soft">Call at entry ${seq}</p>
      <div class="row"><h1>${toolName(tool)}</h1>${result} ${checkMark(
        check,
      )}</div>
    </div>
    ${await callout(c, last, first.meta)} ${moved}
    <div class="split">
      <div class="stack">${callCard(c, first.meta, "/calls")} ${payloads(
        c,
        first,
        ...last.check === "failed" ? [] : [last],
      )}</div>
      ${timeline(c, steps)}
    </div>
  `;
  return await page(c, `Call ${seq}`, body);
}
