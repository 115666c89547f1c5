import { getCookie } from "hono/cookie";
import { keyOf } from "../lib/audit/chain.ts";
import type { AuditEntry } from "../lib/audit/entry.ts";
import { fromEntry } from "../lib/audit/line.ts";
import type { AuditLog } from "../lib/audit/log.ts";
import type { Json } from "../lib/values/json.ts";
import { can, LOGIN_MS, remember, REVEAL, type Viewer } from "./auth.ts";
import type { Visit } from "./site.ts";

/** Who was shown stored values. It is a chain of its own, so it works when the main one is broken. */
export class AccessLog {
  readonly log: AuditLog;

  constructor(log: AuditLog) {
    this.log = log;
  }

  /** Must have resolved before anything is shown. */
  record({ id, tenantId }: Viewer, act: string, args?: Json): Promise<AuditEntry> {
    return this.log.append({
      actorId: id,
      tenantId: tenantId ?? "damper",
      tool: `damper.${act}`,
      decision: "allow",
      outcome: "success",
      requestedScopes: [],
      args,
    });
  }

  /** Switches a login to the stored values. Its cookie names the record, so none is without one. */
  async reveal(c: Visit): Promise<void> {
    const { seq, callId } = await this.record(c.var.viewer, "reveal");
    remember(c, REVEAL, `${seq}.${callId}`);
  }

  async isRevealed(c: Visit): Promise<boolean> {
    const { viewer } = c.var;
    const [, seq, callId] = /^(\d{1,15})\.(.+)$/.exec(getCookie(c, REVEAL) ?? "") ?? [];
    if (!seq || !can(viewer, "auditor")) return false;
    const [entry] = await Array.fromAsync(this.log.stream({ from: +seq, to: +seq + 1 })).catch(
      () => [],
    );
    const { keyring } = this.log;
    return entry?.callId === callId && entry.tool === "damper.reveal" &&
      entry.actorId === viewer.id &&
      Date.now() - Date.parse(entry.ts) < LOGIN_MS &&
      !!keyOf(fromEntry(entry), keyring, keyring.current);
  }
}
