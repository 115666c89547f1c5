// Erasing from an entry's page: first what would go, and then what is left. The text that selects is
// personal data, so it travels in forms and in a short-lived cookie, and never in a URL.
import { hash } from "node:crypto";
import { getCookie, setCookie } from "hono/cookie";
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import * as v from "valibot";
import { parseConversationLabel } from "../../lib/admin.ts";
import type { EraseSelector } from "../../mod.ts";
import { asOperator, cookieOptions } from "../auth.ts";
import { ownerOf } from "../meta.ts";
import type { Found } from "../reader.ts";
import { findTimeline } from "../search/timeline.ts";
import type { Visit } from "../site.ts";
import { findEntry, mayErase } from "./entry.ts";
import { type ChainReport, erasedCount, going, goingTable, staying } from "./erase_report.ts";
import { page } from "./layout.ts";
import { type Html, plural, text } from "./parts.ts";

const KINDS = ["call", "conversation", "actor", "contains", "mentions"] as const;
const COOKIE = "damper_erased";
const COOKIE_SECONDS = 900;

/** What the result page knows of the erasure that led to it. */
const RESULT = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({ what: v.picklist(KINDS), name: v.string(), entries: v.number(), records: v.number() }),
);

/** What to erase. `name` is the conversation's label, the actor's id or the text. */
interface Choice {
  what: typeof KINDS[number];
  name: string;
}

async function readChoice(c: Visit, { meta }: Found): Promise<Choice> {
  const form = c.req.method === "POST" ? await c.req.parseBody() : {};
  const what = KINDS.find((kind) => kind === (c.req.query("what") ?? "call"));
  if (!what) throw new HTTPException(400, { message: `"what" is one of ${KINDS.join(", ")}.` });
  const own = { conversation: meta.conversation, actor: meta.actorId }[what as string];
  return { what, name: typeof form.name === "string" ? form.name : own ?? "" };
}

/** The selector of a choice, or `undefined` if that still lacks its name. */
async function selectorOf(
  c: Visit,
  found: Found,
  { what, name }: Choice,
): Promise<EraseSelector | undefined> {
  if (what === "call") {
    const seqs = (await findTimeline(c.var.site, found)).map(({ meta }) => meta.seq);
    return { seqs, chain: c.var.site.name };
  }
  if (what === "contains") return name.trim().length < 3 ? undefined : { contains: name };
  if (!name) return undefined;
  if (what !== "conversation") return what === "actor" ? { actorId: name } : { mentions: name };
  const conversation = parseConversationLabel(name);
  return conversation && { conversation };
}

/** Runs an erasure in the tenant of the entry that the URL names. */
async function run(
  c: Visit,
  found: Found,
  choice: Choice,
  options: { dryRun?: boolean; reason?: string },
): Promise<ChainReport | undefined> {
  // The second step starts from an entry that the first has erased.
  if (!mayErase(c, { ...found.meta, erased: undefined })) {
    throw new HTTPException(409, { message: "This entry cannot be erased." });
  }
  const { site, home, viewer } = c.var;
  const selector = await selectorOf(c, found, choice);
  if (!selector) return undefined;
  const [by, tenantId] = [asOperator(viewer, "*", ["admin"]), ownerOf(found.meta)];
  const report = await site.gov.erase({ ...selector, tenantId }, { by, ...options });
  return { ...report, chain: selector.chain ?? home.name };
}

const isEmpty = (report: ChainReport): boolean =>
  !erasedCount(report) && !report.accessSeqs.length && !report.records;

const digest = ({ seqs, chains }: ChainReport): string =>
  hash("sha256", JSON.stringify([seqs, chains]));

const entryPath = (c: Visit, { meta }: Found): string => `${c.var.base}/entries/${meta.seq}`;

function heading(c: Visit, found: Found, title: string): Html {
  return html`<div><a href="${
    entryPath(c, found)
  }">Back to entry ${found.meta.seq}</a><h1>${title}</h1></div>`;
}

/** A button that leads to the preview of a choice. */
function previewButton(c: Visit, found: Found, { what, name }: Choice, label: string): Html {
  return html`
    <form method="post" action="${entryPath(c, found)}/erase?what=${what}">
      <input type="hidden" name="name" value="${name}"><button>${label}</button>
    </form>
  `;
}

function tabs({ meta: { conversation, actorId } }: Found, chosen: Choice): Html[] {
  const named = (what: Choice["what"], own?: string): string | undefined =>
    chosen.what === what ? chosen.name : own;
  const labelled = (words: string, name?: string): string | undefined => name && `${words} ${name}`;
  const labels = {
    call: "This call",
    conversation: labelled("The conversation", named("conversation", conversation)),
    actor: labelled("Everything of", named("actor", actorId)),
    contains: "Whatever holds a text",
    mentions: labelled("Mentions of", named("mentions")),
  };
  return KINDS.filter((what) => labels[what]).map((what) =>
    what === chosen.what
      ? html`<strong>${text(labels[what], 80)}</strong>`
      : html`<a href="?what=${what}">${text(labels[what], 80)}</a>`
  );
}

