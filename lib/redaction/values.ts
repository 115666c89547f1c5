// Reads the value that follows a name in running text.
import { COMMAND_LINE, literalParts, OPERATOR } from "./code.ts";
import { lengthAt, type Span } from "./detector.ts";
import { isDescriptive, isRecordId } from "./field_names.ts";

/** A quote, with the backslashes that escape it. */
export const QUOTE: RegExp = /\\{0,15}["']/y;
/** The quotes of Go, JavaScript and Markdown, around one word. */
const IN_BACKTICKS = /`[^\s`]{6,4096}`/y;
const PATH = /^(?:\.{0,2}|~)\/[a-z\d_./-]*$/;
const BLANK = String.raw`(?:[ \t\u00a0]|\\{1,2}\r?\n|\\t|\\\\\\n)`;
const FLAG_QUOTE = String.raw`(?<=["']-[\w-]{1,42})\\{0,3}["']`;
/**
 * What separates two words of a command: blanks, a continued line, or the quotes and comma of a
 * list.
 */
export const WORD_GAP: string = String
  .raw`(?:(?:${FLAG_QUOTE})?${BLANK}{1,400}(?!${BLANK})|${FLAG_QUOTE},\s{0,80}(?=\\{0,3}["']))`;
/** Code that says where a secret comes from, and holds none. */
const EXPRESSION = new RegExp(
  [
    /(?:true|false|null|undefined|None|nil|NaN|\[\]|\{\})(?![^\s,;)}\]])/,
    /(?:async|function|class|void|typeof|lambda) |\/\^/,
    // A call.
    /(?:await |new )?[A-Za-z_]{2,40}(?:(?:\??\.|::|->)\w{1,40}){0,5}!?\((?![^\s"'().,]{0,40}\d)/,
    // A property.
    /(?:process|os|env|self|this|config|settings|args|secrets|var|req|request|import)\.[A-Za-z_]/,
    /[a-z]\w{0,40}(?:\??\.[a-z_]\w{0,40}){0,3}\??\.[a-z_]{0,20}(?:[a-z][A-Z]|token|secret|password)[A-Za-z_]{0,40}(?=[\s,;)]|$)/,
  ].map(({ source }) => source).join("|"),
  "y",
);
const SCHEME = /(?:bearer|basic|token|apikey|negotiate|ntlm|ssws|bot|digest|oauth|aws4-[\w-]+) +/iy;
const DIGIT_GROUPS = /\d{2,6}(?: \d{2,8}){1,5}(?=[\s&]|$)/y;
const WORD_END = new RegExp(
  String.raw`[\s\x60]|%26|\\{0,15}["'](?!\w)|,(?=\s|\\{0,15}["']|[\w-]{1,40}[=:]|$)|` +
    String.raw`\}(?<!\{\w{1,64}\})(?![^\s,;)}\]"])|\$[([]|\$\{(?!\w{1,64}\})|${OPERATOR.source}`,
  "g",
);
const LINE_END = /[\r\n]|\\[rn]/g;
/** The further cookies of a header, or the further parameters of a scheme. */
const PARAMETER = /(?:;|, ?(?=\w+=))\s?[\w.$-]{1,64}=/y;
const COOKIE_ATTRIBUTE = /^; ?(?:path|domain|expires|max-age|samesite)=$/i;
/** A line of YAML's block scalar. One with a space or an operator in it may be a command. */
const BLOCK_LINE = /(?:[|>][+-]?)?\r?\n[ \t]{1,40}(?=[\w+/=.@!#%^*:[\]-]{1,4096}(?:\r?\n|$))/y;
/** An item of YAML's list, but no mapping. */
const LIST_ITEM = /\r?\n[ \t]{0,40}- (?=\S{1,4096}(?<!:)(?:\r?\n|$))/y;
/** Python's and Rust's `b"…"`. */
const STRING_PREFIX = /[bfru](?=["'])/y;
/** The next piece of a JSON object or list. */
const JSON_PIECE =
  /[\s,:]{0,200}(?:(?<scalar>-?\d[\d.]*|\[redacted\])|(?<open>[{[])|(?<close>[}\]])|(?<quote>\\{0,15}["'])|true|false|null|(?<key>\w{1,64})(?=:))/y;
const AFTER_KEY = / ?:/y;
const AFTER_STRING = /\s{0,200}[,:}\]]/y;
const JSON_NAME = /[{,\s]\\*["'][\w-]+\\*["']: ?$/;
const MAX_DEPTH = 8;

/** Where a pattern next matches, or else the end. */
function next(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.exec(text)?.index ?? text.length;
}

/** `quote` carries its backslashes, so JSON that is quoted inside JSON closes at its own level. */
export function closingQuote(text: string, from: number, quote: string): number {
  const escapes = quote.length - 1;
  for (let at = from; (at = text.indexOf(quote[escapes], at)) >= 0; at++) {
    let run = 0;
    while (text[at - run - 1] === "\\") run++;
    if (run % (2 * escapes + 2) === escapes) return at - escapes;
  }
  return text.length;
}

/** Whether a quote surely opens a string. In `"TOKEN="; rm x; ""` it closes one. */
function opens(text: string, at: number, quote: string): boolean {
  const before = text.slice(Math.max(0, at - 400), at);
  const line = before.slice(before.lastIndexOf("\n") + 1);
  // In JSON, the name has just been closed by the same quote.
  if (JSON_NAME.test(line.slice(-90))) return true;
  return line.split(quote).length % 2 === 1 && (quote.length === 1 || /(?<!\\)"/.test(line));
}

function quotedAt(text: string, at: number, quote: string): Span[] {
  const start = at + quote.length;
  const end = closingQuote(text, start, quote);
  const value = text.slice(start, end);
  if (!/[\s;&|<>()\\]/.test(value) || opens(text, at, quote)) {
    return literalParts(text, [start, end], true);
  }
  // The value is empty, as in `-H 'Cookie:' https://…`.
  if (/^\s/.test(value)) return [];
  // Right after `name=`, a second word would be the command that gets the variable.
  const isAssignment = /\w=$/.test(text.slice(Math.max(0, at - 2), at));
  return literalParts(text, [start, isAssignment ? start + value.search(/\s|$/) : end]);
}

/** To a shell, backticks run a command, so a script stays, and so does a plain word. */
function backtickedAt(text: string, at: number, length: number): Span[] {
  const span: Span = [at + 1, at + length - 1];
  const word = text.slice(...span);
  const isSourceCode = /[ :]= $|:=$/.test(text.slice(Math.max(0, at - 3), at));
  if (PATH.test(word) || lengthAt(COMMAND_LINE, word, 0)) return [];
  return isSourceCode || /\d|^(?=.*[A-Z]).*\//.test(word)
    ? literalParts(text, span, isSourceCode)
    : [];
}

/** The values inside a JSON object or list, as far as it is one. */
function itemsAt(text: string, at: number): Span[] {
  const spans: Span[] = [];
  for (let depth = 0, key = "", piece; depth <= MAX_DEPTH;) {
    JSON_PIECE.lastIndex = at;
    if (!(piece = JSON_PIECE.exec(text)?.groups)) break;
    at = JSON_PIECE.lastIndex;
    const { scalar, open, close, quote } = piece;
    key = piece.key ?? key;
    if (open) depth++;
    if (close && --depth === 0) break;
    if (scalar && !isDescriptive(key)) spans.push([at - scalar.length, at]);
    if (!quote) continue;
    const span: Span = [at, closingQuote(text, at, quote)];
    at = span[1] + quote.length;
    if (lengthAt(AFTER_KEY, text, at)) key = text.slice(...span);
    else if (!isDescriptive(key) && !isRecordId(key, text.slice(...span))) {
      spans.push(...literalParts(text, span, true));
    }
    if (!lengthAt(AFTER_STRING, text, at)) break;
  }
  return spans;
}

function blockAt(text: string, at: number): Span[] {
  const spans: Span[] = [];
  for (let indent; (indent = lengthAt(BLOCK_LINE, text, at));) {
    // To a shell, the `|` before it is a pipe.
    if (lengthAt(COMMAND_LINE, text, at += indent)) break;
    spans.push([at, at = next(LINE_END, text, at)]);
  }
  return spans;
}

function listAt(text: string, at: number): Span[] {
  const spans: Span[] = [];
  for (let dash; (dash = lengthAt(LIST_ITEM, text, at)); at = next(LINE_END, text, at)) {
    const line = text.slice(at += dash, next(LINE_END, text, at));
    spans.push(...wordAt(line, 0).map(([from, to]): Span => [at + from, at + to]));
  }
  return spans;
}

/** One word of a shell, a query string or a sentence, or one quoted string. */
export function wordAt(text: string, start: number): Span[] {
  start += lengthAt(STRING_PREFIX, text, start);
  const quote = text.substr(start, lengthAt(QUOTE, text, start));
  if (quote) return quotedAt(text, start, quote);
  if (lengthAt(COMMAND_LINE, text, start)) return [];
  const ticked = lengthAt(IN_BACKTICKS, text, start);
  if (ticked) return backtickedAt(text, start, ticked);
  const groups = lengthAt(DIGIT_GROUPS, text, start);
  return literalParts(text, [start, groups ? start + groups : next(WORD_END, text, start)]);
}

/** Any value that starts at `start`. With `fillsLine`, an unquoted one goes on to the end of its line. */
export function valueAt(text: string, start: number, fillsLine = false): Span[] {
  if (lengthAt(EXPRESSION, text, start)) return [];
  const [first] = text.slice(start, start + 1);
  if (first === "|" || first === ">") return blockAt(text, start);
  if (first === "\r" || first === "\n") return listAt(text, start);
  if (/^[{[][\s{[]*(?:\\*["']|\w+: ?\\*["'])/.test(text.slice(start, start + 80))) {
    return itemsAt(text, start);
  }
  if (/^[{[](?:\r?\n|$)/.test(text.slice(start, start + 3))) return [];
  if (!fillsLine || first === "`" || lengthAt(QUOTE, text, start)) return wordAt(text, start);
  return literalParts(text, [start, next(LINE_END, text, start)]);
}

/** A header's value: a scheme and its credentials, or cookies, wherever on a line it stands. */
export function headerAt(text: string, start: number, fillsLine: boolean): Span[] {
  const scheme = fillsLine ? 0 : lengthAt(SCHEME, text, start);
  const spans = valueAt(
    text,
    start + scheme,
    fillsLine && !/^[^\s;]*;/.test(text.substr(start, 4096)),
  );
  if (scheme && spans[0]?.[0] === start + scheme) spans[0] = [start, spans[0][1]];
  for (let at = spans.at(-1)?.[1] ?? start, name; (name = lengthAt(PARAMETER, text, at));) {
    const more = wordAt(text, at + name);
    if (!COOKIE_ATTRIBUTE.test(text.substr(at, name))) spans.push(...more);
    at = more.at(-1)?.[1] ?? at + name;
    at += lengthAt(QUOTE, text, at);
  }
  return spans;
}

/** Whether a value is a scheme, such as `Bearer`, with its credentials after it. */
export function startsWithScheme(text: string, start: number): boolean {
  return lengthAt(SCHEME, text, start) > 0;
}
