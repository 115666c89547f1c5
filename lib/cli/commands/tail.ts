import type { AuditEntry } from "../../../mod.ts";
import { parseLine } from "../../admin.ts";
import { delay } from "../../runtime/time.ts";
import { clip } from "../../values/json.ts";
import { visibleJson } from "../../values/visible.ts";
import { type Command, textFlag, wholeNumber } from "../command.ts";
import { emptyLog, openLog, requireOneChain, SOURCE_FLAGS } from "../source.ts";
import { say } from "../terminal.ts";

const POLL_MS = 500;

function summarize(
  { seq, ts, tenantId, actorId, tool, decision, outcome, error, erased }: AuditEntry,
): string {
  const word = (value: unknown): string =>
    clip(typeof value === "string" ? value : JSON.stringify(value) ?? "", 100);
  const who = `${word(tenantId)}/${erased === undefined ? word(actorId) : "(erased)"}`;
  return [
    word(seq).padStart(6),
    word(ts),
    `${word(decision)}/${word(outcome)}`.padEnd(15),
    who,
    word(tool),
    word(error),
  ]
    .join("  ").trimEnd();
}

export const tail: Command = {
  summary: "Print the latest entries, without verifying them.",
  usage: "[file.jsonl] [flags]",
  flags: {
    ...SOURCE_FLAGS,
    lines: ["<count>", "How many (default: 20)"],
    follow: ["", "Go on printing new ones"],
  },
  maxArguments: 1,
  examples: ["damper tail --lines 100", "damper tail --follow --json"],
  async run(flags, [path], use) {
    const lines = wholeNumber(textFlag(flags, "lines") ?? "20", "--lines");
    const log = await requireOneChain(flags, openLog(flags, use, path));
    let from;
    while (true) {
      const { count } = await log.status();
      if (!count && !flags.follow) throw emptyLog(log);
      for await (const page of log.rows(from ?? Math.max(0, count - lines), count)) {
        say(page.map(({ position: seq, text }) => {
          const parsed = parseLine(text);
          if (flags.json) {
            return visibleJson(
              !parsed.header ? { seq, unreadable: parsed.problem } : parsed.entry,
            );
          }
          return !parsed.header
            ? `${String(seq).padStart(6)}  ${parsed.problem}`
            : summarize(parsed.entry);
        }));
      }
      if (!flags.follow) return 0;
      from = count;
      await delay(POLL_MS);
    }
  },
};
