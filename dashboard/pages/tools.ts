// Each tool with its gates and its counts, the budgets in use, and the off switch.
import { html } from "hono/html";
import { findGates, publishedTools } from "../../lib/admin.ts";
import type { ManifestEntry } from "../../mod.ts";
import { duration } from "../explanations.ts";
import { OTHER_TOOLS } from "../search/tally.ts";
import type { Visit } from "../site.ts";
import { budgetsCard } from "./budgets.ts";
import { page } from "./layout.ts";
import { entriesUrl, type Html, number, plural, text } from "./parts.ts";
import { selectorForm, switchOffPage, switchOffUrl } from "./switch_off.ts";
import { maySwitch, switchesCard, tenantInView, visibleSwitches } from "./switches.ts";

type Checks = NonNullable<ManifestEntry["observe"]>;

const APPROVAL = {
  always: "approval",
  requester: "confirmation",
  conditional: "may ask",
  never: "",
};

const OBSERVED_NOTE =
  "“Would refuse” and “Would ask” count the calls that a tool's observed gates would have stopped.";
const CONTAINMENT_NOTE =
  "“Held” counts the calls that containment sent to their user to confirm, and “Would hold” those that " +
  "it only observed. It treats every result as untrusted, unless the tool is labelled as trusted.";

function checkWords({ requireRoles, scope, authorize, approval }: Checks): (string | false)[] {
  return [
    requireRoles.length > 0 && `role ${requireRoles.join(" or ")}`,
    scope && "scope",
    !!authorize && `authorize ${authorize.replace(":", " ")}`,
    APPROVAL[approval],
  ];
}

function gates(entry: ReturnType<typeof findGates>): Html {
  if (!entry) return html`<span class="soft">No definition is known</span>`;
  if ("deny" in entry) return html`<span class="tag">always refused</span>`;
  const live = [
    ...checkWords(entry),
    !!entry.idempotency && "idempotency key",
    ...entry.limits.map(({ budget, max, windowMs }) =>
      `${budget ? `${budget}: ` : ""}${number(max)} in ${duration(windowMs)}`
    ),
  ].filter((word) => typeof word === "string" && word) as string[];
  const trial = (entry.observe ? checkWords(entry.observe) : []).filter(Boolean);
  return html`${
    live.map((word) =>
      html`
        <span class="tag">${text(word, 80)}</span>
      `
    )
  }${
    trial.map((word) =>
      html`
        <span class="tag trial">observes ${text(String(word), 80)}</span>
      `
    )
  }${live.length ? "" : html`<span class="soft">No gate</span>`}`;
}

/** What a tool has declared to containment. */
function labels(entry: ReturnType<typeof findGates>): string[] {
  if (!entry || "deny" in entry) return [];
  const { source, targets, vouches } = entry;
  return [
    source && `${source} result`,
    targets && (targets === "none" ? "no targets" : "names its targets"),
    vouches && "vouches",
  ].filter((word) => word !== undefined);
}

