import { IBAN_LENGTHS, ibanEnd, isCard, isTimestamp, passesLuhn } from "./checksums.ts";
import { ID_NAME, isBareId, NAME_IN_JSON } from "./context.ts";
import { type Detector, type Found, lengthAt, type Span, whole } from "./detector.ts";
import { snakeCase } from "./spelling.ts";

/** A UUID from its first hyphen on, which is far quicker to find than its start. */
const UUID_TAIL = /-(?<=[0-9a-f]{8}-)(?:[0-9a-f]{4}-){3}[0-9a-f]{12}/gi;
/** A UUID, which is an id and is never masked. */
export const UUID: RegExp = new RegExp(`[0-9a-f]{8}${UUID_TAIL.source}`);
// These are tried where a run of digits starts.
const FRACTION = /(?<=(?<![\d.])\d{1,12}\.)\d/y;
const IN_ID = /(?<=(?<!\\)[A-Za-z])\d|\d+[A-Za-z]/y;
const JOINED = /(?<=[A-Za-z\d][/_-]{1,2}|[a-z]\.|\.\/)\d|\d+[/_.-][a-z]/y;
const AFTER_PERSONAL_WORD =
  /(?<=(?:acc(?:oun)?t|card|iban|phone|mobile|aadhaar|passport|(?<![a-z])(?:a\/?c|acc|cc|pan|ssn|tel|tax))(?:[_-]?(?:no|num|number))?[/_.-])\d/iy;
