import { Buffer } from "node:buffer";
import { GovernanceConfigError } from "../errors.ts";
import { upkeep } from "./entry.ts";
import type { KvDriver } from "./kv_driver.ts";
import { Ledger } from "./ledger.ts";
import { type AuditLog, internals } from "./log.ts";
import { KvAuditLog } from "./logs.ts";

/** The tool of the entry that starts a successor. */
export const RECOVER_TOOL = "damper.recover";

/** The name under which a chain's cache has its successor's. */
const SUCCESSOR = "successor";

/** The chain that a recovery has started from `log`, if one has. */
export async function findSuccessor(log: AuditLog): Promise<string | undefined> {
  const name = await internals(log).driver.cache.get(SUCCESSOR);
  return name && new TextDecoder().decode(name);
}

/** A chain has one successor, or a second recovery would find its state gone. Gives the one that stands. */
async function claimSuccessor(log: AuditLog, name: string): Promise<string | undefined> {
  const { layout } = internals(log).driver as KvDriver;
  const key = layout.key("proof", SUCCESSOR);
  const commit = { checks: [{ key, version: null }], writes: [{ key, value: Buffer.from(name) }] };
  await layout.connection.retry((store) => store.commit(commit));
  return await findSuccessor(log);
}

/** Starts the chain `to` with a link to the ledger's, unless that is done, and gives its ledger. A tenant's is given as `member`. */
export async function startSuccessor(
  { log, database }: Ledger,
  to: string,
  by: string,
  member?: Ledger,
): Promise<Ledger> {
  const refuse = (problem: string): Error =>
    new GovernanceConfigError(`Nothing was recovered: ${problem}.`);
  const { chain } = log;
  if (chain === undefined) throw refuse("a JSONL log needs only a new file");
  if (!member && !(await log.status()).count) {
    if (await (internals(log).driver as KvDriver).layout.isArchived()) {
      throw refuse(`the chain "${chain}" is archived already`);
    }
    if ((await log.verify()).valid) throw refuse(`the chain "${chain}" has no entries`);
  }
  const next = member?.log ??
    new KvAuditLog({ chain: to, ...internals(log).appender.keyring.option() }, database);
  const [first] = await Array.fromAsync(next.stream({ to: 1 }));
  // A name that was archived has no entries, and takes none.
  const isFree = !first && (await next.verify()).valid;
  if (isFree && next.chain !== chain && (!member || member.member)) {
    const { valid, brokenAt, reason, needsKey } = await log.verify();
    if (needsKey) throw refuse(reason);
    const successor = await claimSuccessor(log, next.chain!);
    if (successor !== next.chain) {
      throw refuse(
        `the chain "${chain}" goes on as "${successor}". To rename that, recover it in turn`,
      );
    }
    const { count, headHash } = await log.status();
    await next.append({
      ...upkeep(RECOVER_TOOL, {}),
      actorId: by,
      args: { from: chain, count, headHash, valid, brokenAt },
      detail: reason,
    });
  } else if (first?.tool !== RECOVER_TOOL || (first.args as { from: string }).from !== chain) {
    throw refuse(`the chain "${to}" is in use. Name a new one`);
  }
  return member ?? new Ledger(next, database, to);
}
