import { Buffer } from "node:buffer";
import { createCipheriv, createDecipheriv, hash, hkdfSync, randomBytes } from "node:crypto";

/** The first byte of a ciphertext. Plain JSON starts with `{`. */
const ENCRYPTED = Buffer.of(1);
const NONCE_END = 13;
const TAG_END = 29;

/** AES-256-GCM. The first secret encrypts, and any of them decrypts. */
export class Cipher {
  /** The ids of the encryption keys, which distinguish a wrong HMAC key from a damaged record. */
  readonly ids: string[];
  readonly #keys: Buffer[];

  constructor(secrets: readonly string[]) {
    this.#keys = secrets.map((secret) =>
      Buffer.from(hkdfSync("sha256", secret, "", "damper record seal 1", 32))
    );
    this.ids = this.#keys.map((key) => hash("sha256", key).slice(0, 8));
  }

  /** The pieces of the ciphertext, which decrypts only with the same `associated` text. */
  encrypt(text: string, associated: string): Uint8Array[] {
    const nonce = randomBytes(NONCE_END - 1);
    const cipher = createCipheriv("aes-256-gcm", this.#keys[0], nonce).setAAD(
      Buffer.from(associated),
    );
    const body = [cipher.update(text, "utf8"), cipher.final()];
    return [ENCRYPTED, nonce, cipher.getAuthTag(), ...body];
  }

  /** Returns the text, or `undefined` if no secret fits or the bytes were changed. */
  decrypt(bytes: Uint8Array, associated: string): string | undefined {
    for (const key of this.#keys) {
      try {
        const nonce = bytes.subarray(1, NONCE_END);
        const decipher = createDecipheriv("aes-256-gcm", key, nonce, { authTagLength: 16 });
        decipher.setAAD(Buffer.from(associated)).setAuthTag(bytes.subarray(NONCE_END, TAG_END));
        return Buffer.concat([decipher.update(bytes.subarray(TAG_END)), decipher.final()])
          .toString();
      } catch {
        // Try the next secret.
      }
    }
  }
}

/** Whether `bytes` claim to be a ciphertext. */
export function isEncrypted(bytes: Uint8Array): boolean {
  return bytes[0] === ENCRYPTED[0] && bytes.length > TAG_END;
}
