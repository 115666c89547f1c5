// Finds the links in a call's arguments. Browsers, mail programs and chat apps disagree on what a
// link is and where it ends, so this takes the widest reading. Every scan takes linear time.
import type { Json } from "../values/json.ts";
import { MAX_DEPTH } from "../values/plain.ts";
import { isTopLevelDomain } from "./hosts.ts";

/** Punctuation of the scripts that put no space beside it. */
export const CJK_PUNCTUATION = "。，、；：！？（）「」『』【】《》〈〉";
/** Punctuation that can come before a target, and is no part of it. */
export const OPENING = `([{<'"\`*‘“«${CJK_PUNCTUATION}`;
/** Punctuation that can come after a target, and is no part of it. */
export const CLOSING = `.,;:!?)]}>'"\`*’”»${CJK_PUNCTUATION}`;

/** Stands for a part of the arguments that is nested too deeply to search. */
export const TOO_DEEP: unique symbol = Symbol("too deep");

/** Schemes that open an app without a `//`. Any other word before a colon is taken for prose. */
const APP_SCHEMES =
  "bitcoin|callto|data|ethereum|facetime(?:-audio)?|ftp|geo|intent|lightning|magnet|market|matrix|" +
  "mms|monero|ms-[a-z-]{1,30}|search-ms|sips?|skype|sms(?:to)?|spotify|tel|tg|vbscript|webcal|" +
  "whatsapp|wss?|xmpp";
/** What starts a link, whatever its host is called. */
const LINK_START = new RegExp(
  [
    /(?<![a-z0-9+.-])[a-z][a-z0-9+.-]{0,30}:(?:[/\\]{2}|\?\w)/,
    /(?:https?|mailto|javascript):[^]|file:[/\\]/,
    new RegExp(`(?<![a-z0-9])(?:${APP_SCHEMES}):[^]`),
    // A link with no scheme, but not a comment such as `//todo`, and a Windows share.
    /\/\/(?!(?!localhost$)[a-z]+$)[^/]|(?<![\w\\])\\\\[^\\]{2}|www\./,
    // A machine on a private network.
    /(?<![a-z0-9.-])(?:localhost(?::\d|\/)|[a-z][a-z0-9-]{0,62}:\d{2,5}\/)/,
    // An IP address.
    /(?<![\d.])(?:\d{1,3}\.){3}\d|\[[\da-f]{0,4}:[\da-f]{0,4}:[\da-f:.]{0,40}\][:/]/,
  ].map(({ source }) => source).join("|"),
  "i",
);

/** A run of characters that some program accepts in a host's name. */
const NAME = /(?:[\w.-]|[^\0-\x7f\s，、；：！？（）「」『』【】《》〈〉‘’“”«»—…])+/g;
/** A dot, and what could be a top-level domain after it. */
const ENDING = /(?<=[^.。])[.。](xn--[a-z\d-]+|[a-z\d]+|[^\P{L}a-z][\p{L}\p{M}]*)/giu;
/**
 * A path, perhaps after a port. Any dotted name that a path follows counts as a host. `main.go:12`
 * has no path.
 */
const PATH = /(?<=[^.。][.。]\p{L}[\p{L}\p{N}-]{1,62})(?::\d{1,5})?\/[^]/uy;
/**
 * File names whose extensions are also top-level domains. Without a subdomain or a path, they count
 * as files.
 */
const FILE_NAME =
  /^[\w-]+\.(?:md|py|(?:final|prod)\.(?:docx?|xlsx?|pptx?|pdf|csv|txt|json|ya?ml))\.*$/i;
/** The endings of source files that are top-level domains too. */
const SOURCE_ENDING = "md|py|rs|sh|tf|pl|pm|cc|ml|mk|ps|so";
/**
 * A source file's name with no subdomain. After a folder's name, it counts as a file and not a
 * host.
 */
const SOURCE_FILE = new RegExp(`^[\\w-]+\\.(?:${SOURCE_ENDING})\\.*$`, "i");
const FILE_ENDING = new RegExp(`^(?:${SOURCE_ENDING}|zip|mov|cab|java|map|pub|run)$`, "i");
const JAPANESE_LETTER = /[\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Han}]/u;
/**
 * Japanese puts no space after a link, and some programs treat the following text as part of the
 * link. Free text there could carry data, so only these fixed phrases are trimmed. None of them
 * forms a top-level domain.
 */
