import type { ChainState } from "./monitor.ts";
import { type Filter, toQuery } from "./search/filter.ts";
import { STARTS_CALL } from "./search/summary.ts";
import type { Tally } from "./search/tally.ts";
import type { Site, Watcher } from "./watcher.ts";

/** The states of a chain, the worst first. */
export const WORST_FIRST: ChainState["state"][] = [
  "broken",
  "needs_key",
  "verifying",
  "verified",
  "empty",
];

/** What one request covers: every chain that its viewer may see, or the one that its URL names. */
export class View {
  /** The chains that it covers. */
  readonly sites: readonly Site[];
  /** Every chain that the viewer may see, whatever the URL names. */
  readonly visible: readonly Site[];
  readonly #watcher: Watcher;
  readonly #tenantId?: string;
  readonly #chosen?: Site;

  constructor(watcher: Watcher, tenantId: string | undefined, visible: Site[], chosen?: Site) {
    this.#watcher = watcher;
    this.#tenantId = tenantId;
    this.#chosen = chosen;
    this.visible = visible;
    this.sites = chosen ? [chosen] : visible;
  }

  /** The worst state of its chains. */
  get state(): ChainState["state"] {
    const states = new Set(this.sites.map(({ monitor }) => monitor.current.state));
    return WORST_FIRST.find((state) => states.has(state))!;
  }

  /** Whether counts and lists still lack some entries. */
  get isBehind(): boolean {
    return this.sites.some(({ monitor }) => monitor.isBehind);
  }

  /** When the least recent of its chains' last full passes ended, once each has had one. */
  get passEndedAt(): number | undefined {
    let oldest = Infinity;
    for (const { monitor: { current } } of this.sites) {
      // A chain that was broken when it was first read has had none, and says so in its own way.
      if (!current.passEndedAt && ["empty", "broken"].includes(current.state)) continue;
      oldest = Math.min(oldest, current.passEndedAt ?? 0);
    }
    return oldest % Infinity || undefined;
  }

  /** Changes whenever what this viewer sees of the chains does. */
  get version(): string {
    const entries = toQuery({ terms: [], tenantId: this.#tenantId });
    let version = Math.floor((this.passEndedAt ?? 0) / 60_000);
    const mix = (part = -1): void => void (version = Math.imul(version ^ part, 0x01000193) + 1);
    for (
      const { monitor: { index, current: { state, checked, fault, checkpoint } } } of this.sites
    ) {
      mix(index.total(entries));
      mix(WORST_FIRST.indexOf(state));
      mix(state === "verifying" ? checked : fault?.at);
      mix(checkpoint);
    }
    return (version >>> 0).toString(16);
  }

  /** Its chains that are in one state. */
  inState(state: ChainState["state"]): Site[] {
    return this.sites.filter(({ monitor }) => monitor.current.state === state);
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
