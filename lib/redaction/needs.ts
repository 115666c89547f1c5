/** What a text must have for a detector to find anything in it. */
export interface Needs {
  /** At least one of these ASCII characters. */
  oneOf?: string;
  /** At least so many digits. */
  digits?: number;
}

/** A longer text meets nearly every need, so it skips the prefilter. */
const MAX_LENGTH = 2048;
/** Digit counts above this are treated as equal. */
const MAX_COUNT = 31;
/** Every bit is set. */
const ALL = -1;

/**
 * Builds a prefilter: one pass over a text gives a bit for each of `needs` that it meets. Most values
 * are short, and meet few.
 */
export function createPrefilter(needs: readonly Needs[]): (text: string) => number {
  // `needs` past the 32nd share bits with earlier ones, which only lets more texts through.
  const table = (size: number, meets: (need: Needs, value: number) => boolean): Int32Array =>
    Int32Array.from(
      { length: size },
      (_, value) => needs.reduce((bits, need, i) => meets(need, value) ? bits | 1 << i : bits, 0),
    );
  const [free] = table(1, ({ oneOf }) => !oneOf);
  const byCharacter = table(
    128,
    ({ oneOf = "" }, code) => oneOf.includes(String.fromCharCode(code)),
  );
  const byDigits = table(MAX_COUNT + 1, ({ digits = 0 }, count) => count >= digits);

  return (text) => {
    if (text.length > MAX_LENGTH) return ALL;
    let bits = free, digits = 0;
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (code < 128) bits |= byCharacter[code];
      if (code >= 48 && code <= 57) digits++;
    }
    return bits & byDigits[Math.min(digits, MAX_COUNT)];
  };
}
