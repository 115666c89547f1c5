import { Buffer } from "node:buffer";
import {
  chmodSync,
  closeSync,
  copyFileSync,
  mkdtempSync,
  openSync,
  readSync,
  rmSync,
  statSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type AuditLog, govern, type Governor, type TrustedContext } from "../../mod.ts";
import {
  allChains,
  chainSetting,
  hmacKeySetting,
  homeChain,
  isChainName,
  ownChains,
  toChainName,
} from "../admin.ts";
import { HashChainAuditLog, KvAuditLog } from "../audit.ts";
import { exists } from "../runtime/files.ts";
import { isFile, locate } from "../runtime/kv.ts";
import { type Flags, misuse, textFlag, type Use } from "./command.ts";

/** The flags that say which chain in which database. */
export const KV_FLAGS = {
  kv: ["<path|url>", "The KV or Postgres database (default: DAMPER_KV, else .damper/damper.db)"],
  chain: ["<name>", 'The chain in it (default: DAMPER_CHAIN, else "default")'],
} as const;

/** The flags that say which log. */
export const SOURCE_FLAGS = {
  ...KV_FLAGS,
  file: ["<path>", "A JSONL log in place of a chain"],
} as const;

/** The flags of an act that goes on the record. */
export const ACT_FLAGS = {
  by: ["<name>", "Who does it, for the record"],
  reason: ["<text>", "Why"],
} as const;

/** Whoever can run a command has the database and its key, and so every role. */
export function asAdmin(flags: Flags, tenantId = "*"): TrustedContext {
  const id = textFlag(flags, "by");
  if (!id) throw misuse("Say who does this, with --by.");
  return { actor: { id, roles: ["admin"] }, tenantId };
}

/** Gives `path` if a file is there. Nothing is ever created by looking at it. */
export function existing(path: string): string {
  if (!exists(path)) throw misuse(`There is no file at ${path}.`);
  if (statSync(path).isDirectory()) throw misuse(`${path} is a folder, not a file.`);
  return path;
}

/** The database that the flags or the environment name, which must exist. */
export function existingKv(flags: Flags): string | undefined {
  const location = locate(textFlag(flags, "kv"));
  return isFile(location) ? existingDatabase(location) : location;
}

/** Opening any other SQLite file, or an empty one, would add Deno's tables to it. */
function existingDatabase(path: string): string {
  const start = readStart(existing(path));
  // The schema of a database that is in use may still be in its write-ahead log.
  const isKv = start.includes("data_version") ||
    (start.includes("SQLite") && exists(`${path}-wal`));
  if (!isKv) throw misuse(`${path} is not a Deno KV database.`);
  return path;
}

/** SQLite cannot open a database on a read-only mount, so one that is there is read through a copy. */
export function readableKv(flags: Flags, use: Use): string | undefined {
  const location = existingKv(flags);
  if (!isFile(location) || isWritable(location)) return location;
  const folder = mkdtempSync(join(tmpdir(), "damper-"));
  use({ close: () => rmSync(folder, { recursive: true }) });
  for (const ending of ["", "-wal"].filter((ending) => exists(location + ending))) {
    copyFileSync(location + ending, join(folder, `copy.db${ending}`));
    chmodSync(join(folder, `copy.db${ending}`), 0o600);
  }
  return join(folder, "copy.db");
}

function isWritable(path: string): boolean {
  try {
    closeSync(openSync(path, "r+"));
    return true;
  } catch {
    return false;
  }
}

