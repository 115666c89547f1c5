import { GovernanceConfigError } from "../errors.ts";
import { isRecord } from "./json.ts";

const NOT_BLANK = /\S/;
const isText = (value: unknown): boolean => typeof value === "string" && NOT_BLANK.test(value);

/** Each kind of option: its test, and how an error describes it. */
const KINDS = {
  any: [() => true, ""],
  boolean: [(value) => typeof value === "boolean", "true or false"],
  function: [(value) => typeof value === "function", "a function"],
  object: [isRecord, "an object"],
  list: [Array.isArray, "a list"],
  string: [(value) => typeof value === "string", "a string"],
  text: [isText, "a non-empty string"],
  id: [
    (value) => isText(value) && (value as string).length <= 512,
    "a non-empty string of up to 512 characters",
  ],
  texts: [
    (value) => Array.isArray(value) && value.findIndex((item) => !isText(item)) < 0,
    "a list of non-empty strings",
  ],
  positive: [(value) => Number.isFinite(value) && value as number > 0, "a number above 0"],
  amount: [(value) => Number.isFinite(value) && value as number >= 0, "a number, 0 or above"],
} satisfies Record<string, [(value: unknown) => boolean, string]>;

type Kind = keyof typeof KINDS;
/** A kind, or a choice of kinds. After `!` the option is required. */
export type Rule = Kind | `${Kind}!` | readonly Kind[];

/** Each required rule's kind. Looked up, since every `gov.run` checks a context. */
const REQUIRED = new Map<Rule, Kind>(
  (Object.keys(KINDS) as Kind[]).map((kind) => [`${kind}!`, kind]),
);

/** Throws unless `options` has only known keys, each of the right kind. The error names the key. */
export function checkOptions(
  what: string,
  options: unknown,
  rules: Readonly<Record<string, Rule>>,
): void {
  if (!isRecord(options)) throw new GovernanceConfigError(`${what} must be an object.`);
  for (const key of Object.keys(options)) {
    if (Object.hasOwn(rules, key)) continue;
    const known = Object.keys(rules).join(", ");
    throw new GovernanceConfigError(`${what}: unknown key "${key}". The keys are ${known}.`);
  }
  for (const key in rules) {
    const rule = rules[key];
    const value = options[key];
    const required = REQUIRED.get(rule);
    if (value === undefined && !required) continue;
    const kinds = typeof rule === "string" ? [required ?? rule as Kind] : rule;
    if (kinds.some((kind) => KINDS[kind][0](value))) continue;
    const expected = kinds.map((kind) => KINDS[kind][1]).join(" or ");
    throw new GovernanceConfigError(`${what}: "${key}" must be ${expected}.`);
  }
}

/** A checked copy. It is made by name, as a spread would drop a gate that `options` inherits. */
export function checkedCopy<T extends object>(
  what: string,
  options: T,
  rules: Readonly<Record<string, Rule>>,
): T {
  checkOptions(what, options, rules);
  return Object.fromEntries(Object.keys(rules).map((key) => [key, Reflect.get(options, key)])) as T;
}
