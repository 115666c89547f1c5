import { type Detector, lengthAt, type Span } from "./detector.ts";
import type { NameTest } from "./field_names.ts";

/** Harmless as field names, but credentials in a query string. */
const QUERY_NAMES = /^(?:key|sig|code|sid|session(?:_?id)?|(?:[\w-]+[_-])?signature)$/i;
/** Headers whose value has spaces in it, wherever on a line they stand. */
const LONG_HEADERS = /[Cc]ookie$|Authorization$/;
const NOTHING = /(?:true|false|null|undefined)(?![^\s,;}\]])/y;
const COUNT = /[\d{]/y;
const OPENING_QUOTE = /\\{0,15}["'`]/y;
const SCHEME = /(?:bearer|basic|token|apikey|negotiate) +/;
const DIGIT_GROUPS = /\d{2,6}(?: \d{2,8}){1,5}(?=[\s&]|$)/;
const WORD_END =
  /[\s&]|%(?=26)|\\(?=\\{0,14}["'`](?!\w))|["'`](?!\w)|[,;](?=\s|\\{0,15}["']|[\w-]{1,40}[=:]|$)|[)}](?![^\s,;)}\]"])/g;
/** A value without quotes or brackets. */
const BARE = new RegExp(
  `${DIGIT_GROUPS.source}|(?:${SCHEME.source})?[^]*?(?=${WORD_END.source}|$)`,
  "iy",
);
/** YAML's block scalar, which goes on for as long as lines are indented. */
const BLOCK = /[|>][+-]?\r?\n/y;
const BLOCK_END = /\n(?![ \t])/g;
const LINE_END = /[\r\n]|\\(?=[rn])/g;

/** Where a pattern of one character next matches, or else the end. */
function next(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex - 1 : text.length;
}

/** `quote` carries its backslashes, so JSON that is quoted inside JSON closes at its own level. */
function closingQuote(text: string, from: number, quote: string): number {
  const escapes = quote.length - 1;
  for (let at = from; (at = text.indexOf(quote[escapes], at)) >= 0; at++) {
    let run = 0;
    while (text[at - run - 1] === "\\") run++;
    if (run % (2 * escapes + 2) === escapes) return at - escapes;
  }
  return text.length;
}

function closingBracket(text: string, from: number): number {
  for (let at = from, depth = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"' && text[at - 1] !== "\\") at = closingQuote(text, at + 1, char);
    else if (char === "{" || char === "[") depth++;
    else if ((char === "}" || char === "]") && --depth === 0) return at + 1;
  }
  return text.length;
}

/** The value that starts at `start`. One that is never closed runs to the end of the text. */
function valueAt(text: string, start: number, fillsLine = false): Span | undefined {
  if (lengthAt(NOTHING, text, start)) return;
  const quote = text.substr(start, lengthAt(OPENING_QUOTE, text, start));
  let end;
  if (quote) end = closingQuote(text, start += quote.length, quote);
  else if (lengthAt(BLOCK, text, start)) end = next(BLOCK_END, text, start);
  else if (fillsLine) end = next(LINE_END, text, start);
  else if (text[start] === "{" || text[start] === "[") {
    end = next(WORD_END, text, closingBracket(text, start));
  } else end = start + lengthAt(BARE, text, start);
  return end > start ? [start, end] : undefined;
}

/** Finds the values of sensitive fields that are written out inside a text. */
export function assignmentDetectors(test: NameTest): Detector[] {
  const valueOf = (
    name: string,
    match: RegExpExecArray,
    startsLine?: boolean,
  ): Span | undefined => {
    const sensitivity = test(name);
    const start = match.index + match[0].length;
    if (!sensitivity || (sensitivity === "text" && lengthAt(COUNT, match.input, start))) return;
    return valueAt(
      match.input,
      start,
      startsLine || (startsLine === false && LONG_HEADERS.test(name)),
    );
  };
  return [
    // `name=value`, `name: value` and `"name": "value"`. The search is for the rare separator.
    {
      needs: { oneOf: ":=" },
      pattern:
        /[:=](?<=([\w-]{2,64}(?:[ .](?:[Kk]ey(?: provided)?|[Nn]umber|[Cc]ode))?)(\\{0,15}(?:["']\]?|\*\*)?[ \t]{0,40}).)(?:[=>]|\*\*)?[ \t]{0,40}(?:(?<=["'] ?: ?)\s{1,64}|str(?:ing)? ?= ?)?/g,
      locate(match, text) {
        const { 0: separator, 1: name, 2: gap } = match;
        const before = text[match.index - gap.length - name.length - 1] ?? "\n";
        // One segment of an id such as `arn:aws:secretsmanager:eu-west-1`.
        if (before === ":" && separator === ":" && !gap) return;
        if ((before === "?" || before === "&" || before === ";") && QUERY_NAMES.test(name)) {
          const span = valueAt(text, match.index + separator.length);
          // Short ones are such things as `code=EUR` and `key=name`.
          return span && span[1] - span[0] >= 8 ? span : undefined;
        }
        // A header's value is the rest of its line.
        return valueOf(name, match, separator[0] === ":" && !gap ? before === "\n" : undefined);
      },
      settles: true,
    },
    // `--name value`
    {
      needs: { oneOf: "-" },
      pattern: /--([a-z][\w-]{1,40}) +(?!-)/gi,
      locate: (match) => valueOf(match[1], match),
      settles: true,
    },
    // `name%3Dvalue`, in a URL inside a URL.
    {
      needs: { oneOf: "%" },
      pattern: /%3[AaDd](?<=([A-Za-z][\w-]{1,40})(?:%22)?...)/g,
      locate: (match) => valueOf(match[1], match),
    },
    // `["name", "value"]`
    {
      needs: { oneOf: "[(" },
      pattern: /[[(]\s{0,40}\\{0,15}["']([\w-]{2,64})\\{0,15}["'],\s{0,40}/g,
      locate: (match) => valueOf(match[1], match),
    },
    // A `value` after the field's name, in JSON, YAML or an XML attribute.
    {
      needs: { oneOf: "Vv" },
      pattern:
        /[Vv]alue\\{0,15}["']?[:=] ?(?<=[:=] ?\\{0,15}["']?([\w-]{2,64})\\{0,15}["']?,?\s{0,40}\\{0,15}["']?[Vv]alue\\{0,15}["']?[:=] ?)/g,
      locate: (match) => valueOf(match[1], match),
    },
    // `<name>value</name>`
    {
      needs: { oneOf: "<" },
      pattern: /<([\w:-]{2,64})(?: [^<>]{0,200})?>((?:<!\[CDATA\[)?[^<]+)(?=<\/)/g,
      locate({ 0: all, 1: name, 2: value, index }) {
        const end = index + all.length;
        return test(name) === "all" ? [end - value.length, end] : undefined;
      },
    },
    // `ENV DB_PASSWORD value`, and the like in other commands.
    {
      needs: { oneOf: " " },
      pattern: /\b(?:ENV|set|setx|setenv) (\w{2,64}) +(?![=:])/g,
      locate: (match) => valueOf(match[1], match),
    },
    // `password is hunter2`, `PIN 4821` and SQL's `PASSWORD 'x'`, but not `password is wrong`.
    {
      needs: { oneOf: " " },
      pattern:
        /\b(?:(pass(?:word|code|phrase)|pin|cv[cv]|ssn|phone|api key|verification code|token|secret)(?: (?:is|was):? (?![a-z]{1,20}\b(?![!@#$%^&*]))| (?=\d{3}|'))|identified by (?='))/gi,
      locate: (match) => valueOf(match[1] ?? "password", match),
    },
  ];
}
