// A Kubernetes Secret, whose values are secret whatever their names are.
import type { JsonObject } from "../values/json.ts";
import { COMMAND_LINE, literalParts } from "./code.ts";
import { type Detector, lengthAt, type Span } from "./detector.ts";
import { closingQuote, QUOTE, valueAt, wordAt } from "./values.ts";

/** The fields that hold a Secret's values. Python's client writes `string_data`. */
export const SECRET_DATA: RegExp = /^(?:data|stringData|string_data)$/;
const SECRET_TYPE = /^(?:Opaque$|(?:bootstrap\.)?kubernetes\.io\/|helm\.sh\/release)/;
/** A text with none of these is not read. */
const HINT = /Secret|Opaque|kubernetes\.io\/|helm\.sh\/|stringData|apiVersion/;

/** Whether an object is a Secret. The items of a `SecretList` and a patch have no `kind`. */
export function isSecret({ kind, type, stringData }: JsonObject): boolean {
  return kind ? kind === "Secret" : stringData !== undefined ||
    (typeof type === "string" && SECRET_TYPE.test(type));
}

/**
 * An object that is being read. Its values are collected until it ends, because `kind` often comes
 * after `data`.
 */
interface Mapping {
  fields: JsonObject;
  values: Span[];
}

/** Adds a finished object's values to `found`, if it is a Secret or was cut off before its `kind`. */
function finish({ fields, values }: Mapping, found: Span[], isCut = false): void {
  if (!isSecret(fields) && !(isCut && !fields.kind && fields.apiVersion === "v1")) return;
  for (const span of values) found.push(span);
}

function addAt(values: Span[], offset: number, spans: Span[]): void {
  for (const [start, end] of spans) values.push([offset + start, offset + end]);
}

function* lines(text: string, lineBreak: RegExp): Generator<[start: number, line: string]> {
  let start = 0;
  for (const { 0: separator, index } of text.matchAll(lineBreak)) {
    yield [start, text.slice(start, index)];
    start = index + separator.length;
  }
  yield [start, text.slice(start)];
}

