// Every chain that the viewer may see, the broken ones first.
import { html } from "hono/html";
import { toChainName } from "../../lib/admin.ts";
import type { Visit } from "../site.ts";
import type { Surveyed } from "../survey.ts";
import { page, STATES } from "./layout.ts";
import { action, ago, type Html, number, plural, text } from "./parts.ts";

const PAGE = 100;
const ORDER: Surveyed["state"][] = ["broken", "needs_key", "verifying", "verified", "empty"];

/** The path of a chain's own pages. */
export function chainPath({ env }: Visit, name: string): string {
  return `${env.root}/chains/${encodeURIComponent(name)}`;
}

function row(c: Visit, { name, state, seen, fault, passEndedAt }: Surveyed): Html {
  const [word, tone] = STATES[state];
  const isDefault = name === c.var.home.name;
  return html`
    <tr>
      <td class="name"><a href="${chainPath(c, name)}"><strong>${text(name, 80)}</strong></a>
        ${isDefault ? html`<span class="soft">The default chain</span>` : ""}</td>
      <td><span class="badge ${tone}">${word}${state === "broken"
        ? ` at seq ${fault!.at}`
        : ""}</span></td>
      <td class="count" data-label="Entries verified">${number(seen.count)}</td>
      <td class="soft">${passEndedAt ? ago(passEndedAt) : ""}</td>
    </tr>
  `;
}

/** A tenant is shown the chains that have their entries, and each says its state on its own pages. */
function ownChains(c: Visit): Html {
  const links = [...c.var.ownChains, c.var.home.name].map((name) =>
    html`<li class="callout neutral"><a href="${chainPath(c, name)}">${text(name, 80)}</a></li>`
  );
  return html`
    <h1>Chains</h1>
    <section class="card">
      <p>Your entries are in these chains. The last is shared, and shows you only your own.</p>
      <ul>${links}</ul>
    </section>
  `;
}

/** The Chains page. */
export async function chainsPage(c: Visit): Promise<Response> {
  const { home, survey, viewer, base } = c.var;
  if (viewer.tenantId !== undefined) return await page(c, "Chains", ownChains(c));
  const { current, index } = home.monitor;
  const query = c.req.query("q")?.trim() ?? "";
  const unlisted = survey.unlisted().length;
  const hashed = toChainName(query);
  const found = [{ ...current, name: home.name, seen: index.cursor }, ...survey.chains.values()]
    .filter(({ name }) => name.toLowerCase().includes(query.toLowerCase()) || name === hashed)
    .sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
  const from = Math.max(0, Number(c.req.query("from")) || 0);
  const counts = ORDER.flatMap((state) => {
    const { length } = found.filter((chain) => chain.state === state);
    return length ? [`${STATES[state][0]}: ${number(length)}.`] : [];
  });
  const next = new URLSearchParams({ q: query, from: `${from + PAGE}` });
  const body = html`
    <div class="row spread"><h1>Chains</h1>${action(c, "/verify", "Verify all again")}</div>
    ${unlisted
      ? html`<p class="callout waiting"><strong>Taken out of the database: ${
        plural(unlisted, "chain")
      }.</strong>
        If that was meant, an auditor of all tenants accepts it with “Verify all again”, on the record.</p>`
      : ""}
    <form class="card" method="get" action="${base}/chains" role="search">
      <div class="row search">
        <label class="grow">Name or tenant <input name="q" type="search" value="${query}"></label>
        <button>Search</button>
      </div>
    </form>
    <section id="chains" class="card table" aria-label="Chains" data-live>
      <table class="tools">
        <thead>
          <tr>
            <th>Chain</th>
            <th>State</th>
            <th class="count">Entries verified</th>
            <th>Last full pass</th>
          </tr>
        </thead>
        <tbody>${found.slice(from, from + PAGE).map((chain) => row(c, chain))}</tbody>
      </table>
      <p class="soft">${plural(found.length, "chain")}. ${counts.join(" ")}
        ${found.length > from + PAGE ? html`<a href="?${next}">Next ${PAGE}</a>` : ""}</p>
    </section>
  `;
  return await page(c, "Chains", body);
}

/** On the default chain's pages, says to an operator that most entries are elsewhere. */
export function otherChains(c: Visit): Html | string {
  const { survey, site, home, viewer } = c.var;
  const { size } = survey.chains;
  if (!size || site !== home || viewer.tenantId !== undefined) return "";
  const [broken, tenant] = [survey.count("broken"), c.req.query("tenant")];
  return html`
    <p class="callout ${broken ? "refused" : "neutral"}">This is the default chain, which leaves out
      <a href="${c.env.root}/chains${tenant ? `?q=${encodeURIComponent(tenant)}` : ""}">${plural(
        size,
        "tenant's chain",
        "tenants' chains",
      )}</a>.
      ${broken ? html`<strong>Broken: ${number(broken)}.</strong>` : ""}</p>
  `;
}
