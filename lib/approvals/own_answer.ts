// A requester's answer that arrives through a framework's own confirmation prompt. A client can
// send such an answer again, so each answer has an id that counts only once.
import { hash } from "node:crypto";
import type { TrustedContext } from "../identity/context.ts";
import { defineTable, OPERATOR, type Table } from "../store/table.ts";
import type { Plan } from "../store/transaction.ts";
import { LEASE_MS } from "./jobs.ts";
import { RETENTION_MS } from "./notices.ts";
import { asOf, awaitsRequester, cancel, type RequestRecord, vote } from "./request.ts";
import type { Requests } from "./requests.ts";

/** A user's answer to the confirmation of their own call. */
export interface OwnAnswer {
  /** Stays the same if the answer is sent again. */
  id: string;
  approve: boolean;
  /** The `revision` of the arguments that they saw. */
  revision: number;
}

/** A hash of each answer that has counted. */
export const usedAnswers: Table<{ expiresAt: number }, "digest"> = defineTable({
  name: "answer",
  key: ["digest"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: (record) => record.expiresAt,
});

function nextState(
  request: RequestRecord,
  by: TrustedContext,
  { approve, revision }: OwnAnswer,
  now: number,
): [action: string, next: RequestRecord | Error] | undefined {
  if (!awaitsRequester(request)) return approve ? undefined : ["cancel", cancel(request, by, now)];
  if (approve && revision !== request.revision) return undefined;
  // The call that carried the answer runs the request. A watcher runs it only if that call is lost.
  const runAfter = revision ? undefined : now + LEASE_MS;
  const next = vote(request, by, { approve, at: now });
  return [
    approve ? "confirm" : "reject",
    next instanceof Error || next.state !== "approved" ? next : { ...next, runAfter },
  ];
}

/** Records a confirmation, or ends the request on a "no". An answer that does not apply does nothing. */
export async function answerOwn(
  requests: Requests,
  ref: string,
  by: TrustedContext,
  answer: OwnAnswer,
): Promise<void> {
  const { ledger } = requests;
  const digest = hash("sha256", JSON.stringify([by.tenantId, by.actor.id, answer.id]));
  const used = usedAnswers.at({ digest });
  while (true) {
    const [stored, { version }] = await Promise.all([
      requests.read(ref),
      ledger.records.snapshot(used),
    ]);
    const now = ledger.now();
    const [action, next] = stored && nextState(asOf(stored, now), by, answer, now) || [];
    if (version !== null || !action || !next || next instanceof Error) return;
    const fields = action === "cancel" ? {} : { approver: by.actor.id };
    const also: Plan = (tx) => tx.set(used, { expiresAt: now + RETENTION_MS });
    // There is no notice, because the framework itself tells the model.
    if (await requests.apply({ next, by, action, fields, also }, null)) return;
  }
}

/** Cancels a request for its requester, if `isDue` holds for the request as it now stands. */
export async function withdrawOwn(
  requests: Requests,
  ref: string,
  by: TrustedContext,
  reason: string,
  isDue: (request: RequestRecord) => boolean,
): Promise<void> {
  while (true) {
    const stored = await requests.read(ref);
    const now = requests.ledger.now();
    const next = stored && isDue(asOf(stored, now)) && cancel(stored, by, now, reason);
    if (!next || next instanceof Error) return;
    if (await requests.apply({ next, by, action: "cancel" }, null)) return;
  }
}
