/** What stands in for anything that is masked or withheld. */
export const PLACEHOLDER = "[redacted]";

/** Where a secret starts and ends in a text. */
export type Span = readonly [start: number, end: number];

/** One kind of secret in text. */
export interface Detector {
  /** Global, and linear: a quantifier is bounded, or consumes all that it reads. */
  pattern: RegExp;
  /** Narrows or widens a match, or rejects it with `undefined`. By default the match is masked. */
  locate?(match: RegExpExecArray, text: string): Span | undefined;
  /** Whether a real match can begin inside a rejected one. The pattern must then be bounded. */
  overlaps?: boolean;
  /** Whether its own masks can never give it more to find, which saves running it again. */
  settles?: boolean;
}

/** The shortest text that can hold a secret, as in `pin=1`. */
const MIN_LENGTH = 5;
const MAX_PASSES = 4;

/**
 * Masks what the detectors find. A mask can uncover a neighbour by giving it a word boundary, so it
 * repeats until nothing changes. Text that is built to keep changing is withheld whole.
 */
export function maskText(text: string, detectors: readonly Detector[]): string {
  if (text.length < MIN_LENGTH) return text;
  let unchanged = 0;
  for (let turn = 0; turn < MAX_PASSES * detectors.length; turn++) {
    const detector = detectors[turn % detectors.length];
    const masked = apply(detector, text);
    unchanged = masked === text ? unchanged + 1 : detector.settles ? 1 : 0;
    if (unchanged === detectors.length) return text;
    text = masked;
  }
  return PLACEHOLDER;
}

function apply({ pattern, locate, overlaps }: Detector, text: string): string {
  let masked = "";
  let done = 0;
  pattern.lastIndex = 0;
  for (let match; (match = pattern.exec(text));) {
    const after = pattern.lastIndex;
    const span = locate ? locate(match, text) : whole(match);
    if (span) {
      masked += text.slice(done, Math.max(done, span[0])) + PLACEHOLDER;
      done = span[1];
    }
    pattern.lastIndex = span ? Math.max(done, match.index + 1) : overlaps ? match.index + 1 : after;
  }
  return done ? masked + text.slice(done) : text;
}

/** The span of the whole match. */
export function whole(match: RegExpExecArray): Span {
  return [match.index, match.index + match[0].length];
}

/** The span of the first group, which must end the match. */
export function tail(match: RegExpExecArray): Span {
  const end = match.index + match[0].length;
  return [end - match[1].length, end];
}
