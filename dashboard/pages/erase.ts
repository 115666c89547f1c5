// Erasing from an entry's page: first what would go, and then what went.
import { hash } from "node:crypto";
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import { parseConversationLabel } from "../../lib/admin.ts";
import type { EraseReport, EraseSelector } from "../../mod.ts";
import { asOperator } from "../auth.ts";
import type { Found } from "../reader.ts";
import { ownerOf } from "../meta.ts";
import { findTimeline } from "../search/timeline.ts";
import type { Visit } from "../site.ts";
import { chainPath } from "./chains.ts";
import { findEntry, mayErase } from "./entry.ts";
import { page } from "./layout.ts";
import { facts, type Html, number, plural, text } from "./parts.ts";

const SHOWN = 40;

/** What can be erased from here, by its name in the URL. */
async function choices(
  c: Visit,
  found: Found,
): Promise<Map<string, [label: string, EraseSelector]>> {
  const { actorId, conversation = "" } = found.meta;
  const chain = c.var.site.name;
  const seqs = (await findTimeline(c.var.site, found)).map(({ meta }) => meta.seq);
  const all = new Map<string, [string, EraseSelector]>([["call", ["This call", { seqs, chain }]]]);
  const parsed = parseConversationLabel(conversation);
  if (parsed) {
    all.set("conversation", [`The conversation ${conversation}`, { conversation: parsed }]);
  }
  if (actorId) all.set("actor", [`Everything of ${actorId}`, { actorId }]);
  return all;
}

/** Reads the URL, and gives the way to run its erasure. */
async function prepare(
  c: Visit,
): Promise<
  { seq: number; tabs: Html[]; run(dryRun: boolean, reason?: string): Promise<EraseReport> }
> {
  const found = await findEntry(c);
  const { seq } = found.meta;
  if (!mayErase(c, found.meta)) {
    throw new HTTPException(409, { message: "This entry is erased already, or cannot be." });
  }
  const [all, chosen] = [await choices(c, found), c.req.query("what") ?? "call"];
  const selector = all.get(chosen)?.[1];
  if (!selector) {
    throw new HTTPException(400, { message: `"what" is one of ${[...all.keys()].join(", ")}.` });
  }
  const tabs = [...all].map(([what, [label]]) =>
    what === chosen
      ? html`<strong>${text(label, 80)}</strong>`
      : html`<a href="?what=${what}">${text(label, 80)}</a>`
  );
  const by = asOperator(c.var.viewer, "*", ["admin"]);
  const tenantId = ownerOf(found.meta);
  return {
    seq,
    tabs,
    run: (dryRun, reason) =>
      c.var.site.gov.erase({ ...selector, tenantId }, { by, reason, dryRun }),
  };
}

function summary(
  c: Visit,
  { seqs, accessSeqs, records, cancelled, kept, chains = {} }: EraseReport,
): Html {
  const others = Object.entries(chains);
  // Only an erasure by seqs starts from a tenant's chain.
  const { name: chain } = c.var[(c.req.query("what") ?? "call") === "call" ? "site" : "home"];
  const links = (all: number[], base = chainPath(c, chain)): Html | false =>
    all.length > 0 &&
    html`${plural(all.length, "entry", "entries")}: ${
      all.slice(0, SHOWN).map((seq) =>
        html`
          <a href="${base}/entries/${seq}">${seq}</a>
        `
      )
    }${all.length > SHOWN ? "…" : ""}`;
  return facts([
    ["The data of", links(seqs) || (!others.length && "No entry")],
    ...others.map(([name, { seqs }]): [string, Html | false] => [
      `In ${name}`,
      links(seqs, chainPath(c, name)),
    ]),
    ["Access chain", accessSeqs.length > 0 && plural(accessSeqs.length, "entry", "entries")],
    ["State", `${plural(records, "record")}: results, keys, requests, bindings and budgets`],
    ["Cancelled", cancelled > 0 && plural(cancelled, "open request")],
    ["Kept, format 1", links(kept.format1)],
    ["Kept, broken", links(kept.broken)],
    [
      "Still running",
      kept.running > 0 && `${number(kept.running)}. Erase again when they have ended.`,
    ],
  ]);
}

const digest = ({ seqs, chains }: EraseReport): string =>
  hash("sha256", JSON.stringify([seqs, chains]));

/** What would go. */
export async function erasePage(c: Visit, problem?: string): Promise<Response> {
  const { seq, tabs, run } = await prepare(c);
  const preview = await run(true);
  const body = html`
    <div><a href="${c.var.base}/entries/${seq}">Back to entry ${seq}</a><h1>Erase</h1></div>
    ${problem ? html`<p class="callout refused" role="alert">${problem}</p>` : ""}
    <div class="row choices">${tabs}</div>
    <section class="card">
      <h2>What will go</h2>
      ${summary(c, preview)}
      <p class="soft">The time, tenant, tool and outcome of each entry stay, and the chain stays whole. This cannot be undone.</p>
      <form class="decide" method="post">
        <button hidden disabled>Choose</button>
        <input type="hidden" name="seen" value="${digest(preview)}">
        <label>Reason, for the record <input name="reason" maxlength="2000" autocomplete="off" required></label>
        <div class="row"><button class="refused">Erase for good</button></div>
      </form>
    </section>
  `;
  return await page(c, "Erase", body, { status: problem ? 409 : 200 });
}

/** Erases, if it is still what the admin saw. */
export async function erase(c: Visit): Promise<Response> {
  const { seq, run } = await prepare(c);
  const { seen, reason } = await c.req.parseBody();
  if (seen !== digest(await run(true))) {
    return await erasePage(c, "Nothing was erased: the list has changed since you saw it.");
  }
  const report = await run(false, typeof reason === "string" ? reason : undefined);
  const body = html`
    <div><a href="${c.var.base}/entries/${seq}">Back to entry ${seq}</a><h1>Erased</h1></div>
    <section class="card">
      ${summary(c, report)}
      <p class="callout waiting">A database file holds the old bytes until you run <code>damper compact</code>.
        Backups, exports, a hosted store's own files and Flue's database are out of reach.</p>
    </section>
  `;
  return await page(c, "Erased", body);
}
