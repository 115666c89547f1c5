// Runs an erasure. It can be interrupted at any point and run again, because data that is needed to
// find other data is erased last.
import type { Requests } from "../approvals/requests.ts";
import { accessLog, appendUnderLock } from "../audit/database_log.ts";
import { dropDerived } from "../audit/derived.ts";
import type { AuditEntry, AuditInput } from "../audit/entry.ts";
import type { Ledger } from "../audit/ledger.ts";
import { copyForTenant } from "../audit/ownership.ts";
import { ERASE_TOOL } from "../audit/removal_records.ts";
import { AuditUnavailableError } from "../errors.ts";
import { actEntry, attempt, requireAdmin } from "../identity/acts.ts";
import type { Chains } from "../identity/chains.ts";
import { freezeContext } from "../identity/context.ts";
import type { Switches } from "../limits/switches.ts";
import { logText } from "../redaction/log_view.ts";
import type { Redactor } from "../redaction/redactors.ts";
import {
  LockLostError,
  type MaintenanceLock,
  withMaintenanceLock,
} from "../store/maintenance_lock.ts";
import { ERASED, OPERATOR, type Table } from "../store/table.ts";
import * as is from "../values/options.ts";
import { errorMessage } from "../values/thrown.ts";
import { eraseEntries } from "./erase_entries.ts";
import type { ChainErasure, EraseReport } from "./erase_report.ts";
import { StateErasure } from "./erase_state.ts";
import { Findings } from "./findings.ts";
import { REMOVAL, type RemovalOptions, requireKvLog } from "./removal.ts";
import { type EraseSelector, type Match, Selection } from "./selection.ts";
import { findPredecessor, findSuccessor } from "./successor.ts";

/** What an erasure works on. */
interface Erasable {
  chains: Chains;
  tables: readonly Table[];
  requests: Pick<Requests, "cancelForErasure">;
  switches: Pick<Switches, "list">;
  /**
   * The calls that are running in this process. A call without a side effect has no entry until it
   * ends.
   */
  running(): AuditInput[];
}

/** Everything that one selector matches. */
interface Found {
  ledger: Ledger;
  /** The matches in the default chain, or in the chain that the selector's `seqs` refer to. */
  main: Findings;
  access: Findings;
  tenants: Map<string, Findings>;
  state: StateErasure;
}

/** Erases what a selector finds, in every chain, the access chain and the state. */
export async function erase(
  app: Erasable,
  selector: EraseSelector,
  options: RemovalOptions,
): Promise<EraseReport> {
  const { chains } = app;
  is.parseOptions("erase", is.fields(REMOVAL, { by: is.object }), options);
  const { dryRun, onProgress } = options;
  const by = freezeContext(options.by);
  requireKvLog(chains.home, "erased");
  const selection = await attempt(chains, ERASE_TOOL, by, {}, () => {
    requireAdmin(by);
    return new Selection(selector, by);
  });
  // A tenant's admin must not learn whether another tenant's chain exists, so the name is not
  // checked. The selection matches nothing in such a chain.
  const ledger = by.tenantId === OPERATOR
    ? await chains.require(selector.chain)
    : chains.named(selector.chain);
  if (dryRun) {
    return await report(app, selection, await find(app, ledger, selection, onProgress), []);
  }
  return await withMaintenanceLock(ledger.database.connection, async (lock) => {
    const found = await find(app, ledger, selection, onProgress);
    const recordedAt = await remove(app, lock, selection, found, { ...options, by });
    return await report(app, selection, found, recordedAt);
  });
}

/** Reads the logs and the state, and changes nothing. */
async function find(
  { chains, tables, running }: Erasable,
  ledger: Ledger,
  selection: Selection,
  onProgress: RemovalOptions["onProgress"],
): Promise<Found> {
  const [ids, now, { seqs }] = [new Set<string>(), ledger.now(), selection.selector];
  // List the running calls first, because their entries may be appended after the scan has ended.
  const underWay = seqs
    ? []
    : running().filter((entry) => selection.matchEntry(entry as AuditEntry));
  const state = new StateErasure(chains.home, tables, selection, ids);
  await state.findText();

  const main = new Findings(ledger.log, selection, ids);
  const { count } = await ledger.log.status();
  await main.scan(now, (read) => onProgress?.("read", read, count));
  for (const { callId } of underWay) main.running.add(callId!);
  const access = new Findings(accessLog(chains.home.log), selection, new Set());
  if (!seqs) await access.scan(now);
  const tenants = new Map<string, Findings>();
  for await (const name of seqs ? [] : chains.names(selection.tenantId)) {
    tenants.set(name, new Findings(chains.named(name).log, selection, ids));
    await tenants.get(name)!.scan(now);
  }
  await state.find();
  return { ledger, main, access, tenants, state };
}

