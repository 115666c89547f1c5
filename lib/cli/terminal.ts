import process from "node:process";
import { createInterface } from "node:readline/promises";
import { isatty } from "node:tty";
import { writeAll } from "../runtime/files.ts";
import { errorCode, errorMessage } from "../values/thrown.ts";
import { visible, visibleJson } from "../values/visible.ts";
import { type ExitCode, type Flags, misuse, type Result } from "./command.ts";

/** The file descriptor of standard output. */
export const STDOUT = 1;
const STDERR = 2;

/** Whether the reader of the output, such as `head`, has gone. */
export function isBrokenPipe(error: unknown): boolean {
  return errorCode(error) === "EPIPE" || /broken pipe/i.test(errorMessage(error));
}

/** Prints lines with their control characters escaped, so that they cannot drive the terminal. */
export function say(lines: string[]): void {
  writeAll(STDOUT, lines.map((line) => `${visible(line)}\n`).join(""));
}

/** Prints a line to standard error. */
export function warn(line: string): void {
  writeAll(STDERR, `${visible(line)}\n`);
}

/** Prints a result, and returns its exit code. */
export function report(flags: Flags, { json, lines, code = 0 }: Result): ExitCode {
  try {
    say(flags.json ? [visibleJson(json)] : lines);
  } catch (error) {
    // The exit code must still give the verdict when nobody reads the output.
    if (!isBrokenPipe(error)) throw error;
  }
  return code;
}

/** Shows what is about to happen, and throws unless a person agrees to it. */
export async function confirm(lines: string[]): Promise<void> {
  for (const line of lines) warn(line);
  if (!isatty(0)) {
    throw misuse(
      "Nothing was done, because there is no terminal to confirm in. Add --yes to go ahead.",
    );
  }
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question("This cannot be undone. Go ahead? [y/N] ").finally(() =>
    terminal.close()
  );
  if (!/^y(?:es)?$/i.test(answer.trim())) throw misuse("Nothing was done.");
}

/** Formats a count, such as "1 entry" or "1,200 entries". */
export function entries(count: number): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? "entry" : "entries"}`;
}

/** Shows a progress line on standard error, if that is a terminal. */
export function progress(
  verb: string,
  all?: number,
): { show(count: number, total?: number): void; clear(): void } {
  let shownAt = performance.now();
  let isShown = false;
  return {
    show(count, total = all) {
      if (performance.now() - shownAt < 100 || !isatty(STDERR)) return;
      [shownAt, isShown] = [performance.now(), true];
      const ofTotal = total === undefined ? "" : ` of ${total.toLocaleString("en-US")}`;
      writeAll(STDERR, `\r${verb} ${count.toLocaleString("en-US")}${ofTotal}\x1b[K`);
    },
    clear: () => isShown ? writeAll(STDERR, "\r\x1b[K") : undefined,
  };
}
