import { Buffer } from "node:buffer";
import { createHash, hash } from "node:crypto";

const BLOCK_BYTES = 64;

/**
 * HMAC-SHA256 in hex, as RFC 2104 defines it. Deno's `createHmac` takes these same steps, but pads
 * the key anew for each message, which doubles its time.
 */
export function hmacOf(secret: string): (message: string) => string {
  const bytes = Buffer.from(secret);
  const key = new Uint8Array(BLOCK_BYTES);
  key.set(bytes.length > BLOCK_BYTES ? hash("sha256", bytes, "buffer") : bytes);
  const innerPad = key.map((byte) => byte ^ 0x36);
  const outerPad = key.map((byte) => byte ^ 0x5c);
  return (message) => {
    const inner = createHash("sha256").update(innerPad).update(message).digest();
    return createHash("sha256").update(outerPad).update(inner).digest("hex");
  };
}
