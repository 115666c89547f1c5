// Checkpoints (c2sp.org/tlog-checkpoint): a signed size and root of the tree over a log's lines.
import { type AuditLog, driverOf } from "../audit/log.ts";
import { GovernanceConfigError, ProofError } from "../errors.ts";
import { fromBase64 } from "../values/bytes.ts";
import { HASH_BYTES, type TreeHead } from "./merkle.ts";
import { openNote, tidy } from "./note.ts";
import { extendsByTiles } from "./tiles.ts";

/** What a checkpoint says. */
export interface Checkpoint {
  /**
   * Identifies the log: the signing key's name, the chain's name unless it is `default`, and the
   * start of the first entry's hash.
   */
  origin: string;
  /** How many entries it covers. */
  size: number;
  /** The RFC 6962 root over those entries. */
  root: Uint8Array;
  /**
   * Set if the checkpoint states that the chain has an HMAC key. If it is unset, the chain may
   * still have one.
   */
  isKeyed?: true;
}

/** What a verifier requires of a checkpoint, beside its signature. */
export interface Expected {
  /** The origin that the checkpoint must have. One signing key can sign for several logs. */
  origin?: string;
}

/** The name under which a log's cache stores its latest checkpoint. */
export const LATEST = "checkpoint";

/**
 * The checkpoint line that says the chain has an HMAC key. It still says so after a forger has
 * deleted the entries.
 */
export const KEYED_LINE = "keyed\n";

/**
 * Reads a checkpoint without checking its signature.
 *
 * @param note The signed checkpoint.
 * @throws {ProofError} If the text is not a checkpoint.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { parseCheckpoint } from "@damper/damper/admin";
 * import { createCheckpoint, generateSigningKeys } from "@damper/damper/audit";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const { signingKey } = generateSigningKeys("example.com/audit");
 *
 * const note = await createCheckpoint(gov.audit, { signingKey });
 * assertEquals(parseCheckpoint(note).size, 0);
 * ```
 */
export function parseCheckpoint(note: string): Checkpoint {
  const [, origin, size, encoded = "?", extension] =
    /^(.+)\n(0|[1-9]\d{0,14})\n(\S+)\n(.+\n)?/.exec(tidy(note)) ?? [];
  const root = fromBase64(encoded);
  if (root?.length !== HASH_BYTES) throw new ProofError("The text is not a checkpoint.");
  return { origin, size: Number(size), root, ...extension === KEYED_LINE && { isKeyed: true } };
}

/** Reads a checkpoint that `verifierKey` signed, or throws a {@linkcode ProofError}. */
export async function openCheckpoint(
  note: string,
  verifierKey: string,
  { origin }: Expected = {},
): Promise<Checkpoint> {
  const checkpoint = parseCheckpoint(await openNote(tidy(note), verifierKey));
  if ((origin ?? checkpoint.origin) === checkpoint.origin) return checkpoint;
  throw new ProofError(`The checkpoint's origin is ${checkpoint.origin}, not ${origin}.`);
}

/**
 * Reads the last checkpoint that was made of a log. This copy is stored with the log, so it cannot
 * reveal a rollback.
 *
 * @param log The audit log.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import { latestCheckpoint } from "@damper/damper/admin";
 * import { createCheckpoint, generateSigningKeys } from "@damper/damper/audit";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const { signingKey } = generateSigningKeys("example.com/audit");
 *
 * const note = await createCheckpoint(gov.audit, { signingKey });
 * assertEquals(await latestCheckpoint(gov.audit), note);
 * ```
 */
export async function latestCheckpoint(log: AuditLog): Promise<string | undefined> {
  const bytes = await driverOf(log).cache.get(LATEST);
  return bytes && new TextDecoder().decode(bytes);
}

/** Whether a checkpoint is a prefix of the pruned entries. Throws if the tiles cannot tell. */
export async function isPrunedPart(
  log: AuditLog,
  checkpoint: TreeHead,
  pruned: TreeHead,
): Promise<boolean> {
  const answer = await extendsByTiles(driverOf(log).cache, checkpoint, pruned);
  if (answer !== undefined) return answer;
  throw new GovernanceConfigError(
    `The checkpoint covers only entries that were pruned. Check it against their archive.`,
  );
}
