// Every kind of state is a table, which the feature that owns it declares. Erasure, expiry, repair,
// recovery and backup work from these declarations alone.
import {
  type Address,
  address,
  HashedPart,
  type Part,
  rangeUnder,
  splitAddress,
  type Stored,
} from "./address.ts";
import type { KeyRange } from "./store.ts";
import type { Transaction } from "./transaction.ts";

/** The owner of whatever belongs to no tenant. It is also the `tenantId` of an admin of all tenants. */
export const OPERATOR = "*";

/** Stands in for a name that was erased. */
export const ERASED = "[erased]";

/**
 * The parts of a record's KV key, by name. Three names have a fixed meaning. `app` is an app's
 * default chain, and changes when that chain is recovered. `chain` is a chain that the record
 * describes, and the record is deleted when that chain is archived. `ref` is an approval request.
 */
export type TableKey<Name extends string = string> = Record<Name, Part>;

/** What an erasure compares with its selector, apart from a record's tenant and people. */
export interface Contents {
  /** The ids that the record shares with its audit entries, such as a call's or a request's. */
  ids?: (string | undefined)[];
  conversation?: TableKey<"agent" | "id">;
  /** The text that `contains` searches. */
  data?: unknown;
  /** The tenant that one of the operator's records is about. */
  about?: Part;
  /** The record has no owner yet, so any tenant's erasure reaches it through `ids`. */
  isUnclaimed?: boolean;
  /** Other people who have acted on the record, such as its approvers. */
  participants?: (string | undefined)[];
  /** The record's call is still running, so the record cannot be erased yet. */
  isRunning?: boolean;
  /** An approval request that must be cancelled before the record is erased. */
  openRequest?: string;
}

/** A function that is typed as a method, so that tables with different records fit in one list. */
type Method<Args extends unknown[], Result> = { method(...args: Args): Result }["method"];

/** A record that names its own tenant and people. */
interface Owned<R extends Stored, Name extends string> {
  /** The tenant that owns a record. */
  tenant: typeof OPERATOR | Method<[key: TableKey<Name>, record: R], Part>;
  /** The actor ids of the people whose personal data a record holds. They are compared exactly. */
  people: "nobody" | Method<[key: TableKey<Name>, record: R], (Part | undefined)[]>;
  partOf?: undefined;
}

/** A record that has the tenant and the people of a call or a request. */
interface Dependent<R extends Stored, Name extends string> {
  /** The id of that call or request. */
  partOf(key: TableKey<Name>, record: R): Part;
  tenant?: undefined;
  people?: undefined;
}

/** All that Damper must know about one kind of state. */
export type Declaration<R extends Stored, Name extends string> =
  & (Owned<R, Name> | Dependent<R, Name>)
  & {
    name: string;
    key: readonly Name[];
    /** What an erasure does to a record that it selects. `"keep"` is for a table with no personal data. */
    erase: "delete" | "keep" | Method<[tx: Transaction, at: Address<R>, record: R], void>;
    /** Takes one of a record's `participants` out of it, and leaves the rest as it is. */
    eraseParticipant?(tx: Transaction, at: Address<R>, record: R, actorId: string): void;
    /**
     * When a record may be deleted. `"key"` means that the KV key starts with that time, so no
     * index is needed.
     */
    expiresAt: "never" | "key" | Method<[record: R], number | undefined>;
    contents?(key: TableKey<Name>, record: R, now: number): Contents;
    /**
     * Returns the replacement for a damaged record, or an error if it must not be replaced. Without
     * this, a repair deletes the record.
     */
    repair?(key: TableKey<Name>): R | Error;
    /**
     * How a recovery hands a record to the new chain. By default it is moved, and `"drop"` deletes
     * it.
     */
    recover?: "drop" | Method<[tx: Transaction, at: Address<R>, record: R], void>;
    /** The record's field `chain` names the tenant's chain that gets its later entries. */
    namesTenantChain?: true;
    /**
     * Records move from this table to others, so a backup of a live database must read this table
     * first.
     */
    backUpFirst?: true;
  };

/** A declared table. */
export type Table<R extends Stored = Stored, Name extends string = string> =
  & Declaration<R, Name>
  & {
    at(key: TableKey<Name>): Address<R>;
    /** The key of one of this table's addresses. */
    keyOf(at: Address): TableKey<Name>;
    /** The records whose keys start with these parts. */
    range(...parts: Part[]): KeyRange;
  };

/** Declares a table. It must also be listed in `core/tables.ts`. */
export function defineTable<R extends Stored, Name extends string>(
  declaration: NoInfer<Declaration<R, Name>>,
): Table<R, Name> {
  const { name, key: names, expiresAt } = declaration;
  return {
    ...declaration,
    at(key) {
      const at = address<R>(name, ...names.map((part) => key[part]));
      if (typeof expiresAt === "function") at.expiresAt = expiresAt;
      return at;
    },
    keyOf(at) {
      const [, ...parts] = splitAddress(at);
      const entries = names.map((name, i) => {
        const stored = parts[i] ?? "";
        return [name, stored.startsWith("#") ? new HashedPart(stored) : stored];
      });
      return Object.fromEntries(entries);
    },
    range: (...parts) => rangeUnder(address(name, ...parts)),
  };
}

/** The table that an address is in, if it is one of `tables`. */
export function tableOf(tables: readonly Table[], at: Address): Table | undefined {
  const [name] = splitAddress(at);
  return tables.find((table) => table.name === name);
}
