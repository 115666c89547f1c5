import { Buffer } from "node:buffer";
import { isPlainObject, put } from "./json.ts";

/** No size limit allows more members than this, so an endless `Proxy` is stopped here. */
const MAX_MEMBERS = 2 ** 20;

/**
 * Makes a deep copy that keeps types, so that later changes to the original do not affect it. An
 * instance of an application's own class cannot be copied, and is shared. Throws if a getter
 * throws.
 */
export function snapshot<T>(value: T): T {
  // Doubles as the work list: a Map's iterator also visits what is added on the way.
  const copies = new Map<object, object>();
  let members = 0;
  const copy = (item: unknown): unknown => {
    if (++members > MAX_MEMBERS) throw new RangeError(`it has over ${MAX_MEMBERS} members`);
    if (typeof item !== "object" || item === null) return item;
    let result = copies.get(item);
    if (!result && (result = emptyLike(item))) copies.set(item, result);
    return result ?? copyLeaf(item);
  };
  const root = copy(value);
  for (const [from, to] of copies) {
    if (Array.isArray(to)) { for (const item of from as unknown[]) to.push(copy(item)); }
    else if (to instanceof Set) { for (const item of from as Set<unknown>) to.add(copy(item)); }
    else if (to instanceof Map) {
      for (const [key, item] of from as Map<unknown, unknown>) to.set(copy(key), copy(item));
    } else {
      for (const key of Object.keys(from)) {
        put(to as Record<string, unknown>, key, copy((from as Record<string, unknown>)[key]));
      }
    }
  }
  return root as T;
}

function emptyLike(value: object): object | undefined {
  if (Array.isArray(value)) return [];
  if (isPlainObject(value)) return {};
  if (value.constructor === Map) return new Map();
  if (value.constructor === Set) return new Set();
}

function copyLeaf(value: object): object {
  if (value.constructor === Date) return new Date(value as Date);
  if (value instanceof URL) return new URL(value);
  if (Buffer.isBuffer(value)) return Buffer.from(value);
  return ArrayBuffer.isView(value) || value instanceof ArrayBuffer ? structuredClone(value) : value;
}
