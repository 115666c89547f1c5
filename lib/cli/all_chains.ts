// The flag --all: one piece of work for each chain of a database, and one verdict.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { allChains } from "../admin.ts";
import { type AuditLog, ProofError } from "../audit.ts";
import { readText } from "../runtime/files.ts";
import { errorMessage } from "../values/thrown.ts";
import { type ExitCode, type Flags, misuse, textFlag, type Use } from "./command.ts";
import { openLog } from "./source.ts";
import { report } from "./terminal.ts";

/** What became of one log. */
export interface Finding {
  code: ExitCode;
  json: object;
  line: string;
}

/** Does a command's work on one chain. `note` is its checkpoint from the folder, if there is one. */
export type ChainWork = (log: AuditLog, note: string | undefined) => Promise<Finding>;

const AT_ONCE = 8;
const ENDING = ".checkpoint";

/** Where a folder keeps a chain's checkpoint. Capitals are escaped, as some disks ignore case. */
export function checkpointPath(folder: string, chain: string): string {
  const escape = (sign: string): string => `%${sign.charCodeAt(0).toString(16)}`;
  return join(folder, chain.replace(/[^a-z\d_.~-]/g, escape) + ENDING);
}

function chainsInFolder(folder: string | undefined): Set<string> {
  try {
    const files = folder ? readdirSync(folder).filter((name) => name.endsWith(ENDING)) : [];
    return new Set(files.map((name) => decodeURIComponent(name.slice(0, -ENDING.length))));
  } catch (error) {
    throw misuse(`With --all, checkpoints are in a folder: ${errorMessage(error)}`);
  }
}

/** The finding on a chain that had entries, and has none. */
export const GONE: Finding = {
  code: 1,
  json: { valid: false, brokenAt: 0, reason: "all its entries are gone" },
  line: "BROKEN at seq 0: all its entries are gone",
};

/** Runs `work` on every chain, and reports the broken ones first. `folderFlag` may name checkpoints. */
export async function forAllChains(
  flags: Flags,
  use: Use,
  folderFlag: string,
  work: ChainWork,
): Promise<ExitCode> {
  if (flags.chain || flags.file) throw misuse("--all goes without --chain and without a file.");
  const folder = textFlag(flags, folderFlag);
  const unmatched = chainsInFolder(folder);
  const chains = allChains(openLog(flags, use));
  const findings: [string, Finding][] = [];
  async function examine(log: AuditLog): Promise<Finding> {
    const hasNote = unmatched.delete(log.chain!);
    if (!(await log.status()).count) return GONE;
    const path = hasNote ? checkpointPath(folder!, log.chain!) : undefined;
    return await work(log, path && readText(path, "a checkpoint"));
  }
  await Promise.all(Array.from({ length: AT_ONCE }, async () => {
    for await (const { log } of chains) {
      findings.push([log.chain!, await examine(log).catch(failure)]);
    }
  }));
  for (const chain of unmatched) findings.push([chain, GONE]);
  if (!findings.length) throw misuse("The database has no chains.");

  const rank = ({ code }: Finding): number => [2, 0, 1][code];
  findings.sort(([a, one], [b, other]) => rank(one) - rank(other) || (a < b ? -1 : 1));
  const count = (code: ExitCode): number => findings.filter(([, one]) => one.code === code).length;
  const [[, { code }]] = findings;
  report(
    flags,
    { valid: !code, chains: findings.map(([chain, { json }]) => ({ chain, ...json })) },
    findings.map(([chain, { line }]) => `${chain}: ${line}`),
    `Chains: ${count(0)} valid, ${count(1)} broken, ${count(2)} not checked.`,
  );
  return code;
}

function failure(error: unknown): Finding {
  const reason = errorMessage(error);
  return error instanceof ProofError
    ? { code: 1, json: { valid: false, reason }, line: `BROKEN: ${reason}` }
    : { code: 2, json: { valid: null, reason }, line: reason };
}
