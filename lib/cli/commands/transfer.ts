import { closeSync, fsyncSync, openSync } from "node:fs";
import { isatty } from "node:tty";
import { hmacKeySetting, importLog, START } from "../../admin.ts";
import { KvAuditLog } from "../../audit.ts";
import { writeAll } from "../../runtime/files.ts";
import { errorCode } from "../../values/thrown.ts";
import { type Command, misuse, textFlag } from "../command.ts";
import {
  chainName,
  emptyLog,
  KV_FLAGS,
  openLog,
  requireOneChain,
  SOURCE_FLAGS,
} from "../source.ts";
import { entries, progress, report, say, STDOUT, warn } from "../terminal.ts";
import { reportFault } from "./verify.ts";

/** Opens a file that only its owner can read, and never one that is there already. */
export function createPrivate(path: string): { fd: number; close(): void } {
  try {
    const fd = openSync(path, "wx", 0o600);
    return { fd, close: () => closeSync(fd) };
  } catch (error) {
    throw errorCode(error) === "EEXIST" ? misuse(`${path} exists already.`) : error;
  }
}

export const exportCommand: Command = {
  summary: "Write a log as JSONL. A broken one is written too, as evidence.",
  usage: "[flags]",
  flags: {
    ...SOURCE_FLAGS,
    out: ["<path>", "A new file to write (default: standard output)"],
    "no-bodies": ["", "Leave out all but the permanent fields. It still verifies"],
  },
  maxArguments: 0,
  examples: [
    "damper export --out audit.jsonl",
    "damper export --chain billing | gzip > billing.jsonl.gz",
  ],
  async run(flags, _, use) {
    const log = await requireOneChain(flags, openLog(flags, use));
    const { count } = await log.status();
    if (!count) throw emptyLog(log);
    const out = textFlag(flags, "out");
    const fd = out ? use(createPrivate(out)).fd : STDOUT;
    let written = 0;
    const bar = progress("Exported", count);
    const emit = (lines: string[]): void => {
      if (isatty(fd)) say(lines);
      else writeAll(fd, lines.map((line) => `${line}\n`).join(""));
      bar.show(written += lines.length);
    };
    const cursor = { ...START };
    const fault = await log.check(cursor, {
      onPage: (page) =>
        emit(page.map((parsed) => flags["no-bodies"] ? parsed.withheldLine : parsed.line)),
    });
    for await (const page of fault && !flags["no-bodies"] ? log.rows(cursor.count, Infinity) : []) {
      emit(page.map(({ text }) => text ?? "null"));
    }
    bar.clear();
    if (out) {
      fsyncSync(fd);
      report(flags, { count: written, path: out }, `Exported ${entries(written)} to ${out}.`);
    }
    if (fault?.needsKey && flags["no-bodies"]) return reportFault(flags, fault);
    if (fault) {
      warn(`${fault.needsKey ? "Not verified" : `BROKEN at seq ${fault.at}`}: ${fault.reason}`);
    }
    return fault && !fault.needsKey ? 1 : 0;
  },
};

export const importCommand: Command = {
  summary: "Verify a JSONL log, and copy it into KV with its hashes intact.",
  usage: "<file.jsonl> [flags]",
  flags: KV_FLAGS,
  maxArguments: 1,
  examples: ["damper import audit.jsonl", "damper import old.jsonl --kv app.db --chain 2026"],
  async run(flags, [path], use) {
    if (!path) throw misuse("Name the JSONL file to import.");
    const source = openLog({}, use, path);
    const { count } = await source.status();
    if (!count) throw emptyLog(source);
    const target = use(
      new KvAuditLog({
        kv: textFlag(flags, "kv"),
        chain: chainName(flags),
        ...hmacKeySetting(),
      }),
    );
    const bar = progress("Imported", count);
    const result = await importLog(source, target, bar.show).finally(bar.clear);
    if (typeof result !== "number") return reportFault(flags, result);
    const { chain } = target;
    report(
      flags,
      { imported: result, count, chain },
      `Imported ${entries(result)}. The chain "${chain}" ends at seq ${count - 1}.`,
      "The keys that it shows as used are marked. Results, requests and budgets move only in a backup.",
    );
    return 0;
  },
};
