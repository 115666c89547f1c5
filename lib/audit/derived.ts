// Values that are computed from a chain and saved for later processes, such as a search index.
import { addressOf, type Stored } from "../store/address.ts";
import { deleteItems } from "../store/bulk.ts";
import type { MaintenanceLock } from "../store/maintenance_lock.ts";
import { defineTable, OPERATOR, type Table } from "../store/table.ts";
import type { Ledger } from "./ledger.ts";

/** A derived value expires after this long, and is then computed again. */
const LIFE_MS = 7 * 24 * 3_600_000;

/**
 * These values can repeat data from entries, so {@linkcode dropDerived} runs after every erasure
 * and prune.
 */
export const derivedValues: Table<{ expiresAt?: number }, "chain" | "name"> = defineTable({
  name: "dashboard",
  key: ["chain", "name"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: (value) => value.expiresAt,
  recover: "drop",
});

/** Loads and saves the values that are computed from one chain. */
export interface DerivedState {
  /**
   * A value that cannot be read counts as absent, and the work is done again.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { govern } from "@damper/damper";
   * import { derivedState } from "@damper/damper/admin";
   *
   * await using gov = govern({ kv: ":memory:" });
   * assertEquals(await derivedState(gov).load("totals"), undefined);
   * ```
   */
  load<T extends object>(name: string): Promise<T | undefined>;
  /**
   * Saves a value if `mayReplace` returns true for the stored value. Returns whether it was saved.
   *
   * @example
   * ```ts
   * import { assertEquals } from "@std/assert";
   * import { govern } from "@damper/damper";
   * import { derivedState } from "@damper/damper/admin";
   *
   * await using gov = govern({ kv: ":memory:" });
   * const saveOnce = () => derivedState(gov).save("totals", { calls: 3 }, (stored) => !stored);
   * assertEquals([await saveOnce(), await saveOnce()], [true, false]);
   * ```
   */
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

/**
 * Deletes a chain's derived values, which are rebuilt on demand. The progress of verification is
 * kept, as it holds no personal data.
 */
export async function dropDerived(
  { database: { connection }, chain, tenantChain }: Ledger,
  lock: MaintenanceLock,
): Promise<void> {
  for await (const page of connection.pages(derivedValues.range(tenantChain ?? chain))) {
    const stale = page.filter((item) => derivedValues.keyOf(addressOf(item)).name !== "progress");
    await deleteItems(lock, stale);
  }
}
