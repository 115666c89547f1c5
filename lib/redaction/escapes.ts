// Terminal escape sequences, which colour a command's output and can split any name or value in it.

/** The escape character itself, and as JSON, source code and `cat -v` write it. */
const ESC = String.raw`(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033|e(?=\[))|\^\[)`;
/** A word after `;` may be a shell's next command, so its first letter ends no sequence. */
const CONTROL = String.raw`(?:${ESC}\[|\x9b)(?!redacted\])(?:[?=]|[<>](?=\d))?[\d;:]{0,64}` +
  String.raw`(?:(?<!;)(?:[ !$](?=[pq]))?[A-Za-z@~]|[mH](?![a-z]{1,40}(?:\s|$)))`;
/** A link, a window's title or the like, which holds text of its own. */
const WITH_TEXT = String.raw`(${ESC}[\]PX^_])((?:(?!${ESC}|\\u0007)[^\x07\n]){0,4096})` +
  String.raw`(\x07|\\{1,4}u0007|\x1b\\|${ESC}\\\\?)`;
const SHORT = String.raw`${ESC}(?:[()][AB012]|[ #%][\d@F-N]|[\d=A-OZc]|>(?![\w./~]))|[\x0e\x0f]`;
const SEQUENCE = new RegExp(`${CONTROL}|${WITH_TEXT}|${SHORT}`, "g");

/** The characters that a sequence can start with, for a pattern's character class. */
export const ESCAPE_STARTS: string = String.raw`\x1b\x9b\x0e\x0f\\^`;

/** A text as a terminal shows it. */
export function withoutEscapes(text: string): string {
  return text.replace(SEQUENCE, "");
}

/**
 * Builds a function that slices `text` by positions in the result of {@linkcode withoutEscapes}.
 * Each slice also includes every escape sequence up to `end` that no earlier slice had, so none is
 * lost.
 */
export function withEscapes(
  text: string,
  mask: (text: string) => string,
): (start: number, end: number) => string {
  const sequences = text.matchAll(SEQUENCE);
  let next = sequences.next().value;
  let removed = 0;
  return (start, end) => {
    let part = "";
    for (; next && next.index - removed <= end; next = sequences.next().value) {
      const { 0: sequence, 1: opener, 2: inner, 3: closer, index } = next;
      part += text.slice(start + removed, index);
      part += inner ? opener + mask(inner) + closer : sequence;
      start = Math.max(start, index - removed);
      removed += sequence.length;
    }
    return part + text.slice(start + removed, end + removed);
  };
}
