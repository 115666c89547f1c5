// The held idempotency keys in one viewer's inbox: calls that may or may not have taken effect.
import { html } from "hono/html";
import type { HeldClaim } from "../../mod.ts";
import { isInInbox } from "../auth.ts";
import { type Html, plural } from "../pages/parts.ts";
import type { Visit } from "../site.ts";

/** Confines a list to the viewer's tenant, if they have one. */
export function tenantFilter({ var: { viewer: { tenantId } } }: Visit): { tenantId?: string } {
  return tenantId === undefined ? {} : { tenantId };
}

export function maySeeClaim(c: Visit, { tenantId, role }: HeldClaim): boolean {
  return isInInbox(c.var.viewer, tenantId, [role]);
}

export function claimBadge({ settled }: HeldClaim): Html {
  return settled
    ? html`<span class="badge neutral">Settled</span>`
    : html`<span class="badge failed">Outcome unknown</span>`;
}

/** The held keys that this viewer may see. */
export async function heldKeys(c: Visit): Promise<HeldClaim[]> {
  const claims = await c.var.site.gov.claims.list(tenantFilter(c));
  return claims.filter((claim) => maySeeClaim(c, claim));
}

/** A link to the held keys on the list at `url`, or nothing if there are none. */
export function heldKeysLink({ length }: HeldClaim[], url = ""): Html | string {
  if (!length) return "";
  const calls = plural(length, "call has", "calls have");
  return html`<a href="${url}#held">${calls} an unknown outcome.</a>`;
}
