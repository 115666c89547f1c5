// Classifies a field by its neighbouring fields, where its own name is not enough.
import type { Json, JsonObject } from "../values/json.ts";
import { isCard } from "./checksums.ts";
import { literalParts } from "./code.ts";
import type { Detector } from "./detector.ts";
import { PEOPLE } from "./field_names.ts";
import { looksLikeName } from "./shapes.ts";
import { snakeCase } from "./spelling.ts";

const PERSON = new RegExp(`(?:^|_)${PEOPLE}(?:e?s)?$`);
const OF_A_PERSON = ["email", "last_name", "lastName", "last4", "address1"];
const OF_AN_ADDRESS = ["city", "postal_code", "postalCode", "zip", "country"];
const NEIGHBOURS = [...OF_A_PERSON, ...OF_AN_ADDRESS];

/** The last word of a name whose digits are an id, a product's code or a time. */
export const ID_NAME: RegExp =
  /(?:^|[^a-z])(?:ids?|sku|gtin|ean|upc|isbn|barcode|seq|cursor|offset|time|timestamp|ts|nanos?|ns|micros?|at|sha)$|(?:order|invoice|tracking|shipment|ticket|serial|sequence)_?(?:id|no|number)s?$/;

/** The fields that {@linkcode isPersonal} judges. */
export const DEPENDS_ON_PLACE: RegExp = /^(?:(?:display_?)?name|line_?[123]|formatted)$/i;

/** Whether a field is a person's `name`, or a line of their address. `parent` names its object. */
export function isPersonal(name: string, object: JsonObject, parent: string): boolean {
  const [value] = [object[name]].flat();
  if (typeof value !== "string" || !value) return false;
  const has = (keys: string[]): boolean => keys.some((key) => Object.hasOwn(object, key));
  const owner = snakeCase(parent.slice(-80));
  return /name$/i.test(name)
    ? looksLikeName(value) && (PERSON.test(owner) || has(OF_A_PERSON))
    : owner.includes("addr") || has(OF_AN_ADDRESS);
}

/** How far from a field in JSON text its neighbours are looked for. */
const NEARBY = 400;
const INNER = /\{[^{}]*\}/g;

/** Applies {@linkcode isPersonal} to JSON inside a string, which is how MCP servers answer. */
export const NAME_IN_JSON: Detector = {
  needs: { oneOf: ":" },
  pattern: /"(name|line[123])(\\{0,3}"): ?\2([^"\\]{1,120})(?=\2)/g,
  locate(match, text) {
    // Objects inside this one are taken out, so the nearest braces are its own.
    const flat = (part: string): string =>
      part.replace(INNER, "").replace(INNER, "").replace(INNER, "");
    const before = flat(text.slice(Math.max(0, match.index - NEARBY), match.index));
    const open = before.lastIndexOf("{");
    const own = before.slice(open + 1) + flat(text.substr(match.index, NEARBY)).split("}", 1)[0];
    const object: JsonObject = { [match[1]]: match[3] };
    for (const key of NEIGHBOURS) if (own.includes(`"${key}${match[2]}:`)) object[key] = null;
    const parent = /"(\w+)\\*": ?\[?\s*$/.exec(
      before.slice(Math.max(0, open - 60), Math.max(0, open)),
    );
    const end = match.index + match[0].length;
    return isPersonal(match[1], object, parent?.[1] ?? "")
      ? literalParts(text, [end - match[3].length, end], true)
      : undefined;
  },
};

/**
 * Whether a long number in an id field can stay unmasked. One id in ten passes the Luhn check, so
 * only valid card numbers of the usual lengths are masked.
 */
export function isBareId(value: Json): boolean {
  const digits = typeof value === "string" || typeof value === "number" ? String(value) : "";
  return /^\d{12,40}$/.test(digits) && !(/^(?:3[47]\d{13}|\d{16})$/.test(digits) && isCard(digits));
}
