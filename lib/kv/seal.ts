import { Buffer } from "node:buffer";
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import { GovernanceConfigError } from "../errors.ts";
import { nameOf } from "./address.ts";

/** The first byte of a sealed record. A plain one starts with `{`. */
const SEALED = Buffer.of(1);
const NONCE_END = 13;
const TAG_END = 29;

/** Turns a record's text into bytes and back. With keys, it is AES-256-GCM bound to its address. */
export class Seal {
  readonly #keys: Buffer[];

  /** The first secret seals, and any of them opens. */
  constructor(secrets: readonly string[]) {
    this.#keys = secrets.map((secret) =>
      Buffer.from(hkdfSync("sha256", secret, "", "damper record seal 1", 32))
    );
  }

  close(text: string, address: string): Uint8Array {
    if (!this.#keys.length) return Buffer.from(text);
    const nonce = randomBytes(NONCE_END - 1);
    const cipher = createCipheriv("aes-256-gcm", this.#keys[0], nonce).setAAD(Buffer.from(address));
    const body = [cipher.update(text, "utf8"), cipher.final()];
    return Buffer.concat([SEALED, nonce, cipher.getAuthTag(), ...body]);
  }

  open(bytes: Uint8Array, address: string): string {
    const what = nameOf(address);
    if (isSealed(bytes) !== this.#keys.length > 0) {
      throw new GovernanceConfigError(
        isSealed(bytes)
          ? `${what} is sealed, and hmacKey is not set.`
          : `${what} is not sealed. It is forged, unless the chain has yet to adopt hmacKey.`,
      );
    }
    if (!this.#keys.length) return new TextDecoder().decode(bytes);
    for (const key of this.#keys) {
      try {
        const nonce = bytes.subarray(1, NONCE_END);
        const decipher = createDecipheriv("aes-256-gcm", key, nonce, { authTagLength: 16 });
        decipher.setAAD(Buffer.from(address)).setAuthTag(bytes.subarray(NONCE_END, TAG_END));
        const body = [decipher.update(bytes.subarray(TAG_END)), decipher.final()];
        return Buffer.concat(body).toString();
      } catch {
        // A retired key may have sealed it.
      }
    }
    throw new GovernanceConfigError(
      `${what} does not open: hmacKey is wrong, or the record was changed.`,
    );
  }
}

/** Whether `bytes` claim to be sealed. */
export function isSealed(bytes: Uint8Array): boolean {
  return bytes[0] === SEALED[0];
}
