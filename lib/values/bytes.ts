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
