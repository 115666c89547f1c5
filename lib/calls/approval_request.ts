import { hash } from "node:crypto";
import { type Address, addressAt } from "../kv/address.ts";
import { type Conversation, labelOf } from "../policy/context.ts";
import type { Json } from "../values/json.ts";
import type { Call } from "./call.ts";

/** A call that waits for a person, or has their answer. It is deleted when it is spent. */
export interface RequestRecord {
  ref: string;
  status: "pending" | "approved" | "rejected";
  tenantId: string;
  actorId: string;
  tool: string;
  fingerprint: string;
  /** The call that first asked. */
  callId: string;
  conversation?: Conversation;
  reason?: string;
  /** The role that may decide it. */
  role: string;
  /** Only the model can run it, by repeating the call. */
  needsTurn: boolean;
  requestedAt: number;
  expiresAt: number;
  approver?: string;
  /** Until when one watcher has the job of acting on the decision. */
  takenUntil?: number;
}

/** What a request needs in order to run later. It is unredacted, and lives no longer than that. */
export interface HeldCall {
  args: Json;
  /** Absent if the context is to be looked up again. */
  context?: Json;
  expiresAt: number;
}

const SLOT_LENGTH = 32;
const REF = /^[0-9a-f]{32}-[0-9a-f]{8}$/;

/**
 * The same call by the same actor in the same conversation always falls in the same slot. In another
 * conversation, the same name and arguments can mean another sandbox or another agent's tool.
 */
export function slotOf({ ctx, tool, exact, request }: Call): string {
  const call = [
    ctx.tenantId,
    tool.name,
    exact.fingerprint,
    labelOf(request.principal.conversation),
  ];
  return hash("sha256", JSON.stringify(call)).slice(0, SLOT_LENGTH);
}

/** A ref names its slot and one use of it, so that an old decision cannot fall on a new request. */
export function newRef(slot: string): string {
  return `${slot}-${crypto.randomUUID().slice(0, 8)}`;
}

/** Whether `ref` could be one of the inbox's. */
export function isRef(ref: unknown): ref is string {
  return typeof ref === "string" && REF.test(ref);
}

/** The address of the request in a slot, or in a ref's slot. Without either, of all requests. */
export function requestAddress(slotOrRef?: string): Address<RequestRecord> {
  return addressAt(["approval", ...slotOrRef ? [slotOrRef.slice(0, SLOT_LENGTH)] : []]);
}

/** The address of a request's arguments. */
export function heldAddress(ref: string): Address<HeldCall> {
  return addressAt(["held", ref]);
}

/** The request, unless it has expired or is not the one that `ref` names. */
export function liveRequest(
  request: RequestRecord | undefined,
  now: number,
  ref: string | undefined = request?.ref,
): RequestRecord | undefined {
  return request && request.ref === ref && now < request.expiresAt ? request : undefined;
}
