import { Buffer } from "node:buffer";
import { isPlainObject, type Json, type JsonObject, put } from "./json.ts";
import { standIn } from "./stand_in.ts";

/** Larger arguments are refused. */
export const MAX_ARGUMENT_BYTES = 1024 * 1024;
/** A larger result is truncated. */
export const MAX_RESULT_BYTES = 8 * 1024 * 1024;
/** Whatever is nested deeper becomes a marker. */
export const MAX_DEPTH = 100;

const TRUNCATED = "[Truncated]";
/** How many characters are kept of a string that does not fit. */
const HEAD_LENGTH = 65_536;

/** A value as plain JSON. */
export interface Plain {
  /** `undefined` where `JSON.stringify` would give nothing. */
  json: Json | undefined;
  /** The UTF-8 size of the JSON text before escaping. A lower bound when `truncated`. */
  bytes: number;
  /** Whether the value was cut for its size. */
  truncated: boolean;
}

/** The type that a `T` has as plain JSON. */
export type JsonOf<T> = unknown extends T ? unknown
  : T extends bigint | Date | URL | RegExp ? string
  : T extends ArrayBuffer | ArrayBufferView ? { type: string; base64: string }
  : T extends { toJSON(): infer J } ? JsonOf<J>
  : T extends ReadonlySet<infer Item> ? JsonOf<Item>[]
  : T extends ReadonlyMap<infer K, infer V>
    ? (K extends string ? Record<string, JsonOf<V>> : [JsonOf<K>, JsonOf<V>][])
  : T extends (...args: never[]) => unknown ? undefined
  : T extends object ? { [K in keyof T]: JsonOf<T[K]> }
  : T;

/** Reads any value once into plain JSON. Never throws, and works in time bounded by `maxBytes`. */
export function toPlain(value: unknown, maxBytes: number = MAX_RESULT_BYTES): Plain {
  const reader = new Reader(maxBytes);
  const json = reader.read(value);
  const bytes = maxBytes - reader.room + reader.dropped;
  return { json, bytes, truncated: bytes > maxBytes };
}

class Reader {
  room: number;
  dropped = 0;
  readonly #ancestors: unknown[] = [];

  constructor(room: number) {
    this.room = room;
  }

  read(value: unknown): Json | undefined {
    switch (typeof value) {
      case "string":
        return this.#text(value);
      case "bigint":
        return this.#text(String(value));
      case "number":
        this.room -= String(value).length;
        // Adding zero turns -0 into the 0 that JSON stores.
        return Number.isFinite(value) ? value + 0 : null;
      case "boolean":
        this.room -= value ? 4 : 5;
        return value;
      case "object":
        if (value !== null) return this.#nested(value);
        this.room -= 4;
        return null;
      default:
        return undefined;
    }
  }

  #text(text: string): string {
    const bytes = 2 + (text.length > this.room ? text.length : Buffer.byteLength(text));
    const kept = bytes <= this.room ? bytes : Math.min(bytes, HEAD_LENGTH);
    const fits = bytes <= this.room;
    this.room -= kept;
    this.dropped += bytes - kept;
    if (fits) return text;
    return this.room < 0 ? TRUNCATED : text.slice(0, kept) + TRUNCATED;
  }

  #nested(value: object): Json | undefined {
    if (this.#ancestors.length >= MAX_DEPTH) return this.#text("[Too deep]");
    if (this.#ancestors.includes(value)) return this.#text("[Circular]");
    this.#ancestors.push(value);
    try {
      if (Array.isArray(value)) return this.#array(value);
      if (isPlainObject(value) && typeof value.toJSON !== "function") return this.#object(value);
      const other = standIn(value);
      if (Array.isArray(other)) return this.#array(other);
      return other === value || isPlainObject(other)
        ? this.#object(other as Record<string, unknown>)
        : this.read(other);
    } catch {
      return this.#text("[Unreadable]");
    } finally {
      this.#ancestors.pop();
    }
  }

  #array(items: unknown[]): Json[] {
    const copy: Json[] = [];
    const length = items.length;
    this.room -= length ? 1 : 2;
    for (let i = 0; i < length; i++) {
      if (--this.room < 0) {
        copy.push(TRUNCATED);
        break;
      }
      copy.push(this.read(field(items, i) ?? null) ?? null);
    }
    return copy;
  }

  #object(object: Record<string, unknown>): JsonObject {
    const copy: JsonObject = {};
    const keys = Object.keys(object);
    this.room -= keys.length ? 1 : 2;
    for (const key of keys) {
      if ((this.room -= Buffer.byteLength(key) + 4) < 0) {
        copy[TRUNCATED] = TRUNCATED;
        break;
      }
      const item = this.read(field(object, key));
      if (item !== undefined) put(copy, key, item);
    }
    return copy;
  }
}

function field<T extends object>(object: T, key: keyof T): unknown {
  try {
    return object[key];
  } catch {
    return "[Unreadable]";
  }
}
