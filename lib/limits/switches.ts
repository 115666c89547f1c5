// The off switch. Each switch is a record that counts by being there, so it needs no key to be obeyed.
// One more record changes with any of them. A call checks only that, and reads the list anew if it moved.
import { AccessDeniedError, GovernanceConfigError } from "../errors.ts";
import { EVERY_TENANT, freezeContext, isActor, type TrustedContext } from "../identity/context.ts";
import { type Operations, requireAdmin } from "../identity/operations.ts";
import { type Address, address, rangeUnder, splitAddress } from "../store/address.ts";
import type { Records } from "../store/records.ts";
import type { Transaction } from "../store/transaction.ts";
import { clip } from "../values/json.ts";
import * as is from "../values/options.ts";

const TOOL = "damper.switch";
const ANY = "*";
const CHANGED = address("switches");

/** What to switch off. A call is off if it matches every field that is given. */
export interface SwitchSelector {
  /** A tool's exact name. */
  tool?: string;
  /** By default the admin's own. An admin whose `tenantId` is `"*"` acts for all. */
  tenantId?: string;
  /** An actor's id. */
  actorId?: string;
}

/** Who moves a switch, and why. */
export interface SwitchAct {
  /** Someone with the role `admin`. */
  by: TrustedContext;
  /** Why, for the record. A model is never shown it. */
  reason?: string;
}

/** Something that is switched off. */
export interface Switch extends SwitchSelector {
  /** Its tenant, or `"*"` for all. */
  tenantId: string;
  /** Who switched it off. Like the next two, it is absent if the record cannot be read. */
  by?: string;
  /** Why, redacted. */
  reason?: string;
  /** When, in ISO 8601. */
  at?: string;
  /** An admin of all tenants switched it off, so only such an admin can switch it on. */
  locked: boolean;
}

/** Who calls what. */
export interface Caller {
  tool: string;
  tenantId: string;
  actorId: string;
}

const NAME = is.when<string>(
  'a whole name of up to 512 characters, with no "*". For all, leave it out',
  (name) => typeof name === "string" && /^[^*]{1,512}$/.test(name) && /\S/.test(name),
);
const SELECTOR = is.fields({ tool: NAME, tenantId: is.tenantFilter, actorId: NAME });
const ACT = is.fields({ reason: is.string }, { by: is.object });

const switchAt = ({ tenantId = ANY, actorId = ANY, tool = ANY }: SwitchSelector): Address<Switch> =>
  address("off", tenantId, actorId, tool);

/** What was switched off at one moment. */
export class SwitchList {
  readonly #version: string | null;
  readonly #ids: ReadonlySet<string>;

  constructor(version: string | null, ids: ReadonlySet<string>) {
    this.#version = version;
    this.#ids = ids;
  }

