// Each tool with its gates and its counts, the budgets in use, and the off switch.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import { budgetsInUse, findGates, publishedTools } from "../../lib/admin.ts";
import type { ManifestEntry, Switch } from "../../mod.ts";
import { can } from "../auth.ts";
import { OTHER_TOOLS, sumCounts } from "../search/tally.ts";
import type { Visit } from "../site.ts";
import { budgetsCard, duration } from "./budgets.ts";
import { page } from "./layout.ts";
import { entriesUrl, type Html, number, text, time } from "./parts.ts";

type Checks = NonNullable<ManifestEntry["observe"]>;

const APPROVAL = {
  always: "approval",
  requester: "confirmation",
  conditional: "may ask",
  never: "",
};

const maySwitch = ({ var: { viewer, site } }: Visit): boolean =>
  can(viewer, "admin") && site.hasInbox && !site.monitor.isReadOnly;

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

function switchForm(c: Visit, action: string, label: string, fields: Html): Html {
  return html`<form class="row search" method="post" action="${c.var.base}/tools/${action}">${fields}
    <button class="${action === "disable" ? "refused" : ""}">${label}</button></form>`;
}

function switchRow(c: Visit, one: Switch): Html {
  const { tool, tenantId, actorId, by, at, reason, locked } = one;
  const { viewer, revealed } = c.var;
  const isTheirs = viewer.tenantId === undefined || (!locked && tenantId === viewer.tenantId);
  const fields = Object.entries({ tool, tenantId, actorId }).map(([name, value]) =>
    value === undefined ? "" : html`<input type="hidden" name="${name}" value="${value}">`
  );
  // What an operator wrote of all tenants is not for one of them.
  const showsWho = at && (viewer.tenantId === undefined || !locked);
  return html`
    <li class="callout refused row spread">
      <div>
        <strong>${tool ? text(tool) : "Every tool"}</strong>
        ${actorId ? html`for ${text(actorId)}` : ""}
        in ${tenantId === "*" ? "every tenant" : text(tenantId)}
        <p class="soft">${showsWho
          ? html`By ${text(by)}, ${time(at)}`
          : "By an operator"}${showsWho && reason && (revealed || can(viewer, "admin"))
          ? html`: ${text(reason)}`
          : ""}</p>
      </div>
      ${maySwitch(c) && isTheirs ? switchForm(c, "enable", "Switch on", html`${fields}`) : ""}
    </li>
  `;
}

function switchesCard(c: Visit, off: Switch[], names: string[]): Html | string {
  if (!off.length && !maySwitch(c)) return "";
  const { tenantId } = c.var.viewer;
  const field = (name: string, label: string, hint: string, list = ""): Html =>
    html`
      <label
        class="grow">${label} <input name="${name}" placeholder="${hint}" list="${list}"
            value="${c.req.query(name) ?? ""}" maxlength="512" autocomplete="off"></label>
    `;
  const fields = html`
    <button hidden disabled>Choose</button>
    ${field("tool", "Tool", "All", "tool-names")}
    ${tenantId === undefined ? field("tenantId", "Tenant", "All") : ""}
    ${field("actorId", "Actor", "All")}
    <label
      class="grow">Reason, for the record <input name="reason" maxlength="2000" autocomplete="off" required></label>
    <datalist id="tool-names">${names.map((name) =>
      html`<option value="${name}"></option>`
    )}</datalist>
  `;
  return html`
    <section class="card" id="switch">
      <h2>Off switch</h2>
      ${off.length
        ? html`<ul>${off.slice(0, 200).map((one) => switchRow(c, one))}</ul>`
        : html`<p class="soft">Nothing is switched off.</p>`}
      ${off.length > 200
        ? html`<p class="soft"><code>damper disabled</code> lists the rest.</p>`
        : ""}
      ${maySwitch(c) ? switchForm(c, "disable", "Switch off", fields) : ""}
    </section>
  `;
}

/** The Tools page. */
export async function toolsPage(c: Visit): Promise<Response> {
  const { site: { gov, monitor }, viewer: { tenantId }, base } = c.var;
  const [published, off] = await Promise.all([
    publishedTools(gov),
    gov.disabled(tenantId === undefined ? {} : { tenantId }),
  ]);
  const tally = monitor.index.tally(tenantId);
  const defined = [...published.tools, ...published.rules].map(({ name }) => name);
  const names = [...new Set([...defined, ...tally.tools.keys()])].sort();
  const isSingle = (name: string): boolean => name !== OTHER_TOOLS && !name.includes("*");

  function row(name: string): Html {
    const [entry, counts] = [findGates(published, name), tally.tools.get(name)];
    const count = (label: string, value = 0, query: Record<string, string> = {}): Html =>
      html`<td class="count" data-label="${label}">${
        value && isSingle(name)
          ? html`<a href="${entriesUrl(c, { tool: name, ...query }, "/calls")}">${
            number(value)
          }</a>`
          : html`<span class="soft">${number(value)}</span>`
      }</td>`;
    const covering = off.filter(({ tool = name }) => tool === name);
    const isOff = covering.some((one) => !one.actorId && [tenantId, "*"].includes(one.tenantId));
    const isOffForSome = covering.some(({ tool }) => tool);
    return html`
      <tr>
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
        <td class="gates">${gates(entry)}</td>
        ${count("Calls", counts && sumCounts(counts))}
        ${count("Refused", counts?.refused, { result: "refused" })}
        ${count("Would refuse", tally.objections.get(name)?.refuse, { observed: "refuse" })}
        ${count("Would ask", tally.objections.get(name)?.ask, { observed: "ask" })}
        <td>${maySwitch(c) && isSingle(name) && !isOff
          ? html`<a class="off" href="${base}/tools?${new URLSearchParams({
            tool: name,
          })}#switch">Switch off…</a>`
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
          <th class="count">Calls</th>
          <th class="count">Refused</th>
          <th class="count">Would refuse</th>
          <th class="count">Would ask</th>
          <td></td>
        </tr>
      </thead>
      <tbody>${names.map(row)}</tbody>
    </table>
    <p
      class="soft">The last two columns count the calls that a tool's observed gates would have stopped.</p>
  `;
  const body = html`
    <h1>Tools</h1>
    ${switchesCard(c, off, names.filter(isSingle))}
    <section class="card table" aria-label="Tools">
      ${names.length ? table : html`<p class="soft">No tool has been called yet.</p>`}
    </section>
    ${budgetsCard(c, await budgetsInUse(gov, published, tenantId))}
  `;
  return await page(c, "Tools", body);
}

/** Moves a switch, within the admin's own tenant if they have one. */
export async function moveSwitch(c: Visit): Promise<Response> {
  const { viewer, site: { gov }, base } = c.var;
  if (!maySwitch(c)) {
    throw new HTTPException(409, {
      message: "A file that is viewed without its database has no switch.",
    });
  }
  const form = await c.req.parseBody();
  const typed = (name: string): string | undefined =>
    typeof form[name] === "string" && form[name].trim() || undefined;
  const given = ["tool", "tenantId", "actorId"].filter(typed).map((name) => [name, typed(name)]);
  if (!given.length) {
    const all = viewer.tenantId === undefined ? ", or the tenant * for everything" : "";
    throw new HTTPException(400, { message: `Name a tool or an actor${all}.` });
  }
  const by = { actor: { id: viewer.id, roles: ["admin"] }, tenantId: viewer.tenantId ?? "*" };
  const action = c.req.param("action") === "enable" ? "enable" : "disable";
  await gov[action](Object.fromEntries(given), { by, reason: typed("reason") });
  return c.redirect(`${base}/tools`, 303);
}
