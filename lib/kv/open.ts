import { dirname, resolve } from "node:path";
import { GovernanceConfigError, messageOf } from "../errors.ts";
import { onDeploy, setting, variable } from "./environment.ts";

/** An open database, a file's path, a KV Connect URL, or `":memory:"`. */
export type KvSource = Deno.Kv | string;

const DEFAULT_FOLDER = ".damper";
/** Where the database is when nothing else is said, outside Deno Deploy. */
export const DEFAULT_PATH = `${DEFAULT_FOLDER}/damper.db`;

/** A path, a URL or `":memory:"`; `undefined` is the database attached on Deno Deploy. */
export function locate(source: string | undefined): string | undefined {
  return source ?? setting("DAMPER_KV") ?? (onDeploy() ? undefined : DEFAULT_PATH);
}

/** Whether `location` is a file on this machine. */
export function isFile(location: string | undefined): location is string {
  return location !== undefined && location !== ":memory:" && !isRemote(location);
}

function isRemote(location: string): boolean {
  return /^https?:\/\//.test(location);
}

/** Throws on Deno Deploy, where `path` would be a separate, short-lived file in each instance. */
export function refuseFileOnDeploy(path: string): void {
  if (!onDeploy()) return;
  throw new GovernanceConfigError(
    `On Deno Deploy, "${path}" would be lost with each instance. Attach a KV database and use it.`,
  );
}

/** Whether there is something at `path`. */
export function exists(path: string): boolean {
  try {
    return !!Deno.statSync(path);
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return false;
    throw error;
  }
}

/** Opens a database that is durable, unless `":memory:"` was asked for by name. */
export async function openKv(location: string | undefined): Promise<Deno.Kv> {
  if (typeof Deno.openKv !== "function") {
    throw new GovernanceConfigError('Deno KV is not enabled. Add "unstable": ["kv"] to deno.json.');
  }
  try {
    if (location === undefined) return await openAttached();
    return isFile(location) ? await openFile(location) : await Deno.openKv(location);
  } catch (cause) {
    if (cause instanceof GovernanceConfigError || isLocked(cause)) throw cause;
    const what = location ?? "the attached database";
    throw new GovernanceConfigError(`Cannot open ${what}: ${messageOf(cause)}`, { cause });
  }
}

/** Whether another process had the file. Nothing was written, and a retry is safe. */
export function isLocked(error: unknown): boolean {
  return /database is (?:locked|busy)/.test(messageOf(error));
}

function refuseMemoryMode(): void {
  if (variable("DENO_KV_DB_MODE") !== "memory") return;
  throw new GovernanceConfigError(
    'DENO_KV_DB_MODE=memory would lose every record at exit. Unset it, or pass kv: ":memory:".',
  );
}

/** Deno finds the attached database by these variables, and without them falls back silently. */
function openAttached(): Promise<Deno.Kv> {
  const path = variable("DENO_KV_DEFAULT_PATH");
  if (path && isRemote((variable("DENO_KV_PATH_PREFIX") ?? "") + path)) return Deno.openKv();
  throw new GovernanceConfigError(
    "No KV database is attached to this Deno Deploy app. Attach one, or set DAMPER_KV to its URL.",
  );
}

async function openFile(path: string): Promise<Deno.Kv> {
  refuseFileOnDeploy(path);
  refuseMemoryMode();
  const isNew = !exists(path);
  if (isNew && path === DEFAULT_PATH) {
    Deno.mkdirSync(DEFAULT_FOLDER, { recursive: true, mode: 0o700 });
    Deno.writeTextFileSync(`${DEFAULT_FOLDER}/.gitignore`, "*\n");
  }
  try {
    // Deno 2.5 cannot create a file that is named without its folder.
    return await Deno.openKv(dirname(path) === "." ? resolve(path) : path);
  } finally {
    // By name: closing a descriptor of these files would drop SQLite's locks on them.
    const made = isNew && Deno.build.os !== "windows" ? [path, `${path}-wal`, `${path}-shm`] : [];
    for (const file of made) await Deno.chmod(file, 0o600).catch(() => {});
  }
}
