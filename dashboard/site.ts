import type { Context } from "hono";
import type { WirePolicy } from "../lib/adapters.ts";
import type { Denylist } from "../lib/admin.ts";
import type { AuditLog, Governor } from "../mod.ts";
import type { AccessLog } from "./access_log.ts";
import type { Monitor } from "./monitor.ts";
import type { Survey } from "./survey.ts";
import type { Viewer } from "./viewer.ts";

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

/** What a request knows once it is let in. */
export interface Env {
  Bindings: {
    /** The path that the app is mounted on, with no final slash. */
    root: string;
    /** The same with `/chains/<name>`, if the URL has that. */
    base: string;
    /** That name. */
    chain?: string;
  };
  Variables: {
    site: Site;
    /** The default chain's site. */
    home: Site;
    survey: Survey;
    /** The chains of the viewer's tenant, if they are confined to one. */
    ownChains: string[];
    /** What every link within this chain's pages starts with. */
    base: string;
    viewer: Viewer;
    /** Whether the chain was looked at for this request. If not, its state is not shown. */
    isFresh: boolean;
    /** Whether this login has switched to the stored values. */
    revealed: boolean;
  };
}

/** A request to the dashboard. */
export type Visit = Context<Env>;
