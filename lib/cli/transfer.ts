import { importLog } from "../audit/import.ts";
import { KvAuditLog } from "../audit/kv_log.ts";
import { lineOf } from "../audit/line.ts";
import { START } from "../audit/verifier.ts";
import { writeAll } from "../values/bytes.ts";
import { type Command, misuse, textFlag } from "./command.ts";
import { chainOf, emptyLog, KV_FLAGS, openLog, SOURCE_FLAGS } from "./source.ts";
import { entries, progress, report, say, warn } from "./terminal.ts";
import { reportFault } from "./verify.ts";

/** Opens a file that only its owner can read, and never one that is there already. */
export function createPrivate(path: string): Deno.FsFile {
  try {
    return Deno.openSync(path, { write: true, createNew: true, mode: 0o600 });
  } catch (error) {
    throw error instanceof Deno.errors.AlreadyExists ? misuse(`${path} exists already.`) : error;
  }
}

export const exportCommand: Command = {
  summary: "Write a log as JSONL. A broken one is written too, as evidence.",
  usage: "[flags]",
  flags: { ...SOURCE_FLAGS, out: ["<path>", "A new file to write (default: standard output)"] },
  maxArguments: 0,
  examples: [
    "damper export --out audit.jsonl",
    "damper export --chain billing | gzip > billing.jsonl.gz",
  ],
  async run(flags) {
    await using log = openLog(flags);
    const { count } = await log.status();
    if (!count) throw emptyLog(log);
    const out = textFlag(flags, "out");
    using file = out ? createPrivate(out) : undefined;
    let written = 0;
    let fault;
    {
      using bar = progress("Exported", count);
      const emit = (lines: string[]): void => {
        if (!file && Deno.stdout.isTerminal()) say(...lines);
        else writeAll(file ?? Deno.stdout, lines.map((line) => `${line}\n`).join(""));
        bar.show(written += lines.length);
      };
      const cursor = { ...START };
      fault = await log.check(cursor, {
        onPage: (page) => emit(page.map(({ body, entry }) => lineOf(body, entry.hash))),
      });
      for await (const page of fault ? log.rows(cursor.count, Infinity) : []) {
        emit(page.map(({ text }) => text ?? "null"));
      }
    }
    file?.syncSync();
    if (out) {
      report(flags, { count: written, path: out }, `Exported ${entries(written)} to ${out}.`);
    }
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
  async run(flags, [path]) {
    if (!path) throw misuse("Name the JSONL file to import.");
    await using source = openLog({}, path);
    const { count } = await source.status();
    if (!count) throw emptyLog(source);
    await using target = new KvAuditLog({
      kv: textFlag(flags, "kv"),
      chain: chainOf(flags),
      ...source.keyring.option(),
    });
    let result;
    {
      using bar = progress("Imported", count);
      result = await importLog(source, target, bar.show);
    }
    if (typeof result !== "number") return reportFault(flags, result);
    const { chain } = target.layout;
    report(
      flags,
      { imported: result, count, chain },
      `Imported ${entries(result)}. The chain "${chain}" has ${entries(count)}.`,
    );
    return 0;
  },
};
