import type { ChainState, Monitor } from "./monitor.ts";
import { toQuery } from "./search/filter.ts";

type State = ChainState["state"];

/** The states of a chain, the worst first. */
export const WORST_FIRST: State[] = ["broken", "needs_key", "verifying", "verified", "empty"];

/** Hashes some numbers into 32 bits. */
function mix(...parts: (number | undefined)[]): number {
  return parts.reduce<number>((hash, part = -1) => Math.imul(hash ^ part, 0x01000193) + 1, 0);
}

/** Running totals of some chains. Reading them costs no work for a chain that has not changed. */
export class Census<Site extends { name: string; monitor: Monitor }> {
  /** How many entries the chains have. */
  entries = 0;
  /** How many of the chains have an HMAC key. */
  keyed = 0;
  /** The chains that the database no longer lists. */
  readonly unlisted: Set<Site> = new Set();
  readonly #tenantId?: string;
  /** Each chain's state as it was last counted. */
  readonly #counted = new Map<Site, ChainState>();
  readonly #byState = new Map(WORST_FIRST.map((state) => [state, new Set<Site>()]));
  /** Each chain's share of the version, and the chains whose share is out of date. */
  readonly #shares = new Map<Site, number>();
  readonly #changed = new Set<Site>();
  #sumOfShares = 0;
  #sites?: Site[];
  #ranked?: Site[];
  #oldestPass?: number;

  /** @param tenantId Only this tenant's entries change the version. */
  constructor(sites: Iterable<Site> = [], tenantId?: string) {
    this.#tenantId = tenantId;
    for (const site of sites) this.update(site);
  }

  /** Counts a chain as it is now, in place of how it was. */
  update(site: Site): void {
    const { current, isUnlisted } = site.monitor;
    this.#replace(site, current);
    this.#counted.set(site, current);
    if (isUnlisted) this.unlisted.add(site);
    else this.unlisted.delete(site);
  }

  /** Stops counting a chain. */
  remove(site: Site): void {
    this.#replace(site, undefined);
    this.#counted.delete(site);
    this.unlisted.delete(site);
  }

  #replace(site: Site, now: ChainState | undefined): void {
    const before = this.#counted.get(site);
    this.entries += (now?.count ?? 0) - (before?.count ?? 0);
    this.keyed += Number(!!now?.isKeyed) - Number(!!before?.isKeyed);
    this.#changed.add(site);
    if (now?.passEndedAt !== before?.passEndedAt) this.#oldestPass = undefined;
    if (now?.state === before?.state) return;
    if (before) this.#byState.get(before.state)!.delete(site);
    if (now) this.#byState.get(now.state)!.add(site);
    this.#sites = this.#ranked = this.#oldestPass = undefined;
  }

  /** The chains, in the order in which they were first counted. */
  get sites(): readonly Site[] {
    return this.#sites ??= [...this.#counted.keys()];
  }

  /** The chains by state, the worst first, and then by name. */
  get ranked(): readonly Site[] {
    return this.#ranked ??= WORST_FIRST.flatMap((state) =>
      [...this.inState(state)].sort((a, b) => a.name < b.name ? -1 : 1)
    );
  }

  /** The worst state of the chains. */
  get state(): State {
    return WORST_FIRST.find((state) => this.inState(state).size)!;
  }

  /** The chains that are in one state. */
  inState(state: State): ReadonlySet<Site> {
    return this.#byState.get(state)!;
  }

  /** When the least recent of the chains' last full passes ended, once each has had one. */
  get passEndedAt(): number | undefined {
    this.#oldestPass ??= [...this.#counted.values()]
      // A chain that is empty, or was broken when it was first read, has had no pass.
      .filter(({ passEndedAt, state }) => passEndedAt || !["empty", "broken"].includes(state))
      .reduce((oldest, { passEndedAt = 0 }) => Math.min(oldest, passEndedAt), Infinity);
    return this.#oldestPass % Infinity || undefined;
  }

  /** Changes whenever what a viewer sees of the chains does. */
  get version(): string {
    const entries = toQuery({ terms: [], tenantId: this.#tenantId });
    for (const site of this.#changed) {
      this.#sumOfShares -= this.#shares.get(site) ?? 0;
      this.#shares.delete(site);
      if (!this.#counted.has(site)) continue;
      const { index, current: { state, checked, fault, checkpoint } } = site.monitor;
      const position = state === "verifying" ? checked : fault?.at;
      const share = mix(index.total(entries), WORST_FIRST.indexOf(state), position, checkpoint);
      this.#shares.set(site, share);
      this.#sumOfShares += share;
    }
    this.#changed.clear();
    const minute = Math.floor((this.passEndedAt ?? 0) / 60_000);
    return (mix(this.#sumOfShares, minute) >>> 0).toString(16);
  }
}
