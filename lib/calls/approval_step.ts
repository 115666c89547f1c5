import type { AuditInput } from "../audit/entry.ts";
import type { Plan, Transaction } from "../kv/batch.ts";
import type { Write } from "../kv/records.ts";
import type { ApprovalAdapter } from "../policy/approval.ts";
import { credentialMasker } from "../redaction/redactors.ts";
import { clip } from "../values/json.ts";
import {
  heldAddress,
  liveRequest,
  newRef,
  requestAddress,
  type RequestRecord,
  slotOf,
} from "./approval_request.ts";
import { storedContext } from "./bindings.ts";
import type { Call } from "./call.ts";
import type { Ledger } from "./ledger.ts";
import { refusals } from "./refusals.ts";

/** Where calls go for approval: the application's adapter, or else the inbox. */
export interface ApprovalSettings {
  adapter?: ApprovalAdapter;
  role: string;
  ttlMs: number;
}

const GONE = "The approval has expired, or is spent.";

/** What a call's intent does to the inbox. */
export interface Grant {
  spend(tx: Transaction, now: number): void;
  /** The call did not run after all. */
  restore?(tx: Transaction): void;
}

function grantOf(request: RequestRecord): Grant {
  const address = requestAddress(request.ref);
  return {
    spend(tx, now) {
      if (liveRequest(tx.get(address), now, request.ref)?.status !== "approved") {
        throw refusals.notApproved(GONE);
      }
      tx.delete(address);
    },
    restore: (tx) => tx.peek(address) ? undefined : tx.set(address, request),
  };
}

/** A call that no longer needs approval ends its earlier request, or that would run it again. */
function waiverOf(call: Call): Grant | undefined {
  let address: ReturnType<typeof requestAddress>;
  try {
    address = requestAddress(slotOf(call));
  } catch {
    // Such arguments cannot have been held.
    return undefined;
  }
  return {
    spend(tx) {
      const request = tx.peek(address);
      if (request && request.status !== "rejected") discard(tx, request.ref);
    },
  };
}

/** Deletes a request and its arguments, if they are still there. It never throws. */
export function discard(tx: Transaction, ref: string): void {
  if (tx.peek(heldAddress(ref))) tx.delete(heldAddress(ref));
  if (tx.peek(requestAddress(ref))?.ref === ref) tx.delete(requestAddress(ref));
}

/**
 * Returns if the call may go on, with the grant to spend if it came from the inbox. Otherwise it
 * throws a refusal, or records that the call waits and throws `approval_pending`.
 */
export async function seekApproval(
  call: Call,
  ledger: Ledger,
  settings: ApprovalSettings,
): Promise<Grant | undefined> {
  call.gate = "approval";
  // A resumed call spends its approval whatever the policy says by now, or it could run twice.
  if (call.request.resumes) return await askInbox(call, undefined, ledger, settings);
  const answer = await call.ask("approval", call.tool.approval!);
  if (answer === false || answer === undefined) {
    return call.tool.sideEffect && !settings.adapter ? waiverOf(call) : undefined;
  }
  const reason = typeof answer === "string" && answer ? answer : undefined;
  if (!settings.adapter) return await askInbox(call, reason, ledger, settings);
  await askAdapter(call, reason, ledger, settings.adapter);
}

async function askAdapter(
  call: Call,
  reason: string | undefined,
  ledger: Ledger,
  adapter: ApprovalAdapter,
): Promise<void> {
  const tool = call.tool.name;
  const decision = await call.ask(
    "approval",
    (args, ctx) => adapter.request({ tool, args, ctx, reason }),
  );
  const text = (value: unknown): string | undefined =>
    typeof value === "string" ? clip(value, 512) : undefined;
  call.approvalRef = text(decision?.ref);
  call.approver = text(decision?.approver);
  if (decision?.pending) {
    await ledger.commit(pendingEntry(call, reason));
    throw refusals.pending(call.approvalRef ?? "");
  }
  if (decision?.approved === true) return;
  throw refusals.notApproved(String(decision?.reason ?? "The adapter did not approve."));
}

async function askInbox(
  call: Call,
  reason: string | undefined,
  ledger: Ledger,
  settings: ApprovalSettings,
): Promise<Grant> {
  const { exact: { fingerprint }, request: { resumes } } = call;
  const slot = slotOf(call);
  const address = requestAddress(slot);
  while (true) {
    const stored = await ledger.records.read(address);
    const found = liveRequest(stored, ledger.now(), resumes?.ref);
    if (found ? found.fingerprint !== fingerprint : resumes) throw refusals.notApproved(GONE);
    call.approvalRef = found?.ref ?? newRef(slot);
    call.approver = found?.approver;
    call.origin = found?.callId;
    if (found?.status === "approved") return grantOf(found);
    if (found?.status === "rejected") throw refusals.notApproved("The request was rejected.");
    const writes = found ? [] : await newRequest(call, reason, ledger, settings);
    const ref = call.approvalRef;
    const isStillSo = (tx: Transaction): boolean => {
      const present = tx.get(address);
      if (stored && !found) discard(tx, stored.ref);
      for (const write of writes) tx.put(write);
      return present?.ref === stored?.ref && present?.status === stored?.status;
    };
    const undo: Plan | undefined = found ? undefined : (tx) => discard(tx, ref);
    if (await ledger.changeIf(isStillSo, pendingEntry(call, reason), undo)) {
      throw refusals.pending(ref);
    }
  }
}

async function newRequest(
  call: Call,
  reason: string | undefined,
  { records }: Ledger,
  { role, ttlMs }: ApprovalSettings,
): Promise<Write[]> {
  const { ctx, tool, exact, request: { principal } } = call;
  const ref = call.approvalRef!;
  const requestedAt = records.clock();
  const expiresAt = requestedAt + ttlMs;
  let needsTurn = !!tool.needsTurn || !exact.restorable;
  let context;
  try {
    if (!principal.isLookedUp) context = storedContext(ctx);
  } catch {
    needsTurn = true;
  }
  return [
    await records.stage(heldAddress(ref), { args: exact.json, context, expiresAt }),
    records.encode(requestAddress(ref), {
      ref,
      status: "pending",
      tenantId: ctx.tenantId,
      actorId: ctx.actor.id,
      tool: tool.name,
      fingerprint: exact.fingerprint,
      callId: call.id,
      conversation: principal.conversation,
      reason: reason && clip(credentialMasker.text(reason), 2000),
      role,
      needsTurn,
      requestedAt,
      expiresAt,
    }),
  ];
}

function pendingEntry(call: Call, reason: string | undefined): AuditInput {
  const more = { error: "approval_pending", gate: "approval", detail: call.loggedText(reason) };
  return call.entry("defer", "pending", more);
}
