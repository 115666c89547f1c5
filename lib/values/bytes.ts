import { Buffer } from "node:buffer";

/** A view of the bytes of a buffer or a typed array. */
export function toBuffer(value: ArrayBuffer | ArrayBufferView): Buffer {
  return ArrayBuffer.isView(value)
    ? Buffer.from(value.buffer, value.byteOffset, value.byteLength)
    : Buffer.from(value);
}

/** Decodes base64 in its one standard spelling. Anything else gives `undefined`. */
export function fromBase64(text: string): Buffer<ArrayBuffer> | undefined {
  if (text.length % 4) return undefined;
  try {
    const bytes = Buffer.from(text, "base64");
    return bytes.toString("base64") === text ? bytes : undefined;
  } catch {
    return undefined;
  }
}

/** FNV-1a, to spread names evenly. It is no cryptographic hash. */
export function fnv1a(text: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 2;
}
