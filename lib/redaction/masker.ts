import { Buffer } from "node:buffer";
import { fromBase64 } from "../values/bytes.ts";
import { isRecord, type Json, type JsonObject, put } from "../values/json.ts";
import { memoize } from "../values/memoize.ts";
import { assignmentDetectors } from "./assignments.ts";
import { isCard } from "./checksums.ts";
import { hasCode } from "./code.ts";
import { maskLogin, takesPasswordNext } from "./commands.ts";
import { DEPENDS_ON_PLACE, ID_NAME, isBareId, isPersonal } from "./context.ts";
import { type Detector, PLACEHOLDER, textMasker } from "./detector.ts";
import {
  type FieldNames,
  isDescriptive,
  isRecordId,
  nameTest,
  type Sensitivity,
} from "./field_names.ts";
import { isSecret, SECRET_DATA } from "./kubernetes.ts";
import { UUID } from "./personal.ts";
import { isSetting } from "./shapes.ts";
import { snakeCase } from "./spelling.ts";

/** What a masker looks for. */
export interface MaskRules {
  names: readonly FieldNames[];
  detectors: readonly Detector[];
  /**
   * Whether to also mask personal data that only its context reveals: a card number stored as a
   * number, or a bare `name`.
   */
  isPersonal: boolean;
  /** The application's own masking step, for every string and property name. */
  extra?: (text: string) => string;
}

/** Masks plain JSON. The input is never changed. */
export interface Masker {
  /** `search` stands in for {@linkcode text}, for the strings that are values. */
  json(value: Json, search?: (text: string) => string): Json;
  text(text: string): string;
}

/** In `{ name: "password", value }`, the keys that may hold the name and the value. */
const LABELS = "name key field header label type Name Key Type ParameterKey".split(" ");
const LABELLED = /^(?:values?|val|content|(?:old|new|default|parameter)_?value)$/i;
/** In a flat list of headers, as Node gives them. */
const HEADER = /^(?:Authorization|Cookie|[A-Z]\w*-[\w-]+)$/;
const ISO_TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{3})?Z/;
/**
 * UUIDs and ISO 8601 times skip the detectors. They are common, are never masked, and are slow to
 * search.
 */
const ID_OR_TIME = new RegExp(`^(?:${UUID.source}|${ISO_TIME.source})$`);
/** How far into a list a command's password is looked for. */
const MAX_ARGUMENTS = 20;
const COUNT = /^\d{1,7}$/;
const LOOKS_LIKE_A_NAME = /^[\w.-]{2,64}(?: \w{1,20}){0,2}$/;

/** Copies an object under masked keys. Keys that mask to the same text are numbered, not merged. */
export function mapFields<T>(
  object: Record<string, T>,
  maskKey: (key: string) => string,
  maskValue: (key: string, maskedKey: string) => Json,
): JsonObject {
  const copy: JsonObject = {};
  let repeats = 1;
  for (const key of Object.keys(object)) {
    const masked = maskKey(key);
    let free = masked;
    while (free !== key && (Object.hasOwn(copy, free) || Object.hasOwn(object, free))) {
      // Mask it again, because the prefix changes what the detectors match at the start of a line.
      free = `#${++repeats}${maskKey(` ${masked}`)}`;
    }
    put(copy, free, maskValue(key, masked));
  }
  return copy;
}

