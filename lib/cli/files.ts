// Checks and names the files that commands use. Checking a path never creates or changes a file.
import { Buffer } from "node:buffer";
import fs from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { setting } from "../runtime/environment.ts";
import { exists } from "../runtime/files.ts";
import { DEFAULT_FOLDER, isFile, locate } from "../runtime/kv.ts";
import { shellWord } from "../values/command_line.ts";
import { errorCode } from "../values/thrown.ts";
import { type Flags, misuse, type Use } from "./command.ts";
import { textFlag } from "./flags.ts";

const UTF_16_STARTS = ["\xff\xfe", "\xfe\xff", "{\0", "\0{"];

/** Returns `path`, or throws if there is no file there. */
export function existingFile(path: string): string {
  if (!exists(path)) throw misuse(`There is no file at ${path}.`);
  if (fs.statSync(path).isDirectory()) throw misuse(`${path} is a folder, not a file.`);
  return path;
}

/** The default database of `damper proxy`. It is in the user's home, as clients start in any folder. */
export function proxyDatabase(): string {
  return join(homedir(), DEFAULT_FOLDER, "damper.db");
}

/** Throws if no database is named and the default one is missing, but the proxy's exists. */
export function suggestProxyDatabase(flags: Flags): void {
  if (flags.kv !== undefined || setting("DAMPER_KV")) return;
  const location = locate(undefined);
  if (!isFile(location) || exists(location)) return;
  try {
    if (!exists(proxyDatabase())) return;
  } catch {
    // This process may not look in the user's home.
    return;
  }
  throw misuse(
    `There is no database at ${location}. To open the one that damper proxy uses, add: ` +
      `--kv ${shellWord(proxyDatabase())}`,
  );
}

/** Returns the location of the database that `--kv` or DAMPER_KV names. A file must already exist. */
export function existingKv(flags: Flags): string | undefined {
  suggestProxyDatabase(flags);
  const location = locate(textFlag(flags, "kv"));
  if (!isFile(location)) return location;
  // Opening an empty file, or another program's SQLite file, would add Deno's tables to it.
  const start = readStart(location);
  // The schema of a database that is in use may still be in its write-ahead log.
  const isKv = start.includes("data_version") ||
    (start.includes("SQLite") && exists(`${location}-wal`));
  if (!isKv) throw misuse(`${location} is not a Deno KV database.`);
  return location;
}

/** Returns `location`, or a temporary copy if the file is read-only, which SQLite cannot open. */
export function readableKv(location: string | undefined, use: Use): string | undefined {
  if (!isFile(location) || isWritable(location)) return location;
  const folder = fs.mkdtempSync(join(tmpdir(), "damper-"));
  use({ close: () => fs.rmSync(folder, { recursive: true }) });
  for (const ending of ["", "-wal"].filter((ending) => exists(location + ending))) {
    fs.copyFileSync(location + ending, join(folder, `copy.db${ending}`));
    fs.chmodSync(join(folder, `copy.db${ending}`), 0o600);
  }
  return join(folder, "copy.db");
}

function isWritable(path: string): boolean {
  try {
    fs.closeSync(fs.openSync(path, "r+"));
    return true;
  } catch {
    return false;
  }
}

/** Returns `path`, or throws if the file is in another format and would be reported as broken. */
export function existingJsonl(path: string): string {
  if (/\.(?:db|sqlite3?)$|^(?:https?|postgres(?:ql)?):/.test(path)) {
    throw misuse("That looks like a database. Name it with --kv.");
  }
  const bytes = readStart(path);
  const [start, magic] = [bytes.toString(), bytes.toString("latin1", 0, 2)];
  if (/^(?:\{"report":|\ufeff?seq,check,)/.test(start)) {
    throw misuse(
      `${path} is a report from the dashboard, and cannot be verified. Use "Export the log" on its overview.`,
    );
  }
  if (start.startsWith('{"backup":')) {
    throw misuse(`${path} is a backup. Restore it, and verify that.`);
  }
  const notJsonl = (why: string): Error => misuse(`${path} is not JSONL: ${why}.`);
  if (magic === "\x1f\x8b") throw notJsonl("it is gzipped");
  if (UTF_16_STARTS.includes(magic)) throw notJsonl("it is UTF-16. Save it as UTF-8");
  if (/^\s*(?:\[\s*\{|\{\s*\n\s*")/.test(start)) {
    throw notJsonl("it is a JSON array, or is pretty-printed. It needs one entry on each line");
  }
  return path;
}

function readStart(path: string): Buffer {
  const [fd, start] = [fs.openSync(existingFile(path), "r"), Buffer.alloc(16_384)];
  fs.readSync(fd, start);
  fs.closeSync(fd);
  return start;
}

/** Creates a file that only its owner can read. Throws if the file already exists. */
export function createPrivate(path: string): { fd: number; close(): void } {
  try {
    const fd = fs.openSync(path, "wx", 0o600);
    return { fd, close: () => fs.closeSync(fd) };
  } catch (error) {
    throw errorCode(error) === "EEXIST" ? misuse(`${path} exists already.`) : error;
  }
}

/** Names a chain's file in a folder. It escapes a leading dot, and capitals as some disks ignore case. */
export function chainFile(folder: string, chain: string, ending: string): string {
  const escape = (sign: string): string => `%${sign.charCodeAt(0).toString(16)}`;
  return join(folder, chain.replace(/^\.|[^a-z\d_.~-]/g, escape) + ending);
}