const JAPANESE_TAIL =
  /(?<=[a-z\d/])(?:[」』】）。、をはがにへでのとも]|です|から|まで|より|ご(?:覧|確認|参照)|ください|よろしく|お願いします){1,8}$/i;
/** A link in Slack's markup: its origin, the rest of it, and its label. */
const SLACK_LINK = /<(https?:\/\/[a-z\d.-]+)((?:[/?#][^\s<>|]*)?)\|([^<>|]*)>/gi;
/** The two halves of an email address that every program reads as one. No path follows it. */
const MAILBOX = /^[\w-]+(?:\.[\w-]+)*$/;
const MAIL_DOMAIN = /@([a-z\d-]+(?:\.[a-z\d-]+)+)(?![\w@-]|\.+[\w-]|\.?[/?#:][^])/iy;
const WORD_BREAK = /[ \t\r\n"<>]+|\]\(/;

/**
 * The places where Markdown, HTML and CSS treat any text as a link. One of the groups captures the
 * link.
 */
const DESTINATIONS = [
  /\][(:]\s*(?:<([^<>]*)|([^\s)\]]*))/g,
  /<([a-z][a-z\d+.-]{1,31}:[^\s<>]*)>/gi,
  /(?<=[\s"'/])(?:href|src|srcset|action|formaction|poster|background|data)\s*=\s*(?:(?="([^"]*)|'([^']*))|([^\s<>]*))/gi,
  /\burl\(\s*["']?([^()"']*)/gi,
];
/** A destination that leaves the message. A backslash could be a slash, or an escape in CSS. */
const ABSOLUTE = /^(?!cid:[\w.@-]+$)(?:[a-z][a-z\d+.-]*:|\/\/)|\\/i;

const ENTITIES = new Map(
  Object.entries({ period: ".", colon: ":", sol: "/", bsol: "\\", commat: "@", amp: "&" }),
);
const ESCAPE = /&#(x[\da-f]+|\d+);?|&([a-z]+);|\\([.:/-])|(?:%[\da-f]{2})+/gi;

function fold(letter: string): string {
  const folded = /\p{DI}/u.test(letter) ? "" : letter.normalize("NFKC");
  // A character that expands to a whole phrase cannot be in a host's name, and expanding it would
  // multiply the work.
  return folded.length > 6 ? letter : folded;
}

/** Undoes escapes, converts full-width letters to ASCII, and removes invisible characters. */
function decode(text: string): string {
  return text.replace(ESCAPE, (escape, code?: string, entity?: string, sign?: string) => {
    if (code) return String.fromCodePoint(Math.min(Number(`0${code}`), 0x10ffff));
    if (entity) return ENTITIES.get(entity) ?? "";
    return sign ?? new URLSearchParams(`=${escape}`).get("")!;
  })
    // Normalizing a whole text takes quadratic time on a long run of accents.
    .replace(/[^\0-\x7f…]/gu, fold);
}

/** Whether a dot in `name` is followed by a top-level domain. */
export function hasTopLevelDomain(name: string): boolean {
  const mayBeProse = !name.includes(".");
  return name.matchAll(ENDING).some(({ 0: all, 1: ending, index }) => {
    // Only a URL parser takes `。` for a dot, and it would not end the name in the middle of a label.
    const startsSentence = mayBeProse && JAPANESE_LETTER.test(name.charAt(index + all.length));
    return !startsSentence && isTopLevelDomain(ending);
  });
}

/** Whether a word with no scheme and no path may mean a file, as `invoices.zip` does, and not a host. */
export function isFileName(word: string): boolean {
  const [, ending] = /^(?!www\.)[^/:?#]+\.(\p{L}[\p{L}\p{N}]*)$/iu.exec(word) ?? [];
  return !!ending && (FILE_ENDING.test(ending) || !isTopLevelDomain(ending));
}

/** Where the first host's name starts in a word. Neither half of an email address counts. */
function findHost(word: string): number {
  let mailDomainAt = -1;
  for (const { 0: name, index } of word.matchAll(NAME)) {
    const end = PATH.lastIndex = MAIL_DOMAIN.lastIndex = index + name.length;
    if (PATH.test(word)) return index;
    // The address ends with the ASCII of its domain, as in `kim@example.com。谢谢`.
    const own = index === mailDomainAt ? name.replace(/^[a-z\d.-]+(?![\w.-])/i, "") : name;
    const domain = /\w$/.test(name) && MAIL_DOMAIN.exec(word)?.[1];
    if (domain && hasTopLevelDomain(domain)) {
      mailDomainAt = end + 1;
      if (MAILBOX.test(name)) continue;
    }
    const isInFolder = /\w\/$/.test(word.slice(Math.max(0, index - 2), index));
    const isFile = (FILE_NAME.test(own) || (isInFolder && SOURCE_FILE.test(own))) &&
      !/^[/?#]./.test(word.slice(end, end + 2));
    if (!isFile && hasTopLevelDomain(own)) return index;
  }
  return Infinity;
}

/** `text` without the punctuation around it. */
export function trimPunctuation(text: string, opening: string = OPENING): string {
  let [start, end] = [0, text.length];
  while (end > start && CLOSING.includes(text[end - 1])) end--;
  while (start < end && opening.includes(text[start])) start++;
  return text.slice(start, end);
}

/**
 * Finds the link in a word. The link extends to the end of the word, because programs disagree on
 * any earlier end.
 */
function linkIn(word: string): string {
  if (!/[.:/\\。]/.test(word)) return "";
  const trimmed = trimPunctuation(word, "");
  const start = Math.min(LINK_START.exec(trimmed)?.index ?? Infinity, findHost(trimmed));
  return trimPunctuation(trimmed.slice(start).replace(JAPANESE_TAIL, ""), "。");
}

/**
 * Puts a space between a Slack link and its label. Other programs read the label as more of the path,
 * so that is done only if there is no path, or if the label repeats the link.
 */
function spaceSlackLinks(text: string): string {
  return text.replace(SLACK_LINK, (all, origin: string, rest: string, label: string) => {
    const link = origin + rest;
    const isClear = [link, link.replace(/^https?:\/\//i, "")].includes(label) ||
      (!rest && /^[\p{L}\p{M}\p{N}]*(?: |$)/u.test(label));
    return isClear ? `<${link}> ${label}>` : all;
  });
}

/** Every link in a text, as it is spelled there. */
export function* linksIn(text: string): Generator<string> {
  const spaced = spaceSlackLinks(text);
  for (const word of spaced.split(WORD_BREAK)) {
    const [link, decoded] = [linkIn(word), decode(word)];
    if (link) yield link;
    if (decoded === word) continue;
    // If only decoding reveals a link, yield the whole word, so that it cannot match a link that
    // the user named.
    const hidden = linkIn(decoded);
    if (hidden && hidden !== linkIn(decode(link))) yield trimPunctuation(word);
  }
  // Some programs read on past a quote or a tag, and take all before an `@` for a user name.
  for (const [authority] of text.matchAll(/\/\/[^ \t\r\n/]+/g)) {
    if (authority.includes("@") && WORD_BREAK.test(authority)) yield authority;
  }
  // A URL parser also reads on past spaces and lines, if it is given the whole text.
  const whole = /^\s*https?:[/\\]*([^/\\?#]*)/i.exec(text);
  if (whole && /\s/.test(whole[1].trim()) && (whole[0].length > 2000 || URL.canParse(whole[0]))) {
    yield whole[0].trim();
  }
  // Given the whole text, a URL parser also treats `//intranet` as a link.
  const relative = /^\s*\/\/[a-z][^/\\?#]{0,2000}/i.exec(text)?.[0].trim();
  if (relative && !/[.:]/.test(relative.split(/\s/)[0]) && URL.canParse(`https:${relative}`)) {
    yield relative;
  }
  for (const pattern of DESTINATIONS) {
    for (const [, ...groups] of spaced.matchAll(pattern)) {
      const destination = groups.join("").trim();
      const readings = [destination, decode(destination).replace(/[\p{Cc} ]/gu, "")];
      if (readings.some((reading) => ABSOLUTE.test(reading))) yield destination;
    }
  }
}

/** Every link in the keys and the strings of a value. */
export function* findLinks(
  value: Json | undefined,
  depth = 0,
): Generator<string | typeof TOO_DEEP> {
  // The arguments were cut at this depth when they were read, but the handler gets them whole.
  if (depth >= MAX_DEPTH) yield TOO_DEEP;
  else if (typeof value === "string") yield* linksIn(value);
  else if (typeof value === "object" && value) {
    for (const part of Array.isArray(value) ? value : Object.entries(value).flat()) {
      yield* findLinks(part, depth + 1);
    }
  }
}