/** Erases what was found, and returns the seqs of the erasure records in the main chain. */
async function remove(
  { chains, requests }: Erasable,
  lock: MaintenanceLock,
  selection: Selection,
  { ledger, main, access, tenants, state }: Found,
  { by, reason, onProgress }: RemovalOptions,
): Promise<number[]> {
  const logs = [main, ...tenants.values()];
  async function cancelRequests(filter: (ref: string) => boolean): Promise<void> {
    const refs = new Set([...state.open].filter(filter));
    if (!refs.size) return;
    for (const ref of refs) await requests.cancelForErasure(ref, by, lock.fence);
    for (const findings of logs) await findings.addEndings(refs);
    await state.find();
  }
  const goesLast = (id: string): boolean => state.leadsToEntries(id);
  const goesFirst = (id: string): boolean => !goesLast(id);
  await cancelRequests(goesFirst);

  // An erasure record names the selector's fields, but never their values. After a restore,
  // `erasureId` and `match` lead from the records to the person.
  const detail = selection.names.reduce((text, name) => text?.replaceAll(name, ERASED), reason);
  const about = {
    selectedBy: Object.keys(selection.selector),
    inTenant: selection.tenantId ?? OPERATOR,
    erasureId: crypto.randomUUID(),
  };
  const record = (match?: Match): AuditInput =>
    actEntry(chains, ERASE_TOOL, by, { args: { ...about, match, records: state.count }, detail });
  // A tenant's chain must not reveal who the operator is, or what was erased in other chains.
  const recordIn = ({ tenantChain }: Ledger, match: Match): AuditInput => {
    if (!tenantChain) return record(match);
    const entry = { ...record(), args: { ...about, match } };
    return by.tenantId === OPERATOR ? copyForTenant(entry, selection.tenantId ?? OPERATOR) : entry;
  };

  const recordedAt: number[] = [];
  const needsOperatorRecord = by.tenantId === OPERATOR &&
    (ledger.tenantChain ? [main] : [...tenants.values()]).some(({ seqs }) => seqs.length);
  if (state.count || needsOperatorRecord) {
    const own = await chains.find(by);
    const seq = await appendUnderLock(own.log, lock, record());
    if (own === ledger) recordedAt.push(seq);
  }

  async function eraseIn(chain: Ledger, findings: Findings): Promise<void> {
    for (const [match, seqs] of findings.take()) {
      const onErased = (done: number): void => onProgress?.("removed", done, seqs.length);
      const newRecord = (): AuditInput => recordIn(chain, match);
      // Drop derived values before erasing, in case of a crash, and again afterwards, in case a
      // reader has rebuilt them meanwhile.
      await dropDerived(chain, lock);
      const records = await eraseEntries(chain.log, lock, seqs, newRecord, onErased);
      if (findings === main) recordedAt.push(...records);
      await dropDerived(chain, lock);
    }
  }
  // One chain that cannot be written to must not keep the other chains from being erased.
  const failures = new Map<string, string>();
  const noteFailure = ({ log }: Findings) => (error: unknown): void => {
    if (error instanceof LockLostError) throw error;
    failures.set(log.chain!, `"${log.chain}": ${errorMessage(error)}`);
  };
  async function eraseLogs(): Promise<void> {
    for (const [match, seqs] of access.take()) {
      await eraseEntries(access.log, lock, seqs, () => record(match)).catch(noteFailure(access));
    }
    await eraseIn(ledger, main);
    for (const [name, findings] of tenants) {
      await eraseIn(chains.named(name), findings).catch(noteFailure(findings));
    }
  }
  await state.apply(lock, goesFirst);
  await eraseLogs();
  // Cancelling a request deletes its arguments, and adds an entry.
  await cancelRequests(goesLast);
  await eraseLogs();
  await state.apply(lock, goesLast);
  await state.dropOrphans(lock);
  if (!ledger.tenantChain) await dropDerived(ledger, lock);

  // Admins who erase themselves are named by the records that they have just written.
  if (by.actor.id === selection.selector.actorId) {
    for (const findings of [...logs, access]) await findings.addMentions();
  }
  if (!failures.size) return recordedAt;
  throw new AuditUnavailableError(
    `Everything was erased but in ${[...failures.values()].slice(0, 5).join(" ")} ` +
      "`damper recover --archive` takes a broken chain out of the database.",
  );
}

