import { writeAll } from "../values/bytes.ts";
import { visible, visibleJson } from "../values/visible.ts";
import type { Flags } from "./command.ts";

/** Prints lines. Whatever is in them, they send the terminal nothing but text. */
export function say(...lines: string[]): void {
  writeAll(Deno.stdout, lines.map((line) => `${visible(line)}\n`).join(""));
}

/** Prints a line to standard error. */
export function warn(line: string): void {
  writeAll(Deno.stderr, `${visible(line)}\n`);
}

/** Prints a result: as JSON with `--json`, and else as the lines. */
export function report(flags: Flags, json: unknown, ...lines: string[]): void {
  try {
    say(...flags.json ? [visibleJson(json)] : lines);
  } catch (error) {
    // The exit code must still carry the verdict, though nobody reads it.
    if (!(error instanceof Deno.errors.BrokenPipe)) throw error;
  }
}

/** A count of entries, in words. */
export function entries(count: number): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? "entry" : "entries"}`;
}

/** Shows how far some work has come, if a person is watching. It clears its line when disposed. */
export function progress(verb: string, total: number): { show(count: number): void } & Disposable {
  let shownAt = performance.now();
  let isShown = false;
  return {
    show(count) {
      if (performance.now() - shownAt < 100 || !Deno.stderr.isTerminal()) return;
      [shownAt, isShown] = [performance.now(), true];
      writeAll(Deno.stderr, `\r${verb} ${count.toLocaleString("en-US")} of ${entries(total)}`);
    },
    [Symbol.dispose]: () => isShown ? writeAll(Deno.stderr, "\r\x1b[K") : undefined,
  };
}
