// Groups entries into calls. A request, its answers and its run are one call, and so are an intent,
// its outcome and its settlement.
import { type Meta, ownerOf, type Result, resultOf } from "../meta.ts";

/** Past this many unfinished calls, the oldest keeps the result that it has. */
const MAX_OPEN = 200_000;

/** A call, by its first entry. */
export interface Call {
  seq: number;
  tenantId: string;
  tool: string;
  time?: number;
}

/** How the unfinished calls have changed: each key's call, or `null` if it has none any more. */
export type OpenChanges = [key: string, Call | null][];

const BY_ACTION = new Map<string | undefined, Result>([
  ["reject", "refused"],
  ["cancel", "refused"],
  ["expire", "refused"],
  ["fail", "failed"],
  ["lose", "failed"],
  ["done", "allowed"],
  ["not-done", "failed"],
]);

/** What a later entry makes of a call that stood at `present`, if anything. */
function nextResult(meta: Meta, present: Result | undefined): Result | undefined {
  const { tool, decision, gate, action, approver, erased } = meta;
  if (tool?.startsWith("damper.")) {
    // Where there is no action to read, the decision says whether the request ended.
    const hasEnded = tool === "damper.approval" && decision === "deny" &&
      (approver ?? erased) !== undefined;
    if (present === "waiting" && (meta.isApproved || action === "raise")) return present;
    return BY_ACTION.get(action) ?? (hasEnded ? "refused" : undefined);
  }
  if (decision === "allow") return resultOf(meta);
  // A refusal at any other gate leaves the request as it was.
  if (decision === "deny" && gate === "approval" && present === "waiting") return "refused";
}

/** Knows the calls that later entries may still belong to. */
export class CallGrouper {
  readonly #open = new Map<string, Call>();
  #changes = new Map<string, Call | null>();

  /** The call that the next entry begins or changes, and its result from now on. */
  place(
    meta: Meta,
    time: number,
    resultAt: (seq: number) => Result | undefined,
  ): [Call, Result] | undefined {
    const { seq, tool, outcome, callId, origin, approvalRef } = meta;
    const tenantId = ownerOf(meta);
    const isOwnAct = tool?.startsWith("damper.");
    // A replay names the call that it repeats, and is one of its own.
    const ids = outcome === "replayed" ? [] : [approvalRef, callId, origin];
    const keys = ids.flatMap((id) => id ? [`${tenantId}\n${id}`] : []);
    let call = keys.map((key) => this.#open.get(key)).find(Boolean);
    const result = call ? nextResult(meta, resultAt(call.seq)) : resultOf(meta);
    // flue-guard's intent has no id, so its outcome stands for the call.
    if (!result || (!call && (!tool || isOwnAct || (result === "running" && !callId)))) return;

    const mayGoOn = result === "waiting" || result === "running" || (result === "failed" && !!call);
    call ??= {
      seq,
      tenantId,
      tool: tool!.trim(),
      time: Number.isNaN(time) ? undefined : time,
    };
    for (const key of keys) this.#set(key, mayGoOn ? call : null);
    return [call, result];
  }

  /** Gives the changes since it was last asked. */
  takeChanges(): OpenChanges {
    const changes = [...this.#changes];
    this.#changes = new Map();
    return changes;
  }

  /** Takes up the changes that another isolate has made. */
  apply(changes: OpenChanges): void {
    for (const [key, call] of changes) this.#set(key, call);
    this.#changes.clear();
  }

  #set(key: string, call: Call | null): void {
    if (call && this.#open.has(key)) return;
    if (call) this.#open.set(key, call);
    else if (!this.#open.delete(key)) return;
    // One that began and ended since the last block leaves no trace.
    if (call || !this.#changes.delete(key)) this.#changes.set(key, call);
    if (this.#open.size > MAX_OPEN) this.#open.delete(this.#open.keys().next().value!);
  }
}
