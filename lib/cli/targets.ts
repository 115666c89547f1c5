// Turns --kv, --chain, --file and --all into the audit logs and governors that a command works on.
// An "app" is a default chain, together with its state and the chains of its tenants.
import { type AuditLog, govern, type Governor } from "../../mod.ts";
import { allChains, hmacKeySetting, homeChain, type ListedChain, ownChains } from "../admin.ts";
import { HashChainAuditLog, KvAuditLog } from "../audit.ts";
import { type Flags, misuse, type Use } from "./command.ts";
import { existingFile, existingJsonl, existingKv, readableKv } from "./files.ts";
import { chainName, textFlag } from "./flags.ts";

/** What a command works on. With `--all`, it gets every log or every app of the database. */
export type Scope =
  /** One log, to read. If the app has tenants' chains, `--chain` must choose one. */
  | "log"
  /** Logs to read. Without `--chain`, these are all the chains of the app. */
  | "appLogs"
  /** One chain, chosen as for "log", to change through its app's governor. */
  | "governedLog"
  /** An app. `--chain` may name one of its tenants' chains. */
  | "app"
  /** An app's state. All its tenants share that, so `--chain` must not name a tenant's chain. */
  | "appState";

/** One log or app that a command works on. */
export interface Target {
  log: AuditLog;
  /** The governor of the log's app. It is opened on first use, and shared by the app's targets. */
  readonly gov: Governor;
  /** The name of the log's chain, if that is a tenant's chain. */
  tenantChain?: string;
  /** Set if the target was found by listing the database's chains or apps, and not by its name. */
  listed?: "chain" | "app";
}

/**
 * Opens what the flags name. The result has exactly one target, unless `--all` was given or the
 * scope is "appLogs". Everything is closed when the command ends.
 *
 * @param path A JSONL file that was given as an argument, in place of `--file`.
 */
export async function openTargets(
  flags: Flags,
  use: Use,
  scope: Scope,
  path?: string,
): Promise<Target[]> {
  const file = path ?? textFlag(flags, "file");
  const onlyReads = scope === "log" || scope === "appLogs";
  const governors = new Map<string | undefined, Governor>();
  function governor(chain: string | undefined): Governor {
    if (!governors.has(chain)) {
      governors.set(chain, use(govern({ kv, chain, audit: file && existingFile(file) })));
    }
    return governors.get(chain)!;
  }
  const toTarget = ({ log, home }: ListedChain, listed?: Target["listed"]): Target => ({
    log,
    listed,
    tenantChain: home && log.chain,
    get gov(): Governor {
      return governor(home ?? log.chain);
    },
  });

  if (flags.all && (flags.chain || file)) {
    throw misuse("--all cannot be combined with --chain or a file.");
  }
  if (file !== undefined && onlyReads) {
    if (flags.kv || flags.chain || (path && flags.file)) {
      throw misuse("Name one log: a file, or a chain in a database.");
    }
    const log = new HashChainAuditLog({ path: existingJsonl(file), ...hmacKeySetting() });
    return [toTarget({ log: use(log) })];
  }
  const [kv, chain] = [existingKv(flags), chainName(flags)];
  const log = use(openChain(onlyReads || flags.all ? readableKv(kv, use) : kv, chain));

  if (flags.all && scope === "app") {
    const apps = await listApps(log).finally(() => log.close());
    return apps.map((app) => toTarget({ log: governor(app).audit }, "app"));
  }
  if (flags.all) return await Array.fromAsync(allChains(log), (one) => toTarget(one, "chain"));
  if (scope === "appLogs" && await isAmbiguous(flags, log)) {
    return await Array.fromAsync(appChains(log), (one) => toTarget(one, "chain"));
  }
  if (scope === "log") await requireOneChain(flags, log);
  if (onlyReads) return [toTarget({ log })];

  const home = await findDefaultChain(kv, chain);
  if (home && scope === "appState") {
    throw misuse(
      `That is a tenant's chain, and this command covers every tenant of the app "${home}". ` +
        "Leave out --chain. To select one tenant, use --tenant if the command has it.",
    );
  }
  const gov = governor(home ?? chain);
  if (scope === "governedLog") await requireOneChain(flags, gov.audit);
  return [home ? { log, gov, tenantChain: chain } : { log: gov.audit, gov }];
}

/** Opens a chain with the HMAC key from the environment. A missing database is created on first use. */
export function openChain(kv: string | undefined, chain?: string): AuditLog {
  return new KvAuditLog({ kv, chain, ...hmacKeySetting() });
}

/** If `chain` is a tenant's chain, returns the name of its app's default chain. */
export async function findDefaultChain(kv?: string, chain?: string): Promise<string | undefined> {
  if (!chain) return undefined;
  const log = new KvAuditLog({ kv, chain });
  return await homeChain(log).finally(() => log.close());
}

/** Lists the default chain of each app in the database. An access chain belongs to its app. */
async function listApps(log: AuditLog): Promise<string[]> {
  const appOf = ({ log, home }: ListedChain): string => home ?? log.chain!.replace(/\.access$/, "");
  return [...new Set(await Array.fromAsync(allChains(log), appOf))];
}

/** Lists an app's chains. The default chain is left out if no call has ever written to it. */
async function* appChains(log: AuditLog): AsyncGenerator<ListedChain> {
  if ((await log.status()).count || !(await log.verify()).valid) yield { log };
  yield* ownChains(log);
}

/** Tests whether the app has tenants' chains, and the flags do not choose among them. */
async function isAmbiguous(flags: Flags, log: AuditLog): Promise<boolean> {
  return !flags.chain && !(await ownChains(log).next()).done;
}

/** Throws if working on `log` alone would silently leave out its tenants' chains. */
async function requireOneChain(flags: Flags, log: AuditLog): Promise<void> {
  if (!await isAmbiguous(flags, log)) return;
  throw misuse(
    `Tenants have their own chains here. Name one, or "${log.chain}", with --chain. ` +
      "`damper verify` lists them, and some commands take --all.",
  );
}

/** Throws if the target's app has no entries, which usually means that its name was misspelt. */
export async function requireEntries({ gov, listed }: Target): Promise<void> {
  if (listed) return;
  for await (const log of gov.chains()) if ((await log.status()).count) return;
  throw emptyLog(gov.audit);
}

/** Names a log in a message. */
export function describeLog({ chain, path }: AuditLog): string {
  return chain === undefined ? `the file ${path}` : `the chain "${chain}"`;
}

/** Returns the error for a log that has no entries. */
export function emptyLog(log: AuditLog): Error {
  return misuse(`T${describeLog(log).slice(1)} has no entries.`);
}
