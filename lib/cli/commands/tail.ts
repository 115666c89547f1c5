import type { AuditEntry } from "../../../mod.ts";
import { parseLine } from "../../admin.ts";
import type { Row } from "../../audit.ts";
import { delay } from "../../runtime/time.ts";
import { clip } from "../../values/json.ts";
import { visibleJson } from "../../values/visible.ts";
import type { Command } from "../command.ts";
import { SOURCE_FLAGS, textFlag, wholeNumber } from "../flags.ts";
import { emptyLog, openTargets } from "../targets.ts";
import { say } from "../terminal.ts";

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

export const tail: Command = {
  summary: "Print the latest entries, without verifying them.",
  usage: "[file.jsonl] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    lines: ["<count>", "How many (default: 20)"],
    follow: ["", "Go on printing new ones"],
  },
  takesArgument: true,
  examples: ["damper tail --lines 100", "damper tail --follow --json"],
  async run(flags, use, path) {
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
