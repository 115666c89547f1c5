import { ESCAPE_STARTS, withEscapes, withoutEscapes } from "./escapes.ts";
import { createPrefilter, type Needs } from "./needs.ts";

/** What stands in for anything that is masked or withheld. */
export const PLACEHOLDER = "[redacted]";

/** Where a secret starts and ends in a text. */
export type Span = readonly [start: number, end: number];

/** What to mask of a match, in order. */
export type Found = readonly Span[] | undefined;

/** Gives a text with `mask` applied to some stretches of it. */
export type Stretches = (text: string, mask: (stretch: string) => string) => string;

/** One kind of secret in text. */
export interface Detector {
  /**
   * Must have the `g` flag and run in linear time: each quantifier is bounded, or consumes all that
   * it reads.
   */
  pattern: RegExp;
  /** A text that lacks this is not searched. */
  needs: Needs;
  /** The only stretches that can hold a match, for a pattern that is slow to pass over the rest. */
  within?: Stretches;
  /** Narrows or widens a match, or rejects it by finding nothing. By default the match is masked. */
  locate?(match: RegExpExecArray, text: string): Found;
  /** Whether a real match can begin inside a rejected one. The pattern must then be bounded. */
  overlaps?: boolean;
}

/** The shortest text that can hold a secret, as in `pin=1`. */
const MIN_LENGTH = 5;
const MAX_PASSES = 4;
const NOTHING: readonly Span[] = [];
/** Full-width signs and spaces, and the digits of Arabic, Persian and Devanagari. */
const WIDE = /[\uff01-\uff5e\u3000\u0660-\u0669\u06f0-\u06f9\u0966-\u096f]/g;
const NOT_PLAIN = new RegExp(`[${ESCAPE_STARTS}${WIDE.source.slice(1)}`);
/** A word that has a mask in it. */
const HALF_MASKED = /(?<![\w.+@%[\]-])[\w.+@%-]*\[redacted\][\w.+@%[\]-]*/g;

/** The ASCII character that a {@linkcode WIDE} one stands for. */
function narrow(wide: string): string {
  const code = wide.charCodeAt(0);
  return code >= 0x3000 ? wide.normalize("NFKC") : String((code - (code > 0x900 ? 6 : 0)) % 16);
}

/** Builds the function that masks what the detectors find, in any width and colour of character. */
export function textMasker(detectors: readonly Detector[]): (text: string) => string {
  const mask = maskUntilStable(detectors);
  return (text) => {
    if (text.length < MIN_LENGTH) return text;
    if (!NOT_PLAIN.test(text)) return mask(text);
    const copy = withoutEscapes(text).replace(WIDE, narrow);
    const masked = mask(copy);
    if (copy === text) return masked;
    // Take the unmasked parts from the original text, so that they keep their colours and wide
    // characters.
    const original = withEscapes(text, mask);
    if (masked === copy) return original(0, copy.length);
    let at = 0;
    return masked.split(PLACEHOLDER).map((kept, i, all) => {
      const start = i === all.length - 1 ? copy.length - kept.length : copy.indexOf(kept, at);
      return original(start, at = start + kept.length);
    }).join(PLACEHOLDER);
  };
}

/**
 * Masking one secret can reveal the next by creating a word boundary, so this repeats until nothing
 * changes. If a crafted text keeps changing, its partly masked words are masked whole. The rest
 * stays, because it may be a command.
 */
function maskUntilStable(detectors: readonly Detector[]): (text: string) => string {
  const prefilter = createPrefilter(detectors.map(({ needs }) => needs));
  const searches = detectors.map(createSearch);
  const count = detectors.length;
  return (text) => {
    let candidates = prefilter(text);
    for (let pass = 1, unchanged = 0; candidates && pass <= MAX_PASSES + 1; pass++) {
      if (pass > MAX_PASSES) text = text.replace(HALF_MASKED, PLACEHOLDER);
      for (let i = 0; i < count; i++) {
        const masked = candidates & 1 << i ? searches[i](text) : text;
        if (masked !== text) [candidates, unchanged] = [prefilter(text = masked), 0];
        else if (++unchanged === count) return text;
      }
    }
    return text;
  };
}

/** Builds the function that masks, once, what one detector finds. */
function createSearch(
  { pattern, within, locate = whole, overlaps }: Detector,
): (text: string) => string {
  const search = (text: string): string => {
    pattern.lastIndex = 0;
    let match = pattern.exec(text);
    if (!match) return text;
    const kept: string[] = [];
    let done = 0;
    do {
      const after = overlaps ? match.index + 1 : pattern.lastIndex;
      const spans = locate(match, text) ?? NOTHING;
      for (const [start, end] of spans) {
        kept.push(text.slice(done, Math.max(done, start)));
        done = end;
      }
      pattern.lastIndex = spans.length ? Math.max(done, match.index + 1) : after;
    } while ((match = pattern.exec(text)));
    kept.push(text.slice(done));
    return kept.join(PLACEHOLDER);
  };
  return within ? (text) => within(text, search) : search;
}

/** How much a sticky pattern matches at a place. */
export function lengthAt(sticky: RegExp, text: string, at: number): number {
  sticky.lastIndex = at;
  return sticky.test(text) ? sticky.lastIndex - at : 0;
}

/** The span of the whole match. */
export function whole(match: RegExpExecArray): Span[] {
  return [[match.index, match.index + match[0].length]];
}

/** The span of the first group, which must end the match. */
export function tail(match: RegExpExecArray): Span[] {
  const end = match.index + match[0].length;
  return [[end - match[1].length, end]];
}
