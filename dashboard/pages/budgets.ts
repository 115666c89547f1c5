import { html } from "hono/html";
import { type BudgetInUse, budgetsInUse, type PublishedTools } from "../../lib/admin.ts";
import { waitText } from "../../lib/values/time_text.ts";
import { duration } from "../explanations.ts";
import type { Visit } from "../site.ts";
import { type Html, number, text } from "./parts.ts";

const SHOWN = 20;

function budgetRow(c: Visit, budget: BudgetInUse): Html {
  const { name, isShared, tenantId, key, isActors, spent, max, windowMs, freesAfterMs } = budget;
  const share = Math.min(1, spent / max);
  // Any other key may come from a call's arguments.
  const whose = isActors || c.var.revealed
    ? text(key, 60)
    : key === tenantId
    ? "everyone"
    : "a withheld key";
  return html`
    <li class="${share >= 1 ? "refused" : share >= 0.8 ? "waiting" : "neutral"}">
      <div class="row spread">
        <span><strong>${text(name, 60)}</strong>${isShared ? ", shared," : ""}
          for ${whose} in ${text(tenantId, 60)}</span>
        <span>${number(spent)} of ${number(max)} in ${duration(windowMs)}</span>
      </div>
      <svg class="meter" aria-hidden="true">
        <rect height="5" rx="2.5" width="${(100 * share).toFixed(1)}%" />
      </svg>
      ${share >= 0.8 ? html`<p class="soft">Some frees up in ${waitText(freesAfterMs)}.</p>` : ""}
    </li>
  `;
}

/** The fullest budgets of one tenant or of all, among those that the URL's `budget` searches for. */
export async function budgetsCard(
  c: Visit,
  published: PublishedTools,
  tenantId: string | undefined,
): Promise<Html> {
  const { site: { gov }, revealed, base } = c.var;
  const search = c.req.query("budget")?.trim().slice(0, 600) ?? "";
  const query = { tenantId, search, searchesKeys: revealed };
  const { budgets, isComplete } = await budgetsInUse(gov, published, query);
  const rows = budgets.slice(0, SHOWN).map((budget) => budgetRow(c, budget));
  const count = `${isComplete ? "" : "the first "}${number(budgets.length)}`;
  const note = budgets.length > SHOWN || !isComplete
    ? `These are the fullest of ${count}. Search to find another.`
    : rows.length
    ? ""
    : search
    ? "No budget that has anything spent matches."
    : "None has anything spent.";
  return html`
    <section class="card" id="budgets">
      <h2>Budgets in use</h2>
      <form class="row search" action="${base}/tools#budgets" role="search" aria-label="Budgets">
        <label class="grow">Budget, tool, tenant or actor
          <input name="budget" type="search" value="${search}" maxlength="600"></label>
        <button>Search</button>
      </form>
      ${rows.length ? html`<ol>${rows}</ol>` : ""}${note ? html`<p class="soft">${note}</p>` : ""}
    </section>
  `;
}
