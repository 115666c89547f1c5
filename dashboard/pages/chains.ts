// Every chain that the viewer may see, the broken ones first.
import { html } from "hono/html";
import { toChainName } from "../../lib/admin.ts";
import { Census, WORST_FIRST } from "../census.ts";
import type { Result } from "../meta.ts";
import type { Site, Visit } from "../site.ts";
import { PAGE_SIZE } from "./filters.ts";
import { page, STATES } from "./layout.ts";
import { action, ago, type Html, number, plural, text } from "./parts.ts";

/** The path of a chain's own pages. */
export function chainPath({ env }: Visit, name: string): string {
  return `${env.root}/chains/${encodeURIComponent(name)}`;
}

/** What a link to one of a chain's entries starts with. */
export function baseOf(c: Visit, site: Site): string {
  return c.var.view.visible.length > 1 ? chainPath(c, site.name) : c.var.base;
}

function row(c: Visit, site: Site): Html {
  const { state, fault, passEndedAt } = site.monitor.current;
  const [word, tone] = STATES[state];
  const path = chainPath(c, site.name);
  const cell = (label: string, count: number, list: string): Html =>
    html`<td class="count" data-label="${label}">${
      count
        ? html`<a href="${path}${list}">${number(count)}</a>`
        : html`<span class="soft">0</span>`
    }</td>`;
  const calls = (label: string, result?: Result): Html =>
    cell(
      label,
      c.var.view.count({ calls: true, terms: result ? [["result", result]] : [] }, [site]),
      result ? `/calls?result=${result}` : "/calls",
    );
  return html`
    <tr id="chain:${site.name}">
      <td class="name"><a class="open" href="${path}"><strong>${text(site.name, 80)}</strong></a>
        ${site === c.var.home ? html`<span class="soft">The default chain</span>` : ""}</td>
      <td><span class="badge ${tone}">${word}${state === "broken"
        ? ` at seq ${fault!.at}`
        : ""}</span></td>
      ${calls("Calls")} ${calls("Refused", "refused")} ${calls("Failed", "failed")}
      ${cell("Entries", c.var.view.count({}, [site]), "/entries")}
      <td class="soft">${passEndedAt ? ago(passEndedAt) : ""}</td>
    </tr>
  `;
}

/** The Chains page. */
export async function chainsPage(c: Visit): Promise<Response> {
  const { view: { census }, viewer, base } = c.var;
  const query = c.req.query("q")?.trim() ?? "";
  const unlisted = census.unlisted.size;
  const [hashed, part] = [toChainName(query), query.toLowerCase()];
  const matches = ({ name, monitor }: Site): boolean =>
    name.toLowerCase().includes(part) || name === hashed ||
    (viewer.tenantId === undefined && monitor.owners.has(query));
  const listed = query ? new Census(census.sites.filter(matches)) : census;
  const found = listed.ranked;
  const counts = WORST_FIRST.flatMap((state) => {
    const { size } = listed.inState(state);
    return size ? [`${STATES[state][0]}: ${number(size)}.`] : [];
  });
  const from = Math.max(0, Number(c.req.query("from")) || 0);
  const next = new URLSearchParams({ q: query, from: `${from + PAGE_SIZE}` });
  const body = html`
    <div class="row spread"><h1>Chains</h1>${action(c, "/verify", "Verify all again")}</div>
    ${unlisted
      ? html`<p class="callout waiting"><strong>Taken out of the database: ${
        plural(unlisted, "chain")
      }.</strong>
        If that was meant, an auditor of all tenants accepts it with “Verify all again”, on the record.</p>`
      : ""}
    <form id="find" class="row find" method="get" action="${base}/chains" role="search">
      <input name="q" type="search" value="${query}" aria-label="Name or tenant"
        placeholder="Search by name or tenant">
      <button>Search</button>
    </form>
    <section id="chains" class="card table" aria-label="Chains">
      <p><strong>${plural(found.length, "chain")}.</strong> <span class="soft">${counts.join(
        " ",
      )}</span></p>
      <table class="tools list">
        <thead>
          <tr>
            <th>Chain</th>
            <th>State</th>
            ${["Calls", "Refused", "Failed", "Entries"].map((label) =>
              html`<th class="count">${label}</th>`
            )}
            <th>Last full pass</th>
          </tr>
        </thead>
        <tbody>${found.slice(from, from + PAGE_SIZE).map((site) => row(c, site))}</tbody>
      </table>
      ${found.length > from + PAGE_SIZE
        ? html`<p><a href="?${next}">Next ${PAGE_SIZE}</a></p>`
        : ""}
    </section>
  `;
  return await page(c, "Chains", body);
}
