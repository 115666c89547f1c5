import { Buffer } from "node:buffer";
import { createHmac, hash } from "node:crypto";
import { timingSafeEqual } from "@std/crypto/timing-safe-equal";
import { GovernanceConfigError } from "../errors.ts";
import type { AuditEntry } from "./entry.ts";
import { fromEntry } from "./line.ts";

/** One secret, or a list in which the first writes and the rest are retired. */
export type HmacKey = string | readonly string[];

/** One way to hash entries: HMAC-SHA256 under a secret, or bare SHA-256. */
export interface Key {
  /** `undefined` for bare SHA-256. */
  id?: string;
  digest(text: string): string;
}

/** The way of a chain that has no key. */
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

/** The keys of a writer or a verifier. */
export class Keyring {
  readonly keys: readonly Key[];
  /** The key that new entries get. */
  readonly current: Key;
  readonly #secrets: readonly string[];

  constructor(hmacKey?: HmacKey) {
    const secrets = hmacKey === undefined ? [] : [hmacKey].flat();
    const isSound = (secret: unknown): boolean => typeof secret === "string" && !!secret.trim();
    if (hmacKey !== undefined && !(secrets.length && secrets.every(isSound))) throw unsetKey();
    this.#secrets = secrets;
    this.keys = secrets.map((secret) => {
      const digest = (text: string): string =>
        createHmac("sha256", secret).update(text).digest("hex");
      return { id: digest("damper key id").slice(0, 12), digest };
    });
    this.current = this.keys[0] ?? UNKEYED;
  }

  /** The keyring of some options. `hmacKey: undefined` is an unset variable, not a choice. */
  static of(options: { hmacKey?: HmacKey }): Keyring {
    if ("hmacKey" in options && options.hmacKey === undefined) throw unsetKey();
    return new Keyring(options.hmacKey);
  }

  /** A method, so that printing a keyring shows no secret. */
  secrets(): readonly string[] {
    return this.#secrets;
  }

  /** These keys as an option to spread, for another log. */
  option(): { hmacKey?: HmacKey } {
    return this.keys.length ? { hmacKey: this.#secrets } : {};
  }

  find(id: unknown): Key | undefined {
    return id === undefined ? UNKEYED : this.keys.find((key) => key.id === id);
  }
}

function unsetKey(): GovernanceConfigError {
  return new GovernanceConfigError(
    "hmacKey must be a non-empty string, or a list of them. Is its variable unset? " +
      "For a chain without a key, leave the option out.",
  );
}

/**
 * The hash of an entry's fields, but for `hash` and any that `bodyHash` stands for.
 *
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
