// A chain for each tenant. Only the logs differ: all of them share the default chain's state.
import { GovernanceConfigError } from "../errors.ts";
import { LruMap } from "../values/lru_map.ts";
import { errorMessage } from "../values/thrown.ts";
import { Appender } from "./appender.ts";
import { toChainName } from "./chain_name.ts";
import { listMembers, Membership } from "./directory.ts";
import { KvDriver } from "./kv_driver.ts";
import { Ledger } from "./ledger.ts";
import { AuditLog, internals } from "./log.ts";

/** How many chains' ends a process keeps. Any other costs one read when it is next written to. */
const MAX_OPEN = 4096;

/** The chains of one governor. */
export class Chains<Context extends { tenantId: string }> {
  /** The default chain. */
  readonly home: Ledger;
  /** Once it is set, it gets the name of each other chain that this process writes to. */
  written?: Set<string>;
  readonly #choose?: (context: Context) => string;
  readonly #open = new LruMap<string, Ledger>(MAX_OPEN);

  constructor(home: Ledger, choose?: (context: Context) => string) {
    this.home = home;
    this.#choose = choose;
  }

  /** The chain of a context's calls. Throws if the application's function does not name one. */
  of(context: Context): Ledger {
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
      'The "chain" function must return a string at once, and not an empty one.',
    );
  }

  /** The same, for an entry that must be stored somewhere. */
  ofOrHome(context: Context): Ledger {
    try {
      return this.of(context);
    } catch {
      return this.home;
    }
  }

  /**
   * The chain for an operator's act, also in a process that lacks the function. It is the default if the
   * tenant's takes no entries, so that a broken chain never keeps a tool from being switched off.
   */
  async find(context: Context): Promise<Ledger> {
    if (context.tenantId === "*") return this.home;
    const names = this.#choose ? [this.ofOrHome(context).member] : this.names(context.tenantId);
    for await (const name of names) {
      const ledger = this.named(name);
      if (!name || await Promise.resolve(ledger.ready()).then(() => true, () => false)) {
        return ledger;
      }
    }
    return this.home;
  }

  /** The chain that a name from the application stands for. */
  chosen(name: string): Ledger {
    return this.named(name === this.home.chain ? name : toChainName(name));
  }

  /** The chain that has this name in the database. With none, the default. */
  named(name: string | undefined): Ledger {
    if (name === undefined || name === this.home.chain || !this.home.isAtomic) return this.home;
    return this.#open.get(name) ?? this.#open.set(name, this.#create(name));
  }

  /** The names of all but the default, or of those that have entries of one tenant. */
  async *names(tenantId?: string): AsyncGenerator<string> {
    const { database, chain, isAtomic } = this.home;
    if (isAtomic) yield* listMembers(database.connection, chain, tenantId);
  }

  /** The default, and then those of {@linkcode names}. */
  async *all(tenantId?: string): AsyncGenerator<Ledger> {
    yield this.home;
    for await (const name of this.names(tenantId)) yield this.named(name);
  }

  #create(name: string): Ledger {
    const { home, home: { database, chain } } = this;
    const { keyring, listeners } = internals(home.log).appender;
    const appender = new Appender(keyring, name, listeners);
    const membership = new Membership(chain, name, () => this.written?.add(name));
    const driver = new KvDriver(appender, database, name, membership);
    return new Ledger(new AuditLog(appender, driver, { chain: name }), database, chain, home);
  }
}
