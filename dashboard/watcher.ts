// Decides when each chain is verified. Without a request it starts nothing.
import type { WirePolicy } from "../lib/adapters.ts";
import { type Denylist, derivedState, hasAppKey, tenantChains } from "../lib/admin.ts";
import { onDeploy } from "../lib/runtime/environment.ts";
import { delay } from "../lib/runtime/time.ts";
import type { AuditLog, Governor } from "../mod.ts";
import type { AccessLog } from "./access_log.ts";
import { Census } from "./census.ts";
import { Monitor, type MonitorContext } from "./monitor.ts";
import { Tallies } from "./search/tally.ts";
import { forEach, SharedTask } from "./worker.ts";

/** How many entries a step verifies. A request waits for about one step, however many chains share it. */
const STEP = 2048;
const CHAINS_AT_ONCE = 8;
/** A request waits for a look at this many chains. More are looked at behind it. */
const FEW = 64;
/** A visit waits for a look at all chains if the last one is older than this. */
const STALE_MS = 60_000;
/** The share of the time that rounds may take, and the same for patrols. */
const SHARE = 0.1;
/** A request shows that someone has been watching for at most this long. */
const WATCHED_MS = 10_000;

/** What every request for one chain shares. */
export interface Site {
  /** The chain's name, or the file's. */
  name: string;
  log: AuditLog;
  gov: Governor;
  monitor: Monitor;
  access: AccessLog;
  endedSessions: Denylist;
  wire: WirePolicy;
  /** A file that is viewed without its database has no inbox. */
  hasInbox: boolean;
  /** Whether `gov` is the application's own, and so has the tools that an edit must pass. */
  hasTools: boolean;
  /** Whether the log is on this machine, where a read costs nothing. */
  isLocal: boolean;
}

/** Holds the {@linkcode Site} of every chain of one app. */
export class Watcher implements MonitorContext {
  readonly tallies: Tallies = new Tallies();
  readonly everyMs: number;
  lacksAppKey = true;
  passesAllowed = 0;
  /** The totals of all chains. */
  readonly census: Census<Site> = new Census();
  /** The default chain's. */
  readonly home: Site;
  readonly sites: Map<string, Site> = new Map();
  /** The default chain, and those that it has taken over from in recoveries. Any tenant may have entries there. */
  readonly defaults: Set<Site> = new Set();
  readonly #rounds = new SharedTask(() => this.#round());
  readonly #running = new Map<string, Promise<void>>();
  /** The chains that have more to verify. */
  readonly #due = new Set<Monitor>();
  #lastRound = { endedAt: -Infinity, took: 0 };
  #patrol = { queue: [] as Site[], creditMs: 0, paidAt: performance.now() };
  readonly #traced = new WeakSet<Site>();
  /** The chains that took over from another in a recovery. */
  readonly #successors = new Set<Site>();
  #isClosed = false;

  /** @param previous Watched the database that this one has replaced. */
  constructor(home: Omit<Site, "monitor">, everyMs: number, previous?: Watcher) {
    this.everyMs = everyMs;
    this.home = this.#add(home, previous?.home.monitor);
    this.defaults.add(this.home);
    for (const { name, monitor } of previous?.sites.values() ?? []) this.#site(name, monitor);
  }