async function report(
  { chains, switches }: Erasable,
  { selector, tenantId, by }: Selection,
  { main, access, tenants, state }: Found,
  recordedAt: number[],
): Promise<EraseReport> {
  const all = [main, ...tenants.values()];
  const byChain = [...tenants]
    .filter(([, { seqs, broken, mentions }]) => seqs.length || broken.length || mentions.length)
    .map(([name, findings]) => [name, toChainErasure(findings)]);
  const off = selector.actorId === undefined ? [] : await switches.list({ tenantId: by.tenantId });
  const keptSwitches = off
    .filter((one) => one.actorId === selector.actorId)
    .filter((one) => [OPERATOR, tenantId ?? one.tenantId].includes(one.tenantId))
    .map(({ tenantId, actorId, tool }) => ({ tenantId, actorId, ...tool && { tool } }));
  const calls = new Set(all.flatMap((findings) => [...findings.running]));
  const inText = all.reduce((sum, findings) => sum + findings.inText, 0);
  const successor = await findSuccessor(chains.home.log);
  const predecessor = await findPredecessor(chains.home.log);
  const warning = [
    predecessor &&
    `This chain replaced "${predecessor}", which still has its earlier entries. Erase there too, or archive it.`,
    successor &&
    `This chain was recovered as "${successor}", which has its state and its later entries. Erase there too.`,
    maskingWarning(selector, chains.redactor),
    [...tenants.values()].some(({ mentions }) => mentions.length) &&
    "Entries in tenants' chains still name this person.",
    inText > 0 &&
    `Entries that stay, and have this id inside a longer text: ${inText}. Preview an erasure by "contains" to see them.`,
  ].filter(Boolean).join(" ");
  return {
    ...tenants.size > 0 && { chains: Object.fromEntries(byChain) },
    seqs: main.seqs,
    accessSeqs: access.seqs,
    approvedForOthers: all.reduce((sum, findings) => sum + findings.approvedForOthers, 0),
    records: state.count,
    cancelled: state.open.size,
    recordedAt,
    ...warning && { warning },
    kept: {
      format1: main.format1,
      broken: main.broken,
      mentions: main.mentions,
      access: { format1: access.format1, broken: access.broken, mentions: access.mentions },
      records: state.mentions,
      switches: keptSwitches,
      // The state has the same calls, plus those whose entries were pruned, so take the larger.
      running: Math.max(calls.size, ...state.running.values()),
    },
  };
}

function toChainErasure({ seqs, broken, mentions }: Findings): ChainErasure {
  return { seqs, broken, ...mentions.length > 0 && { mentions } };
}

/** Warns if the redactor masks the selected text, because the log cannot be searched for it. */
function maskingWarning(
  { contains, mentions, actorId }: EraseSelector,
  redactor: Redactor,
): string | undefined {
  const isMasked = (text?: string): boolean =>
    text !== undefined && logText(text, redactor) !== text;
  if (isMasked(contains) || isMasked(mentions)) {
    return "The log masks this text, so it cannot be searched for it. Only calls whose stored result or " +
      "request still holds the text were found. To find the rest, select by the actor, the conversation, " +
      "or an id that the log keeps, such as a customer's or an order's.";
  }
  if (isMasked(actorId)) {
    return "The log masks this id in arguments and results, so other people's entries about this person " +
      "may not be listed. To find them, select by an id that the log keeps, such as a customer's or an order's.";
  }
}
