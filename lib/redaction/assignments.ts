// Detects secrets in text by the name before them, as in `password=…` or `--token …`.
import { literalParts } from "./code.ts";
import { type Detector, type Found, lengthAt, type Span } from "./detector.ts";
import type { NameTest } from "./field_names.ts";
import { isSetting } from "./shapes.ts";
import { headerAt, startsWithScheme, valueAt, WORD_GAP, wordAt } from "./values.ts";

/** Harmless as field names, but credentials in a query string. */
const QUERY_NAMES = /^(?:key|sig|code|sid|session(?:_?id)?|(?:[\w-]+[_-])?signature)$/i;
const HEADERS = /cookie$|authorization$/i;
const COUNT = /[\d{]/y;
/** What follows `token:` in an error's text or a declaration. */
const NO_VALUE =
  /(?:expired|invalid|missing|required|revoked|malformed|failed|denied|empty|unknown|incorrect|not|no|must|is|was|has|cannot|too|ok|str|string|number|bool(?:ean)?|int|bytes|any)(?=[\s.,;)|]|$)|[\w.&?|<>[\]]{2,40} = \\*["']/iy;
const COMPLAINT = /\b(?:invalid|unexpected|missing|bad|unknown|expected|unrecognized) $/i;
const PLAIN_WORD = /[A-Z]?[a-z]{1,14}(?=[\s.,;]|$)/y;
/** What follows `PASS:` in a test's output: a count, a test's name, or a sentence. */
const TEST_OUTPUT = /\d{1,4}(?![\w!@#$%^*])|test|[a-z]+ \w|[\w-]*[./][\w./-]+(?=\s|$)/iy;
/** After a shell's empty `NAME=`, the next word is a command, unless it ends the line and has a digit. */
const LAST_WORD = /["']?(?=[\w+=!@#%^*-]{0,80}\d)[\w+=!@#%^*-]{6,400}["']?[ \t]*(?:[\r\n]|$)/y;

/** What stands in a table where a value would: a heading, the line under it, or a flag. */
const NO_CELL_VALUE = /(?:[A-Z][a-z]{1,14}|[A-Z_]{2,20}|[:-]{3,80}|true|false)(?![^\s|│\\"])/y;
/** The start and the end of a line, also inside a JSON string. */
const [LINE_START, LINE_END] = [/(?:^|\n|\\n|": ?")/.source, /(?:[\r\n"]|\\[rn]|$)/.source];
/** Rows of one name and one word, as far as the word. `redis.conf` has only one space between them. */
const ROWS = [
  String
    .raw`(?:\| {0,4}|│ )([\w-]{2,64}) {0,80}[|│] {0,4}(?=[^\s|│]{1,400} {0,200}[|│]${LINE_END})`,
  String.raw`([\w-]{2,64})(?: {2,80}|\t|\\t|(?<=requirepass|masterauth) )` +
  String.raw`(?=\S{1,400}? {0,200}${LINE_END})`,
];

const end = (match: RegExpExecArray): number => match.index + match[0].length;

/** Whether `name: …` is only words about a secret. */
function isProse(text: string, name: string, nameAt: number, start: number): boolean {
  if (/^pass(?:es)?$/i.test(name)) {
    return lengthAt(TEST_OUTPUT, text, start) > 0 ||
      (name === "PASS" && !/^\S*\d/.test(text.substr(start, 40)));
  }
  return lengthAt(NO_VALUE, text, start) > 0 || (lengthAt(PLAIN_WORD, text, start) > 0 &&
    COMPLAINT.test(text.slice(Math.max(0, nameAt - 14), nameAt)));
}

/** Finds the values of sensitive fields that are written out inside a text. */
export function assignmentDetectors(test: NameTest): Detector[] {
  /** The value at `start`, if its name calls for a mask. */
  function valueOf(name: string, text: string, start: number, read = valueAt): Found {
    const sensitivity = test(name);
    if (!sensitivity || (sensitivity === "text" && lengthAt(COUNT, text, start))) return;
    if (typeof sensitivity === "function") {
      // Test only the start of the value, so that rejecting a long value is cheap.
      const head = text.substr(start, 160);
      const [first] = read(head, 0);
      if (!first || !sensitivity(head.slice(...first))) return;
    }
    return read(text, start).filter((span) =>
      span[1] - span[0] > 50 || !isSetting(text.slice(...span))
    );
  }
  const afterName = (match: RegExpExecArray, text: string): Found =>
    valueOf(match[1], text, end(match));

  function afterSeparator(match: RegExpExecArray, text: string): Found {
    const { 0: separator, 1: name, 2: gap } = match;
    const [nameAt, start] = [match.index - gap.length - name.length, end(match)];
    const before = text[nameAt - 1] ?? "\n";
    if ("?&;".includes(before) && QUERY_NAMES.test(name)) {
      // Short values, as in `code=EUR` and `key=name`, are not secrets.
      return wordAt(text, start).filter(([from, to]: Span) => to - from >= 8);
    }
    if (!test(name)) return;
    const isLabel = /^:\**\s*$/.test(separator) && !gap;
    // The name is only a segment of an id such as `arn:aws:secretsmanager:eu-west-1`, a mount such
    // as `/secrets:/host`, or a module path such as `auth::token`.
    if (isLabel && separator === ":" && (":/".includes(before) || text[start] === ":")) return;
    if (
      (isLabel || /^pass/i.test(name) && name.length === 4 && lengthAt(COUNT, text, start)) &&
      isProse(text, name, nameAt, start)
    ) return;
    const isShell = !gap && separator[0] === "=";
    if (isShell && /^=\s/.test(separator) && !lengthAt(LAST_WORD, text, start)) return;
    const fillsLine = isLabel && before === "\n" && text[nameAt - 2] !== "\\";
    const isHeader = (!isShell && HEADERS.test(name)) ||
      (startsWithScheme(text, start) &&
        (!isShell || /^\S+ +[\w.+/=-]{12}/.test(text.substr(start, 40))));
    return valueOf(
      name,
      text,
      start,
      (text, at) => (isHeader ? headerAt : valueAt)(text, at, fillsLine),
    );
  }

  return [
    // `name=value`, `name: value`, `"name": "value"` and `name ?= value`. For speed, the pattern
    // finds the separator first.
    {
      needs: { oneOf: ":=" },
      pattern:
        /[:=](?<=([\w-]{2,64}(?:[ .](?:[Kk]ey(?: provided)?|[Nn]umber|[Cc]ode)|\.login)?)(\\{0,15}(?:["']\]?|\*\*|\[\d{0,4}\])?[ \t]{0,40}(?:[?+.|!]{1,2}(?==))?).)(?::{0,2}={1,2}|>|\*\*)?[ \t]{0,40}(?:(?<=["'] ?: ?)\s{1,64}(?=\\*["'{[]))?/g,
      locate: afterSeparator,
    },
    // `name: Type = "value"`, `var name string = "value"` and R's `name <- "value"`.
    {
      needs: { oneOf: "=<" },
      pattern:
        /(?:=(?<=(\w{2,64})(?:\??: ?| [Aa]s | )(?:&(?:'static )?)?[\w.?|<>[\]]{2,40} ?=)|<-(?<=(\w{2,64}) ?<-)) ?(?=\\*["'`])/g,
      locate: (match, text) => valueOf(match[1] ?? match[2], text, end(match)),
    },
    // The new value in a Terraform plan's `name = "old" -> "new"`.
    {
      needs: { oneOf: ">" },
      pattern:
        /> (?=\\{0,15}")(?<=([\w-]{2,64})\\{0,15}"? {0,80}[=:] {1,80}(?:null|\\{0,15}"[^"\n]{0,80}") [-=]> )/g,
      locate: afterName,
    },
    // A row of a table, with or without borders.
    {
      needs: { oneOf: " \t|\\" },
      pattern: new RegExp(`${LINE_START}(?:${ROWS.join("|")})`, "g"),
      locate(match, text) {
        const start = end(match);
        if (lengthAt(NO_VALUE, text, start) || lengthAt(NO_CELL_VALUE, text, start)) return;
        return valueOf(match[1] ?? match[2], text, start);
      },
    },
    // `--name value`
    {
      needs: { oneOf: "-" },
      pattern: new RegExp(
        String
          .raw`--(?!(?:no|ask|prompt|skip|show|use)-)([a-z][\w-]{1,40})${WORD_GAP}(?!-|\\{0,3}["']--?[a-z-]+\\{0,3}["'=])`,
        "gi",
      ),
      locate: (match, text) =>
        valueOf(
          match[1],
          text,
          end(match),
          (text, at) => HEADERS.test(match[1]) ? headerAt(text, at, false) : wordAt(text, at),
        ),
    },
    // `name%3Dvalue`, in a URL inside a URL.
    {
      needs: { oneOf: "%" },
      pattern: /%3[AaDd](?<=([A-Za-z][\w-]{1,40})(?:%22)?...)/g,
      locate: afterName,
    },
    // `["name", "value"]`
    {
      needs: { oneOf: "[(" },
      pattern: /[[(]\s{0,40}\\{0,15}["']([\w-]{2,64})\\{0,15}["'],\s{0,40}(?=[\\"'\d])/g,
      locate: afterName,
    },
    // A `value` after the field's name, in JSON, YAML or an XML attribute.
    {
      needs: { oneOf: "Vv" },
      pattern:
        /[Vv]alue\\{0,15}["']?(?:: ?|=)(?<=[:=] ?\\{0,15}["']?([\w-]{2,64})\\{0,15}["']?,?\s{0,40}\\{0,15}["']?[Vv]alue\\{0,15}["']?[:=] ?)/g,
      locate: afterName,
    },
    // `<name>value</name>`
    {
      needs: { oneOf: "<" },
      pattern:
        /<([\w:-]{2,64})(?: [^<>]{0,200})?>\s*(?:<!\[CDATA\[)?([^<]*?[^<\s])(?=(?:\]\]>)?\s{0,200}<\/)/g,
      locate: (match, text) =>
        valueOf(
          match[1],
          text,
          end(match) - match[2].length,
          (text, at) => literalParts(text, [at, Math.min(text.length, at + match[2].length)], true),
        ),
    },
    // `ENV DB_PASSWORD value`, and the like in other commands.
    {
      needs: { oneOf: " \t" },
      pattern:
        /\b(?:ENV|set|setx|setenv|define)[ \t]+(?:\/\/\S{1,80}:)?(\w{2,64})[ \t]+(?![\s=:]|--?[A-Za-z][a-z-]*[ =])/g,
      locate: (match, text) => valueOf(match[1], text, end(match), wordAt),
    },
    // `password is hunter2`, `PIN 4821` and SQL's `PASSWORD 'x'`, but not `password is wrong`.
    {
      needs: { oneOf: " " },
      pattern:
        /\b(?:(pass(?:word|code|phrase)|pin|cv[cv]|ssn|cpf|phone|mobile|api key|verification code|token|secret)(?:(?: number)? (?:is|was):? (?![a-z]{1,20}\b(?![!@#$%^&*]))| (?=\d{3}|'))|identified by (?='))/gi,
      locate: (match, text) => valueOf(match[1] ?? "password", text, end(match), wordAt),
    },
  ];
}