  /** The switch that stops a caller, in words, if there is one. */
  find(caller: Caller): string | undefined {
    if (!this.#ids.size) return undefined;
    for (const tenantId of [undefined, caller.tenantId]) {
      for (const actorId of [undefined, caller.actorId]) {
        for (const tool of [undefined, caller.tool]) {
          if (!this.#ids.has(switchAt({ tenantId, actorId, tool }).id)) continue;
          return `${tool ? "The tool" : "Every tool"} is switched off for ${
            actorId ? "this actor" : tenantId ? "this tenant" : "everyone"
          }.`;
        }
      }
    }
  }

  /** Whether no switch has moved since. The commit then checks that. */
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

  /** The switches as they are now. Calls that ask together share one read of one key. */
  async read(): Promise<SwitchList> {
    const version = await this.#records.version(CHANGED);
    if (version !== this.#loaded.version) this.#loaded = { version, list: this.#load(version) };
    const { list } = this.#loaded;
    return list instanceof Promise ? this.last = await list : list;
  }

  /** Every switch, or those that bear on one tenant. */
  async list(filter: { tenantId?: string } = {}): Promise<Switch[]> {
    const { tenantId } = is.parseOptions(
      "disabled",
      is.fields({ tenantId: is.tenantFilter }),
      filter,
    );
    const prefixes = tenantId === undefined || tenantId === EVERY_TENANT
      ? [address("off")]
      : [address("off", ANY), address("off", tenantId)];
    const found: Switch[] = [];
    for (const prefix of prefixes) {
      for await (const [at, { value }] of this.#records.scan<Switch>(rangeUnder(prefix))) {
        const [, tenantId, actorId, tool] = splitAddress(at);
        const named = { ...tool !== ANY && { tool }, ...actorId !== ANY && { actorId } };
        found.push(value ?? { ...named, tenantId, locked: true });
      }
    }
    return found;
  }

  async #load(version: string | null): Promise<SwitchList> {
    const ids = new Set<string>();
    try {
      for await (const page of this.#records.connection.pages(rangeUnder(address("off")), 500)) {
        for (const { key } of page) ids.add(String(key[1]));
      }
    } catch (error) {
      this.#loaded = { version: "unread", list: this.last };
      throw error;
    }
    return new SwitchList(version, ids);
  }
}

/** The selector with its tenant filled in. Throws if it could be wider than was meant. */
function checkSelector(action: string, selector: SwitchSelector, by: TrustedContext): Switch {
  const given = is.parseOptions(action, SELECTOR, selector);
  const unset = Object.keys(selector).find((key) => Object(selector)[key] === undefined);
  if (unset || !Object.keys(given).length) {
    const problem = unset ? `"${unset}" is undefined` : "nothing is selected";
    throw new GovernanceConfigError(`${action}: ${problem}. Give tool, tenantId or actorId.`);
  }
  return { tenantId: by.tenantId, ...given, locked: by.tenantId === EVERY_TENANT };
}

/** Why `by` may not switch something on again, if they may not. */
function mayNotLift(present: Switch | undefined, by: TrustedContext): Error | undefined {
  if (by.tenantId === EVERY_TENANT) return undefined;
  if (!present || present.locked) {
    return new AccessDeniedError("Only an admin of all tenants can switch this on again.");
  }
  const { actorId = "", tenantId } = present;
  if (isActor({ actorId, tenantId }, by) && present.by !== actorId) {
    return new AccessDeniedError("Nobody may undo a switch that someone else set against them.");
  }
}

/** Moves a switch, on the record. Answers `false`, and records nothing, if it stood so already. */
export async function moveSwitch(
  operations: Operations,
  action: "disable" | "enable",
  selector: SwitchSelector,
  act: SwitchAct,
): Promise<boolean> {
  const { reason } = is.parseOptions(action, ACT, act);
  const by = freezeContext(act.by);
  const { locked, ...named } = checkSelector(action, selector, by);
  const at = switchAt(named);
  const args = { action, ...named };
  return await operations.attempt(TOOL, by, { args }, async () => {
    requireAdmin(by, named.tenantId);
    const inTenant = { ...by, tenantId: named.tenantId };
    const ledger = await operations.chains.find(inTenant);
    const entry = operations.entry(TOOL, inTenant, { args, detail: reason });
    const record = {
      ...named,
      by: by.actor.id,
      reason: entry.detail && clip(entry.detail, 500),
      at: entry.ts,
      locked,
    };
    const veto = await ledger.commit<Error | "unchanged">(entry, {
      plan(tx) {
        const { version, value } = tx.snapshot(at);
        if (action === "disable") {
          if (version !== null && !(locked && value && !value.locked)) return "unchanged";
          tx.set(at, record);
        } else {
          const veto = version === null ? "unchanged" : mayNotLift(value, by);
          if (veto) return veto;
          tx.delete(at);
        }
        tx.set(CHANGED, {});
      },
    });
    if (veto instanceof Error) throw veto;
    return !veto;
  });
}
