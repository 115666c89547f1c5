// What an operator's tools can do with a governor, beyond its own methods.
import { findHomes } from "../audit/directory.ts";
import type { AuditLog } from "../audit/log.ts";
import { address, type Stored } from "../store/address.ts";
import { Core } from "./core.ts";

/** Whatever is derived is worked out again after this long. */
const LIFE_MS = 7 * 24 * 3_600_000;

/** The chains that share a governor's state, by their names in the database. */
export interface TenantChains {
  /** All but the default, or only those that have entries of one tenant. */
  names(tenantId?: string): AsyncIterable<string>;
  /** Whether there is one of this name. */
  has(name: string): Promise<boolean>;
  /** One of them. */
  log(name: string): AuditLog;
}

/** A governor's other chains. It needs neither the function that chose them nor their key. */
export function tenantChains(gov: object): TenantChains {
  const { chains, ledger: { database, chain } } = Core.of(gov).services;
  return {
    names: (tenantId) => chains.names(tenantId),
    has: async (name) => (await findHomes(database.connection, name)).get(name) === chain,
    log: (name) => chains.named(name).log,
  };
}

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

/** A place for derived values. With a key they are encrypted, so they cannot be forged. */
export function derivedState(gov: object, chain?: string): DerivedState {
  const ledger = Core.of(gov).services.chains.named(chain);
  const name = ledger.member ?? ledger.chain;
  return {
    load: <T extends Stored>(part: string) =>
      ledger.records.read(address<T>("dashboard", name, part)).catch(() => undefined),
    async save<T extends Stored>(part: string, value: T, mayReplace: (stored?: T) => boolean) {
      if (!ledger.log.hasKey((await ledger.log.status()).keyId)) return false;
      const at = address<T>("dashboard", name, part);
      const write = await ledger.stage(at, { ...value, expiresAt: Date.now() + LIFE_MS });
      return !await ledger.commit(undefined, {
        plan: (tx) => mayReplace(tx.peek(at)) ? tx.put(write) : "kept",
      });
    },
  };
}

/** Whether a governor's log is known to be on this machine, where a read costs nothing. */
export function hasLocalLog(gov: object): boolean {
  const { log, database } = Core.of(gov).services.ledger;
  return log.chain === undefined || database.isLocal;
}

/** Ids that every process must refuse, such as those of sessions that have ended. */
export interface Denylist {
  /** Refuses `id` until the time `expiresAt`. */
  add(id: string, expiresAt: number): Promise<void>;
  /** Whether `id` is refused. */
  has(id: string): Promise<boolean>;
}

/** A denylist in a governor's database. A record counts by being there, so it needs no key. */
export function denylist(gov: object): Denylist {
  const { records, writer } = Core.of(gov).services.ledger.database;
  return {
    add: (id, expiresAt) =>
      writer.write({
        chain: "damper.denylist",
        plan: (tx) => tx.set(address("denied", id), { expiresAt }),
      }),
    has: async (id) => (await records.snapshot(address("denied", id))).version !== null,
  };
}
