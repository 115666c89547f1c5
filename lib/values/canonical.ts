import { isPlainObject, put } from "./json.ts";

/**
 * Serializes a JSON value canonically: no white space, and properties sorted by UTF-16 code unit.
 * Array-index properties come first in numeric order, as they do in every JavaScript object.
 */
export function canonical(value: unknown): string {
  return JSON.stringify(sorted(value));
}

/** Copies only what is out of order, so that a stored entry costs one walk. */
function sorted(value: unknown): unknown {
  if (typeof value !== "object") return typeof value === "bigint" ? String(value) : value;
  if (Array.isArray(value)) return sortedItems(value);
  return isPlainObject(value) ? sortedKeys(value) : value;
}

function sortedItems(items: unknown[]): unknown[] {
  let copy = items;
  for (let i = 0; i < items.length; i++) {
    const item = sorted(items[i]);
    if (item === items[i]) continue;
    if (copy === items) copy = items.slice();
    copy[i] = item;
  }
  return copy;
}

function sortedKeys(object: Record<string, unknown>): Record<string, unknown> {
  const keys = Object.keys(object);
  if (isAscending(keys)) {
    let copy = object;
    for (const key of keys) {
      const value = object[key];
      const item = sorted(value);
      if (item === value) continue;
      if (copy === object) copy = { ...object };
      put(copy, key, item);
    }
    return copy;
  }
  const copy = {};
  for (const key of keys.sort()) put(copy, key, sorted(object[key]));
  return copy;
}

/** An object's keys, in the order that its canonical text has them. */
export function canonicalKeys(object: object): string[] {
  const keys = Object.keys(object);
  return isAscending(keys)
    ? keys
    : Object.keys(Object.fromEntries(keys.sort().map((key) => [key, 0])));
}

function isAscending(keys: string[]): boolean {
  for (let i = 1; i < keys.length; i++) if (keys[i - 1] > keys[i]) return false;
  return true;
}