const ENTRY = /\s*(?:- )?(?:export )?\\?["']?[\w.-]{1,253}\\?["']?(?::[ \t]+| ?= ?(?=[^=]))/y;

/** The value on one line of a Secret's data, or of a file in it. Several bare words may be a command. */
function valueOnLine(line: string): Span[] {
  const start = lengthAt(ENTRY, line, 0);
  if (start) return valueAt(line, start, !/= ?$/.test(line.slice(0, start).slice(-2)));
  const word = /^(\s*(?:- )?)[^\s#]\S*(?<!:)\s*$/.exec(line);
  if (!word || lengthAt(COMMAND_LINE, line, word[1].length)) return [];
  return wordAt(line, word[1].length);
}

const FLOW_KEY =
  /(?:[\s,]|\\{1,8}[nrt]){0,200}\\{0,15}["']?[\w.-]{1,253}\\{0,15}["']? {0,8}:\s{0,40}/y;
const FLOW_WORD = /[^\s,{}]*/y;
const ESCAPED_NEWLINE = /\\{1,8}[nr]/g;

/** Reads `"name": "value", …` from `at`, and says where that ends. */
function readPairs(text: string, at: number, values: Span[]): number {
  for (let key; (key = lengthAt(FLOW_KEY, text, at));) {
    const quote = text.substr(at += key, lengthAt(QUOTE, text, at));
    const start = at + quote.length;
    const end = quote ? closingQuote(text, start, quote) : at + lengthAt(FLOW_WORD, text, at);
    const value = text.slice(start, end);
    if (value.search(ESCAPED_NEWLINE) >= 0) {
      for (const [from, line] of lines(value, ESCAPED_NEWLINE)) {
        addAt(values, start + from, valueOnLine(line));
      }
    } else if (quote || !/^(?:null|None)$/.test(value)) {
      addAt(values, 0, literalParts(text, [start, end], quote !== ""));
    }
    at = end + quote.length;
  }
  return at;
}

const JSON_TOKEN =
  /[{}]|\b(data|stringData|string_data|kind|type|apiVersion)\\{0,15}["']? {0,8}:\s{0,40}(?:(\{)|\\{0,15}["']?([\w./-]{1,80}))/g;

/** Strings are not stepped over, so JSON inside JSON, as in the last-applied annotation, is read too. */
function readJson(text: string, found: Span[]): void {
  const open: Mapping[] = [];
  JSON_TOKEN.lastIndex = 0;
  for (let token; (token = JSON_TOKEN.exec(text));) {
    const [sign, name, brace, word] = token;
    const object = open.at(-1);
    if (object && name) object.fields[name] = word ?? "";
    if (object && brace && SECRET_DATA.test(name)) {
      JSON_TOKEN.lastIndex = readPairs(text, JSON_TOKEN.lastIndex, object.values);
    }
    if (brace || sign === "{") open.push({ fields: {}, values: [] });
    else if (object && sign === "}") finish(open.pop()!, found);
  }
  for (const object of open) finish(object, found, true);
}

/** A line's number, its mark in a diff and its indentation, and then any key and its first word. */
const YAML_LINE =
  /^( {0,8}\d{1,7}[\t→])?([+-]? *(?:- +){0,4})(?:\\?["']?(\w{1,40})\\?["']?:(?: +|$)(?:\\?["'])?([\w./-]{0,80}))?/;
const LINE_BREAK = /\r?\n/g;
/** The same for YAML inside a JSON string, whose quotes also end a line. */
const ESCAPED_LINE_BREAK = /(?:\\{1,4}r)?\\{1,4}n|(?<!\\)"|\n/g;

function readYaml(text: string, lineBreak: RegExp, found: Span[]): void {
  const open: (Mapping & { column: number; isInData: boolean })[] = [];
  for (const [at, line] of lines(text, lineBreak)) {
    const [head, number = "", indent, name, word] = YAML_LINE.exec(line)!;
    const rest = line.slice(number.length + indent.length);
    const isNewDocument = /^[+ -]?---(?: |$)/.test(indent + rest);
    const column = isNewDocument ? -1 : indent.length;
    // A comment or a Helm directive can stand at any indentation.
    if (!rest || rest[0] === "#" || rest.startsWith("{{")) continue;
    let mapping = open.at(-1);
    if (mapping?.isInData && column > mapping.column) {
      addAt(mapping.values, at + number.length + column, valueOnLine(rest));
      continue;
    }
    // A list's item starts a mapping of its own.
    while (mapping && mapping.column >= column + (indent.endsWith("- ") ? 0 : 1)) {
      finish(open.pop()!, found);
      mapping = open.at(-1);
    }
    if (mapping) mapping.isInData = false;
    if (!name) continue;
    // The output of two commands has no `---` between its documents.
    if (
      mapping?.column === column && /^(?:apiVersion|kind)$/.test(name) && name in mapping.fields
    ) {
      finish(open.pop()!, found);
      mapping = undefined;
    }
    if (mapping?.column !== column) {
      open.push(mapping = { fields: {}, values: [], column, isInData: false });
    }
    mapping.fields[name] = word;
    mapping.isInData = SECRET_DATA.test(name);
    if (mapping.isInData && line[head.length] === "{") {
      const values: Span[] = [];
      readPairs(line, head.length + 1, values);
      addAt(mapping.values, at, values);
    }
  }
  for (const mapping of open) finish(mapping, found, true);
}

/** The values of each Secret in YAML or JSON text. It matches once, and reads the whole text. */
export const SECRET_MANIFEST: Detector = {
  needs: { oneOf: "\n{\\" },
  pattern: /^[^]/g,
  locate(_, text) {
    if (!text.includes("ata") || !HINT.test(text)) return;
    const found: Span[] = [];
    readYaml(text, LINE_BREAK, found);
    if (/ata:\\/.test(text)) readYaml(text, ESCAPED_LINE_BREAK, found);
    if (text.includes("{")) readJson(text, found);
    // Two readers can find the same value.
    let done = 0;
    return found.sort(([a], [b]) => a - b).filter(([start, end]) => start >= done && (done = end));
  },
};