function searchForm({ name }: Choice): Html {
  return html`
    <form class="card" method="post">
      <div class="row search">
        <label class="grow">Text of at least three characters. Case matters
          <input name="name" value="${name}" minlength="3" maxlength="300" autocomplete="off" required></label>
        <button>Preview</button>
      </div>
    </form>
  `;
}

async function preview(c: Visit, { name }: Choice, report: ChainReport): Promise<Html> {
  const form = html`
    ${going(report)}
    <p
      class="soft">The time, tenant, tool and outcome of each entry stay, and the chain stays whole. This cannot be undone.</p>
    <form class="decide" method="post">
      <button hidden disabled>Choose</button>
      <input type="hidden" name="name" value="${name}">
      <input type="hidden" name="seen" value="${digest(report)}">
      <label>Reason, for the record <input name="reason" maxlength="2000" autocomplete="off" required pattern=".*\\S.*"></label>
      <div class="row"><button class="refused">Erase for good</button></div>
    </form>
  `;
  const later =
    html`<p class="soft">After this erasure you can preview and erase the mentions too.</p>`;
  return html`
    <section class="card">
      <h2>What will go</h2>
      ${isEmpty(report) ? html`<p>Nothing that can be erased matches.</p>` : form}
    </section>
    ${await goingTable(c, report)} ${await staying(c, report, later)}
  `;
}

/** What would go. */
export async function erasePage(c: Visit, problem?: string): Promise<Response> {
  const found = await findEntry(c);
  const choice = await readChoice(c, found);
  const report = await run(c, found, choice, { dryRun: true });
  if (!report && choice.what !== "contains") {
    throw new HTTPException(409, {
      message: "This entry does not name that, or is erased already.",
    });
  }
  const body = html`
    ${heading(c, found, "Erase")}
    ${problem ? html`<p class="callout refused" role="alert">${problem}</p>` : ""}
    <div class="row choices">${tabs(found, choice)}</div>
    ${choice.what === "contains" ? searchForm(choice) : ""}
    ${report ? await preview(c, choice, report) : ""}
  `;
  return await page(c, "Erase", body, { status: problem ? 409 : 200, updatesFrom: false });
}

/** Erases, if it is still what the admin saw. A form that has not been previewed gets its preview. */
export async function erase(c: Visit): Promise<Response> {
  const { seen, reason } = await c.req.parseBody();
  if (seen === undefined) return await erasePage(c);
  const found = await findEntry(c);
  const choice = await readChoice(c, found);
  const present = await run(c, found, choice, { dryRun: true });
  if (!present || seen !== digest(present)) {
    return await erasePage(c, "Nothing was erased: the list has changed since you saw it.");
  }
  const report = (await run(c, found, choice, typeof reason === "string" ? { reason } : {}))!;
  const result = { ...choice, entries: erasedCount(report), records: report.records };
  const path = `${entryPath(c, found)}/erased`;
  setCookie(c, COOKIE, JSON.stringify(result), {
    ...cookieOptions(c),
    path,
    maxAge: COOKIE_SECONDS,
  });
  return c.redirect(path, 303);
}

/** What went, and what is left. That is looked up anew, so a reload shows whether running calls have ended. */
export async function erasedPage(c: Visit): Promise<Response> {
  const found = await findEntry(c);
  const { success, output: result } = v.safeParse(RESULT, getCookie(c, COOKIE));
  const report = success && await run(c, found, result, { dryRun: true });
  if (!report) return c.redirect(entryPath(c, found));
  const again = html`
    <section class="card">
      <h2>New since the erasure</h2>
      ${going(report)} ${previewButton(c, found, result, "Preview another erasure")}
    </section>
  `;
  const offer = previewButton(
    c,
    found,
    { ...result, what: "mentions" },
    "Preview erasing the mentions",
  );
  const body = html`
    ${heading(c, found, "Erased")}
    <section class="card">
      <p>The data of ${plural(result.entries, "entry", "entries")} and ${plural(
        result.records,
        "record",
      )} of state is gone.</p>
      <p
        class="callout waiting">A database file holds the old bytes until you run <code>damper compact</code>.
        Backups, exports, a hosted store's own files and Flue's database are out of reach.</p>
    </section>
    ${isEmpty(report) ? "" : again} ${await staying(c, report, offer)}
  `;
  return await page(c, "Erased", body, { updatesFrom: false });
}
