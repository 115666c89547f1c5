import { Buffer } from "node:buffer";
import { createHmac, hash } from "node:crypto";
import { timingSafeEqual } from "@std/crypto/timing-safe-equal";
import { GovernanceConfigError } from "../errors.ts";
import type { AuditEntry } from "./entry.ts";
import { fromEntry } from "./line.ts";

/**
 * An HMAC secret, or a list of them. The first is used for writing, and the others only for
 * reading.
 */
export type HmacKey = string | readonly string[];

/** One way to hash entries: HMAC-SHA256 under a secret, or bare SHA-256. */
export interface Key {
  /** `undefined` for bare SHA-256. */
  id?: string;
  digest(text: string): string;
}

/** The hashing of a chain that has no HMAC key. */
export const UNKEYED: Key = { digest: (text) => hash("sha256", text) };

/** Whether `claimed` is the digest of `text`. A MAC is compared in constant time. */
export function isDigest(key: Key, text: string, claimed: unknown): boolean {
  if (!key.id) return key.digest(text) === claimed;
  return typeof claimed === "string" && equalDigests(key.digest(text), claimed);
}

/** Compares two digests in constant time. */
export function equalDigests(actual: string, claimed: string): boolean {
  const [a, b] = [Buffer.from(actual), Buffer.from(claimed)];
  return a.length === b.length && timingSafeEqual(a, b);
}

/** The HMAC keys of a writer or a verifier. */
export class Keyring {
  readonly keys: readonly Key[];
  /** The HMAC key for new entries. */
  readonly current: Key;
  readonly #secrets: readonly string[];

  constructor(hmacKey?: HmacKey) {
    const secrets = hmacKey === undefined ? [] : [hmacKey].flat();
    const isValidSecret = (secret: unknown): boolean =>
      typeof secret === "string" && !!secret.trim();
    if (hmacKey !== undefined && !(secrets.length && secrets.every(isValidSecret))) {
      throw unsetKey();
    }
    this.#secrets = secrets;
    this.keys = secrets.map((secret) => {
      const digest = (text: string): string =>
        createHmac("sha256", secret).update(text).digest("hex");
      return { id: digest("damper key id").slice(0, 12), digest };
    });
    this.current = this.keys[0] ?? UNKEYED;
  }

  /**
   * Builds the keyring for some options. `hmacKey: undefined` is an error, because it usually means
   * that an environment variable is unset.
   */
  static of(options: { hmacKey?: HmacKey }): Keyring {
    if ("hmacKey" in options && options.hmacKey === undefined) throw unsetKey();
    return new Keyring(options.hmacKey);
  }

  /** The secrets. This is a method, so that printing a keyring does not show them. */
  secrets(): readonly string[] {
    return this.#secrets;
  }

  /** These HMAC keys as an option to spread, for another log. */
  option(): { hmacKey?: HmacKey } {
    return this.keys.length ? { hmacKey: this.#secrets } : {};
  }

  find(id: unknown): Key | undefined {
    return id === undefined ? UNKEYED : this.keys.find((key) => key.id === id);
  }
}

function unsetKey(): GovernanceConfigError {
  return new GovernanceConfigError(
    "hmacKey must be a non-empty string, or a list of them. Is its environment variable unset? " +
      "For a chain without an HMAC key, leave the option out.",
  );
}

/**
 * Computes an entry's hash. It covers every field except `hash` itself and the fields that
 * `bodyHash` already covers.
 *
 * @param body The entry's fields, in any order.
 * @param hmacKey The chain's HMAC key. Without it, the hash is plain SHA-256.
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { hashEntry } from "@damper/damper/audit";
 *
 * assertEquals(hashEntry({ a: 1, b: 2 }), hashEntry({ b: 2, a: 1 }));
 * ```
 */
export function hashEntry(body: object, hmacKey?: HmacKey): string {
  return new Keyring(hmacKey).current.digest(fromEntry(body as AuditEntry).hashed);
}
