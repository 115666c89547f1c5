// An erasure, from the scan to its record. State goes before entries, since entries lead to it.
import { migrate } from "../approvals/migration.ts";
import { isOpen } from "../approvals/request.ts";
import type { Requests } from "../approvals/requests.ts";
import { isChainName } from "../audit/chain_name.ts";
import { findHomes } from "../audit/directory.ts";
import type { AuditInput } from "../audit/entry.ts";
import type { Ledger } from "../audit/ledger.ts";
import { accessLog } from "../audit/logs.ts";
import { ERASE_TOOL } from "../audit/vouchers.ts";
import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { freezeContext, type TrustedContext } from "../identity/context.ts";
import { type Operations, requireAdmin } from "../identity/operations.ts";
import { address, rangeUnder } from "../store/address.ts";
import * as is from "../values/options.ts";
import { errorMessage } from "../values/thrown.ts";
import { eraseEntries, Findings } from "./erase_entries.ts";
import { StateErasure } from "./erase_state.ts";
import { type EraseSelector, Selection } from "./selection.ts";

/** Who removes something from the log, and why. */
export interface RemovalOptions {
  /** Someone with the role `admin`. */
  by: TrustedContext;
  /** Why, for the record. */
  reason?: string;
  /** Only report what would go. */
  dryRun?: boolean;
  /** Is told how far each stage has come. */
  onProgress?: (stage: "read" | "removed", count: number, total: number) => void;
}

/** What an erasure found in a tenant's chain. */
export interface ChainErasure {
  /** The entries whose bodies are gone. */
  seqs: number[];
  /** The entries that fail their hash, and are kept. */
  broken: number[];
}

/** What an erasure removed, or would. */
export interface EraseReport {
  /** The entries whose bodies are gone. */
  seqs: number[];
  /** The same, of the access chain. */
  accessSeqs: number[];
  /** How many results, claims, requests, bindings and budgets are gone. */
  records: number;
  /** How many of those requests were open, and so are cancelled. */
  cancelled: number;
  /** The entries that record it. */
  recordedAt: number[];
  /** The same for each other chain in which anything matched. */
  chains?: Record<string, ChainErasure>;
  /** What matches and is still there. */
  kept: {
    /** Entries of format 1, which can only be pruned. */
    format1: number[];
    /** Entries that fail their hash, and are evidence. */
    broken: number[];
    /** How many calls are under way. Erase again when they have ended. */
    running: number;
  };
}

/** The fields of {@linkcode RemovalOptions}, but for `by`. */
export const REMOVAL = { reason: is.string, dryRun: is.flag, onProgress: is.callback };

/** Throws unless the log is in the governor's own database. */
export function requireKvLog({ isAtomic }: Ledger, verb: string): void {
  if (!isAtomic) throw new GovernanceConfigError(`Only the KV log can be ${verb}.`);
}

/** The chain that has `name` in the database, or else the default. Throws if there is none. */
export async function requireChain(chains: Operations["chains"], name?: string): Promise<Ledger> {
  const { home } = chains;
  if (name === undefined || name === home.chain) return home;
  const homes = isChainName(name) ? await findHomes(home.database.connection, name) : undefined;
  if (homes?.get(name) === home.chain) return chains.named(name);
  throw new GovernanceConfigError(`This governor has no chain "${name}".`);
}

/** Deletes what the dashboard has saved of a chain. It is built again by reading. */
export async function dropDerived({ database, chain, member = chain }: Ledger): Promise<void> {
  for await (const page of database.connection.pages(rangeUnder(address("dashboard", member)))) {
    await database.deleteItems(page.filter(({ key }) => !String(key[1]).endsWith("\nprogress")));
  }
}

/** Cancels a request, and gives the name of its chain. */
async function cancel(
  requests: Requests,
  ref: string,
  by: TrustedContext,
): Promise<string | undefined> {
  while (true) {
    const request = await requests.read(ref);
    if (!request || !isOpen(request)) return;
    const ended = { at: requests.ledger.now(), by: by.actor.id };
    const next = { ...request, state: "cancelled" as const, message: undefined, ended };
    if (
      await requests.apply({ next, by: { ...by, tenantId: request.tenantId }, action: "cancel" })
    ) return request.chain;
  }
}

