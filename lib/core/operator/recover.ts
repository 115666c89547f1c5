import type { Ledger } from "../../audit/ledger.ts";
import { GovernanceConfigError } from "../../errors.ts";
import { archiveChain } from "../../retention/archive.ts";
import { findSuccessor, startSuccessor } from "../../retention/successor.ts";
import type { Address } from "../../store/address.ts";
import { updateEach } from "../../store/bulk.ts";
import { withMaintenanceLock } from "../../store/maintenance_lock.ts";
import type { Snapshot } from "../../store/record_cache.ts";
import type { Table } from "../../store/table.ts";
import type { Plan } from "../../store/transaction.ts";
import * as is from "../../values/options.ts";
import { coreOf } from "../core.ts";
import { TABLES } from "../tables.ts";

/** Options of {@linkcode recoverChain}. */
export interface RecoverOptions {
  /** The new chain's name. */
  to: string;
  /** Who recovers the chain, for the audit log. */
  by: string;
  /** The broken chain, if it is a tenant's. */
  from?: string;
  /**
   * A new JSONL file to move the old chain into. Give it in a second run, once the app uses the new
   * chain. Without it, the old chain stays in the database.
   */
  archive?: string;
}

const OPTIONS = is.fields({ from: is.text, archive: is.text }, { to: is.text, by: is.text });

/**
 * Replaces a broken chain. It starts a new chain that links to the old one, and moves the approval
 * requests, idempotency keys and other state to the new chain. It is safe to run twice.
 *
 * @param gov A governor on the broken chain, or on the default chain if a tenant's chain is broken.
 * @param options The new chain's name, and who recovers it.
 * @returns The number of records that were moved.
 * @throws {GovernanceConfigError} If `to` is in use, or the HMAC key is missing.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { recoverChain } from "@damper/damper/admin";
 *
 * using kv = await Deno.openKv(":memory:");
 * await using gov = govern({ kv });
 * await gov.audit.append({
 *   actorId: "u-1",
 *   tenantId: "acme",
 *   tool: "login",
 *   decision: "allow",
 *   outcome: "success",
 *   requestedScopes: [],
 * });
 *
 * await recoverChain(gov, { to: "default-2", by: "ops-1" });
 *
 * // The app restarts on the new chain, whose first entry links to the old chain.
 * await using restarted = govern({ kv, chain: "default-2" });
 * const [first] = await restarted.audit.entries();
 * assertEquals(first.tool, "damper.recover");
 * ```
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

/**
 * A tenant's chain owns no state, but some records name it as the chain for their later entries.
 * This points them to the new chain.
 */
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