const WORD = /(?<=([a-z0-9]{0,20}))\d+[a-z0-9]{0,20}/iy;
// These two are tested on the text before a run of digits.
const IN_URI = /(?::\/\/[^\s?#]*\/|\b(?:arn|urn):\S*:)$/;
const NAME_BEFORE = /(?<![\w-])([\w-]+)\\*["']? ?[:= ] ?[[\\"'#]*$/;
const HEX = /^(?:0x)?[0-9a-f]{20,}$/i;
/** `logo@2x.png` and `left-pad@1.3.0-rc.two` are not addresses. */
const NOT_A_DOMAIN = /^\d+(?:\.\d+)?x\.[a-z]+$|^v?\d+\.\d+\.\d+/;

/**
 * The text after and before `user@host` when it names a remote machine. That is not an email
 * address, and stays in the log.
 */
const REMOTE_PATH = /:(?:[\w./-]{1,200}\.git\b|[/~])/y;
const BEFORE_LOGIN =
  /\b(?:ssh|sftp|mosh|ssh-copy-id)(?: -\w{1,6}(?: [^\s@-]\S{0,60})?){0,6} $|\b(?:scp|rsync) [^\n;&|]*$|:\/\/(?:[^\s/:]*:)?$/;

const significantDigits = (text: string): string => text.replace(/\D/g, "");

/** The span, unless it is part of a UUID. */
function outsideUuid(text: string, span: Span): Found {
  if (text[span[0] - 1] !== "-" && !text.slice(span[0], span[1] + 1).includes("-")) return [span];
  const from = Math.max(0, span[0] - 35);
  const around = text.slice(from, span[0] + 36);
  UUID_TAIL.lastIndex = 0;
  while (UUID_TAIL.test(around)) {
    const end = from + UUID_TAIL.lastIndex;
    if (end - 36 <= span[0] && span[0] < end) return;
  }
  return [span];
}

function locateDigitRun(match: RegExpExecArray, text: string): Found {
  const { 0: digits, index } = match;
  if (isTimestamp(digits) || lengthAt(FRACTION, text, index) || !/[1-9]/.test(digits)) return;
  const before = text.slice(Math.max(0, index - 200), index);
  const name = NAME_BEFORE.exec(before.slice(-50))?.[1];
  if ((IN_URI.test(before) || (name && ID_NAME.test(snakeCase(name)))) && isBareId(digits)) return;
  if (isCard(digits)) {
    WORD.lastIndex = index;
    const [rest, start] = WORD.exec(text)!;
    if (HEX.test(start + rest)) return;
  } else if (lengthAt(IN_ID, text, index)) return;
  else if (lengthAt(JOINED, text, index) && !lengthAt(AFTER_PERSONAL_WORD, text, index)) return;
  return outsideUuid(text, whole(match)[0]);
}

/** Tries each number of groups, since an expiry date or an amount often follows a card. */
function locateGroupedCard(match: RegExpExecArray, text: string): Found {
  const [all, , separator] = match;
  let digits = "";
  let end = 0;
  for (let from = 0, to; from < all.length; from = to + separator.length) {
    to = all.indexOf(separator, from);
    if (to < 0) to = all.length;
    digits += all.slice(from, to);
    if (isCard(digits)) end = to;
  }
  return end ? outsideUuid(text, [match.index, match.index + end]) : undefined;
}

function locateIban(match: RegExpExecArray, text: string): Found {
  const end = ibanEnd(text, match.index);
  return end && !/[a-z0-9]/i.test(text[end] ?? "")
    ? outsideUuid(text, [match.index, end])
    : undefined;
}

function locateEmail(match: RegExpExecArray, text: string): Found {
  const { 0: all, 1: local, 2: domain, index } = match;
  const [start, end] = [index - local.length, index + all.length];
  if (NOT_A_DOMAIN.test(domain) || local === "git" || lengthAt(REMOTE_PATH, text, end)) return;
  if (all[0] === "@" && BEFORE_LOGIN.test(text.slice(Math.max(0, start - 100), start))) return;
  return [[start + (local[0] === "'" ? 1 : 0), end]];
}

function withDigits(min: number, max: number): Detector["locate"] {
  return (match) => {
    const { length } = significantDigits(match[0]);
    return length >= min && length <= max ? whole(match) : undefined;
  };
}

// Lookarounds that reject a piece of a longer id, date or decimal. The `n` of an escaped `\n` does
// not count as a letter.
const STARTS_ALONE = String.raw`(?<![A-Za-z\d](?<!\\[nrt])|[A-Za-z\d]-|\d[./:])`;
const ENDS_ALONE = String.raw`(?!(?!x\d)[A-Za-z\d]|[.:-]\d)`;

/** A number in one of these forms, that stands alone. */
function alone(...forms: RegExp[]): RegExp {
  return new RegExp(
    `${STARTS_ALONE}(?:${forms.map(({ source }) => source).join("|")})${ENDS_ALONE}`,
    "g",
  );
}

/**
 * Like {@linkcode alone}, for a number that starts with letters. For speed, the pattern finds the
 * digits first.
 */
function afterLetters(letters: RegExp, rest: RegExp): Detector {
  return {
    needs: { digits: 6 },
    pattern: new RegExp(
      `\\d\\d(?<=${STARTS_ALONE}(${letters.source})..)${rest.source}${ENDS_ALONE}`,
      "g",
    ),
    locate: ({ 0: all, 1: start, index }) => [[index - start.length, index + all.length]],
  };
}

/** Personal data that can be told by its form. */
export const PERSONAL_DETECTORS: readonly Detector[] = [
  NAME_IN_JSON,
  // An email address, in any script. For speed, the pattern finds the `@` first.
  {
    needs: { oneOf: "@%" },
    pattern:
      /(?:@|%40)(?<=([\p{L}\p{N}\p{M}._%+'’-]{1,64}|"[\p{L}\p{N}._+-]{1,32} ?[\p{L}\p{N}._+-]{0,32}")(?:@|%40))((?:[\p{L}\p{N}\p{M}-]{1,63}\.){1,8}(?:xn--[a-z0-9]{2,24}|[\p{L}\p{M}]{2,24}))/gu,
    locate: locateEmail,
  },
  {
    needs: { digits: 2 },
    pattern: new RegExp(
      `(?<![a-z0-9](?<!\\\\[nrt]))(?:${[...IBAN_LENGTHS.keys()].join("|")})\\d\\d`,
      "gi",
    ),
    locate: locateIban,
  },
  {
    needs: { digits: 12 },
    pattern:
      /(?<!\d)([2-6]\d{3})([ .\u00a0\u2009\u202f\u2013/_+-]| - | {2}|%20)\d{4,6}\2\d{4,5}(?:\2\d{1,4}){0,2}(?!\d)/g,
    locate: locateGroupedCard,
    overlaps: true,
  },
  // An international phone number.
  {
    needs: { oneOf: "+%", digits: 8 },
    pattern: /(?:\+(?<![\dA-Za-z](?<!\\[nrt])\+)|%2B)[1-9](?:[ .()\u00a0-]{0,2}\d){7,14}(?!\d)/g,
    locate: (match) =>
      /^\+\d+\.\d+$/.test(match[0]) && !/^\+\d{1,3}\.\d{9,}$/.test(match[0])
        ? undefined
        : whole(match),
  },
  { needs: { digits: 12 }, pattern: /(?<!\d)\d{12}\d*/g, locate: locateDigitRun },
  // A phone number in North America's form or after 00, and the national numbers of the US and Brazil.
  {
    needs: { digits: 6 },
    pattern: alone(
      /(?:1[ .-])?(?:\(\d{3}\) ?\d{3}[ .-]?|\d{3}-\d{3}-|\d{3}\.\d{3}\.|\d{3} \d{3}[ -])\d{4}/,
      /\d{3}\u2013\d{3}\u2013\d{4}/,
      /00[1-9]\d{0,2}(?:(?: \d{1,4}){3,5}| \d{2,4} \d{6,8})/,
      /\(\d\d\) ?9?\d{4}-\d{4}/,
      /\d{3}(?:-\d\d-| \d\d |\.\d\d\.|\u2013\d\d\u2013)\d{4}/,
      /\d{3}\.\d{3}\.\d{3}-\d\d/,
    ),
  },
  // The UK's national number.
  afterLetters(/[A-CEGHJ-PR-TW-Z]{2}[ -]?/, /[ -]?\d\d[ -]?\d\d[ -]?[A-D]/),
  afterLetters(/[a-ceghj-pr-tw-z]{2} ?/, /(?:(?<! ..)\d{4}|(?<= ..) \d\d \d\d )[a-d]/),
  // A phone number with a trunk zero, as most of Europe writes it.
  {
    needs: { oneOf: "0", digits: 10 },
    pattern: alone(
      /0[1-9]\d{0,3}([ ./-])\d{2,8}(?:\1\d{2,4}){0,3}/,
      /0(?:[789]\d{9}|[467]\d{8}|1[5-7]\d{8,9})/,
      /\(0\d{1,4}\) ?\d{3,4}[ -]?\d{3,4}/,
    ),
    locate: withDigits(10, 12),
  },
  // Canada's national number, which has a check digit, and India's.
  {
    needs: { oneOf: " .-", digits: 9 },
    pattern: alone(
      /(?<!\d )(?:\d{3}([ -])\d{3}\1\d{3}|[2-9]\d{3}(?: \d{4} |-\d{4}-|\.\d{4}\.)\d{4})(?! \d)/,
    ),
    locate: (match) =>
      match[1]
        ? (passesLuhn(significantDigits(match[0])) ? whole(match) : undefined)
        : /^(?:(?:19|20)\d\d\D?){3}$/.test(match[0])
        ? undefined
        : whole(match),
  },
];
