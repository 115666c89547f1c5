import type { Ledger } from "../audit/ledger.ts";
import { GovernanceConfigError } from "../errors.ts";
import { archiveChain } from "../retention/archive.ts";
import { findSuccessor, startSuccessor } from "../retention/successor.ts";
import type { Address } from "../store/address.ts";
import { updateEach } from "../store/bulk.ts";
import { withMaintenanceLock } from "../store/maintenance_lock.ts";
import type { Snapshot } from "../store/record_cache.ts";
import type { Table } from "../store/table.ts";
import type { Plan } from "../store/transaction.ts";
import * as is from "../values/options.ts";
import { coreOf } from "./core.ts";
import { TABLES } from "./tables.ts";

/** Options of {@linkcode recoverChain}. */
export interface RecoverOptions {
  /** The new chain's name. */
  to: string;
  /** Who does it, for the record. */
  by: string;
  /** The broken chain, if it is a tenant's. */
  from?: string;
  /** In a second run: a new JSONL file that gets the old chain, which then leaves the database. Otherwise it stays as it is. */
  archive?: string;
}

const OPTIONS = is.fields({ from: is.text, archive: is.text }, { to: is.text, by: is.text });

/**
 * After a break, starts a new chain with a link to the old, and gives it the old one's requests and
 * claims. It can be run again.
 *
 * @param gov A governor on the broken chain, or on its default chain.
 * @returns The number of records that were moved.
 * @throws {GovernanceConfigError} If `to` is in use, or the key is missing.
 */
export async function recoverChain(gov: object, options: RecoverOptions): Promise<number> {
  const { to, by, from, archive } = is.parseOptions("recoverChain", OPTIONS, options);
  const { chains } = coreOf(gov);
  const broken = await chains.require(from);
  if (archive && !await findSuccessor(broken.log)) {
    throw new GovernanceConfigError(
      "Nothing was archived: recover the chain first, and move the app to the new one.",
    );
  }
  return await withMaintenanceLock(broken.database.connection, async (lock) => {
    const next = await startSuccessor(
      broken,
      lock,
      to,
      by,
      broken.tenantChain ? chains.chosen(to) : undefined,
    );
    const planFor = broken.tenantChain ? redirectLaterEntries : moveRecord;
    let moved = 0;
    for (const table of TABLES.filter((table) => !broken.tenantChain || table.namesTenantChain)) {
      const count = await updateEach(
        next.database,
        next.chain,
        table.range(),
        async (at, found) => lock.fenced(await planFor({ table, at, found }, broken, next)),
      );
      if (table.recover !== "drop") moved += count;
    }
    if (archive) await archiveChain(TABLES, lock, broken, next, by, archive);
    return moved;
  });
}

/** One record, as a recovery finds it. */
interface Found {
  table: Table;
  at: Address;
  found: Snapshot<{ chain?: string }>;
}

/** A tenant's chain has no state. Some records only name it as the place for their later entries. */
async function redirectLaterEntries(
  { at, found: { chain, value } }: Found,
  from: Ledger,
  to: Ledger,
): Promise<Plan | undefined> {
  if (chain !== from.chain || value?.chain !== from.tenantChain) return undefined;
  const write = await to.stage(at, { ...value, chain: to.tenantChain });
  return (tx) => tx.put(write);
}

/** Gives a record to the app's new default chain. */
async function moveRecord(
  { table, at, found }: Found,
  from: Ledger,
  to: Ledger,
): Promise<Plan | undefined> {
  const [{ recover }, key] = [table, table.keyOf(at)];
  if ((key.app ?? found.chain) !== from.chain) return undefined;
  if (recover === "drop") return (tx) => tx.delete(at);
  const value = found.value ?? (key.app ? table.repair?.(key) : undefined);
  if (!value) return undefined;
  if (recover) return (tx) => recover(tx, at, value);
  const write = await to.stage(table.at({ ...key, app: to.chain }), value);
  return (tx) => {
    if (key.app) tx.delete(at);
    tx.put(write);
  };
}
