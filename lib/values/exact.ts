import { Buffer } from "node:buffer";
import { toBuffer } from "./bytes.ts";
import { isPlainObject, type Json } from "./json.ts";
import { MAX_DEPTH, toPlain } from "./plain.ts";

/** A value as tagged JSON, in which `1n` and `"1"`, or a Date and its text, stay different. */
export interface Exact {
  json: Json;
  /** False if it holds an instance of the application's own class, which cannot be rebuilt. */
  restorable: boolean;
}

/**
 * Encodes a value whose size has been checked. Throws if the encoding could not distinguish it from
 * other values.
 */
export function toExact(root: unknown): Exact {
  let restorable = true;
  const encode = (value: unknown, depth: number): Json => {
    if (value === null || typeof value === "string" || typeof value === "boolean") return value;
    if (typeof value === "number") return Number.isFinite(value) ? value : ["Number", `${value}`];
    if (typeof value === "bigint") return ["BigInt", `${value}`];
    if (value === undefined) return ["undefined"];
    if (depth >= MAX_DEPTH) throw new RangeError(`it is nested over ${MAX_DEPTH} deep`);
    const inner = (item: unknown): Json => encode(item, depth + 1);
    if (Array.isArray(value)) return ["Array", ...value.map(inner)];
    if (isPlainObject(value)) {
      const defined = Object.entries(value).filter(([, item]) => item !== undefined);
      return Object.fromEntries(defined.map(([key, item]) => [key, inner(item)]));
    }
    if (value.constructor === Date) return ["Date", inner(Number(value))];
    if (value.constructor === URL) return ["URL", String(value)];
    if (value.constructor === Set) return ["Set", ...[...value as Set<unknown>].map(inner)];
    if (value.constructor === Map) {
      return ["Map", ...[...value as Map<unknown, unknown>].map(inner)];
    }
    const name = value.constructor?.name;
    if (value.constructor === Uint8Array || value.constructor === Buffer) {
      return [name, toBuffer(value as Uint8Array).toString("base64")];
    }
    // An instance may have private fields. Only its own `toJSON` can say what it is.
    if (
      !ArrayBuffer.isView(value) && typeof (value as { toJSON?: unknown }).toJSON !== "function"
    ) {
      throw new TypeError(`it holds a ${name} that has no toJSON`);
    }
    const json = toPlain(value).json ?? null;
    restorable = false;
    return ["Instance", name, json];
  };
  const json = encode(root, 0);
  return { json, restorable };
}

const REVIVERS: Record<string, (items: never[]) => unknown> = {
  undefined: () => undefined,
  Number: ([text]) => Number(text),
  BigInt: ([text]) => BigInt(text),
  Array: (items) => items,
  Date: ([time]) => new Date(time),
  URL: ([href]) => new URL(href),
  Set: (items) => new Set(items),
  Map: (pairs) => new Map(pairs),
  Buffer: ([base64]) => Buffer.from(base64, "base64"),
  Uint8Array: ([base64]) => new Uint8Array(Buffer.from(base64, "base64")),
  Instance: ([, json]) => json,
};

/** Rebuilds what {@linkcode toExact} encoded. An instance comes back as its plain JSON. */
export function fromExact(json: Json): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (!Array.isArray(json)) {
    return Object.fromEntries(Object.entries(json).map(([key, item]) => [key, fromExact(item)]));
  }
  const [tag, ...items] = json;
  return REVIVERS[tag as string]((tag === "Instance" ? items : items.map(fromExact)) as never[]);
}
