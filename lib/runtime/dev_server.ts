// What Damper does under Vite's dev server, which runs an app's modules again after each save, and
// serves every file in the project's folder.
import { subscribe } from "node:diagnostics_channel";
import { statSync } from "node:fs";
import { basename } from "node:path";
import { unescape } from "node:querystring";
import { callStack } from "./call_stack.ts";
import { DEFAULT_FOLDER } from "./kv.ts";
import { processWide } from "./process_wide.ts";

/** One run of a module's top level. */
interface Evaluation {
  /** The source file's modification time. */
  version?: number;
  /**
   * What the module has set up, by position and name. A step is added after the current synchronous
   * run.
   */
  steps: Set<string>;
  disposers: (() => unknown)[];
}

const server = processWide("dev server", () => ({
  evaluations: new Map<string, Evaluation>(),
  reloads: 0,
  hidden: new Set([`/${DEFAULT_FOLDER}`]),
}));

/**
 * Calls `dispose` when Vite reloads the module that is being evaluated now. A module counts as
 * reloaded if its file has changed, or if it sets up the same `name` at the same position again.
 * Returns `false` outside a dev server, and outside a module's top level.
 */
export function onReload(name: string, dispose: () => unknown): boolean {
  const stack = callStack();
  const runner = stack.findIndex((frame) => frame.getFunctionName() === "runInlinedModule");
  if (runner > 0 || "__vite_start_time" in globalThis) processWide("guard", guardRequests);
  const module = stack[runner - 1];
  const file = module?.getScriptNameOrSourceURL();
  if (!file) return false;
  const version = statSync(file, { throwIfNoEntry: false })?.mtimeMs;
  const step = `${module.getLineNumber()}:${module.getColumnNumber()} ${name}`;
  let evaluation = server.evaluations.get(file);
  if (!evaluation || evaluation.version !== version || evaluation.steps.has(step)) {
    for (const disposer of evaluation?.disposers ?? []) disposer();
    if (evaluation) server.reloads++;
    server.evaluations.set(file, evaluation = { version, steps: new Set(), disposers: [] });
  }
  evaluation.disposers.push(dispose);
  queueMicrotask(() => evaluation.steps.add(step));
  return true;
}

/** How many reloads this process has seen. */
export function reloadCount(): number {
  return server.reloads;
}

/** Keeps a dev server from serving a database or a log, and the files beside it that share its name. */
export function hideFile(path: string): void {
  server.hidden.add(`/${basename(path).toLowerCase()}`);
}

/**
 * Rewrites each request for a hidden file to the default folder itself, which Vite never serves.
 */
function guardRequests(): true {
  subscribe("http.server.request.start", (message) => {
    const { request } = message as { request: { url: string } };
    // Vite decodes a URL up to twice.
    const url = unescape(unescape(request.url)).toLowerCase().replaceAll("\\", "/");
    if (server.hidden.values().some((name) => url.includes(name))) {
      request.url = `/${DEFAULT_FOLDER}/`;
    }
  });
  return true;
}
