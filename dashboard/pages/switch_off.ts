// Switching something off: the form that names it, the page that confirms it, and the change itself.
import { html } from "hono/html";
import { HTTPException } from "hono/http-exception";
import type { SwitchSelector } from "../../mod.ts";
import { requireRole } from "../auth.ts";
import { describeScope } from "../explanations.ts";
import type { Visit } from "../site.ts";
import { page } from "./layout.ts";
import { entriesUrl, type Html, text } from "./parts.ts";
import {
  hiddenFields,
  maySwitch,
  setBy,
  strangers,
  tenantInView,
  visibleSwitches,
} from "./switches.ts";

const FIELDS = [["tool", "Tool"], ["tenantId", "Tenant"], ["actorId", "Actor"]] as const;
const MAX_NAME = 512;

/** What a form selects, or what is wrong with it. A field that is empty or `*` selects all. */
function readSelector(c: Visit, typed: (name: string) => string): SwitchSelector | string {
  const selector: SwitchSelector = { tenantId: c.var.viewer.tenantId ?? "*" };
  // An empty form must not stop everything.
  if (!FIELDS.some(([name]) => typed(name).trim())) {
    return "Fill in at least one field. To stop every tool, enter * as the tool.";
  }
  for (const [name, label] of FIELDS) {
    const value = typed(name);
    if (!value.trim() || value === "*") continue;
    if (value.length > MAX_NAME) return `${label}: a name has at most ${MAX_NAME} characters.`;
    if (value.includes("*") && name !== "tenantId") {
      return `${label}: patterns do not work here. Enter one whole name, or leave it empty for all.`;
    }
    selector[name] = value;
  }
  return selector;
}

function requireSwitch(c: Visit): void {
  requireRole(c, "admin");
  if (maySwitch(c)) return;
  throw new HTTPException(409, {
    message: "This dashboard has no switch, as it lacks the database or the HMAC key.",
  });
}

/** The URL of the page that confirms switching a tool off for the tenant in view. */
export function switchOffUrl(c: Visit, tool: string): string {
  return entriesUrl(c, { switch: "off", tool, tenantId: tenantInView(c) ?? "" }, "/tools");
}

/** The form that names what to switch off. It changes nothing, and leads to the confirmation. */
export function selectorForm(c: Visit, tools: string[]): Html {
  const isOperator = c.var.viewer.tenantId === undefined;
  const inputs = FIELDS.filter(([name]) => isOperator || name !== "tenantId").map((
    [name, label],
  ) => {
    const value = c.req.query(name) ?? (name === "tenantId" ? tenantInView(c) : "");
    return html`
      <label class="grow">${label} <input name="${name}" value="${value}" placeholder="All"
          list="${name}-names" maxlength="${MAX_NAME}" autocomplete="off" autocapitalize="none"></label>
    `;
  });
  const options = tools.map((name) => html`<option value="${name}"></option>`);
  return html`
    <form class="row search" action="${c.var.base}/tools">
      <input type="hidden" name="switch" value="off">
      ${inputs}
      <datalist id="tool-names">${options}</datalist>
      <button>Review…</button>
    </form>
  `;
}

/** What suggests that a selector is not what its admin meant. */
function warnings(c: Visit, selector: SwitchSelector, tools: string[]): string[] {
  const { view, viewer } = c.var;
  const tenants = viewer.tenantId === undefined
    ? view.visible.flatMap(({ monitor }) => [...monitor.owners])
    : [];
  const hint = (typed: string, names: string[]): string => {
    const twin = names.find((name) => name !== typed && name.toLowerCase() === typed.toLowerCase());
    return twin ? `Did you mean “${twin}”?` : "Check the spelling and the capitals.";
  };
  const candidates = { tool: tools, tenantId: tenants, actorId: [] };
  const unknown = strangers(c, selector, tools).map(([name, words]) =>
    `${words}, so this may stop nothing. ${hint(selector[name]!, candidates[name])}`
  );
  const isWider = selector.tenantId === "*" && view.sites.length < view.visible.length;
  return isWider ? ["This covers all chains, not only the one in view.", ...unknown] : unknown;
}

async function confirmation(c: Visit, selector: SwitchSelector, tools: string[]): Promise<Html> {
  const present = (await visibleSwitches(c)).find((one) =>
    FIELDS.every(([name]) => one[name] === selector[name])
  );
  const callouts = warnings(c, selector, tools).map((words) =>
    html`<p class="callout waiting">${text(words, 1200)}</p>`
  );
  return html`
    <h1>Switch off ${text(describeScope(selector), 2000)}?</h1>
    <p>From the next call on, these calls are refused in every process, until an admin switches them on.</p>
    ${callouts}
    ${present
      ? html`<p class="callout neutral"><strong>This is already off.</strong> ${setBy(c, present)}
        Your reason will be added to the audit log.</p>`
      : ""}
    <form class="stack" method="post" action="${c.var.base}/tools/disable">
      ${hiddenFields(selector)}
      <label>Reason, for the record
        <input name="reason" maxlength="2000" pattern=".*\\S.*" autocomplete="off" required></label>
      <div class="row">
        <button class="refused">Switch off</button>
        <a class="button" href="${c.var.base}/tools">Cancel</a>
      </div>
    </form>
    <h2>Or change what it covers</h2>
  `;
}

/** Says in words what the URL's selector would stop, and asks for a reason. `tools` are the known ones. */
export async function switchOffPage(c: Visit, tools: string[]): Promise<Response> {
  requireSwitch(c);
  const selector = readSelector(c, (name) => c.req.query(name)?.trim() ?? "");
  const isBad = typeof selector === "string";
  const top = isBad
    ? html`
      <h1>Switch off</h1>
      <p class="callout refused" role="alert">${selector}</p>
    `
    : await confirmation(c, selector, tools);
  const body = html`<section class="card confirm">${top} ${selectorForm(c, tools)}</section>`;
  return await page(c, "Switch off", body, { status: isBad ? 400 : 200 });
}

/** Moves a switch, within the admin's own tenant if they have one. */
export async function moveSwitch(c: Visit): Promise<Response> {
  const { viewer, site: { gov }, base } = c.var;
  requireSwitch(c);
  const form = await c.req.parseBody();
  const typed = (name: string): string => typeof form[name] === "string" ? form[name] : "";
  const selector = readSelector(c, typed);
  if (typeof selector === "string") throw new HTTPException(400, { message: selector });
  const by = { actor: { id: viewer.id, roles: ["admin"] }, tenantId: viewer.tenantId ?? "*" };
  const action = c.req.param("action") === "enable" ? "enable" : "disable";
  await gov[action](selector, { by, reason: typed("reason").trim() || undefined });
  return c.redirect(`${base}/tools`, 303);
}
