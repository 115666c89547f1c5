// Opening Deno KV: the built-in one on Deno, and the `@deno/kv` package on Node.
import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import process from "node:process";
import { GovernanceConfigError } from "../errors.ts";
import { errorMessage, withoutPasswords } from "../values/thrown.ts";
import { deno, inProduction, onDeploy, secretSetting, setting, variable } from "./environment.ts";
import { exists } from "./files.ts";
import { loadKv } from "./packages.ts";

/** An open database, from `Deno.openKv()` or from the `openKv()` of `@deno/kv`. */
export interface Kv {
  /** Starts a transaction. */
  atomic(): unknown;
  /** Closes the database. */
  close(): void;
}

/** A database of another kind, as `postgres(pool)` gives. */
export interface StoreSource {
  /** Damper calls this on first use. */
  openStore(): Promise<object>;
}

/** An open database, `postgres(pool)`, a file's path, a KV Connect or `postgres://` URL, or `":memory:"`. */
export type KvSource = Kv | StoreSource | string;

/** The folder of the default database. */
export const DEFAULT_FOLDER = ".damper";
const DEFAULT_PATH = `${DEFAULT_FOLDER}/damper.db`;

/**
 * A path, a URL or `":memory:"`. `undefined` means that there is no default file, as in production.
 * Only opening that fails, so a build such as `next build` can load the app without a database.
 */
export function locate(source: string | undefined): string | undefined {
  const location = source ?? setting("DAMPER_KV") ??
    (onDeploy() || inProduction() ? undefined : DEFAULT_PATH);
  // It would be taken for a path, and the error would show its password.
  if (isFile(location) && /^\s*["']?[a-z][\w+:]+:\/|\bpassword=/i.test(location)) {
    throw new GovernanceConfigError(
      "The database looks like a URL, but starts with none of https://, http:// and postgres://.",
    );
  }
  return location;
}

/** Whether `location` is a file on this machine. */
export function isFile(location: string | undefined): location is string {
  return location !== undefined && location !== ":memory:" && !isRemote(location);
}

/** Whether `location` is a KV Connect or a Postgres URL. */
export function isRemote(location: string): boolean {
  return /^https?:\/\//.test(location) || isPostgres(location);
}

/** Whether `location` is a Postgres URL. */
export function isPostgres(location: string | undefined): location is `postgres${string}` {
  return /^postgres(?:ql)?:\/\//.test(location ?? "");
}

/** Throws on Deno Deploy, where `path` would be a separate, short-lived file in each instance. */
export function refuseFileOnDeploy(path: string): void {
  if (!onDeploy()) return;
  throw new GovernanceConfigError(
    `On Deno Deploy, "${path}" would be lost with each instance. Attach a KV database and use it.`,
  );
}

/** Whether another connection had the SQLite file. Nothing was written, and a retry is safe. */
export function isLocked(error: unknown): boolean {
  return /database is (?:locked|busy)/.test(errorMessage(error));
}

/** Opens a database that is durable, unless `":memory:"` was asked for by name. */
export async function openKv(location: string | undefined): Promise<Kv> {
  try {
    if (location === undefined) return await (onDeploy() ? openAttached() : refuseUnchosen());
    return await (isFile(location) ? openFile(location) : open(location));
  } catch (cause) {
    if (cause instanceof GovernanceConfigError || isLocked(cause)) throw cause;
    const what = location ?? "the attached database";
    throw new GovernanceConfigError(
      withoutPasswords(`Cannot open ${what}: ${errorMessage(cause).split("\n", 1)[0]}`),
      { cause },
    );
  }
}

/** A remote database's token. Deno Deploy lets no app set `DENO_KV_ACCESS_TOKEN`, so it has a second name. */
export function remoteToken(): string | undefined {
  return secretSetting("DAMPER_KV_ACCESS_TOKEN");
}

/** Throws unless Deno has KV turned on. */
export function requireKvFlag(): void {
  if (typeof deno!.openKv === "function") return;
  throw new GovernanceConfigError('Deno KV is not enabled. Add "unstable": ["kv"] to deno.json.');
}

function open(location?: string): Promise<Kv> {
  if (!deno) return openOnNode(location!);
  requireKvFlag();
  return deno.openKv(location);
}

async function openOnNode(location: string): Promise<Kv> {
  const { openKv } = await loadKv<{ openKv(location: string, options: object): Promise<Kv> }>();
  try {
    if (!isRemote(location)) return await openKv(location, { inMemory: location === ":memory:" });
    // Damper does its own retrying, and no request outlives the database.
    const closing = new AbortController();
    const fetcher: typeof fetch = (url, init) => fetch(url, { ...init, signal: closing.signal });
    const kv = await openKv(location, { accessToken: remoteToken(), maxRetries: 0, fetcher });
    return Object.assign(kv, { close: () => closing.abort() });
  } catch (cause) {
    if (!errorMessage(cause).includes("napi interface")) throw cause;
    throw new GovernanceConfigError(
      `@deno/kv has no SQLite binary here (${process.platform}, ${process.arch}). Set DAMPER_KV to a ` +
        "postgres:// URL or a KV Connect URL. It has none for Alpine or for Windows on ARM. " +
        "Elsewhere, you can also install it with its optional dependencies.",
      { cause },
    );
  }
}

/** A container loses its files, and with them the idempotency keys that keep a call from running twice. */
function refuseUnchosen(): never {
  throw new GovernanceConfigError(
    "In production, the database must be chosen. Set DAMPER_KV to a postgres:// URL or a KV " +
      `Connect URL. To keep the local file, on a disk that lasts, set DAMPER_KV=${DEFAULT_PATH}.`,
  );
}

/** Deno finds the attached database by these variables, and without them falls back silently. */
function openAttached(): Promise<Kv> {
  const path = variable("DENO_KV_DEFAULT_PATH");
  if (deno && path && isRemote((variable("DENO_KV_PATH_PREFIX") ?? "") + path)) return open();
  throw new GovernanceConfigError(
    "No KV database is attached to this Deno Deploy app. Attach one, or set DAMPER_KV to its URL. " +
      'For an attached Postgres, pass kv: Deno.env.get("DATABASE_URL").',
  );
}

async function openFile(path: string): Promise<Kv> {
  refuseFileOnDeploy(path);
  if (variable("DENO_KV_DB_MODE") === "memory") {
    throw new GovernanceConfigError(
      'DENO_KV_DB_MODE=memory would lose every record at exit. Unset it, or pass kv: ":memory:".',
    );
  }
  const isNew = !exists(path);
  if (isNew && path === DEFAULT_PATH) {
    mkdirSync(DEFAULT_FOLDER, { recursive: true, mode: 0o700 });
    writeFileSync(`${DEFAULT_FOLDER}/.gitignore`, "*\n");
  }
  try {
    // Deno 2.5 cannot create a file that is named without its folder.
    return await open(dirname(path) === "." ? resolve(path) : path);
  } finally {
    // By name: closing a descriptor of these files would drop SQLite's locks on them.
    for (const file of isNew ? [path, `${path}-wal`, `${path}-shm`] : []) makePrivate(file);
  }
}

function makePrivate(path: string): void {
  try {
    chmodSync(path, 0o600);
  } catch {
    // SQLite makes its side files only when it needs them, and gives them the database's mode.
  }
}
