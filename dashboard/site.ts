import type { Context } from "hono";
import type { View } from "./view.ts";
import type { Viewer } from "./viewer.ts";
import type { Site } from "./watcher.ts";

export type { Site };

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
    /** The chain that the URL names, or else a tenant's own, or else the default. */
    site: Site;
    /** The default chain's site. */
    home: Site;
    /** The chains that the request covers. It is set once `isFresh` is. */
    view: View;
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
