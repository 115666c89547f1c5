// What the dashboard looks at. A database file that is replaced is opened anew.
import { basename } from "node:path";
import type { WirePolicy } from "../lib/adapters.ts";
import { accessLog, DatabaseReplacedError, denylist, hasLocalLog } from "../lib/admin.ts";
import { exists } from "../lib/runtime/files.ts";
import { locate } from "../lib/runtime/kv.ts";
import { govern, GovernanceConfigError, type GovernOptions, type Governor } from "../mod.ts";
import { AccessLog } from "./access_log.ts";
import type { Site } from "./site.ts";
import { Watcher } from "./watcher.ts";

export interface SourceOptions {
  /** The application's governor, or the options of one that the dashboard opens. */
  from: Governor | GovernOptions;
  hasInbox: boolean;
  wire: WirePolicy;
  verifyEveryMs?: number;
}

/** Holds the {@linkcode Watcher} of the database. It reads nothing until it is used. */
export class Source {
  watcher: Watcher;
  readonly #options: SourceOptions;

  constructor(options: SourceOptions) {
    this.#options = options;
    this.watcher = this.#open();
  }

  /** The default chain's. */
  get site(): Site {
    return this.watcher.home;
  }

  /** Calls `work` with the watcher, and again with a new one if the database turns out to be replaced. */
  async use(work: (watcher: Watcher) => Promise<void>): Promise<void> {
    const { watcher } = this;
    try {
      await work(watcher);
    } catch (error) {
      if (!(error instanceof DatabaseReplacedError) || watcher.home.hasTools) throw error;
      // Opening a file that is gone would create it.
      if (!exists(locate((this.#options.from as { kv?: string }).kv)!)) throw error;
      if (this.watcher === watcher) {
        this.close().catch(() => {});
        this.watcher = this.#open(watcher);
      }
      await this.use(work);
    }
  }

  async close(): Promise<void> {
    const { access, gov, hasTools } = this.site;
    await this.watcher.close();
    await access.log.close();
    if (!hasTools) await gov.close();
  }

  #open(previous?: Watcher): Watcher {
    const { from, hasInbox, wire, verifyEveryMs } = this.#options;
    const hasTools = "approvals" in from;
    const gov = hasTools ? from : govern(from);
    const log = gov.audit;
    if (log.chain === undefined && log.path === undefined) {
      throw new GovernanceConfigError("createDashboard: the log must be in a database or a file.");
    }
    const isLocal = hasLocalLog(gov);
    const home = {
      name: log.chain ?? basename(log.path ?? "log"),
      log,
      gov,
      access: new AccessLog(accessLog(log)),
      endedSessions: denylist(gov),
      wire,
      hasInbox,
      hasTools,
      isLocal,
    };
    return new Watcher(home, verifyEveryMs ?? (isLocal ? 600_000 : 6 * 3_600_000), previous);
  }
}
