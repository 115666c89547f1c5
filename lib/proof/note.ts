// Signed notes (c2sp.org/signed-note), with Ed25519 from Web Crypto.
import { Buffer } from "node:buffer";
import { createPrivateKey, createPublicKey, hash } from "node:crypto";
import { GovernanceConfigError, ProofError } from "../errors.ts";
import { fromBase64 } from "../values/bytes.ts";

const ED25519 = 1;
const NAME = /^[^\s+\p{Cc}]+$/u;
const PRIVATE = "PRIVATE+KEY+";
/** The DER that wraps an Ed25519 seed as PKCS #8. */
const PKCS8 = Buffer.from("302e020100300506032b657004220420", "hex");
const MAX_SIGNATURES = 100;

/** A key pair for signing checkpoints, in the text format that transparency-log tools share. */
export interface SigningKeys {
  /** Signs checkpoints. Keep it secret. */
  signingKey: string;
  /** Verifies checkpoints. You can give it to anyone. */
  verifierKey: string;
}

export interface Signer {
  name: string;
  verifierKey: string;
  sign(text: string): Promise<string>;
}

/** Restores the line endings of a note or a proof, which editors and mail programs may change. */
export function tidy(text: string): string {
  return `${text.replaceAll("\r\n", "\n").trim()}\n`;
}

const typed = (key: Uint8Array): Buffer => Buffer.concat([Buffer.of(ED25519), key]);

function keyId(name: string, publicKey: Uint8Array): string {
  return hash("sha256", Buffer.concat([Buffer.from(`${name}\n`), typed(publicKey)])).slice(0, 8);
}

function deriveKeys(name: string, seed: Uint8Array): SigningKeys {
  const key = createPrivateKey({ key: Buffer.concat([PKCS8, seed]), format: "der", type: "pkcs8" });
  const publicKey = createPublicKey(key).export({ format: "der", type: "spki" }).subarray(-32);
  const head = `${name}+${keyId(name, publicKey)}+`;
  return {
    signingKey: PRIVATE + head + typed(seed).toString("base64"),
    verifierKey: head + typed(publicKey).toString("base64"),
  };
}

function parseKey(
  text: string,
  what: string,
): { name: string; id: string; key: Buffer<ArrayBuffer> } {
  const [, name = "", id, encoded = ""] = /^([^+]+)\+([0-9a-f]{8})\+(\S+)$/.exec(text) ?? [];
  const bytes = fromBase64(encoded);
  if (NAME.test(name) && bytes?.length === 33 && bytes[0] === ED25519) {
    return { name, id, key: bytes.subarray(1) };
  }
  throw new GovernanceConfigError(`That is not a ${what}. \`damper keygen\` makes one.`);
}

/**
 * Generates an Ed25519 signing key for checkpoints, and its verifier key.
 *
 * @param name Says whose log it is, such as `example.com/audit`. It cannot contain a space or a
 *   `+`.
 *
 * @example
 * ```ts
 * import { assert } from "@std/assert";
 * import { generateSigningKeys } from "@damper/damper/audit";
 *
 * const { signingKey, verifierKey } = generateSigningKeys("example.com/audit");
 * assert(signingKey.startsWith("PRIVATE+KEY+example.com/audit+"));
 * assert(verifierKey.startsWith("example.com/audit+"));
 * ```
 */
export function generateSigningKeys(name: string): SigningKeys {
  if (typeof name !== "string" || !NAME.test(name)) {
    throw new GovernanceConfigError(
      "A signing key's name must not be empty, or contain a space or a plus sign.",
    );
  }
  return deriveKeys(name, crypto.getRandomValues(new Uint8Array(32)));
}

/** Reads a signing key, and throws at once if it is not one. */
export function createSigner(signingKey: string): Signer {
  const text = String(signingKey).trim();
  const secret = text.startsWith(PRIVATE) ? text.slice(PRIVATE.length) : "";
  const { name, id, key } = parseKey(secret, "signing key");
  const keys = deriveKeys(name, key);
  if (keys.signingKey !== text) throw new GovernanceConfigError("The signing key is damaged.");
  return {
    name,
    verifierKey: keys.verifierKey,
    async sign(note) {
      const pkcs8 = Buffer.concat([PKCS8, key]);
      const signer = await crypto.subtle.importKey("pkcs8", pkcs8, "Ed25519", false, ["sign"]);
      const signature = await crypto.subtle.sign("Ed25519", signer, Buffer.from(note));
      const bytes = Buffer.concat([Buffer.from(id, "hex"), new Uint8Array(signature)]);
      return `${note}\n— ${name} ${bytes.toString("base64")}\n`;
    },
  };
}

/** Returns the text of a note that `verifierKey` verifies. Other signatures are ignored. */
export async function openNote(note: string, verifierKey: string): Promise<string> {
  const { name, id, key } = parseKey(String(verifierKey).trim(), "verifier key");
  if (id !== keyId(name, key)) throw new GovernanceConfigError("The verifier key is damaged.");
  const cut = note.lastIndexOf("\n\n") + 1;
  const text = note.slice(0, cut);
  const lines = note.slice(cut + 1).split("\n");
  const isSound = cut > 0 && lines.pop() === "" && lines.length <= MAX_SIGNATURES;
  if (!isSound || /[^\n -\uffff]/.test(note)) {
    throw new ProofError("The text is not a signed note.");
  }
  const publicKey = await crypto.subtle.importKey("raw", key, "Ed25519", false, ["verify"]);
  let isSigned = false;
  for (const line of lines) {
    const [, signer, encoded = "?"] = /^— (\S+) (\S+)$/.exec(line) ?? [];
    const bytes = fromBase64(encoded);
    if (!bytes) throw new ProofError("A signature line is malformed.");
    if (signer !== name || bytes.toString("hex", 0, 4) !== id) continue;
    isSigned = bytes.length === 68 &&
      await crypto.subtle.verify("Ed25519", publicKey, bytes.subarray(4), Buffer.from(text));
    if (!isSigned) throw new ProofError("The signature does not match.");
  }
  if (!isSigned) {
    throw new ProofError(`The checkpoint is not signed by the signing key ${name}+${id}.`);
  }
  return text;
}
