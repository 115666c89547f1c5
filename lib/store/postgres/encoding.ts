// Encodes KV keys as bytes that sort in the same order, and lists of bytes in Postgres's binary
// format.
import { Buffer } from "node:buffer";
import type { Key } from "../store.ts";

const [TEXT, NUMBER] = [0x02, 0x21];
const BYTEA = 17;

/**
 * Makes a double sort as bytes: flips every bit of a negative number, and only the sign of any
 * other.
 */
function flip(bytes: Uint8Array, isNegative: boolean): void {
  if (isNegative) bytes.forEach((byte, i) => bytes[i] = ~byte);
  else bytes[0] ^= 0x80;
}

/**
 * Encodes a KV key. A string is its UTF-8 and a zero byte, with 0xff after any zero inside it. A
 * number is a double.
 */
export function encodeKey(key: Key): Buffer {
  const bytes = Buffer.allocUnsafe(
    key.reduce<number>((sum, part) => sum + 9 + 3 * `${part}`.length, 0),
  );
  let at = 0;
  for (const part of key) {
    if (typeof part === "number") {
      bytes[at] = NUMBER;
      at = bytes.writeDoubleBE(part, at + 1);
      flip(bytes.subarray(at - 8, at), bytes[at - 8] >= 0x80);
      continue;
    }
    bytes[at++] = TEXT;
    for (const [i, piece] of part.split("\0").entries()) {
      if (i) bytes[at++] = 0xff;
      at += bytes.write(piece, at);
      bytes[at++] = 0;
    }
  }
  return bytes.subarray(0, at);
}

export function decodeKey(bytes: Buffer): Key {
  const key: (string | number)[] = [];
  for (let at = 0; at < bytes.length;) {
    if (bytes[at] === NUMBER && at + 9 <= bytes.length) {
      const double = Buffer.from(bytes.subarray(at + 1, at += 9));
      flip(double, double[0] < 0x80);
      key.push(double.readDoubleBE());
      continue;
    }
    const zero = bytes.indexOf(0, at + 1);
    const text = bytes.toString("utf8", at + 1, zero < 0 ? undefined : zero);
    key.push(bytes[at] === 0xff ? `${key.pop()}\0${text}` : text);
    at = zero < 0 ? bytes.length : zero + 1;
  }
  return key;
}

/** A `bytea[]` in binary form, which is half the size of its text and needs no parsing. */
export function byteaArray(items: readonly Uint8Array[]): Buffer {
  const array = Buffer.allocUnsafe(items.reduce((sum, { length }) => sum + 4 + length, 20));
  // One dimension, no nulls, the type, the length, and the first index.
  let at = [1, 0, BYTEA, items.length, 1].reduce((at, word) => array.writeInt32BE(word, at), 0);
  for (const item of items) {
    array.set(item, at = array.writeInt32BE(item.length, at));
    at += item.length;
  }
  return array;
}
