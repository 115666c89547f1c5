import { Buffer } from "node:buffer";
import { AuditUnavailableError, GovernanceConfigError } from "../errors.ts";
import { type AuditEntry, type AuditInput, GENESIS_HASH, KEY_TOOL, upkeep } from "./entry.ts";
import { isDigest, type Key, type Keyring, UNKEYED } from "./keyring.ts";
import {
  formatLine,
  linkParts,
  type Parsed,
  parseLine,
  splitEntry,
  type Unlinked,
} from "./line.ts";

/** Where a chain ends. */
export interface Tip {
  count: number;
  hash: string;
  /** The HMAC key of the last entry, or `UNKEYED`. */
  key: Key;
}

/** The end of a chain with no entries. */
export const EMPTY: Tip = { count: 0, hash: GENESIS_HASH, key: UNKEYED };

/** An entry that is not linked into a chain yet. */
export interface Draft extends Unlinked {
  /** An upper bound on the size of the finished line. */
  bytes: number;
  /** The finished line, once it is stored. */
  line?: string;
}

/** An entry that is linked into a chain. */
export interface Link<D extends Draft = Draft> {
  draft: D | Draft;
  seq: number;
  hash: string;
  /** The text that `hash` covers. */
  hashed: string;
  line: string;
}

/** The most that `keyId`, `prevHash`, `seq` and `hash` add to a line. */
const LINK_BYTES = 205;

/** Drafts an entry from fields that are already plain JSON. */
export function draftEntry(fields: Partial<AuditEntry> | AuditInput, isErasable: boolean): Draft {
  const { parts, body } = splitEntry(fields, isErasable);
  const length = parts[0].length + parts[1].length + parts[2].length + parts[3].length +
    (body?.length ?? 0);
  // A UTF-16 unit is at most three bytes. The exact size is only worth computing for a large entry.
  const bytes = length < 1000
    ? 3 * length
    : Buffer.byteLength(parts.join("")) + Buffer.byteLength(body ?? "");
  return { parts, body, bytes: bytes + LINK_BYTES, line: undefined };
}

/** The text that the old HMAC key authenticates when the chain is rotated to a new HMAC key. */
export function handoverText(prevHash: string, keyId: unknown): string {
  return `damper handover ${prevHash} ${keyId}`;
}

/**
 * Links drafts to the tip. If the tip has an older HMAC key, an entry first records the rotation.
 */
export function link<D extends Draft>(
  tip: Tip,
  drafts: readonly D[],
  key: Key,
): { links: Link<D>[]; tip: Tip } {
  let { count, hash } = tip;
  let all: readonly Draft[] = drafts;
  if (tip.key.id && tip.key.id !== key.id) {
    const handover = tip.key.digest(handoverText(hash, key.id));
    const change = upkeep(KEY_TOOL, { from: tip.key.id!, to: key.id! });
    all = [draftEntry({ ...change, handover }, !!drafts[0].body), ...drafts];
  }
  const links = all.map((draft) => {
    const hashed = linkParts(draft.parts, key.id, hash, count);
    hash = key.digest(hashed);
    return { draft, seq: count++, hash, hashed, line: formatLine(hashed, hash, draft.body) };
  });
  return { links, tip: { count, hash, key } };
}

/** Finds the HMAC key in `keyring`, or plain SHA-256, that produces an entry's hash. */
export function matchingKey(
  { header: entry, hashed: body }: Parsed,
  keyring: Keyring,
  first: Key,
): Key | undefined {
  const fits = (key: Key | undefined): boolean => !!key && isDigest(key, body, entry.hash);
  if (entry.keyId !== undefined) return [keyring.find(entry.keyId)].find(fits);
  // flue-guard's entries do not name their HMAC key. Once a chain has one, no other is accepted.
  return fits(first) ? first : !first.id ? keyring.keys.find(fits) : undefined;
}

/** The error for a chain whose end is damaged, so that nothing may be appended. */
export function brokenEnd(reason: string, chain?: string): AuditUnavailableError {
  return new AuditUnavailableError(
    `The audit log's end is broken (${
      chain ? `in the chain "${chain}", ` : ""
    }${reason}), and Damper will not write over it. Keep it as ` +
      "evidence, and continue in a new file, or in a new chain with `damper recover`.",
  );
}

/**
 * Returns the tip after `line`, the last line of a chain. Throws unless this writer may append to
 * it. `adopted` is the hash of an unkeyed entry that an operator has chosen to put under the HMAC
 * key.
 */
export function tipAfter(line: string | undefined, keyring: Keyring, adopted?: string): Tip {
  const last = parseLine(line);
  if (!last.header) throw brokenEnd(`the last entry ${last.problem}`);
  const { seq, hash, keyId } = last.header;
  if (!keyring.find(keyId)) {
    const problem = keyring.keys.length
      ? "hmacKey is not that key"
      : "hmacKey (or DAMPER_HMAC_KEY) is not set";
    throw new GovernanceConfigError(`The chain is keyed (key id ${keyId}), and ${problem}.`);
  }
  const key = matchingKey(last, keyring, UNKEYED);
  if (!key || last.body === "changed" || !Number.isSafeInteger(seq)) {
    const orKey = keyId === undefined ? ", or it needs another hmacKey" : "";
    throw brokenEnd(`the last entry does not match its hash${orKey}`);
  }
  if (!key.id && keyring.keys.length && hash !== adopted) {
    throw new GovernanceConfigError(
      "hmacKey is set, but the chain has no key. If it once had an HMAC key, it has been tampered with. If it never had one, " +
        "stop its writers and run `damper adopt-key`, or call adoptKey() on the log.",
    );
  }
  return { count: seq + 1, hash, key };
}