  /** The chains that the database lists for one tenant, or all that it lists. None is a default chain. */
  async list(tenantId?: string): Promise<Site[]> {
    const names = await Array.fromAsync(tenantChains(this.home.gov).names(tenantId));
    return names.map((name) => this.#site(name));
  }

  /** The site of any of the app's chains. */
  async named(name: string): Promise<Site | undefined> {
    const isKnown = this.sites.has(name) || await tenantChains(this.home.gov).has(name);
    return isKnown ? this.#site(name) : undefined;
  }

  /** Follows the records of recoveries back from the default chain. One that is archived is left out. */
  async findDefaults(): Promise<void> {
    for (const site of this.defaults) {
      const { monitor } = site;
      if (this.#traced.has(site) || site.log.chain === undefined) continue;
      if (monitor.isBehind) await this.#step(monitor, STEP / FEW);
      const from = monitor.recoveredFrom;
      if (from && (await this.#logOf(from).status()).count) this.defaults.add(this.#site(from));
      if (monitor.current.count) this.#traced.add(site);
    }
  }

  /**
   * Takes a fresh look at some chains, or without `sites` at all of them.
   *
   * @param urgency A poll of a remote database starts no full pass. With `now`, every chain is waited for.
   */
  async look(sites: Site[] | undefined, urgency: "poll" | "visit" | "now"): Promise<void> {
    const { home } = this;
    const isFree = urgency !== "poll" || home.isLocal;
    if (isFree && sites) sites.forEach(({ monitor }) => monitor.allowPass());
    else if (isFree) this.passesAllowed++;
    const age = performance.now() - this.#lastRound.endedAt;
    const mustWait = urgency === "now" || (isFree && this.sites.size <= FEW) ||
      (urgency === "visit" && age > STALE_MS);
    if (this.lacksAppKey || !home.monitor.current.count) {
      this.lacksAppKey = !await hasAppKey(home.gov);
    }
    if (!sites && mustWait) await this.#rounds.run();
    else await this.#stepAll(sites ?? [home]);
    if (!sites && !mustWait && age > Math.max(this.#lastRound.took / SHARE, isFree ? 0 : 30_000)) {
      this.#inBackground("round", () => this.#rounds.run());
    }
    if (home.isLocal) this.#inBackground("patrol", () => this.#goOnPatrol());
  }

  /** Resolves once the index has all that these chains held when they were last looked at. */
  async catchUp(sites: readonly Site[]): Promise<void> {
    await forEach(sites, CHAINS_AT_ONCE, async ({ monitor }) => {
      while (monitor.isBehind && !this.#isClosed) await this.#step(monitor, STEP);
    });
  }

  /** Stops watching a chain that has been taken out of the database. */
  forget(site: Site): void {
    this.sites.delete(site.name);
    this.census.remove(site);
    this.defaults.delete(site);
    this.#successors.delete(site);
    this.#due.delete(site.monitor);
    this.#patrol.queue = [];
    this.tallies.clear();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(this.#running.values());
  }

  #logOf(name: string): AuditLog {
    return tenantChains(this.home.gov).log(name);
  }

  #site(name: string, previous?: Monitor): Site {
    return this.sites.get(name) ??
      this.#add({ ...this.home, name, log: this.#logOf(name) }, previous);
  }

  #add(base: Omit<Site, "monitor">, previous?: Monitor): Site {
    const { name, gov, log } = base;
    const shared = onDeploy() ? derivedState(gov, log.chain) : undefined;
    const mayBeEmpty = !this.sites.size;
    const onChange = (): void => this.#recount(site);
    const monitor = new Monitor(log, this, { mayBeEmpty, shared, previous, onChange });
    const site = { ...base, monitor };
    this.sites.set(name, site);
    this.#recount(site);
    return site;
  }

  #recount(site: Site): void {
    // A step can end after its chain has been forgotten.
    if (this.sites.get(site.name) !== site) return;
    this.census.update(site);
    if (site.monitor.recoveredFrom) this.#successors.add(site);
  }

  /** Has each chain that was recovered follow its unfinished calls into the chains after it. */
  #followCalls(): void {
    for (const later of this.#successors) {
      // A Set's iterator also visits what is added on the way, and nothing twice.
      const line = new Set([later]);
      for (const { monitor } of line) {
        const earlier = this.sites.get(monitor.recoveredFrom ?? "");
        if (!earlier || earlier.monitor.isBehind) break;
        earlier.monitor.index.follow(later.monitor.index, later.name);
        line.add(earlier);
      }
    }
  }

  /** Lists the chains, and looks at the end of each. */
  async #round(): Promise<void> {
    const startedAt = performance.now();
    const known = [...this.sites.values()];
    const listed = new Set(await this.list());
    await this.#stepAll([...this.sites.values()]);
    for (const site of known) {
      site.monitor.isUnlisted = this.defaults.has(site)
        ? site !== this.home && !site.monitor.current.count
        : !listed.has(site);
      this.#recount(site);
    }
    const endedAt = performance.now();
    this.#lastRound = { endedAt, took: endedAt - startedAt };
  }

  #stepAll(sites: Site[]): Promise<void> {
    const size = Math.max(STEP / FEW, Math.floor(STEP / sites.length));
    // A few chains are read together, since a request waits for them. Many must not crowd out the app.
    const width = sites.length <= FEW ? sites.length : CHAINS_AT_ONCE;
    return forEach(sites, width, async ({ monitor }) => {
      // Among many, a chain that is being verified in the background is not waited for.
      if (sites.length <= FEW || !this.#due.has(monitor)) await this.#step(monitor, size);
    });
  }

  /** Takes one step, and leaves the rest to the background, for as long as the isolate lives. */
  async #step(monitor: Monitor, size: number): Promise<void> {
    this.#due.delete(monitor);
    if (this.#isClosed) return;
    const hasMore = await monitor.step(size);
    this.#followCalls();
    if (!hasMore) return;
    this.#due.add(monitor);
    this.#inBackground("due", async () => {
      // A chain that has more to do goes to the back of the set, so that no other waits for it.
      while (this.#due.size && !this.#isClosed) {
        await delay(0);
        const some = [...this.#due].slice(0, this.home.isLocal ? 1 : CHAINS_AT_ONCE);
        await forEach(some, some.length, (one) => this.#step(one, STEP));
      }
    });
  }

  /** Verifies old entries again, chain after chain, for a share of the time since the last request. */
  async #goOnPatrol(): Promise<void> {
    const patrol = this.#patrol;
    const now = performance.now();
    patrol.creditMs = Math.min(patrol.creditMs + SHARE * (now - patrol.paidAt), SHARE * WATCHED_MS);
    patrol.paidAt = now;
    if (!patrol.queue.length) patrol.queue = [...this.sites.values()];
    while (patrol.creditMs > 0 && patrol.queue.length && !this.#due.size) {
      await delay(0);
      const site = patrol.queue.at(-1);
      if (this.#isClosed || !site) return;
      const startedAt = performance.now();
      if (!await site.monitor.patrol(STEP)) patrol.queue.pop();
      patrol.creditMs -= performance.now() - startedAt;
    }
  }

  /** Runs one job of each name at a time. If it fails, the next request meets the cause and reports it. */
  #inBackground(name: string, job: () => Promise<void>): void {
    if (this.#running.has(name) || this.#isClosed) return;
    this.#running.set(name, job().catch(() => {}).finally(() => this.#running.delete(name)));
  }
}
