import { fsyncSync } from "node:fs";
import { isatty } from "node:tty";
import { importLog, START } from "../../admin.ts";
import { writeAll } from "../../runtime/files.ts";
import { type Command, misuse } from "../command.ts";
import { createPrivate } from "../files.ts";
import { chainName, KV_FLAGS, SOURCE_FLAGS, textFlag } from "../flags.ts";
import { emptyLog, openChain, openTargets } from "../targets.ts";
import { entries, progress, report, say, STDOUT, warn } from "../terminal.ts";
import { describeFault } from "./verify.ts";

export const exportCommand: Command = {
  summary: "Write a log as JSONL. A broken one is written too, as evidence.",
  usage: "[flags]",
  flags: {
    ...SOURCE_FLAGS,
    out: ["<path>", "A new file to write (default: standard output)"],
    "no-bodies": ["", "Leave out all but the permanent fields. It still verifies"],
  },
  examples: [
    "damper export --out audit.jsonl",
    "damper export --chain billing | gzip > billing.jsonl.gz",
  ],
  async run(flags, use) {
    const [{ log }] = await openTargets(flags, use, "log");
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
      const lines = [`Exported ${entries(written)} to ${out}.`];
      report(flags, { json: { count: written, path: out }, lines });
    }
    if (fault?.needsKey && flags["no-bodies"]) return describeFault(fault);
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
  takesArgument: true,
  examples: ["damper import audit.jsonl", "damper import old.jsonl --kv app.db --chain 2026"],
  async run(flags, use, path) {
    if (!path) throw misuse("Name the JSONL file to import.");
    const [{ log: source }] = await openTargets({}, use, "log", path);
    const { count } = await source.status();
    if (!count) throw emptyLog(source);
    const target = use(openChain(textFlag(flags, "kv"), chainName(flags)));
    const bar = progress("Imported", count);
    const result = await importLog(source, target, bar.show).finally(bar.clear);
    if (typeof result !== "number") return describeFault(result);
    const { chain } = target;
    const lines = [
      `Imported ${entries(result)}. The chain "${chain}" ends at seq ${count - 1}.`,
      "The idempotency keys in it are marked as used. To move stored results, approval requests and budgets too, use a backup.",
    ];
    return { json: { imported: result, count, chain }, lines };
  },
};