/** The Tools page. */
export async function toolsPage(c: Visit): Promise<Response> {
  const { site: { gov }, view, viewer: { tenantId } } = c.var;
  const [published, off] = await Promise.all([
    publishedTools(gov),
    visibleSwitches(c),
  ]);
  const tally = view.tally();
  // An app can define tools for one tenant alone, so a tenant learns only of those that it has called.
  const defined = tenantId === undefined ? [...published.tools, ...published.rules] : [];
  const known = new Set([...defined.map(({ name }) => name), ...tally.tools.keys()]);
  const switched = tenantId === undefined ? [] : off.flatMap(({ tool }) => tool ?? []);
  const names = [...new Set([...known, ...switched])].sort();
  const isSingle = (name: string): boolean => name !== OTHER_TOOLS && !name.includes("*");
  const tools = [...known].filter(isSingle).sort();
  if (c.req.query("switch") === "off") return await switchOffPage(c, tools);
  const inView = tenantInView(c);
  const hasContainment = [...known].some((name) =>
    labels(findGates(published, name)).length ||
    Object.values(tally.tools.get(name)?.containment ?? {}).some(Boolean)
  );

  const hasObserved = [...known].some((name) =>
    Object(findGates(published, name)).observe ||
    Object.values(tally.tools.get(name)?.observed ?? {}).some(Boolean)
  );
  const columns = [
    "Calls",
    "Refused",
    "Failed",
    ...hasObserved ? ["Would refuse", "Would ask"] : [],
    ...hasContainment ? ["Held", "Would hold"] : [],
  ];
  const notes = [hasObserved && OBSERVED_NOTE, hasContainment && CONTAINMENT_NOTE].filter(Boolean);

  function row(name: string): Html {
    const entry = known.has(name) ? findGates(published, name) : undefined;
    const counts = tally.tools.get(name);
    const count = (label: string, value = 0, query: Record<string, string> = {}): Html =>
      html`<td class="count" data-label="${label}">${
        value && isSingle(name)
          ? html`<a href="${entriesUrl(c, { tool: name, ...query }, "/calls")}">${
            number(value)
          }</a>`
          : html`<span class="soft">${number(value)}</span>`
      }</td>`;
    const objections = counts?.observed;
    const faults = (["error", "timeout"] as const).filter((kind) => objections?.[kind]).map((
      kind,
    ) =>
      html`
        <a class="badge failed" href="${entriesUrl(
          c,
          { tool: name, observed: kind },
          "/calls",
        )}">${plural(
          objections![kind],
          `observed ${kind}`,
        )}</a>
      `
    );
    const covering = off.filter(({ tool = name, tenantId }) =>
      tool === name && (inView === undefined || [inView, "*"].includes(tenantId))
    );
    const isOff = covering.some((one) => !one.actorId && [inView, "*"].includes(one.tenantId));
    const isOffForSome = covering.some(({ tool }) => tool);
    const tags = labels(entry).map((word) =>
      html`
        <span class="tag label">${word}</span>
      `
    );
    const observed = [
      count("Would refuse", objections?.deny, { observed: "deny" }),
      count("Would ask", objections?.ask, { observed: "ask" }),
    ];
    const held = [
      count("Held", counts?.containment.held, { containment: "held" }),
      count("Would hold", counts?.containment.would_hold, { containment: "would_hold" }),
    ];
    return html`
      <tr id="tool-${name}">
        <td class="name"><strong>${text(name, 80)}</strong>
          ${isOff || isOffForSome
            ? html`<span class="badge refused">${isOff ? "Off" : "Off for some"}</span>`
            : ""}
          <p class="soft">${entry && "sideEffect" in entry
            ? entry.sideEffect ? "Side effect" : "Read"
            : ""}${entry && !published.tools.includes(entry as never)
            ? html`
              by the rule ${text(entry.name, 60)}
            `
            : ""}</p></td>
        <td class="gates">${gates(entry)} ${tags} ${faults}</td>
        ${count("Calls", counts?.calls)}
        ${count("Refused", counts?.result.refused, { result: "refused" })}
        ${count("Failed", counts?.result.failed, { result: "failed" })}
        ${hasObserved ? observed : ""}
        ${hasContainment ? held : ""}
        <td>${maySwitch(c) && isSingle(name) && !isOff
          ? html`<a class="off" href="${switchOffUrl(c, name)}">Switch off…</a>`
          : ""}</td>
      </tr>
    `;
  }

  const table = html`
    <table class="tools">
      <thead>
        <tr>
          <th>Tool</th>
          <th>Gates</th>
          ${columns.map((label) => html`<th class="count">${label}</th>`)}
          <td></td>
        </tr>
      </thead>
      <tbody>${names.map(row)}</tbody>
    </table>
    ${notes.length ? html`<p class="soft">${notes.join(" ")}</p>` : ""}
  `;
  const body = html`
    <h1>Tools</h1>
    ${switchesCard(c, off, tools, maySwitch(c) ? selectorForm(c, tools) : undefined)}
    <section class="card table" aria-label="Tools">
      ${names.length ? table : html`<p class="soft">No tool has been called yet.</p>`}
    </section>
    ${await budgetsCard(c, published, inView)}
  `;
  return await page(c, "Tools", body);
}