/** A log in another encoding is not a broken one. */
function existingJsonl(path: string): string {
  const start = readStart(existing(path));
  const form = start[0] === 0x1f && start[1] === 0x8b
    ? "it is gzipped"
    : /^(?:\xff\xfe|\xfe\xff|\{\0|\0\{)/.test(start.toString("latin1", 0, 2))
    ? "it is UTF-16. Save it as UTF-8"
    : /^\s*(?:\[\s*\{|\{\s*\n\s*")/.test(start.toString())
    ? "it is a JSON array, or is pretty-printed. It needs one entry on each line"
    : undefined;
  if (/^(?:\{"report":|\ufeff?seq,check,)/.test(start.toString())) {
    throw misuse(
      `${path} is a report from the dashboard, and cannot be verified. Use "Export the log" on its overview.`,
    );
  }
  if (start.toString().startsWith('{"backup":')) {
    throw misuse(`${path} is a backup. Restore it, and verify that.`);
  }
  if (form) throw misuse(`${path} is not JSONL: ${form}.`);
  return path;
}

function readStart(path: string): Buffer {
  const [fd, start] = [openSync(path, "r"), Buffer.alloc(16_384)];
  readSync(fd, start);
  closeSync(fd);
  return start;
}

/** The chain that the flags or the environment name. A tenant's id that is no name stands for its chain. */
export function chainName(flags: Flags): string | undefined {
  const name = textFlag(flags, "chain");
  return name && !isChainName(name) ? toChainName(name) : name ?? chainSetting();
}

/** Opens the log that the flags name, or the JSONL file that an argument names. */
export function openLog(flags: Flags, use: Use, path?: string): AuditLog {
  const file = path ?? textFlag(flags, "file");
  if (file === undefined) {
    return use(
      new KvAuditLog({ kv: readableKv(flags, use), chain: chainName(flags), ...hmacKeySetting() }),
    );
  }
  if (flags.kv || flags.chain || (path && flags.file)) {
    throw misuse("Name one log: a file, or a chain in a database.");
  }
  if (/\.(?:db|sqlite3?)$|^(?:https?|postgres(?:ql)?):/.test(file)) {
    throw misuse("That looks like a database. Name it with --kv.");
  }
  return use(new HashChainAuditLog({ path: existingJsonl(file), ...hmacKeySetting() }));
}

/** Whether the flags leave open which chain is meant: they name none, and the app has one for each tenant. */
export async function meansManyChains(flags: Flags, log: AuditLog): Promise<boolean> {
  return !flags.chain && !(await ownChains(log).next()).done;
}

/** Gives `log`, unless a command on it alone would silently leave out its tenants' chains. */
export async function requireOneChain(flags: Flags, log: AuditLog): Promise<AuditLog> {
  if (!await meansManyChains(flags, log)) return log;
  throw misuse(
    `Tenants have their own chains here. Name one, or "${log.chain}", with --chain. ` +
      "`damper verify` lists them, and some commands take --all.",
  );
}

/** The chain that the flags name, or if that is a tenant's, the default chain that has its state. */
export async function homeName(flags: Flags): Promise<string | undefined> {
  const chain = chainName(flags);
  if (!chain) return undefined;
  const log = new KvAuditLog({ kv: existingKv(flags), chain });
  return await homeChain(log).finally(() => log.close()) ?? chain;
}

function governorOn(flags: Flags, chain?: string, file = textFlag(flags, "file")): Governor {
  return govern({ kv: existingKv(flags), chain, audit: file && existing(file) });
}

/** A governor on the database that the flags name, and on their default chain or their JSONL file. */
export async function openHome(flags: Flags): Promise<Governor> {
  return governorOn(flags, await homeName(flags));
}

/** The same, for a command on state. That is every tenant's, so one tenant's chain cannot be named. */
export async function openGovernor(flags: Flags, file?: string): Promise<Governor> {
  const home = await homeName(flags);
  if (home === chainName(flags)) return governorOn(flags, home, file);
  throw misuse(
    `That is a tenant's chain, and this command covers all that go with "${home}". ` +
      "Leave out --chain. Where a command has --tenant, that narrows it.",
  );
}

/** The chain that the flags name, if it is a tenant's of `gov`, as an option to spread. */
export function tenantChain(flags: Flags, gov: Governor): { chain?: string } {
  const chain = chainName(flags);
  return chain && chain !== gov.audit.chain ? { chain } : {};
}

/** Throws if none of a governor's chains has an entry. */
export async function requireEntries(gov: Governor): Promise<void> {
  for await (const log of gov.chains()) if ((await log.status()).count) return;
  throw emptyLog(gov.audit);
}

/** The same, unless the database has no chain at all, as when the log is a file. */
export async function requireKnownChain(gov: Governor): Promise<void> {
  if (gov.audit.chain && !(await allChains(gov.audit).next()).done) await requireEntries(gov);
}

/** A log's name, in words. */
export function describeLog({ chain, path }: AuditLog): string {
  return chain === undefined ? `the file ${path}` : `the chain "${chain}"`;
}

/** The error for a log with nothing in it, which is most often a misspelt name. */
export function emptyLog(log: AuditLog): Error {
  return misuse(`T${describeLog(log).slice(1)} has no entries.`);
}
