import { handoverText, matchingKey } from "./chain.ts";
import { GENESIS_HASH, KEY_TOOL } from "./entry.ts";
import { isDigest, type Keyring, UNKEYED } from "./keyring.ts";
import type { Parsed } from "./line.ts";

/** Whether a chain is valid. If not, `brokenAt` is the first position that fails verification. */
export type Verdict =
  | {
    valid: true;
    brokenAt?: undefined;
    reason?: undefined;
    needsKey?: undefined;
    /**
     * For a chain without an HMAC key: how many of a checkpoint's entries were removed by erasure
     * or prune records that cannot be authenticated.
     */
    unauthenticated?: number;
  }
  | {
    valid: false;
    brokenAt: number;
    reason: string;
    /**
     * The HMAC key is missing or wrong, so the chain could not be checked. That is no sign of
     * tampering.
     */
    needsKey?: true;
    unauthenticated?: undefined;
  };

/** Why verification stopped. */
export interface Fault {
  /** The first position that fails verification. */
  at: number;
  /** What failed. A broken link also puts the previous entry in doubt. */
  kind: "content" | "link" | "position" | "key" | "end" | "history";
  /** The fault in words. */
  reason: string;
  /** The verifier has an HMAC key, but no entry is hashed with it. */
  isUnkeyed?: boolean;
  /** The verifier lacks the HMAC key, so it cannot tell whether the chain is valid. */
  needsKey?: boolean;
  /** The entry was changed, or else it needs an HMAC key. flue-guard's entries do not say which. */
  mayNeedKey?: boolean;
}

/**
 * How far a chain has been verified. It is plain data, so verification can be saved and resumed.
 */
export interface Cursor {
  /** How many entries have passed. */
  count: number;
  /** The hash of the last verified entry. */
  hash: string;
  /** The id of that entry's HMAC key. */
  keyId?: string;
  /** Where the log starts, if the entries before were pruned. */
  first?: number;
  /** Whether the bodies are there, or all left out. A log never has some of each. */
  bodies?: "intact" | "withheld";
}

/** The cursor before the first entry. */
export const START: Cursor = Object.freeze({ count: 0, hash: GENESIS_HASH });

/** The fault of a position that does not hold its entry, in flue-guard's words. */
export function misplaced(at: number): Fault {
  return { at, kind: "position", reason: `seq mismatch at index ${at}` };
}

/**
 * The fault of an entry that does not match its own hash.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { changed } from "@damper/damper/admin";
 *
 * assertEquals(changed(7).reason, "content hash mismatch at seq 7");
 * ```
 */
export function changed(at: number): Fault {
  return { at, kind: "content", reason: `content hash mismatch at seq ${at}` };
}

/** The fault of an entry whose body is gone, though no erasure covers it. */
export function unrecordedErasure(at: number): Fault {
  return {
    at,
    kind: "content",
    reason: `the body of seq ${at} is gone, and no erasure records that`,
  };
}

/** The fault at `at` for an entry whose HMAC key the verifier lacks. */
export function missingKey(
  at: number,
  { seq, keyId }: Parsed["header"],
  keyring: Keyring,
): Fault {
  const problem = keyring.keys.length ? "wrong hmacKey" : "missing hmacKey";
  const id = JSON.stringify(keyId).slice(0, 20);
  return {
    at,
    kind: "key",
    needsKey: true,
    reason: `${problem}: seq ${seq} needs the key with id ${id}`,
  };
}

/** Moves `cursor` past pruned entries, to the one at `seq`. */
export function skipTo(cursor: Cursor, seq: number, prevHash: string): Cursor {
  return Object.assign(cursor, { count: seq, hash: prevHash, keyId: undefined, first: seq });
}

/**
 * Checks the next entry and moves `cursor` past it, or says what is wrong. The caller checks the
 * erasure record of an erased entry. Only a copy of a log may have its bodies left out.
 */
export function advance(
  cursor: Cursor,
  parsed: Parsed,
  keyring: Keyring,
  isCopy: boolean,
): Fault | undefined {
  const entry = parsed.header;
  const at = cursor.count;
  if (entry.seq !== at) return misplaced(at);
  if (entry.prevHash !== cursor.hash) {
    return { at, kind: "link", reason: `prevHash mismatch at seq ${at}` };
  }
  const previous = keyring.find(cursor.keyId) ?? UNKEYED;
  const key = matchingKey(parsed, keyring, previous);
  const isHandedOver = (): boolean =>
    !previous.id ||
    isDigest(previous, handoverText(cursor.hash, entry.keyId), entry.handover);
  if (!key) {
    const namesNewKey = !keyring.find(entry.keyId) &&
      (at === (cursor.first ?? 0) || entry.tool === KEY_TOOL);
    if (namesNewKey && isHandedOver()) return missingKey(at, entry, keyring);
    return { ...changed(at), ...!at && !entry.keyId && !entry.bodyHash && { mayNeedKey: true } };
  }
  if (key.id !== previous.id && !isHandedOver()) {
    return {
      at,
      kind: "key",
      reason: `key change at seq ${at} is not signed by the key before it`,
    };
  }
  const { body } = parsed;
  if (body === "changed") return changed(at);
  if (body !== "erased") {
    if (body !== (cursor.bodies ?? (isCopy ? body : "intact"))) {
      return unrecordedErasure(body === "withheld" ? at : cursor.first ?? 0);
    }
    cursor.bodies = body;
  }
  cursor.count++;
  cursor.hash = entry.hash;
  cursor.keyId = key.id;
}

/**
 * Returns a fault if the verifier has an HMAC key and the chain never uses one. Anyone can hash an
 * unkeyed entry, so only a later entry with an HMAC authenticates it.
 */
export function unkeyed(cursor: Cursor, keyring: Keyring): Fault | undefined {
  if (!cursor.count || !keyring.keys.length || cursor.keyId !== undefined) return;
  return {
    at: 0,
    kind: "key",
    isUnkeyed: true,
    reason: "no entry is keyed: the key was stripped, or has not been adopted",
  };
}

/** Converts a fault, or its absence, to the verdict that users see. */
export function toVerdict(fault: Omit<Fault, "kind"> | undefined): Verdict {
  if (!fault) return { valid: true };
  return {
    valid: false,
    brokenAt: fault.at,
    reason: fault.reason,
    ...fault.needsKey && { needsKey: true },
  };
}
