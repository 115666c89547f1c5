// The directory of tenants' chains: which chains share a default chain's state, and which tenants
// have entries in them. A chain's rows are stored in the same commit as its first entry, so every
// chain is listed, and a listed chain is never empty.
import { addressOf } from "../store/address.ts";
import type { Connection } from "../store/connection.ts";
import { defineTable, OPERATOR, type Table, type TableKey } from "../store/table.ts";
import type { Plan } from "../store/transaction.ts";

/** How many of one chain's tenants a process remembers having listed. */
const REMEMBERED = 256;

/** Only a row's existence matters, so it can be read without the HMAC key. */
const ROW = { people: "nobody", erase: "keep", expiresAt: "never", repair: () => ({}) } as const;

/** The tenants' chains of each app. */
export const listedChains: Table<object, "chain" | "app"> = defineTable({
  ...ROW,
  name: "member",
  key: ["chain", "app"],
  tenant: OPERATOR,
});

/** The chains in which each tenant has entries. */
export const chainsByTenant: Table<object, "tenantId" | "chain" | "app"> = defineTable({
  ...ROW,
  name: "tenant",
  key: ["tenantId", "chain", "app"],
  tenant: (key: TableKey<"tenantId">) => key.tenantId,
});

async function* rows(
  connection: Connection,
  table: Pick<typeof listedChains, "keyOf" | "range">,
  first: string | undefined,
): AsyncGenerator<[chain: string, app: string]> {
  for await (const page of connection.pages(table.range(...first ? [first] : []), 500)) {
    for (const { chain, app } of page.map((item) => table.keyOf(addressOf(item)))) {
      yield [String(chain), String(app)];
    }
  }
}

/** The chains that share the state of `home`: all, or those that have entries of one tenant. */
export async function* listTenantChains(
  connection: Connection,
  home: string,
  tenantId?: string,
): AsyncGenerator<string> {
  const table = tenantId === undefined ? listedChains : chainsByTenant;
  for await (const [chain, app] of rows(connection, table, tenantId)) if (app === home) yield chain;
}

/** Maps each tenant's chain, or only `chain`, to its app's default chain. */
export async function findHomes(
  connection: Connection,
  chain?: string,
): Promise<Map<string, string>> {
  return new Map(await Array.fromAsync(rows(connection, listedChains, chain)));
}

/** One chain's place in the directory. */
export class Membership {
  readonly #home: string;
  /** Told of each entry that is stored. */
  readonly #onEntry: () => void;
  readonly #chain: string;
  readonly #listed = new Set<string>();

  constructor(home: string, chain: string, onEntry: () => void) {
    this.#home = home;
    this.#chain = chain;
    this.#onEntry = onEntry;
  }

  /** Extends `plan` to write the directory rows for `tenantId`, unless they are known to exist. */
  extend<Veto>(plan: Plan<Veto> | undefined, tenantId: string): Plan<Veto> | undefined {
    if (this.#listed.has(tenantId)) return plan;
    return (tx) => {
      const key = { tenantId: String(tenantId), chain: this.#chain, app: this.#home };
      tx.set(listedChains.at(key), {});
      tx.set(chainsByTenant.at(key), {});
      return plan?.(tx);
    };
  }

  /** Notes that an entry of `tenantId` is stored. */
  stored(tenantId: string): void {
    if (this.#listed.size >= REMEMBERED) this.#listed.clear();
    this.#listed.add(tenantId);
    this.#onEntry();
  }
}
