// In format 1 a record had no header, and so named no chain. Approval requests had a table of their own.
import { Buffer } from "node:buffer";
import { addNotice, RETENTION_MS } from "../approvals/notices.ts";
import type { RequestRecord } from "../approvals/request.ts";
import { saveRequest } from "../approvals/request_records.ts";
import { endingNotice } from "../approvals/requests.ts";
import { findHomes } from "../audit/directory.ts";
import type { Keyring } from "../audit/keyring.ts";
import { KvLayout, lastHeader, listChains } from "../audit/kv_layout.ts";
import { parseLine } from "../audit/line.ts";
import { GovernanceConfigError } from "../errors.ts";
import {
  type Address,
  addressOf,
  rangeUnder,
  splitAddress,
  timeOrderedId,
} from "../store/address.ts";
import { inBatches, type State } from "../store/bulk.ts";
import { fromPointer, readChunks } from "../store/chunks.ts";
import type { Connection } from "../store/connection.ts";
import { Cipher, isEncrypted } from "../store/encryption.ts";
import { parseRecord } from "../store/records.ts";
import type { Item } from "../store/store.ts";
import { type Table, tableOf } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";

/** What the conversion works with. */
interface Upgrade {
  /** The state without an HMAC key. An unencrypted record stays so until an HMAC key is adopted. */
  plain: State;
  keyed: State;
  keyring: Keyring;
  tables: readonly Table[];
  /** The default chain of the app that is opening the database. */
  chain: string;
}

/** A request of format 1. Its arguments were stored as they are now. */
interface OldRequest extends
  Pick<
    RequestRecord,
    | "ref"
    | "tenantId"
    | "actorId"
    | "tool"
    | "conversation"
    | "callId"
    | "fingerprint"
    | "reason"
    | "needsTurn"
    | "requestedAt"
    | "expiresAt"
  > {
  status: "pending" | "approved" | "rejected";
  role: string;
  approver?: string;
  takenUntil?: number;
}

/** Converts every record of format 1, and returns how many `keyring` cannot decrypt. */
export async function fromFormat1(
  { plain, keyed, keyring, tables, chain }: Upgrade,
): Promise<number> {
  const { connection } = plain.records;
  const cipher = new Cipher(keyring.secrets());
  let mentions: Promise<Map<unknown, string>> | undefined;
  let unread = 0;

  async function convert(item: Item): Promise<void> {
    const at = addressOf(item);
    const chunks = item.value && fromPointer(item.value);
    const bytes = chunks ? await readChunks(connection, chunks) : item.value;
    if (!bytes || !(isEncrypted(bytes) || bytes[0] === "{".charCodeAt(0))) return;
    const text = isEncrypted(bytes) ? cipher.decrypt(bytes, at.id) : Buffer.from(bytes).toString();
    if (text === undefined) unread++;
    const value = parseRecord(text);
    if (!value) return;

    const owner = (await (mentions ??= readMentions(connection, chain))).get(mention(at, value)) ??
      chain;
    const { records, writer } = isEncrypted(bytes) ? keyed : plain;
    const table = tableOf(tables, at);
    const isRequest = splitAddress(at)[0] === "approval";
    const write = isRequest
      ? undefined
      : await records.stage(table?.at(table.keyOf(at)) ?? at, value, owner);
    await records.load(at, item);
    const veto = await writer.write({
      chain: owner,
      // Replace the old record in the same commit, so that an older Damper cannot also use it.
      plan(tx) {
        if (tx.snapshot(at).version !== item.version) return "changed";
        if (write) return tx.put(write);
        tx.delete(at);
        convertRequest(tx, value as OldRequest, connection.clock());
      },
    });
    if (veto) await convert(await connection.get(item.key));
  }

  for await (const page of connection.pages(rangeUnder())) await inBatches(page, convert);
  if (unread && !keyring.find((await lastHeader(connection, chain))?.keyId)) {
    throw new GovernanceConfigError(
      `The database's state is encrypted, and hmacKey is ${
        keyring.keys.length ? "not its key" : "not set"
      }.`,
    );
  }
  return unread;
}

function convertRequest(tx: Transaction, old: OldRequest, now: number): void {
  const { status, role, approver: by, takenUntil, expiresAt: deadline, ...same } = old;
  const request: RequestRecord = {
    ...same,
    deadline,
    version: 0,
    revision: 0,
    revealedTo: [],
    order: timeOrderedId(),
    state: status === "pending" ? "waiting" : status,
    slots: [old.ref.slice(0, 32)],
    need: { approvers: 1, roles: [role], requester: false },
    votes: by ? [{ by, approve: status === "approved", at: now }] : [],
    ended: status === "rejected" ? { at: now, by } : undefined,
    expiresAt: deadline + RETENTION_MS,
  };
  saveRequest(tx, undefined, request);
  if (status === "rejected" && takenUntil !== deadline) {
    addNotice(tx, endingNotice(request)!);
  }
}

/**
 * Finds the chain whose entries mention each call, request, tenant and tool. If there is only one
 * chain, nothing is read.
 */
async function readMentions(connection: Connection, own: string): Promise<Map<unknown, string>> {
  const tenantChains = await findHomes(connection);
  const others = (await Array.fromAsync(listChains(connection)))
    .filter((name) => name !== own && !name.endsWith(".access") && !tenantChains.has(name));
  const found = new Map<unknown, string>();
  // This app's chain comes last, so that it gets whatever two chains both mention.
  for (const chain of others.length ? [...others, own] : []) {
    const layout = new KvLayout(connection, chain);
    for await (const page of connection.pages(layout.range(0, Infinity))) {
      for (const item of page) {
        const { entry } = parseLine((await layout.toRow(item)).text);
        if (!entry) continue;
        const { tenantId, tool, callId, idempotencyKey, approvalRef } = entry;
        const ids = idempotencyKey ?? approvalRef ? [callId, approvalRef] : [];
        for (const id of [...ids, tenantId, `${tenantId}\n${tool}`]) found.set(id, chain);
      }
    }
  }
  return found;
}

/** The id under which {@linkcode readMentions} lists a record's chain. */
function mention(at: Address, value: { callId?: string; tenantId?: string }): unknown {
  const [table, ...parts] = splitAddress(at);
  if (table === "limit") return `${parts[0]}\n${parts[1]}`;
  return value.callId ?? value.tenantId ?? parts.at(-1);
}
