import type { Json } from "../lib/values/json.ts";
import type { AuditEntry, AuditLog } from "../mod.ts";
import { LOGIN_MS, type Viewer } from "./viewer.ts";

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
      tenantId: tenantId ?? "*",
      tool: `damper.${act}`,
      decision: "allow",
      outcome: "success",
      requestedScopes: tenantId === undefined ? [] : [`tenant:${tenantId}`],
      args,
    });
  }

  /** Switches a login to the stored values. Gives its cookie, which names the record, so none is without one. */
  async reveal(viewer: Viewer): Promise<string> {
    const { seq, callId } = await this.record(viewer, "reveal");
    return `${seq}.${callId}`;
  }

  async isReveal(viewer: Viewer, cookie = ""): Promise<boolean> {
    const [, seq, callId] = /^(\d{1,15})\.(.+)$/.exec(cookie) ?? [];
    if (!seq) return false;
    const [entry] = await Array.fromAsync(this.log.stream({ from: +seq, to: +seq + 1 })).catch(
      () => [],
    );
    return entry?.callId === callId && entry.tool === "damper.reveal" &&
      entry.actorId === viewer.id &&
      Date.now() - Date.parse(entry.ts) < LOGIN_MS &&
      this.log.matchesHash(entry, true);
  }
}
