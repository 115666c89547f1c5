import { html } from "hono/html";
import type { BudgetInUse } from "../../lib/admin.ts";
import type { Visit } from "../site.ts";
import { type Html, number, plural, text } from "./parts.ts";

const SHOWN = 20;
const UNITS = [["day", 86_400_000], ["hour", 3_600_000], ["minute", 60_000], [
  "second",
  1000,
]] as const;

/** A window in its largest whole unit. */
export function duration(ms: number): string {
  const unit = UNITS.find(([, length]) => ms % length === 0);
  return unit ? plural(ms / unit[1], unit[0]) : `${number(ms)} ms`;
}

function budgetRow(c: Visit, budget: BudgetInUse): Html {
  const { name, isShared, tenantId, key, isActors, spent, max, windowMs } = budget;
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
    </li>
  `;
}

/** The fullest budgets. */
export function budgetsCard(
  c: Visit,
  { budgets, isComplete }: { budgets: BudgetInUse[]; isComplete: boolean },
): Html {
  const rows = budgets.slice(0, SHOWN).map((budget) => budgetRow(c, budget));
  const more = budgets.length > SHOWN || !isComplete
    ? `These are the fullest of ${isComplete ? "" : "the first "}${number(budgets.length)}.`
    : rows.length
    ? ""
    : "None has anything spent.";
  return html`
    <section class="card">
      <h2>Budgets in use</h2>
      ${rows.length ? html`<ol>${rows}</ol>` : ""}${more ? html`<p class="soft">${more}</p>` : ""}
    </section>
  `;
}
