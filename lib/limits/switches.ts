// The off switch. A switch is off whenever its record exists, so a process can obey it without the
// HMAC key. One extra record changes whenever any switch does. A call reads only that record, and
// reloads the list if it has changed.
import type { Facts } from "../audit/facts.ts";
import type { TrustedContext } from "../identity/context.ts";
import { type Address, addressOf } from "../store/address.ts";
import type { Records } from "../store/records.ts";
import type { KeyRange } from "../store/store.ts";
import { defineTable, ERASED, OPERATOR, type Table, type TableKey } from "../store/table.ts";
import type { Transaction } from "../store/transaction.ts";
import * as is from "../values/options.ts";

const ANY = "*";
const FILTER = is.fields({ tenantId: is.tenantFilter });

/** What to switch off. A call is off if it matches every field that is given. */
export interface SwitchSelector {
  /** A tool's exact name. */
  tool?: string;
  /**
   * The tenant. By default it is the admin's own tenant, or all tenants if the admin's `tenantId`
   * is `"*"`.
   */
  tenantId?: string;
  /** An actor's id. */
  actorId?: string;
}

/** Who moves a switch, and why. */
export interface SwitchAct {
  /** Someone with the role `admin`. */
  by: TrustedContext;
  /** The reason, for the audit log. A model never sees it. */
  reason?: string;
}

/** Something that is switched off. */
export interface Switch extends SwitchSelector {
  /** Its tenant, or `"*"` for all. */
  tenantId: string;
  /** Who switched it off. Like the reason, it is absent if the record cannot be read, and in a tenant's view of an operator's switch. */
  by?: string;
  /** Why, redacted. */
  reason?: string;
  /** When, in ISO 8601. */
  at?: string;
  /** An admin of all tenants switched it off, so only such an admin can switch it on. */
  locked: boolean;
}

/**
 * Which switch refused a call, as a sentence.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { describeSwitchFacts } from "@damper/damper/admin";
 *
 * const sentence = describeSwitchFacts({ switchedOff: "tool", switchedOffFor: "tenant" });
 * assertEquals(sentence, "The tool is switched off for this tenant.");
 * ```
 */
export function describeSwitchFacts({ switchedOff, switchedOffFor }: Facts): string {
  const whom = switchedOffFor === "everyone" ? "everyone" : `this ${switchedOffFor}`;
  return `${switchedOff === "tool" ? "The tool" : "Every tool"} is switched off for ${whom}.`;
}

/** Who calls what. */
export interface Caller {
  tool: string;
  tenantId: string;
  actorId: string;
}

/** Rebuilds a switch from its KV key, if its record cannot be read. */
function fromKey({ tenantId, actorId, tool }: TableKey<"tenantId" | "actorId" | "tool">): Switch {
  return {
    ...tool !== ANY && { tool: String(tool) },
    ...actorId !== ANY && { actorId: String(actorId) },
    tenantId: String(tenantId),
    locked: true,
  };
}

/** What is switched off. Neither an erasure nor a repair switches anything on. */
export const switchTable: Table<Switch, "tenantId" | "actorId" | "tool"> = defineTable({
  name: "off",
  key: ["tenantId", "actorId", "tool"],
  tenant: (key, { locked }) => locked ? OPERATOR : key.tenantId,
  // Only the reason can be erased, so a switch without one has nothing left to select.
  people: (key, { reason }) => reason ? [key.actorId] : [],
  contents: (key, { by, reason }) => ({ about: key.tenantId, participants: [by], data: reason }),
  erase: (tx, at, record) => tx.set(at, { ...record, reason: undefined }),
  eraseParticipant: (tx, at, record) => tx.set(at, { ...record, by: ERASED, reason: undefined }),
  expiresAt: "never",
  repair: fromKey,
});

/** One record, which is written whenever a switch moves. */
export const switchChanges: Table<object, never> = defineTable({
  name: "switches",
  key: [],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: "never",
  repair: () => ({}),
});

/** The record that a call checks, in place of all switches. */
export const CHANGED: Address = switchChanges.at({});

export const switchAt = (
  { tenantId = ANY, actorId = ANY, tool = ANY }: SwitchSelector,
): Address<Switch> => switchTable.at({ tenantId, actorId, tool });

/** What was switched off at one moment. */
export class SwitchList {
  readonly #version: string | null;
  readonly #ids: ReadonlySet<string>;

  constructor(version: string | null, ids: ReadonlySet<string>) {
    this.#version = version;
    this.#ids = ids;
  }

  /** Finds a switch that blocks the call, and describes what that switch covers. */
  find(caller: Caller): Pick<Facts, "switchedOff" | "switchedOffFor"> | undefined {
    if (!this.#ids.size) return undefined;
    for (const tenantId of [undefined, caller.tenantId]) {
      for (const actorId of [undefined, caller.actorId]) {
        for (const tool of [undefined, caller.tool]) {
          if (!this.#ids.has(switchAt({ tenantId, actorId, tool }).id)) continue;
          return {
            switchedOff: tool ? "tool" : "every tool",
            switchedOffFor: actorId ? "actor" : tenantId ? "tenant" : "everyone",
          };
        }
      }
    }
  }

  /** Whether no switch has changed since this list was read. The commit checks that again. */
  isCurrent(tx: Transaction): boolean {
    return tx.snapshot(CHANGED).version === this.#version;
  }
}

/** The switches of one database. */
export class Switches {
  /** As this process last saw them. It may be outdated. */
  last: SwitchList = new SwitchList(null, new Set());
  readonly #records: Records;
  #loaded: { version: string | null; list: SwitchList | Promise<SwitchList> } = {
    version: null,
    list: this.last,
  };

  constructor(records: Records) {
    this.#records = records;
  }

  /** Reads the current switches. Concurrent calls share one read of one KV key. */
  async read(): Promise<SwitchList> {
    const version = await this.#records.version(CHANGED);
    if (version !== this.#loaded.version) this.#loaded = { version, list: this.#load(version) };
    const { list } = this.#loaded;
    return list instanceof Promise ? this.last = await list : list;
  }

  /**
   * Lists every switch, or only those that affect one tenant, without the details that the tenant
   * may not see.
   */
  async list(filter: { tenantId?: string } = {}): Promise<Switch[]> {
    const { tenantId } = is.parseOptions("disabled", FILTER, filter);
    if (tenantId === undefined || tenantId === OPERATOR) {
      return await this.#scan(switchTable.range());
    }
    // An actor who is switched off in every tenant may be another tenant's, so that switch is left out.
    const found = await Promise.all(
      [switchTable.range(ANY, ANY), switchTable.range(tenantId)].map((range) => this.#scan(range)),
    );
    return found.flat().map(({ by, reason, ...rest }) =>
      rest.locked ? rest : { ...rest, by, ...reason && { reason } }
    );
  }

  async #scan(range: KeyRange): Promise<Switch[]> {
    return await Array.fromAsync(
      this.#records.scan<Switch>(range),
      ([at, { value }]) => value ?? fromKey(switchTable.keyOf(at)),
    );
  }

  async #load(version: string | null): Promise<SwitchList> {
    const ids = new Set<string>();
    try {
      for await (const page of this.#records.connection.pages(switchTable.range(), 500)) {
        for (const item of page) ids.add(addressOf(item).id);
      }
    } catch (error) {
      this.#loaded = { version: "unread", list: this.last };
      throw error;
    }
    return new SwitchList(version, ids);
  }
}
