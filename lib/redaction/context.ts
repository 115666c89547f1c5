// What a field's neighbours say of it, where its own name says too little.
import type { Json, JsonObject } from "../values/json.ts";
import { isCard } from "./checksums.ts";
import { PEOPLE } from "./field_names.ts";
import { looksLikeName } from "./shapes.ts";
import { snakeCase } from "./spelling.ts";

const PERSON = new RegExp(`(?:^|_)${PEOPLE}(?:e?s)?$`);
const OF_A_PERSON = ["email", "last_name", "lastName", "last4"];
const OF_AN_ADDRESS = ["city", "postal_code", "postalCode", "zip", "country"];

/** The last word of a name whose digits are an id, a product's code or a time. */
export const ID_NAME: RegExp =
  /(?:^|[^a-z])(?:ids?|sku|gtin|ean|upc|isbn|barcode|seq|cursor|offset|time|timestamp|ts|nanos?|ns|micros?|at|sha)$|(?:order|invoice|tracking|shipment|ticket|serial|sequence)_?(?:id|no|number)s?$/;

/** Whether a field is a person's `name`, or a line of their address. `parent` names its object. */
export function isPersonal(name: string, object: JsonObject, parent: string): boolean {
  const value = object[name];
  if (typeof value !== "string" || !value) return false;
  const has = (keys: string[]): boolean => keys.some((key) => Object.hasOwn(object, key));
  const owner = snakeCase(parent.slice(-80));
  return /^name$/i.test(name)
    ? looksLikeName(value) && (PERSON.test(owner) || has(OF_A_PERSON))
    : owner.includes("addr") || has(OF_AN_ADDRESS);
}

/** Whether long digits under an id's name can stay. One id in ten passes Luhn, so only a card's usual form cannot. */
export function isBareId(value: Json): boolean {
  const digits = typeof value === "string" || typeof value === "number" ? String(value) : "";
  return /^\d{12,40}$/.test(digits) && !(/^(?:3[47]\d{13}|\d{16})$/.test(digits) && isCard(digits));
}
