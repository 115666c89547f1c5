// Gives each tenant its own chain. Only the audit logs are separate: all chains share the default
// chain's state.
import { isChainName, toChainName } from "../audit/chain_name.ts";
import { databaseLog } from "../audit/database_log.ts";
import { findHomes, listTenantChains, Membership } from "../audit/directory.ts";
import { KvDriver } from "../audit/kv_driver.ts";
import { Ledger } from "../audit/ledger.ts";
import { AuditLog, driverOf } from "../audit/log.ts";
import { GovernanceConfigError } from "../errors.ts";
import type { Redactor } from "../redaction/redactors.ts";
import { OPERATOR } from "../store/table.ts";
import { LruMap } from "../values/lru_map.ts";
import { errorMessage } from "../values/thrown.ts";
import type { TrustedContext } from "./context.ts";

/** How many chains a process keeps open. Writing to any other chain costs one extra read. */
const MAX_OPEN = 4096;

/** The chains of one governor. */
export class Chains {
  /** The default chain. */
  readonly home: Ledger;
  /** The redactor of every entry whose tool has none of its own. */
  readonly redactor: Redactor;
  readonly #onWritten?: (chain: string) => void;
  readonly #choose?: (context: TrustedContext) => string;
  readonly #open = new LruMap<string, Ledger>(MAX_OPEN);

  /**
   * @param choose The app's function that names each caller's chain.
   * @param onWritten Called with the name of a tenant's chain whenever this process writes to it.
   */
  constructor(
    home: Ledger,
    redactor: Redactor,
    choose?: (context: TrustedContext) => string,
    onWritten?: (chain: string) => void,
  ) {
    this.redactor = redactor;
    this.#onWritten = onWritten;
    this.home = home;
    this.#choose = choose;
  }

  /**
   * The chain that records a context's calls. Throws if the app's `chain` function returns no name.
   */
  of(context: TrustedContext): Ledger {
    if (!this.#choose) return this.home;
    let name;
    try {
      name = this.#choose(context);
    } catch (cause) {
      const detail = `The "chain" function threw: ${errorMessage(cause)}`;
      throw new GovernanceConfigError('The "chain" function threw.', { cause, detail });
    }
    if (typeof name === "string" && name) return this.chosen(name);
    Promise.resolve(name).catch(() => {});
    throw new GovernanceConfigError(
      'The "chain" function must return a string that is not empty, and cannot be async.',
    );
  }

  /**
   * Like {@linkcode of}, but falls back to the default chain, for an entry that must not be lost.
   */
  ofOrHome(context: TrustedContext): Ledger {
    try {
      return this.of(context);
    } catch {
      return this.home;
    }
  }

  /**
   * Finds the chain that records an admin's action, even in a process without the app's `chain`
   * function. If the tenant's chain cannot be written to, it returns the default chain, so that a
   * broken chain never keeps a tool from being switched off.
   */
  async find(context: TrustedContext): Promise<Ledger> {
    if (context.tenantId === OPERATOR) return this.home;
    const names = this.#choose
      ? [this.ofOrHome(context).tenantChain]
      : this.names(context.tenantId);
    for await (const name of names) {
      const ledger = this.named(name);
      if (!name || await ledger.takesEntries()) return ledger;
    }
    return this.home;
  }

  /** The chain for a name that the app's `chain` function returned, which can be any text. */
  chosen(name: string): Ledger {
    return this.named(name === this.home.chain ? name : toChainName(name));
  }

  /** The chain that has this name in the database. Without a name, the default chain. */
  named(name: string | undefined): Ledger {
    if (name === undefined || name === this.home.chain || !this.home.isAtomic) return this.home;
    return this.#open.get(name) ?? this.#open.set(name, this.#create(name));
  }

  /**
   * The names of the tenants' chains. With `tenantId`, only the chains with entries of that tenant.
   */
  async *names(tenantId?: string): AsyncGenerator<string> {
    const { database, chain, isAtomic } = this.home;
    if (isAtomic) yield* listTenantChains(database.connection, chain, tenantId);
  }

  /** The default chain, and then the chains that {@linkcode names} lists. */
  async *all(tenantId?: string): AsyncGenerator<Ledger> {
    yield this.home;
    for await (const name of this.names(tenantId)) yield this.named(name);
  }

  /** Like {@linkcode named}, but throws if the governor has no such chain. */
  async require(name?: string): Promise<Ledger> {
    if (name === undefined || name === this.home.chain || await this.has(name)) {
      return this.named(name);
    }
    throw new GovernanceConfigError(`This governor has no chain "${name}".`);
  }

  /** Whether one of the tenants' chains has this name. */
  async has(name: string): Promise<boolean> {
    const { database: { connection }, chain } = this.home;
    return isChainName(name) && (await findHomes(connection, name)).get(name) === chain;
  }

  #create(name: string): Ledger {
    const { home, home: { database, chain } } = this;
    const { keyring, appKey } = databaseLog(home.log);
    const { listeners } = driverOf(home.log);
    const membership = new Membership(chain, name, () => this.#onWritten?.(name));
    const driver = new KvDriver(database, keyring, name, { membership, listeners, appKey });
    return new Ledger(new AuditLog(driver), database, chain, home);
  }
}
