/** Plain JSON data. */
export type Json = null | boolean | number | string | Json[] | JsonObject;

/** A plain JSON object. */
export interface JsonObject {
  /** A field. */
  [key: string]: Json;
}

/** Whether `value` is an object and not an array. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Whether `value` is a plain object, and not an instance of a class. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Assigns an own property, also when `key` is `__proto__`. */
export function put<T>(object: Record<string, T>, key: string, value: T): void {
  if (key !== "__proto__") object[key] = value;
  else {
    const open = { enumerable: true, writable: true, configurable: true };
    Object.defineProperty(object, key, { value, ...open });
  }
}

/** Shortens `text` to `length` characters, and shows that it did. */
export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length)}…`;
}
