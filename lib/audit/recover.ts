import { GovernanceConfigError } from "../errors.ts";
import { upkeep } from "./entry.ts";
import { Ledger } from "./ledger.ts";
import { internals } from "./log.ts";
import { KvAuditLog } from "./logs.ts";

/** The tool of the entry that starts a successor. */
export const RECOVER_TOOL = "damper.recover";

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
  if (!member && !(await log.status()).count && (await log.verify()).valid) {
    throw refuse(`the chain "${chain}" has no entries`);
  }
  const next = member?.log ??
    new KvAuditLog({ chain: to, ...internals(log).appender.keyring.option() }, database);
  const [first] = await Array.fromAsync(next.stream({ to: 1 }));
  if (!first && next.chain !== chain && (!member || member.member)) {
    const { valid, brokenAt, reason, needsKey } = await log.verify();
    if (needsKey) throw refuse(reason);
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
