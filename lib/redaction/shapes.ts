// What a value looks like, for the names that do not decide alone.

const KEY_ALPHABET = /^[\w+/=.:~%|-]{14,}$/;
const UUID = /^(?:[\w-]{0,24}[_-])?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const LETTERS = /[A-Z]?[a-z]+|[A-Z]+(?![a-z])/g;
const FILE = /\.[a-z][a-z\d]{1,4}$/;

/** Whether letters could be a word: there are some, with a vowel and no heap of consonants. */
function isWord(letters: string): boolean {
  return letters.length >= 3 && /[aeiouy]/i.test(letters) &&
    !/[^aeiouy]{4}|[jqvwxz][^aeiouy]|^[a-f]+$/i.test(letters);
}

/** Whether a value looks random, and is no phrase, path or number. */
export function looksRandom(value: string): boolean {
  const head = value.slice(0, 120);
  if (!KEY_ALPHABET.test(head) || FILE.test(value.slice(-6)) || head.includes("://")) return false;
  if (!/(?=\d{0,7}[A-Za-z])[A-Za-z\d]{8}/.test(head)) return false;
  const inWords = (head.match(LETTERS) ?? []).filter(isWord).join("").length;
  return inWords < (/\d/.test(head) ? 0.7 : 0.4) * head.replace(/[\W_]/g, "").length;
}

/** Whether a value could be an API key. Some providers use UUIDs as API keys. */
export function looksLikeKey(value: string): boolean {
  return looksRandom(value) || UUID.test(value);
}

/** Whether a URL has an API key in its path or its query. */
export function holdsKey(url: string): boolean {
  return url.slice(0, 2000).split(/[/?&=#]/).slice(3).some(looksLikeKey);
}

/** Whether a value could be a person's name, and is no repository's or order's. */
export function looksLikeName(value: string): boolean {
  return /^[\p{L}\p{M}][\p{L}\p{M} .,'’_・·-]{0,120}$/u.test(value);
}

/** Whether a value could be a postal address, and is no wallet's, host's or mailbox's. */
export function looksPostal(value: string): boolean {
  const head = value.slice(0, 200);
  return /\d/.test(head) && /\p{L}[\s,]|[\s,]\p{L}|[^\0-\u024f]/u.test(head) &&
    !/[@<]|:\/\//.test(head);
}

/**
 * Whether a value is a setting or a status, such as `enabled`, which is not a secret under any
 * name.
 */
export function isSetting(value: string): boolean {
  return /^(?:read|write|none|yes|no|on|off|(?:en|dis)abled|required|optional|automatic|manual|(?:un)?available|(?:in)?active|pending|(?:un)?supported|if_available|never|always|(?:ba|iauth|txi)_\w{8,40})$/
    .test(value);
}