/** Builds a masker. */
export function createMasker({ names, detectors, isPersonal: people, extra }: MaskRules): Masker {
  const test = nameTest(names);
  const mask = textMasker([...detectors, ...assignmentDetectors(test)]);

  const text = (value: string): string => {
    const masked = value.length >= 20 && ID_OR_TIME.test(value) ? value : mask(value);
    if (!extra) return masked;
    const more = extra(masked);
    if (typeof more !== "string") return PLACEHOLDER;
    return more === masked ? masked : mask(more);
  };
  let search = text;
  const key = extra ? text : memoize(text);
  const classifyName = memoize((name) => ({
    sensitivity: test(name),
    isId: ID_NAME.test(snakeCase(name.slice(-80))),
    dependsOnPlace: people && DEPENDS_ON_PLACE.test(name),
    isData: SECRET_DATA.test(name),
    isLabelled: LABELLED.test(name),
  }));
  /**
   * For a string that may not be a field name at all. A short word such as `phone` or `pass` is not
   * enough there.
   */
  const strictTest = nameTest(names.map((list) => ({ ...list, words: [], guarded: [] })));
  const label = (name: Json | undefined, isSure: boolean): Sensitivity => {
    if (typeof name !== "string" || !LOOKS_LIKE_A_NAME.test(name)) return undefined;
    return (isSure && !name.includes(" ") ? test : strictTest)(name);
  };

  /** `parent` is the name of the field that holds the value, or its list. */
  const json = (value: Json, under?: Sensitivity, parent = "", isItem = false): Json => {
    if (value === null || typeof value === "boolean") return value;
    if (typeof value === "object") {
      if (under === "all") return PLACEHOLDER;
      return Array.isArray(value)
        ? items(value, under, parent, isItem)
        : fields(value, under, parent);
    }
    if (under && isMasked(value, under)) return PLACEHOLDER;
    const isLong = typeof value === "string" ? value.length >= 12 : value >= 1e12;
    if (isLong && !extra && classifyName(parent).isId && isBareId(value)) return value;
    if (typeof value === "string") return search(value);
    return people && isLong && Number.isInteger(value) && isCard(String(value))
      ? PLACEHOLDER
      : value;
  };

  /** A name can also stand before its value: `[["cookie", "…"]]`, or `["login", "--pin", "…"]`. */
  const items = (list: Json[], under: Sensitivity, parent: string, isItem: boolean): Json[] =>
    list.map((item, i) => {
      const before = i > 0 ? list[i - 1] : undefined;
      const isFlag = typeof before === "string" && before[0] === "-";
      const isHeader = i % 2 === 1 && typeof before === "string" && HEADER.test(before);
      const named = isFlag && i <= MAX_ARGUMENTS && takesPasswordNext(list.slice(0, i))
        ? "all"
        : isFlag || isHeader || list.length === 2
        ? label(before, isFlag || isItem)
        : undefined;
      if (isFlag && typeof item === "string") item = maskLogin(before, item);
      return json(item, unlessCode(named, item, before) ?? under, parent, true);
    });

  const fields = (object: JsonObject, under: Sensitivity, parent: string): JsonObject =>
    mapFields(object, key, (name, maskedName) => {
      const value = object[name];
      const { sensitivity, dependsOnPlace, isData, isLabelled } = classifyName(name);
      if (name === "base64" && typeof value === "string" && !under) return maskBytes(value);
      if (dependsOnPlace && isPersonal(name, object, parent)) return PLACEHOLDER;
      if (isData && !under && isRecord(value) && isSecret(object)) {
        return mapFields(value, key, (entry) => {
          const item = value[entry];
          // A model could add `kind` to any object, so what cannot be a Secret's value is not hidden.
          const isCode = name === "data" && typeof item === "string" && item.includes(" ") &&
            hasCode(item);
          return typeof item === "object" || isCode ? json(item, test(entry), entry) : PLACEHOLDER;
        });
      }
      if (under === "most" && isRecordId(name, value)) return json(value);
      const from = isLabelled ? LABELS.find((from) => label(object[from], true)) : undefined;
      const own = (from && unlessCode(label(object[from], true), value, object[from])) ||
        (sensitivity ?? (maskedName === name ? undefined : test(maskedName)));
      const isInherited = under === "text" || (under === "most" && !isDescriptive(name));
      return json(value, isInherited && typeof own !== "string" ? under : own, name);
    });

  /** Bytes are recorded as base64, which must not carry text past the detectors. */
  const maskBytes = (base64: string): string => {
    const decoded = fromBase64(base64)?.toString() ?? "";
    const masked = decoded.includes("\ufffd") ? decoded : search(decoded);
    return masked === decoded ? search(base64) : Buffer.from(masked).toString("base64");
  };

  return {
    text,
    json(value, given = text) {
      search = given;
      try {
        return json(value);
      } finally {
        search = text;
      }
    },
  };
}

function isMasked(value: string | number, under: NonNullable<Sensitivity>): boolean {
  if (typeof under === "function") return under(String(value));
  if (under === "text") return typeof value === "string" && !COUNT.test(value);
  return typeof value === "number" || !isSetting(value);
}

/**
 * A model chooses both a label and its value, so a label must not hide a script. Cookie and
 * authorization headers are always masked.
 */
function unlessCode(named: Sensitivity, value: Json, label: Json | undefined): Sensitivity {
  const isCode = named && typeof value === "string" && hasCode(value) &&
    !/(?:cookie|authorization)$/i.test(String(label));
  return isCode ? undefined : named;
}
