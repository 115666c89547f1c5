// What a call reaches, and whether a text names it. A target matches only whole, letter for letter.
import type { Json } from "../values/json.ts";
import { isTopLevelDomain } from "./hosts.ts";

/** Where a link starts: at a scheme, at `//` or `www.`, or at an IPv4 address. */
const LINK_START =
  /(?<![a-z0-9+.-])[a-z][a-z0-9+.-]{0,30}:[/\\]{2}|(?:https?|mailto|data|tel|javascript):(?=.)|\/\/(?=[^/])|www\.|(?<![\d.])(?:\d{1,3}\.){3}\d/i;
/** A host's name, which a chat or a mail program makes a link of, and what follows it. */
const HOST =
  /(?<![\p{L}\p{N}-])(?:[\p{L}\p{N}-]{1,63}[.\u3002]){1,10}(\p{L}[\p{L}\p{N}-]{1,62})([/?#:@]\S)?/gu;
/** With one of these and no path, it is taken for a file's name. */
const FILE_ENDING =
  /^(?:css|csv|docx?|eml|gif|gz|heic|html?|ics|jpe?g|json|jsx?|log|md|mp[34]|od[pst]|pdf|png|pptx?|py|rtf|sql|svg|tar|tsx?|txt|wav|webp|xlsx?|xml|ya?ml)$/i;
const CLOSING = ".,;:!?)]}>'\"`*’”»。，、；：！？）」";
const OPENING = "([{<'\"`*‘“«（「：，、";
/** Signs that no address holds, and the scripts that put no space beside one. */
const ENDS_EMAIL =
  /[,;:<>"。，、；：\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}]/u;
const EMAIL = /^[^\s@/]+@[^\s@/]+$/;

function linkIn(word: string): string | undefined {
  let start = LINK_START.exec(word)?.index ?? Infinity;
  for (const { index, 1: ending, 2: more = "" } of word.matchAll(HOST)) {
    if (index >= start) break;
    // Neither half of an email address is a link.
    const isAddress = more[0] === "@" || (index > 1 && word[index - 1] === "@" && !more);
    if (!isAddress && (more || (isTopLevelDomain(ending) && !FILE_ENDING.test(ending)))) {
      start = index;
    }
  }
  if (start === Infinity) return undefined;
  // It runs to a space, a quote or a tag, since programs disagree on any earlier end.
  let end = word.length;
  while (end > start && CLOSING.includes(word[end - 1])) end--;
  return word.slice(start, end);
}

/** Every link in the keys and the strings of a value. */
export function findLinks(value: Json | undefined, found: Set<string> = new Set()): Set<string> {
  if (typeof value === "string") {
    for (const word of value.split(/[ \t\r\n"<>]+|\]\(/)) {
      const link = /[.:/\u3002]/.test(word) && linkIn(word);
      if (link) found.add(link);
    }
  } else if (typeof value === "object" && value) {
    for (const part of Array.isArray(value) ? value : Object.entries(value).flat()) {
      findLinks(part, found);
    }
  }
  return found;
}

/** Only ASCII, since other letters can fold to look-alikes. */
const lowerCase = (text: string): string =>
  text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

/** Whether only punctuation lies between `at` and the next space, going by `step`. */
function isEdge(text: string, at: number, step: 1 | -1, isEmail: boolean): boolean {
  const signs = step === 1 ? CLOSING : OPENING;
  if (step === 1 && /^['’]s$/.test(text.slice(at, at + 2))) at += 2;
  for (let left = 8; left--; at += step) {
    const sign = text[at];
    if (sign === undefined || /[\s—…]/.test(sign) || (isEmail && ENDS_EMAIL.test(sign))) {
      return true;
    }
    if (!signs.includes(sign)) return false;
  }
  return false;
}

function occursWhole(text: string, target: string, isEmail: boolean): boolean {
  for (let at = text.indexOf(target); at >= 0; at = text.indexOf(target, at + 1)) {
    if (isEdge(text, at - 1, -1, isEmail) && isEdge(text, at + target.length, 1, isEmail)) {
      return true;
    }
  }
  return false;
}

/** What has been vouched for: texts that name targets, and values that are targets. */
export interface Vouched {
  texts: string[];
  values: string[];
}

/** Gives the test of a target. An address's case does not count, nor a scheme that the user left out. */
export function createMatcher({ texts, values }: Vouched): (target: string) => boolean {
  const [text, exact] = [texts.join("\n\0\n"), new Set(values)];
  let folded: { text: string; exact: Set<string> } | undefined;
  return (target) => {
    if (!/[\p{L}\p{N}]/u.test(target) || target.includes("\0")) return false;
    if (EMAIL.test(target)) {
      folded ??= { text: lowerCase(text), exact: new Set(values.map(lowerCase)) };
      return folded.exact.has(lowerCase(target)) ||
        occursWhole(folded.text, lowerCase(target), /^[!-~]+$/.test(target));
    }
    const bare = /^https?:\/\/([^/@]+\.[^/@]+)(?:\/|(\/.+))?$/.exec(target);
    const forms = bare ? [target, bare[1] + (bare[2] ?? "")] : [target];
    return forms.some((form) => exact.has(form) || occursWhole(text, form, false));
  };
}
