import { fstatSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { AuditEntry } from "../../../mod.ts";
import { parseLine } from "../../admin.ts";
import { type Row, shipLog, type Shipped } from "../../audit.ts";
import { exists, syncData, syncFolder } from "../../runtime/files.ts";
import { delay } from "../../runtime/time.ts";
import { clip } from "../../values/json.ts";
import { errorMessage, withoutPasswords } from "../../values/thrown.ts";
import { visibleJson } from "../../values/visible.ts";
import { type Command, type ExitCode, type Flags, misuse, type Use } from "../command.ts";
import { existingKv, readableKv } from "../files.ts";
import { SOURCE_FLAGS, textFlag, wholeNumber } from "../flags.ts";
import { emptyLog, openChain, openTargets } from "../targets.ts";
import { say, STDOUT, warn } from "../terminal.ts";

const POLL_MS = 500;

function summarize(
  { seq, ts, tenantId, actorId, tool, decision, outcome, error, erased }: AuditEntry,
): string {
  const word = (value: unknown): string =>
    clip(typeof value === "string" ? value : JSON.stringify(value) ?? "", 100);
  const who = `${word(tenantId)}/${erased === undefined ? word(actorId) : "(erased)"}`;
  const result = `${word(decision)}/${word(outcome)}`.padEnd(15);
  return [word(seq).padStart(6), word(ts), result, who, word(tool), word(error)].join("  ")
    .trimEnd();
}

function formatRow({ position: seq, text }: Row, asJson: boolean): string {
  const parsed = parseLine(text);
  if (parsed.header) return asJson ? visibleJson(parsed.entry) : summarize(parsed.entry);
  if (asJson) return visibleJson({ seq, unreadable: parsed.problem });
  return `${String(seq).padStart(6)}  ${parsed.problem}`;
}

function formatShipped(record: Shipped, asJson: boolean): string {
  if (asJson) return visibleJson(record);
  return `${record.chain}  ${record.entry ? summarize(record.entry) : record.notice.message}`;
}

/**
 * Prints lines, durably if standard output is a file. The file `marker` exists meanwhile, so that
 * after a crash the next run ends the torn line, and does not glue an entry to it.
 */
async function printWhole(lines: string[], marker: string): Promise<void> {
  const isFile = fstatSync(STDOUT).isFile();
  if (exists(marker)) say([""]);
  writeFileSync(marker, "");
  if (isFile) await syncFolder(dirname(marker));
  say(lines);
  if (isFile) await syncData(STDOUT);
  rmSync(marker);
}

/** Prints the entries of every chain that the cursor file has not passed. */
async function ship(flags: Flags, use: Use, path?: string): Promise<ExitCode> {
  const cursor = textFlag(flags, "cursor");
  if (!cursor || !flags.all) throw misuse("--all and --cursor go together. Give both.");
  if (path || flags.file || flags.chain || flags.lines) {
    throw misuse("--all goes without --chain, --lines and a file.");
  }
  const kv = existingKv(flags);
  const readable = readableKv(kv, use);
  if (flags.follow && readable !== kv) {
    throw misuse(`${kv} is read-only, and SQLite needs write access to follow it.`);
  }
  const { notices } = await shipLog(use(openChain(readable)), {
    cursor,
    follow: !!flags.follow,
    write(records) {
      for (const { chain, notice } of records) if (notice) warn(`${chain}: ${notice.message}`);
      const lines = records.map((record) => formatShipped(record, !!flags.json));
      return printWhole(lines, `${cursor}.printing`);
    },
  });
  return notices ? 1 : 0;
}

/** Standard output goes to a collector, so a failure goes to standard error, also with `--json`. */
function shippingFailed(error: unknown): ExitCode {
  warn(`damper: ${withoutPasswords(errorMessage(error))}`);
  return 2;
}

export const tail: Command = {
  summary: "Print the latest entries, or ship them all, without verifying them.",
  usage: "[file.jsonl] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    lines: ["<count>", "How many (default: 20)"],
    follow: ["", "Go on printing new ones"],
    all: ["", "Ship every entry of every chain, from where --cursor says"],
    cursor: ["<file>", "The file that remembers what --all has printed"],
  },
  takesArgument: true,
  examples: [
    "damper tail --lines 100",
    "damper tail --follow --json",
    "damper tail --all --json --cursor siem.cursor --follow >> audit.ndjson",
  ],
  async run(flags, use, path) {
    if (flags.all || "cursor" in flags) return await ship(flags, use, path).catch(shippingFailed);
    const lines = wholeNumber(textFlag(flags, "lines") ?? "20", "--lines");
    const [{ log }] = await openTargets(flags, use, "log", path);
    let from;
    while (true) {
      const { count } = await log.status();
      if (!count && !flags.follow) throw emptyLog(log);
      for await (const page of log.rows(from ?? Math.max(0, count - lines), count)) {
        say(page.map((row) => formatRow(row, !!flags.json)));
      }
      if (!flags.follow) return 0;
      from = count;
      await delay(POLL_MS);
    }
  },
};
