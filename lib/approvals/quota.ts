// Counts each actor's waiting requests. They are counted by deadline, so an expired request stops
// counting without a write.
import { defineTable, type Table } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import type { RequestRecord } from "./request.ts";

/** Past this many deadlines, the first two are counted as one, so the record stays small. */
const MAX_DEADLINES = 200;

interface Quota {
  waiting: [deadline: number, count: number][];
  expiresAt: number;
}

type Asker = Pick<RequestRecord, "tenantId" | "actorId">;

/** How many requests wait for each actor. */
export const quotas: Table<Quota, "app" | "tenantId" | "actorId"> = defineTable({
  name: "quota",
  key: ["app", "tenantId", "actorId"],
  tenant: (key) => key.tenantId,
  people: (key) => [key.actorId],
  contents: (key) => ({ data: key.actorId }),
  erase: "delete",
  expiresAt: (quota) => quota.expiresAt,
  recover: "drop",
});

/** How long until fewer than `max` of an actor's requests wait, if none is decided. It is 0 if fewer do now. */
export function waitForRoom(tx: Transaction, asker: Asker, max: number, now: number): number {
  let later = 0;
  const { waiting = [] } = tx.peek(quotas.at({ ...asker, app: tx.chain })) ?? {};
  const [deadline = now] = waiting.findLast(([, count]) => (later += count) >= max) ?? [];
  return Math.max(0, Math.ceil(deadline - now));
}

/** Adds `change` to the number of the actor's waiting requests. */
export function countWaiting(tx: Transaction, request: RequestRecord, change: number): void {
  if (!change) return;
  const at = quotas.at({ ...request, app: tx.chain });
  const counts = new Map(tx.peek(at)?.waiting);
  const deadline = change > 0
    ? request.deadline
    : counts.keys().find((time) => time >= request.deadline);
  if (deadline === undefined) return;
  counts.set(deadline, (counts.get(deadline) ?? 0) + change);
  const waiting = [...counts].filter(([, count]) => count > 0).sort(([a], [b]) => a - b);
  if (waiting.length > MAX_DEADLINES) {
    waiting.splice(0, 2, [waiting[1][0], waiting[0][1] + waiting[1][1]]);
  }
  if (waiting.length) tx.set(at, { waiting, expiresAt: waiting.at(-1)![0] });
  else tx.delete(at);
}
