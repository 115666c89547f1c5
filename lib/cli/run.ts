// Runs a command's work on each of its targets, and combines the results into one.
import { ProofError } from "../audit.ts";
import { errorMessage } from "../values/thrown.ts";
import type { Checkpoints } from "./checkpoints.ts";
import { type ExitCode, misuse, type Result } from "./command.ts";
import type { Target } from "./targets.ts";

/** A command's work on one target. `note` is the target's signed checkpoint, if it has one. */
type Work = (target: Target, note?: string) => Promise<Result>;

interface Options {
  /** A chain that has a checkpoint here, but is missing from the targets, is reported as broken. */
  checkpoints?: Checkpoints;
  /** What the summary calls a chain on which the work succeeded. The default is "valid". */
  success?: "valid" | "done";
}

const CONCURRENCY = 8;

/** The result for a chain that once had entries, and now has none. */
const GONE: Result = {
  code: 1,
  json: { valid: false, brokenAt: 0, reason: "all its entries are gone" },
  lines: ["BROKEN at seq 0: all its entries are gone"],
};

/** Runs `work` on each target. The result for a target that was named is returned unchanged. */
export async function runOnTargets(
  targets: Target[],
  work: Work,
  options: Options = {},
): Promise<Result> {
  const [first] = targets;
  if (first && !first.listed) return await work(first, options.checkpoints?.read());
  return await (first?.listed === "app" ? runOnApps : runOnChains)(targets, work, options);
}

/** Works on one app at a time, and stops at the first error. */
async function runOnApps(targets: Target[], work: Work): Promise<Result> {
  const json: Record<string, object> = Object.create(null);
  const lines: string[] = [];
  for (const target of targets) {
    const { json: own, lines: [heading, ...details] } = await work(target);
    json[target.log.chain!] = own;
    lines.push(`${target.log.chain}: ${heading}`, ...details);
  }
  return { json, lines };
}

/** Works on several chains at a time, continues after an error, and lists broken chains first. */
async function runOnChains(targets: Target[], work: Work, options: Options): Promise<Result> {
  const { checkpoints, success = "valid" } = options;
  // Each chain that has a checkpoint counts as gone until its own result replaces that.
  const results = new Map([...checkpoints?.chains ?? []].map((chain) => [chain, GONE]));
  const uncovered = targets.map(({ log }) => log.chain!).filter((chain) => !results.has(chain));
  const attempt = async (target: Target): Promise<Result> =>
    (await target.log.status()).count ? work(target, checkpoints?.read(target.log.chain)) : GONE;
  const queue = targets.values();
  await Promise.all(Array.from({ length: CONCURRENCY }, async () => {
    for (const target of queue) {
      results.set(target.log.chain!, await attempt(target).catch(failure));
    }
  }));
  if (!results.size) throw misuse("The database has no chains.");

  const rank = (code: ExitCode): number => [1, 2, 0].indexOf(code);
  const rows = [...results].map(([chain, result]) => ({ ...result, chain, code: result.code ?? 0 }))
    .sort((a, b) => rank(a.code) - rank(b.code) || (a.chain < b.chain ? -1 : 1));
  const count = (code: ExitCode): number => rows.filter((row) => row.code === code).length;
  const skipped = success === "done" ? "not done" : "not checked";
  const lines = rows.map(({ chain, lines }) => `${chain}: ${lines.join(" ")}`);
  lines.push(`Chains: ${count(0)} ${success}, ${count(1)} broken, ${count(2)} ${skipped}.`);
  if (checkpoints && uncovered.length) {
    lines.push(`Without a checkpoint in the folder: ${uncovered.length}, such as ${uncovered[0]}.`);
  }
  const json = {
    [success]: !rows[0].code,
    chains: rows.map(({ chain, json }) => ({ chain, ...json })),
    ...checkpoints && { withoutCheckpoint: uncovered },
  };
  return { code: rows[0].code, json, lines };
}

function failure(error: unknown): Result {
  const reason = errorMessage(error);
  return error instanceof ProofError
    ? { code: 1, json: { valid: false, reason }, lines: [`BROKEN: ${reason}`] }
    : { code: 2, json: { valid: null, reason }, lines: [reason] };
}
