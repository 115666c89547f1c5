// What the dashboard looks at. A database file that is replaced is opened anew.
import { basename } from "node:path";
import type { WirePolicy } from "../lib/adapters.ts";
import {
  accessLog,
  DatabaseReplacedError,
  denylist,
  derivedState,
  hasAppKey,
  hasLocalLog,
  type TenantChains,
  tenantChains,
} from "../lib/admin.ts";
import { onDeploy } from "../lib/runtime/environment.ts";
import { exists } from "../lib/runtime/files.ts";
import { locate } from "../lib/runtime/kv.ts";
import { LruMap } from "../lib/values/lru_map.ts";
import { govern, GovernanceConfigError, type GovernOptions, type Governor } from "../mod.ts";
import { AccessLog } from "./access_log.ts";
import { Monitor } from "./monitor.ts";
import type { Site } from "./site.ts";
import { Survey } from "./survey.ts";
import { StepWorker } from "./worker.ts";

/** How many entries a step verifies. A request waits for one step. */
const STEP = 2048;
/** How many tenants' chains keep their search index in memory. */
const MAX_SITES = 32;

export interface SourceOptions {
  /** The application's governor, or the options of one that the dashboard opens. */
  from: Governor | GovernOptions;
  hasInbox: boolean;
  wire: WirePolicy;
  verifyEveryMs?: number;
}

/** A site, and what verifies it. */
interface Watched {
  site: Site;
  worker: StepWorker;
}

/** Holds the {@linkcode Site} of each chain that is being looked at. It reads nothing until it is refreshed. */
export class Source {
  chains!: TenantChains;
  survey!: Survey;
  readonly #options: SourceOptions;
  #home!: Watched;
  #tenants!: LruMap<string, Watched>;
  #surveyor!: StepWorker;
  #everyMs = 0;

  constructor(options: SourceOptions) {
    this.#options = options;
    this.#open();
  }

  /** The default chain's. */
  get site(): Site {
    return this.#home.site;
  }

  /** The site of the default chain, or of one of {@linkcode chains}. */
  siteFor(name: string): Site {
    return this.#watch(name).site;
  }

  /** Brings one chain's verification a bounded step forward. */
  async refresh(name: string): Promise<Site> {
    const home = this.site;
    const { site, worker } = this.#watch(name);
    try {
      await worker.refresh();
      const { state, fault } = site.monitor.current;
      if (state === "broken") this.survey.report(name, fault!);
      return site;
    } catch (error) {
      if (!(error instanceof DatabaseReplacedError) || home.hasTools) throw error;
      // Opening a file that is gone would create it.
      if (!exists(locate((this.#options.from as { kv?: string }).kv)!)) throw error;
      if (this.site === home) {
        this.close().catch(() => {});
        this.#open(home.monitor);
      }
      return await this.refresh(name);
    }
  }

  /** The same for the survey of all tenants' chains. */
  refreshSurvey(): Promise<void> {
    return this.#surveyor.refresh();
  }

  async close(): Promise<void> {
    const { access, gov, hasTools } = this.site;
    const workers = [this.#home, ...this.#tenants.values()].map(({ worker }) => worker);
    await Promise.all([this.#surveyor, ...workers].map((worker) => worker.close()));
    await access.log.close();
    if (!hasTools) await gov.close();
  }

  #watch(name: string): Watched {
    if (name === this.site.name) return this.#home;
    return this.#tenants.get(name) ??
      this.#tenants.set(name, this.#start({ ...this.site, name, log: this.chains.log(name) }));
  }

  #start(site: Omit<Site, "monitor">, previous?: Monitor): Watched {
    const shared = onDeploy() ? derivedState(site.gov, site.log.chain) : undefined;
    const monitor = new Monitor(
      site.log,
      this.#everyMs,
      () => hasAppKey(site.gov),
      shared,
      previous,
    );
    return { site: { ...site, monitor }, worker: new StepWorker(() => monitor.step(STEP)) };
  }

  #open(previous?: Monitor): void {
    const { from, hasInbox, wire, verifyEveryMs } = this.#options;
    const hasTools = "approvals" in from;
    const gov = hasTools ? from : govern(from);
    const log = gov.audit;
    if (log.chain === undefined && log.path === undefined) {
      throw new GovernanceConfigError("createDashboard: the log must be in a database or a file.");
    }
    const isLocal = hasLocalLog(gov);
    this.#everyMs = verifyEveryMs ?? (isLocal ? 600_000 : 6 * 3_600_000);
    this.#home = this.#start({
      name: log.chain ?? basename(log.path ?? "log"),
      log,
      gov,
      access: new AccessLog(accessLog(log)),
      endedSessions: denylist(gov),
      wire,
      hasInbox,
      hasTools,
      isLocal,
    }, previous);
    this.#tenants = new LruMap(MAX_SITES, ({ worker }) => void worker.close());
    const survey = this.survey = new Survey(this.chains = tenantChains(gov), this.#everyMs);
    this.#surveyor = new StepWorker(() => survey.step(STEP / 4));
  }
}
