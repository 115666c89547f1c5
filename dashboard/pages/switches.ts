// The off switch: what is off, and who may see that.
import { html } from "hono/html";
import type { Switch, SwitchSelector } from "../../mod.ts";
import { can } from "../auth.ts";
import { describeScope } from "../explanations.ts";
import type { Visit } from "../site.ts";
import { type Html, plural, text, time } from "./parts.ts";

const SHOWN = 200;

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

/** The tenant that a page is about: the viewer's own, or the only one in the tenant's chain that it shows. */
export function tenantInView({ var: { viewer, view, site, home } }: Visit): string | undefined {
  if (viewer.tenantId !== undefined) return viewer.tenantId;
  const owners = [...site.monitor.owners].filter((owner) => owner !== "*");
  return site !== home && view.sites.length === 1 && owners.length === 1 ? owners[0] : undefined;
}

/** The fields of a selector that name something unknown, each with a sentence. `tools` are the known ones. */
export function strangers(
  { var: { view } }: Visit,
  { tool, tenantId, actorId }: SwitchSelector,
  tools: string[],
): [field: keyof SwitchSelector, words: string][] {
  const found: ReturnType<typeof strangers> = [];
  if (tool && !tools.includes(tool)) found.push(["tool", `No tool named “${tool}” is known`]);
  if (tenantId === "*") tenantId = undefined;
  // A call that was pruned or erased is no longer found, so this cannot say that there was none.
  const none = `${view.isBehind ? "The entries read so far have" : "The log has"} no call by`;
  if (tenantId && !view.hasCalled({ tenantId })) {
    found.push(["tenantId", `${none} the tenant “${tenantId}”`]);
  } else if (actorId && !view.hasCalled({ tenantId, actorId })) {
    found.push(["actorId", `${none} the actor “${actorId}”${tenantId ? " in this tenant" : ""}`]);
  }
  return found;
}

/** A selector, as the fields of a form. */
export function hiddenFields({ tool, tenantId, actorId }: SwitchSelector): Html[] {
  return Object.entries({ tool, tenantId, actorId }).filter(([, value]) => value !== undefined)
    .map(([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`);
}

/** Who set a switch and when, and why if the viewer may know that. */
export function setBy({ var: { viewer, revealed } }: Visit, { by, at, reason }: Switch): Html {
  const who = by ? html`By ${text(by)}, ${time(at!)}` : "By an operator";
  const why = reason && (revealed || can(viewer, "admin")) ? html`: “${text(reason)}”` : "";
  return html`${who}${why}.`;
}

function switchRow(c: Visit, one: Switch, tools: string[]): Html {
  const { tenantId } = c.var.viewer;
  const isTheirs = tenantId === undefined || (!one.locked && one.tenantId === tenantId);
  const unknown = strangers(c, one, tools).map(([, words]) =>
    `${words}, so this may stop nothing.`
  );
  const enable = html`
    <form method="post" action="${c.var.base}/tools/enable">${hiddenFields(one)}
      <button>Switch on</button></form>
  `;
  return html`
    <li class="callout ${unknown.length ? "waiting" : "refused"} row spread">
      <div class="grow">
        <strong>Off: ${text(describeScope(one), 2000)}</strong>
        ${unknown.length ? html`<p>${text(unknown.join(" "), 2000)}</p>` : ""}
        <p class="soft">${setBy(c, one)}</p>
      </div>
      ${maySwitch(c) && isTheirs ? enable : ""}
    </li>
  `;
}

/** What is off, above `form`. `tools` are the names of the known tools. */
export function switchesCard(c: Visit, off: Switch[], tools: string[], form?: Html): Html | string {
  if (!off.length && !form) return "";
  return html`
    <section class="card" id="switch">
      <div class="row spread">
        <h2>Off switch</h2>
        <a href="${c.env.root}/entries?tool=damper.switch">History</a>
      </div>
      ${off.length
        ? html`<ul>${off.slice(0, SHOWN).map((one) => switchRow(c, one, tools))}</ul>`
        : html`<p class="soft">Nothing is switched off.</p>`}
      ${off.length > SHOWN
        ? html`<p class="soft"><code>damper disabled</code> lists the rest.</p>`
        : ""}
      ${form}
    </section>
  `;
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
