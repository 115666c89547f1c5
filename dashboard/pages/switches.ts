// The off switch: what is off, and the form that moves it.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import type { Switch } from "../../mod.ts";
import { can } from "../auth.ts";
import type { Visit } from "../site.ts";
import { type Html, plural, text, time } from "./parts.ts";

export const maySwitch = ({ var: { viewer, site } }: Visit): boolean =>
  can(viewer, "admin") && site.hasInbox && !site.monitor.isReadOnly;

/** The switches that a viewer is shown. A tenant is not told of a tool that only others have called. */
export async function visibleSwitches(
  { var: { site, view, viewer: { tenantId } } }: Visit,
): Promise<Switch[]> {
  if (tenantId === undefined) return await site.gov.disabled();
  const called = view.tally().tools;
  return (await site.gov.disabled({ tenantId })).filter((one) =>
    one.tenantId === tenantId || !one.tool || called.has(one.tool)
  );
}

function switchForm(c: Visit, action: string, label: string, fields: Html): Html {
  return html`<form class="row search" method="post" action="${c.var.base}/tools/${action}">${fields}
    <button class="${action === "disable" ? "refused" : ""}">${label}</button></form>`;
}

function switchRow(c: Visit, one: Switch, names: string[]): Html {
  const { tool, tenantId, actorId, by, at, reason, locked } = one;
  const { viewer, revealed } = c.var;
  const isTheirs = viewer.tenantId === undefined || (!locked && tenantId === viewer.tenantId);
  const fields = Object.entries({ tool, tenantId, actorId }).map(([name, value]) =>
    value === undefined ? "" : html`<input type="hidden" name="${name}" value="${value}">`
  );
  const unknownTool = viewer.tenantId === undefined ? "No tool has this name" : "Never called";
  return html`
    <li class="callout refused row spread">
      <div>
        <strong>${tool ? text(tool) : "Every tool"}</strong>
        ${actorId ? html`for ${text(actorId)}` : ""}
        in ${tenantId === "*" ? "every tenant" : text(tenantId)}
        ${tool && !names.includes(tool)
          ? html`<span class="badge waiting">${unknownTool}</span>`
          : ""}
        <p class="soft">${by
          ? html`By ${text(by)}, ${time(at!)}`
          : "By an operator"}${reason && (revealed || can(viewer, "admin"))
          ? html`: ${text(reason)}`
          : ""}</p>
      </div>
      ${maySwitch(c) && isTheirs ? switchForm(c, "enable", "Switch on", html`${fields}`) : ""}
    </li>
  `;
}

/** What is off, and for an admin the form. `names` are those of the known tools. */
export function switchesCard(c: Visit, off: Switch[], names: string[]): Html | string {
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
        ? html`<ul>${off.slice(0, 200).map((one) => switchRow(c, one, names))}</ul>`
        : html`<p class="soft">Nothing is switched off.</p>`}
      ${off.length > 200
        ? html`<p class="soft"><code>damper disabled</code> lists the rest.</p>`
        : ""}
      ${maySwitch(c) ? switchForm(c, "disable", "Switch off", fields) : ""}
    </section>
  `;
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
  // An empty form must not stop everything.
  if (!given.length) {
    throw new HTTPException(400, {
      message: "Name something. To stop every tool, give * as the tool.",
    });
  }
  const selector = { tenantId: viewer.tenantId ?? "*", ...Object.fromEntries(given) };
  if (selector.tool === "*") delete selector.tool;
  const by = { actor: { id: viewer.id, roles: ["admin"] }, tenantId: viewer.tenantId ?? "*" };
  const action = c.req.param("action") === "enable" ? "enable" : "disable";
  await gov[action](selector, { by, reason: typed("reason") });
  return c.redirect(`${base}/tools`, 303);
}

/** Says so if anything is switched off for the viewer, or for one call. */
export async function offNotice(
  c: Visit,
  call?: { tool: string; tenantId: string; actorId: string },
): Promise<Html | string> {
  const { site: { gov }, viewer: { tenantId = "*" }, base } = c.var;
  const off = call
    ? (await gov.disabled({ tenantId })).filter((one) =>
      [call.tenantId, "*"].includes(one.tenantId) &&
      (one.tool ?? call.tool) === call.tool && (one.actorId ?? call.actorId) === call.actorId
    )
    : await visibleSwitches(c);
  if (!off.length) return "";
  return call
    ? html`
      <p
        class="callout refused">This call is switched off. If it is approved, it waits until it is switched on.</p>
    `
    : html`<p class="callout refused">${
      plural(off.length, "off switch is", "off switches are")
    } in force.
      <a href="${base}/tools">See the tools.</a></p>`;
}