/** Erases what a selector finds, in every chain, the access chain and the state. */
export async function erase(
  requests: Requests,
  selector: EraseSelector,
  options: RemovalOptions,
): Promise<EraseReport> {
  const { operations, operations: { chains } } = requests;
  const { reason, dryRun, onProgress } = is.parseOptions(
    "erase",
    is.fields(REMOVAL, { by: is.object }),
    options,
  );
  const by = freezeContext(options.by);
  requireKvLog(chains.home, "erased");
  const selection = await operations.attempt(ERASE_TOOL, by, {}, () => {
    requireAdmin(by);
    return Promise.resolve(new Selection(selector, by));
  });
  await migrate(requests);
  const ledger = await requireChain(chains, selector.chain);
  const { log } = ledger;

  const [found, foundInAccess, access] = [
    new Findings(),
    new Findings(),
    accessLog(chains.home.log),
  ];
  const { count } = await log.status();
  await found.scan(log, selection, undefined, (read) => onProgress?.("read", read, count));
  if (!selector.seqs) await foundInAccess.scan(access, selection);
  const members = new Map<string, Findings>();
  for await (const name of selector.seqs ? [] : chains.names(selection.tenantId)) {
    const own = new Findings(found.ids);
    await own.scan(chains.named(name).log, selection);
    members.set(name, own);
  }
  const state = new StateErasure(requests, selection, found.ids);
  await state.find();
  const matched = (): [string, ChainErasure][] =>
    [...members].filter(([, { seqs, broken }]) => seqs.length || broken.length)
      .map(([name, { seqs, broken }]) => [name, { seqs, broken }]);
  const report = (recordedAt: number[]): EraseReport => ({
    ...members.size > 0 && { chains: Object.fromEntries(matched()) },
    seqs: found.seqs,
    accessSeqs: foundInAccess.seqs,
    records: state.count,
    cancelled: state.open.size,
    recordedAt,
    kept: { format1: found.format1, broken: found.broken, running: state.running },
  });
  if (dryRun) return report([]);

  // Its record says what kind of thing was selected, and never which.
  const detail = selection.names.reduce((text, name) => text?.replaceAll(name, "[erased]"), reason);
  const record = (counts: object = { records: state.count }): AuditInput =>
    operations.entry(ERASE_TOOL, { ...by, tenantId: selection.tenantId ?? by.tenantId }, {
      args: { selectedBy: Object.keys(selector), ...counts },
      detail,
    });
  for (const ref of state.open) {
    const name = await cancel(requests, ref, by);
    if (name) await members.get(name)?.scan(chains.named(name).log, selection, state.open);
  }
  if (state.open.size) await found.scan(log, selection, state.open);
  await state.findNotices();
  const recordedAt = state.count ? [(await log.append(record())).seq] : [];
  await state.apply();
  await eraseEntries(access, foundInAccess.seqs, record);
  recordedAt.push(
    ...await eraseEntries(
      log,
      found.seqs,
      record,
      (done) => onProgress?.("removed", done, found.seqs.length),
    ),
  );
  await dropDerived(ledger);

  // A chain that takes no record must not keep the others from being erased.
  const failures: string[] = [];
  for (const [name, { seqs }] of matched()) {
    const member = chains.named(name);
    await eraseEntries(member.log, seqs, () => record({}))
      .then(
        () => dropDerived(member),
        (error) => failures.push(`"${name}": ${errorMessage(error)}`),
      );
  }
  if (failures.length) {
    throw new AuditUnavailableError(
      `All is erased but in ${failures.slice(0, 5).join(" ")} ` +
        "`damper recover --archive` takes a broken chain out of the database.",
    );
  }
  return report(recordedAt);
}
