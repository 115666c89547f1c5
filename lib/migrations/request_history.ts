// Before format 3 a request kept no history, and no link to its held key. Both are in the audit log.
import {
  changedPaths,
  type EditRecord,
  edits,
  saveOutcome,
  versionKey,
  type VersionRecord,
  versions,
} from "../approvals/history.ts";
import { type RequestRecord, settle, type Vote } from "../approvals/request.ts";
import { markShard, requestTable } from "../approvals/request_records.ts";
import { APPROVAL_TOOL } from "../approvals/requests.ts";
import type { AuditEntry } from "../audit/entry.ts";
import { isDigest, type Keyring, UNKEYED } from "../audit/keyring.ts";
import { KvLayout, lastHeader } from "../audit/kv_layout.ts";
import { Parsed, parseLine } from "../audit/line.ts";
import { type OpenClaim, openClaims } from "../idempotency/claim_records.ts";
import { claimId, settlements } from "../idempotency/claims.ts";
import { inBatches, type State } from "../store/bulk.ts";
import type { Connection } from "../store/connection.ts";
import type { Json } from "../values/json.ts";

/** How far back each chain is read, since every call waits for the upgrade. */
const MAX_ENTRIES = 100_000;

/** A request without a history, with what is found for it. */
interface Old {
  request: RequestRecord;
  state: State;
  app: string;
  entries: AuditEntry[];
  run?: RequestRecord["run"];
}

/**
 * Gives each request its history, and its place in the searchable lists.
 * @returns The number of records that need another HMAC key.
 */
export async function addHistories(keyed: State, plain: State, keyring: Keyring): Promise<number> {
  const { records } = keyed;
  const all = new Map<unknown, Old>();
  let unread = 0;
  await inBatches(records.scan<RequestRecord>(requestTable.range()), async ([at, found]) => {
    if (found.problem === "needs_key") {
      // Another app's request that has a history needs nothing, though it cannot be read here.
      const range = versions.range(requestTable.keyOf(at).ref);
      if (!(await records.connection.retry((store) => store.list(range, 1))).length) unread++;
    }
    const request = found.value ?? found.unencrypted as RequestRecord | undefined;
    if (!request || (await records.snapshot(versions.at(versionKey(request)))).version) return;
    const state = found.value ? keyed : plain;
    all.set(request.ref, { request, state, app: found.chain!, entries: [] });
  });
  if (!all.size) return unread;

  for await (const [at, found] of records.scan<OpenClaim>(openClaims.range())) {
    const claim = found.value ?? found.unencrypted as OpenClaim | undefined;
    const old = all.get(claim?.spends);
    if (old) old.run = { callId: claim!.callId, claimId: claimId(claim!.callId, at) };
  }
  for (const chain of new Set(all.values().map(({ request, app }) => request.chain ?? app))) {
    for await (const { entry, hashed } of entriesOfRequests(records.connection, chain)) {
      const old = all.get(entry.approvalRef);
      // An encrypted record takes nothing from an entry that anyone could have written.
      const key = keyring.find(entry.keyId) ?? UNKEYED;
      const isForgeable = key === UNKEYED && old?.state === keyed && keyring.keys.length > 0;
      if (old && !isForgeable && isDigest(key, hashed, entry.hash)) old.entries.push(entry);
    }
  }
  await inBatches(all.values(), convert);
  return unread;
}

async function* entriesOfRequests(connection: Connection, chain: string): AsyncGenerator<Parsed> {
  const layout = new KvLayout(connection, chain);
  const last = (await lastHeader(connection, chain))?.seq ?? 0;
  const range = layout.range(Math.max(0, last - MAX_ENTRIES), Infinity);
  for await (const page of connection.pages(range, 500)) {
    for (const item of page) {
      const { text } = await layout.toRow(item);
      const line = text?.includes('"approvalRef"') && parseLine(text);
      if (line instanceof Parsed && line.body === "intact") yield line;
    }
  }
}

type Step = { version: VersionRecord; edit?: EditRecord };

/** Every version of a request, or only an empty present one if the audit log lacks any. */
function replay({ request: { revision, expiresAt }, entries }: Old): Map<number, Step> {
  const first = entries.find(({ decision }) => decision === "defer");
  const steps: Step[] = [{
    version: { args: first?.args as Json, reason: first?.detail, expiresAt },
  }];
  let votes: Vote[] = [];
  for (const { tool, outcome, actorId: by, detail: reason, ts, args } of entries) {
    if (tool !== APPROVAL_TOOL || outcome !== "success") continue;
    const [{ action, before, after }, at] = [Object(args), Date.parse(ts)];
    if (action === "approve" || action === "confirm") votes.push({ by, approve: true, reason, at });
    if (action !== "edit") continue;
    const changed = changedPaths([before, after], [before, after]);
    steps.push({
      version: { args: after, changed, expiresAt },
      edit: { by, at, reason, voided: votes, expiresAt },
    });
    votes = [];
  }
  return new Map(
    steps.length === revision + 1 ? steps.entries() : [[revision, { version: { expiresAt } }]],
  );
}

async function convert(old: Old): Promise<void> {
  const { request: { ref, tool }, state: { records, writer }, app, entries } = old;
  const steps = await Promise.all([...replay(old)].map(async ([revision, { version, edit }]) => {
    const key = versionKey({ ref, revision });
    return { key, edit, write: await records.stage(versions.at(key), version, app) };
  }));
  const ran = entries.findLast((entry) => entry.tool === tool && entry.decision === "allow");
  const wasRefused = entries.some((entry) =>
    entry.tool === APPROVAL_TOOL && Object(entry.args).action === "fail"
  );
  const { value: { claim } = {} } = ran?.callId
    ? await records.snapshot(settlements.at({ callId: ran.callId }))
    : {};
  const people = steps.flatMap(({ edit }) => edit ? [edit, ...edit.voided] : []).map(({ by }) =>
    by
  );
  await writer.write({
    chain: app,
    plan(tx) {
      const stored = tx.peek(requestTable.at({ ref }));
      if (!stored || tx.snapshot(versions.at(versionKey(stored))).version) return;
      const request: RequestRecord = {
        ...stored,
        earlierDeciders: [...new Set([...people, ...stored.editedBy ? [stored.editedBy] : []])],
        run: claim ? { callId: claim.callId, claimId: claim.id } : old.run,
        effect: stored.state !== "failed" ? undefined : wasRefused ? "none" : "unknown",
      };
      const finding = stored.state === "failed" && claim?.settled;
      tx.set(
        requestTable.at({ ref }),
        finding ? settle(request, finding.done, Date.parse(finding.at)) : request,
      );
      markShard(tx, ref);
      if (ran && stored.ended) saveOutcome(tx, request, ran);
      for (const { key, edit, write } of steps) {
        tx.put(write);
        if (edit) tx.set(edits.at(key), edit);
      }
    },
  });
}
