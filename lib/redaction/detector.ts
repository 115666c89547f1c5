import { type Needs, sieveOf } from "./needs.ts";
import type { Stretches } from "./stretches.ts";

/** What stands in for anything that is masked or withheld. */
export const PLACEHOLDER = "[redacted]";

/** Where a secret starts and ends in a text. */
export type Span = readonly [start: number, end: number];

/** One kind of secret in text. */
export interface Detector {
  /** Global, and linear: a quantifier is bounded, or consumes all that it reads. */
  pattern: RegExp;
  /** A text that lacks this is not searched. */
  needs: Needs;
  /** The only stretches that can hold a match, for a pattern that is slow to pass over the rest. */
  within?: Stretches;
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
 * Builds the function that masks what the detectors find. A mask can uncover a neighbour by giving
 * it a word boundary, so it repeats until nothing changes. Text that is built to keep changing is
 * withheld whole.
 */
export function textMasker(detectors: readonly Detector[]): (text: string) => string {
  const sieve = sieveOf(detectors.map(({ needs }) => needs));
  const count = detectors.length;
  return (text) => {
    let awake = text.length < MIN_LENGTH ? 0 : sieve(text);
    if (!awake) return text;
    let unchanged = 0;
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      for (let i = 0; i < count; i++) {
        const masked = awake & 1 << i ? apply(detectors[i], text) : text;
        if (masked !== text) {
          awake = sieve(text = masked);
          unchanged = detectors[i].settles ? 1 : 0;
        } else if (++unchanged === count) return text;
      }
    }
    return PLACEHOLDER;
  };
}

function apply(detector: Detector, text: string): string {
  const { within } = detector;
  return within ? within(text, (stretch) => search(detector, stretch)) : search(detector, text);
}

function search({ pattern, locate, overlaps }: Detector, text: string): string {
  let kept: string[] | undefined;
  let done = 0;
  pattern.lastIndex = 0;
  for (let match; (match = pattern.exec(text));) {
    const after = pattern.lastIndex;
    const span = locate ? locate(match, text) : whole(match);
    if (span) {
      (kept ??= []).push(text.slice(done, Math.max(done, span[0])));
      done = span[1];
    }
    pattern.lastIndex = span ? Math.max(done, match.index + 1) : overlaps ? match.index + 1 : after;
  }
  kept?.push(text.slice(done));
  return kept?.join(PLACEHOLDER) ?? text;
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
