// A model could put a command where a secret belongs, to keep that command out of the audit log. So
// every value that is detected by its name passes through here, and anything that could run stays
// unmasked.
import type { Span } from "./detector.ts";

/**
 * `$NAME`, `${name}`, `%NAME%` and `{{ name }}`. Inside a word, `$x` is more likely part of a
 * password.
 */
const VARIABLE =
  /\$\{\w+\}|\$[A-Z_][A-Z\d_]{2,}(?!\w)|(?<!\S)\$(?:[A-Z]\w?|[a-z][A-Za-z_]*|\d)(?![\w$!#%^*@])|%[A-Z_]{3,40}%|\$?\{\{[^{}]{0,80}\}\}/g;
/** What runs even inside quotes, and a line break, after which quotes prove nothing. */
const SUBSTITUTION = /\$[([]|\$\{(?!\w+\}|\{)|`|[<>]\(|[\r\n]/;
/**
 * A shell operator, unless a long run of letters and digits follows it. That run is the rest of a
 * token, not a command.
 */
export const OPERATOR = /[;&|<>()](?!(?=[A-Za-z]{0,15}\d)[A-Za-z\d]{16})|\\[rn]/;
const PROGRAM =
  "(?:rm|mv|cp|dd|nc|sh|bash|zsh|sudo|eval|exec|curl|wget|ssh|scp|git|npm|npx|pip|node|deno|python3?|perl|chmod|chown|pkill|mkfs|docker|kubectl|reboot|shutdown)";
/** Where a command seems to start: at a well-known program, a path, or a word that has a flag. */
const COMMAND = new RegExp(
  String.raw`(?:^|\s+)(?:${PROGRAM}\s+\S|[\w./-]{1,40} --?[A-Za-z]|[.~]{0,2}/\S{1,80}\s)|` +
    String.raw`[;&|<>](?:${PROGRAM}(?![\w!@#%^*])|[{/~]|\.\.?/)`,
);

/** A well-known program, or a script, where a value would start. */
export const COMMAND_LINE: RegExp = new RegExp(
  String.raw`${PROGRAM}(?:\s|$)|(?:\.{1,2}|~|/bin|/usr|/tmp)/[\w./-]{1,80}(?:\s|$)|` +
    String.raw`[\w./-]{1,80}\.(?:sh|py|[jt]s|rb|pl|ps1|ya?ml|sql)(?:\s|$)`,
  "y",
);

/** Where the first code in a value starts. Inside quotes, one unbroken word may hold an operator. */
function codeStart(value: string, isQuoted: boolean): number {
  const isOneWord = isQuoted && !/\s|^[;&|]|\$IFS/.test(value);
  const starts = (isOneWord ? [SUBSTITUTION, COMMAND] : [SUBSTITUTION, COMMAND, OPERATOR])
    .map((pattern) => value.search(pattern));
  return Math.min(value.length, ...starts.filter((start) => start >= 0));
}

/**
 * The parts of a value that may be masked. Variables are left out, and so is everything from the
 * first code onward.
 */
export function literalParts(text: string, [start, end]: Span, isQuoted = false): Span[] {
  const value = text.slice(start, end);
  if (!/\W/.test(value)) return value ? [[start, end]] : [];
  const literal = value.slice(0, codeStart(value, isQuoted));
  const parts: Span[] = [];
  let from = 0;
  const add = (to: number): void => {
    const part = literal.slice(from, to);
    // Beside a variable, a sign or a scheme is no secret.
    const isWhole = part.length === value.length;
    if (!isWhole && !/[\p{L}\p{N}]/u.test(part.replace(/^(?:bearer|basic|token) /i, ""))) return;
    parts.push([start + from, start + from + (isWhole ? part : part.trimEnd()).length]);
  };
  for (const { 0: variable, index } of literal.matchAll(VARIABLE)) {
    add(index);
    from = index + variable.length;
  }
  add(literal.length);
  return parts;
}

/** Whether a text that only stands next to a sensitive name has code in it, and so is no mere value. */
export function hasCode(text: string): boolean {
  const trimmed = text.trim();
  return /\s/.test(trimmed) && codeStart(trimmed, true) < trimmed.length;
}
