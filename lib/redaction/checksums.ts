/** Visa, Mastercard and Mir, American Express, Diners, JCB, Maestro, Discover and UnionPay. */
const ISSUER = /^(?:4|5[0-8]|2[2-7]|3[04-9]|6)/;
/** The first millisecond of 2100. */
const LAST_EPOCH = "4102444800000";

/** Whether the digits pass the Luhn check. */
export function passesLuhn(digits: string): boolean {
  let sum = 0;
  for (let i = digits.length - 1, double = false; i >= 0; i--, double = !double) {
    const digit = digits.charCodeAt(i) - 48;
    sum += double ? (digit > 4 ? 2 * digit - 9 : 2 * digit) : digit;
  }
  return sum % 10 === 0;
}

/** Whether the digits are a time in milliseconds, from 2001 to 2099. */
export function isEpoch(digits: string): boolean {
  return digits.length === 13 && digits[0] !== "0" && digits < LAST_EPOCH;
}

const COMPACT_TIME =
  /^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])[0-5]\d[0-5]\d\d{0,9}$/;

/** Whether the digits are a time, such as `20270102030405` or an epoch in nanoseconds. */
export function isTimestamp(digits: string): boolean {
  return isEpoch(digits) || COMPACT_TIME.test(digits) || /^1[5-9]\d{14}(?:\d{3})?$/.test(digits);
}

/**
 * Whether the digits are a payment card number. Epoch times are excluded, because one in ten passes
 * the Luhn check.
 */
export function isCard(digits: string): boolean {
  return digits.length >= 13 && digits.length <= 19 && passesLuhn(digits) && ISSUER.test(digits) &&
    !isEpoch(digits);
}

const IBAN_COUNTRIES: Record<number, string> = {
  15: "NO",
  16: "BE",
  18: "DK FI FK FO GL NL SD",
  19: "MK SI",
  20: "AT BA EE KZ LT LU MN XK",
  21: "CH HR LI LV",
  22: "BG BH CR DE GB GE IE ME RS VA",
  23: "AE GI IL IQ OM SO TL",
  24: "AD CZ ES MD PK RO SA SE SK TN VG",
  25: "LY PT ST",
  26: "IS TR",
  27: "BI DJ FR GR IT MC MR SM",
  28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
  29: "BR EG PS QA UA",
  30: "JO KW MU YE",
  31: "MT SC",
  32: "LC",
  33: "RU",
};

/** The length of each country's IBAN. */
export const IBAN_LENGTHS: ReadonlyMap<string, number> = new Map(
  Object.entries(IBAN_COUNTRIES).flatMap(([length, countries]) =>
    countries.split(" ").map((country) => [country, Number(length)] as const)
  ),
);

/**
 * Where the IBAN that starts at `start` ends, if it has its country's length and passes its check. It
 * may be in either case, and have single spaces or hyphens in it.
 */
export function ibanEnd(text: string, start: number): number | undefined {
  const length = IBAN_LENGTHS.get(text.slice(start, start + 2).toUpperCase())!;
  let rest = 0;
  let end = start + 4;
  for (let count = 4; count < length; count++) {
    let code = text.charCodeAt(end++);
    if (code === 32 || code === 45 || code === 160) code = text.charCodeAt(end++);
    if ((rest = mod97(rest, code)) < 0) return;
  }
  // The country and the check digits count last.
  for (let at = start; at < start + 4; at++) rest = mod97(rest, text.charCodeAt(at));
  return rest === 1 ? end : undefined;
}

/** The remainder after one more digit or letter, and -1 for any other character. */
function mod97(rest: number, code: number): number {
  if (code >= 48 && code <= 57) return (rest * 10 + code - 48) % 97;
  const lower = code | 32;
  return lower >= 97 && lower <= 122 ? (rest * 100 + lower - 87) % 97 : -1;
}
