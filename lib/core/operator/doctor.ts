import { type AuditLog, driverOf } from "../../audit/log.ts";
import { type Fault, START } from "../../audit/verifier.ts";
import { damperCommand } from "../../values/command_line.ts";
import { coreOf } from "../core.ts";
import { appLogs } from "./app_logs.ts";
import type { Finding } from "./finding.ts";
import { checkpointFindings, integrityFindings, type LogFacts, readFacts } from "./log_findings.ts";
import { stateFindings } from "./state_findings.ts";

/** Options of {@linkcode diagnose}. */
export interface DiagnoseOptions {
  /**
   * The database's path or URL, to put in the suggested commands. By default they use `DAMPER_KV`.
   */
  kv?: string;
  /** Gives a log's first fault, where that is already known. By default every entry is verified. */
  faultOf?(log: AuditLog): Fault | undefined | Promise<Fault | undefined>;
}

/** How many chains are read at once. */
const AT_ONCE = 8;
const LEVELS: Finding["level"][] = ["unsafe", "unchecked", "warning", "note"];

/**
 * Checks an app's audit logs, state and published tools, as `damper doctor` does. It writes
 * nothing, and does not upgrade an older database.
 *
 * @param gov A governor on the app's database and default chain.
 * @param options How to verify the logs, and which database the suggested commands name.
 * @returns The findings, most serious first.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { diagnose } from "@damper/damper/admin";
 *
 * await using gov = govern({ kv: ":memory:" });
 * assertEquals((await diagnose(gov)).map(({ id }) => id), ["no_entries"]);
 * ```
 */
export async function diagnose(gov: object, options: DiagnoseOptions = {}): Promise<Finding[]> {
  const { kv, faultOf = (log) => log.check({ ...START }) } = options;
  const { chains, chains: { home, home: { database: { connection } } } } = coreOf(gov);
  const place = { kv, chain: home.chain, file: home.log.path };
  const queue = (await Array.fromAsync(appLogs(chains))).entries();
  const logs: LogFacts[] = [];
  await Promise.all(Array.from({ length: AT_ONCE }, async () => {
    for (const [i, log] of queue) {
      const facts = logs[i] = await readFacts(log, await faultOf(log));
      // A tenant's chain is listed in the same commit as its first entry, so a listed chain is
      // never empty.
      if (!facts.count && await chains.has(facts.name)) {
        facts.broken ??= { at: 0, reason: "all its entries are gone" };
      }
    }
  }));
  const hasKey = driverOf(home.log).keyring.keys.length > 0;
  // Scheduled checkpoints do not cover the access chain.
  const ofCalls = logs.filter(({ name }) => name !== `${home.chain}.access`);
  const findings = [
    ...integrityFindings(logs, place, hasKey),
    ...checkpointFindings(ofCalls, place, home.now()),
  ];
  if (ofCalls.every(({ count, broken }) => !count && !broken)) {
    findings.push({
      id: "no_entries",
      level: "unchecked",
      message: `The audit log "${logs[0].name}" has no entries, so little can be checked.`,
      step:
        "Have the app make one call. If it has, name its database and chain with --kv and --chain.",
    });
  }

  // Opens the database, which is still closed if the audit log is in a file.
  await connection.retry(() => Promise.resolve());
  if (connection.format === "outdated") {
    findings.push({
      id: "not_upgraded",
      level: "unchecked",
      message: "Requests, idempotency keys and tools are not checked, because the database is " +
        "older or newly restored, and has yet to be upgraded.",
      step: "Stop any older Damper, and start the app or run a command that reads the state.",
      commands: [damperCommand("disabled", place)],
    });
  } else if (!logs.some(({ needsKey, isUnkeyed }) => needsKey || (isUnkeyed && hasKey))) {
    for await (const finding of stateFindings(gov, place)) findings.push(finding);
  }
  return findings.sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
}
