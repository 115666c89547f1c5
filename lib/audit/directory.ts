// Which chains share a default chain's state, and which tenants have entries in them. A chain's rows
// are stored in the commit of its first entry, so no chain is unlisted, and a listed one is never empty.
import { type Address, address, rangeUnder, rawAddress, splitAddress } from "../store/address.ts";
import type { Connection } from "../store/connection.ts";
import type { Key } from "../store/store.ts";
import type { Plan } from "../store/transaction.ts";

/** How many of one chain's tenants a process remembers having listed. */
const REMEMBERED = 256;

/** The rest of each address that goes on from `prefix`. Only addresses are read, so no key is needed. */
async function* rows(connection: Connection, prefix: Address): AsyncGenerator<string[]> {
  for await (const page of connection.pages(rangeUnder(prefix), 500)) {
    for (const { key } of page) yield String(key[1]).slice(prefix.id.length + 1).split("\n");
  }
}

/** The chains that share `home`'s state: all, or those that have entries of one tenant. */
export async function* listMembers(
  connection: Connection,
  home: string,
  tenantId?: string,
): AsyncGenerator<string> {
  const prefix = tenantId === undefined ? address("member") : address("tenant", tenantId);
  for await (const [chain, own] of rows(connection, prefix)) if (own === home) yield chain;
}

/** The default chain of each chain that has one. */
export async function findHomes(
  connection: Connection,
  chain?: string,
): Promise<Map<string, string>> {
  const found = await Array.fromAsync(rows(connection, address("member", ...chain ? [chain] : [])));
  return new Map(found.map((parts) => [chain ?? parts[0], parts.at(-1)!]));
}

/** The chain that a row of the directory lists, or `undefined` of any other record. */
export function listedChain(at: Address): string | undefined {
  return /^(?:member|tenant)\n/.test(at.id) ? splitAddress(at).at(-2) : undefined;
}

/** The keys of one chain's rows, a page at a time. The row that lists it comes last. */
export async function* directoryKeys(connection: Connection, chain: string): AsyncGenerator<Key[]> {
  for (const prefix of [address("tenant"), address("member", chain)]) {
    for await (const page of connection.pages(rangeUnder(prefix))) {
      const own = page.filter(({ key }) => listedChain(rawAddress(String(key[1]))) === chain);
      if (own.length) yield own.map(({ key }) => key);
    }
  }
}

/** One chain's place in the directory. */
export class Membership {
  readonly home: string;
  /** Told of each entry that is stored. */
  readonly #onEntry: () => void;
  readonly #chain: string;
  readonly #listed = new Set<string>();

  constructor(home: string, chain: string, onEntry: () => void) {
    this.home = home;
    this.#chain = chain;
    this.#onEntry = onEntry;
  }

  /** `plan`, and with it the rows for an entry of `tenantId`, unless they are known to be there. */
  extend<Veto>(plan: Plan<Veto> | undefined, tenantId: string): Plan<Veto> | undefined {
    if (this.#listed.has(tenantId)) return plan;
    return (tx) => {
      tx.set(address("member", this.#chain, this.home), {});
      tx.set(address("tenant", String(tenantId), this.#chain, this.home), {});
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
