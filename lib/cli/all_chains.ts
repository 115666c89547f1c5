// The flag --all: one piece of work for each chain of a database, and one verdict.
import { allChains, type ListedChain } from "../admin.ts";
import { ProofError } from "../audit.ts";
import { errorMessage } from "../values/thrown.ts";
import type { CheckpointFolder } from "./checkpoint_folder.ts";
import { type ExitCode, type Flags, misuse, type Use } from "./command.ts";
import { openLog } from "./source.ts";
import { report } from "./terminal.ts";

/** What became of one log. */
export interface Finding {
  code: ExitCode;
  json: object;
  line: string;
}

/** Does a command's work on one chain. `note` is its checkpoint from the folder, if there is one. */
export type ChainWork = (chain: ListedChain, note: string | undefined) => Promise<Finding>;

const AT_ONCE = 8;

/** The finding on a chain that had entries, and has none. */
const GONE: Finding = {
  code: 1,
  json: { valid: false, brokenAt: 0, reason: "all its entries are gone" },
  line: "BROKEN at seq 0: all its entries are gone",
};

/** Every chain of the database that the flags name. */
export function everyChain(flags: Flags, use: Use): AsyncIterable<ListedChain> {
  if (flags.chain || flags.file) throw misuse("--all goes without --chain and without a file.");
  return allChains(openLog(flags, use));
}

/** Runs `work` on each chain, and reports the broken ones first. */
export async function forEachChain(
  flags: Flags,
  chains: AsyncIterable<ListedChain>,
  folder: CheckpointFolder | undefined,
  work: ChainWork,
  success: "valid" | "done" = "valid",
): Promise<ExitCode> {
  const unmatched = new Set(folder?.chains);
  const findings: [string, Finding][] = [];
  const uncovered: string[] = [];
  async function examine(listed: ListedChain): Promise<Finding> {
    const { log } = listed;
    if (folder && !unmatched.delete(log.chain!)) uncovered.push(log.chain!);
    return (await log.status()).count ? await work(listed, folder?.get(log.chain!)) : GONE;
  }
  await Promise.all(Array.from({ length: AT_ONCE }, async () => {
    for await (const listed of chains) {
      findings.push([listed.log.chain!, await examine(listed).catch(failure)]);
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
    {
      [success]: !code,
      chains: findings.map(([chain, { json }]) => ({ chain, ...json })),
      ...folder && { withoutCheckpoint: uncovered.sort() },
    },
    findings.map(([chain, { line }]) => `${chain}: ${line}`),
    `Chains: ${count(0)} ${success}, ${count(1)} broken, ${count(2)} not ${
      success === "done" ? success : "checked"
    }.`,
    uncovered.length
      ? `Without a checkpoint in the folder: ${uncovered.length}, such as ${uncovered[0]}.`
      : [],
  );
  return code;
}

function failure(error: unknown): Finding {
  const reason = errorMessage(error);
  return error instanceof ProofError
    ? { code: 1, json: { valid: false, reason }, line: `BROKEN: ${reason}` }
    : { code: 2, json: { valid: null, reason }, line: reason };
}
