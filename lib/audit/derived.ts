// Values that a tool works out from a chain and saves for its next process, such as a search index.
import { addressOf, type Stored } from "../store/address.ts";
import { deleteItems } from "../store/bulk.ts";
import type { MaintenanceLock } from "../store/maintenance_lock.ts";
import { defineTable, OPERATOR, type Table } from "../store/table.ts";
import type { Ledger } from "./ledger.ts";

/** Whatever is derived is worked out again after this long. */
const LIFE_MS = 7 * 24 * 3_600_000;

/** These can repeat what entries hold, so {@linkcode dropDerived} follows every erasure and prune. */
export const derivedValues: Table<{ expiresAt?: number }, "chain" | "name"> = defineTable({
  name: "dashboard",
  key: ["chain", "name"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: (value) => value.expiresAt,
  recover: "drop",
});

/** Values that a tool works out from one chain, and leaves for its next process. */
export interface DerivedState {
  /** A value that cannot be read counts as absent, and the work is done again. */
  load<T extends object>(name: string): Promise<T | undefined>;
  /** Saves a value if `mayReplace` holds of the stored one, and says whether it did. */
  save<T extends object>(
    name: string,
    value: T,
    mayReplace: (stored?: T) => boolean,
  ): Promise<boolean>;
}

/** The derived values of one chain. */
export function derivedStateOf(ledger: Ledger): DerivedState {
  const chain = ledger.tenantChain ?? ledger.chain;
  return {
    load: <T extends Stored>(name: string) =>
      ledger.records.read(derivedValues.at({ chain, name })).catch(() => undefined) as Promise<T>,
    async save<T extends Stored>(name: string, value: T, mayReplace: (stored?: T) => boolean) {
      if (!ledger.log.hasKey((await ledger.log.status()).keyId)) return false;
      const at = derivedValues.at({ chain, name });
      const write = await ledger.stage(at, { ...value, expiresAt: Date.now() + LIFE_MS });
      return !await ledger.commit(undefined, {
        plan: (tx) => mayReplace(tx.peek(at) as T) ? tx.put(write) : "kept",
      });
    },
  };
}

/** Deletes all but the progress of verification, which holds no data. The rest is built again by reading. */
export async function dropDerived(
  { database: { connection }, chain, tenantChain }: Ledger,
  lock: MaintenanceLock,
): Promise<void> {
  for await (const page of connection.pages(derivedValues.range(tenantChain ?? chain))) {
    const stale = page.filter((item) => derivedValues.keyOf(addressOf(item)).name !== "progress");
    await deleteItems(lock, stale);
  }
}
