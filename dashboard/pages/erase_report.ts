// Shows an erasure's report: whose entries go, and what stays.
import { html } from "hono/html";
import { parseLine, tenantChains } from "../../lib/admin.ts";
import type { EraseReport } from "../../mod.ts";
import { type Meta, toMeta, unreadableMeta } from "../meta.ts";
import type { Visit } from "../site.ts";
import { chainPath } from "./chains.ts";
import { badge, facts, type Html, number, plural, text, time } from "./parts.ts";

/** How many entries a list or the table shows. */
const SHOWN = 40;

/** Some entries of one chain. */
type InChain = [chain: string, seqs: number[]];

/** A report, and the chain that its own seqs are in. */
export interface ChainReport extends EraseReport {
  chain: string;
}

const entries = (count: number): string => plural(count, "entry", "entries");
const countOf = (lists: InChain[]): number =>
  lists.reduce((sum, [, { length }]) => sum + length, 0);

/** One of a report's lists, for each chain in which it is not empty. */
function byChain(report: ChainReport, list: "seqs" | "broken" | "mentions"): InChain[] {
  const others = Object.entries(report.chains ?? {})
    .map(([name, one]): InChain => [name, one[list] ?? []]);
  const own: InChain = [report.chain, list === "seqs" ? report.seqs : report.kept[list]];
  return [own, ...others].filter(([, seqs]) => seqs.length);
}

/** How many entries a report erases, in every chain but the access chain. */
export function erasedCount(report: ChainReport): number {
  return countOf(byChain(report, "seqs"));
}

/** Whether anything that stays names the erased actor. */
function hasMentions(report: ChainReport): boolean {
  const { records, access } = report.kept;
  return records + access.mentions.length + countOf(byChain(report, "mentions")) > 0;
}

async function readMeta({ var: { home } }: Visit, chain: string, seq: number): Promise<Meta> {
  const log = chain === home.name ? home.log : tenantChains(home.gov).log(chain);
  const [row] = (await Array.fromAsync(log.rows(seq, seq + 1))).flat();
  const parsed = parseLine(row?.text);
  return parsed.header ? toMeta(seq, parsed.entry) : unreadableMeta(seq, parsed.problem);
}

/** Who did what in the first of some entries. */
async function table(c: Visit, label: string, lists: InChain[]): Promise<Html | string> {
  const first = lists.flatMap(([chain, seqs]) =>
    seqs.slice(0, SHOWN).map((seq) => ({ chain, seq }))
  )
    .slice(0, SHOWN);
  const rows = await Promise.all(first.map(async ({ chain, seq }) => {
    const meta = await readMeta(c, chain, seq);
    return html`
      <tr>
        <td class="seq"><a href="${chainPath(c, chain)}/entries/${seq}">${seq}</a>
          ${chain === c.var.home.name
            ? ""
            : html`<span class="soft">in ${text(chain, 24)}</span>`}</td>
        <td class="when soft">${time(meta.ts)}</td>
        <td class="actor">${text(meta.actorId, 60)} <span class="soft">${text(
          meta.tenantId,
          60,
        )}</span></td>
        <td class="tool">${text(meta.tool, 60)}</td>
        <td class="outcome">${badge(meta)}</td>
        <td class="why mono soft">${text(meta.requestedScopes.join(" "), 48)}</td>
      </tr>
    `;
  }));
  if (!rows.length) return "";
  const headings = ["Seq", "Time (UTC)", "Actor", "Tool", "Outcome", "Scope"];
  const more = countOf(lists) - rows.length;
  return html`
    <section class="card table" aria-label="${label}">
      <div class="row"><h2>${label}</h2></div>
      <table>
        <thead><tr>${headings.map((heading) => html`<th>${heading}</th>`)}</tr></thead>
        <tbody>${rows}</tbody>
      </table>
      ${more ? html`<p class="soft">And ${number(more)} more.</p>` : ""}
    </section>
  `;
}

/** The counts of what an erasure would remove. */
export function going(report: ChainReport): Html {
  const { accessSeqs, approvedForOthers, records, cancelled } = report;
  return facts([
    ["The data of", entries(erasedCount(report))],
    [
      "Other people's",
      approvedForOthers > 0 &&
      `${
        number(approvedForOthers)
      } of these, from calls that this person approved. Replays of those calls keep working.`,
    ],
    ["Access chain", accessSeqs.length > 0 && entries(accessSeqs.length)],
    ["State", `${plural(records, "record")}: results, keys, requests, bindings and budgets`],
    ["Cancelled", cancelled > 0 && plural(cancelled, "open request")],
  ]);
}

/** The entries that an erasure would remove. */
export function goingTable(c: Visit, report: ChainReport): Promise<Html | string> {
  return table(c, "Entries that will be erased", byChain(report, "seqs"));
}

/** All that an erasure leaves, with `offer` to erase the mentions. It is empty if nothing is left. */
export async function staying(c: Visit, report: ChainReport, offer: Html): Promise<Html> {
  const { chain, kept, warning } = report;
  function links(lists: InChain[], inAccess: number[], why: string): Html | false {
    const count = countOf(lists) + inAccess.length;
    const places = lists.slice(0, SHOWN).map(([name, seqs]) => {
      const each = seqs.slice(0, SHOWN).map((seq) =>
        html`<a href="${chainPath(c, name)}/entries/${seq}">${seq}</a>${" "}`
      );
      return html`<p>In ${text(name)}: ${each}${seqs.length > SHOWN ? "…" : ""}</p>`;
    });
    return count > 0 && html`${entries(count)}. ${why} ${places}
      ${inAccess.length ? `In the access chain: ${inAccess.slice(0, SHOWN).join(" ")}` : ""}`;
  }
  const mentions = byChain(report, "mentions");
  const format1: InChain[] = kept.format1.length ? [[chain, kept.format1]] : [];
  const switches = kept.switches.map(({ tool }) => tool ?? "every tool").join(", ");
  const left: Parameters<typeof facts>[0] = [
    ["Mentions", links(mentions, kept.access.mentions, "This person's id is still there.")],
    [
      "Stored records",
      kept.records > 0 &&
      `${plural(kept.records, "record")} of other people's, with this person's id.`,
    ],
    [
      "Tampered with",
      links(
        byChain(report, "broken"),
        kept.access.broken,
        "An entry that fails its hash is kept as evidence.",
      ),
    ],
    ["Format 1", links(format1, kept.access.format1, "This format can only be pruned.")],
    [
      "Switched off",
      switches && html`For this person: ${text(switches)}. The switch stays, without its reason.`,
    ],
    [
      "Still running",
      kept.running > 0 && `${plural(kept.running, "call")}. Erase again when none is running.`,
    ],
  ];
  if (!warning && !left.some(([, value]) => value)) return html``;
  return html`
    <section class="card">
      <h2>What stays</h2>
      ${warning ? html`<p class="callout waiting">${text(warning, 1000)}</p>` : ""}
      ${facts(left)} ${hasMentions(report) ? offer : ""}
    </section>
    ${await table(c, "Entries that still name this person", mentions)}
  `;
}
