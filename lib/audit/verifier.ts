import { handoverText, matchingKey } from "./chain.ts";
import { GENESIS_HASH, KEY_TOOL } from "./entry.ts";
import { isDigest, type Keyring, UNKEYED } from "./keyring.ts";
import type { Parsed } from "./line.ts";

/** Whether a chain holds, and if not, the first position at which it does not. */
export type Verdict =
  | {
    valid: true;
    brokenAt?: undefined;
    reason?: undefined;
    needsKey?: undefined;
    /** On an unkeyed chain, how many of a checkpoint's entries are gone on records that nothing authenticates. */
    unauthenticated?: number;
  }
  | {
    valid: false;
    brokenAt: number;
    reason: string;
    /** The key is missing or wrong. That is no sign of tampering: nothing is known either way. */
    needsKey?: true;
    unauthenticated?: undefined;
  };

/** Why verification stopped. */
export interface Fault {
  /** The first position that does not hold. */
  at: number;
  /** What does not hold. A broken link puts the entry before in doubt too. */
  kind: "content" | "link" | "position" | "key" | "end" | "history";
  /** In words. */
  reason: string;
  /** The verifier has a key, and no entry is under it. */
  isUnkeyed?: boolean;
  /** The verifier lacks a key, so nothing is known either way. */
  needsKey?: boolean;
}

/** How far a chain has been verified. Plain data, so that a pass can be put down and taken up. */
export interface Cursor {
  /** How many entries have passed. */
  count: number;
  /** The hash of the last. */
  hash: string;
  /** The id of its key. */
  keyId?: string;
  /** Where the log starts, if the entries before were pruned. */
  first?: number;
  /** Whether the bodies are there, or all left out. A log never has some of each. */
  bodies?: "intact" | "withheld";
}

/** Before the first entry. */
export const START: Cursor = Object.freeze({ count: 0, hash: GENESIS_HASH });

/** The fault of a position that does not hold its entry, in flue-guard's words. */
export function misplaced(at: number): Fault {
  return { at, kind: "position", reason: `seq mismatch at index ${at}` };
}

/** The fault of an entry that does not match its own hash. */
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

/** The fault at `at` of a verifier that lacks the key of an entry. */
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
    if (!namesNewKey || !isHandedOver()) {
      return changed(at);
    }
    return missingKey(at, entry, keyring);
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

/** Anyone can hash an unkeyed entry, so to a verifier with a key only a later keyed entry authenticates it. */
export function unkeyed(cursor: Cursor, keyring: Keyring): Fault | undefined {
  if (!cursor.count || !keyring.keys.length || cursor.keyId !== undefined) return;
  return {
    at: 0,
    kind: "key",
    isUnkeyed: true,
    reason: "no entry is keyed: the key was stripped, or has not been adopted",
  };
}

/** A fault, or its absence, as users see it. */
export function toVerdict(fault: Omit<Fault, "kind"> | undefined): Verdict {
  if (!fault) return { valid: true };
  return {
    valid: false,
    brokenAt: fault.at,
    reason: fault.reason,
    ...fault.needsKey && { needsKey: true },
  };
}
