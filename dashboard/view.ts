import { Census } from "./census.ts";
import type { ChainState } from "./monitor.ts";
import { type Filter, toQuery } from "./search/filter.ts";
import { STARTS_CALL } from "./search/summary.ts";
import type { Tally } from "./search/tally.ts";
import type { Site, Watcher } from "./watcher.ts";

/** What one request covers: every chain that its viewer may see, or the one that its URL names. */
export class View {
  /** The chains that it covers. */
  readonly sites: readonly Site[];
  /** Every chain that the viewer may see, whatever the URL names. */
  readonly visible: readonly Site[];
  readonly #watcher: Watcher;
  readonly #tenantId?: string;
  readonly #chosen?: Site;

  constructor(
    watcher: Watcher,
    tenantId: string | undefined,
    visible: readonly Site[],
    chosen?: Site,
  ) {
    this.#watcher = watcher;
    this.#tenantId = tenantId;
    this.#chosen = chosen;
    this.visible = visible;
    this.sites = chosen ? [chosen] : visible;
  }

  /** The totals of its chains as they are now. Those of all chains are kept up to date between requests. */
  get census(): Census<Site> {
    const isAll = this.#tenantId === undefined && !this.#chosen;
    return isAll ? this.#watcher.census : new Census(this.sites, this.#tenantId);
  }

  /** The worst state of its chains. */
  get state(): ChainState["state"] {
    return this.census.state;
  }

  /** Whether counts and lists still lack some entries. */
  get isBehind(): boolean {
    return this.sites.some(({ monitor }) => monitor.isBehind);
  }

  /** Its chains that are in one state. */
  inState(state: ChainState["state"]): Site[] {
    return [...this.census.inState(state)];
  }

  /** Its calls by the hour and by the tool. Each count is the length of the list that it stands for. */
  tally(): Tally {
    // A tally outlives this request, so it starts from every chain that has the tenant's entries by now.
    const sites = this.#chosen ? this.sites : [...this.#watcher.sites.values()];
    const indexes = sites.map(({ monitor }) => monitor.index);
    return this.#watcher.tallies.of(indexes, this.#chosen?.name, this.#tenantId);
  }

  /** How many of the viewer's entries, or calls, pass a filter. */
  count(filter: Partial<Filter> = {}, sites: readonly Site[] = this.sites, flags = 0): number {
    const query = toQuery({ terms: [], ...filter, tenantId: this.#tenantId }, flags);
    return sites.reduce((sum, { monitor }) => sum + monitor.index.total(query), 0);
  }

  /** Whether a tenant, an actor or an actor of a tenant has made a call, in any chain that the viewer may see. */
  hasCalled({ tenantId, actorId }: { tenantId?: string; actorId?: string }): boolean {
    const terms: Filter["terms"] = [];
    if (tenantId !== undefined) terms.push(["tenant", tenantId]);
    if (actorId !== undefined) terms.push(["actor", actorId]);
    return this.count({ terms }, this.visible, STARTS_CALL) > 0;
  }
}
