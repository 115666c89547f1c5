// Checkpoints (c2sp.org/tlog-checkpoint): a signed size and root of the tree over a log's lines.
import { type AuditLog, driverOf } from "../audit/log.ts";
import { GovernanceConfigError, ProofError } from "../errors.ts";
import { fromBase64 } from "../values/bytes.ts";
import { HASH_BYTES } from "./merkle.ts";
import { openNote, tidy } from "./note.ts";
import { extendsByTiles } from "./tiles.ts";

/** What a checkpoint says. */
export interface Checkpoint {
  /** Whose log it is: the key's name, the chain's unless that is `default`, and the start of the first entry's hash. */
  origin: string;
  /** How many entries it covers. */
  size: number;
  /** The RFC 6962 root over those entries. */
  root: Uint8Array;
  /** Set if it says that the chain has an HMAC key. One without it may be of a keyed chain all the same. */
  isKeyed?: true;
}

/** What a verifier requires of a checkpoint, beside its signature. */
export interface Expected {
  /** The log that it must be of. One key can sign for several. */
  origin?: string;
}

/** Where a log's cache has its latest checkpoint. */
export const LATEST = "checkpoint";

/** The extension line of a keyed chain's checkpoint. It outlasts the entries, which a forger can delete. */
export const KEYED_LINE = "keyed\n";

/** Reads a checkpoint without checking who signed it. */
export function parseCheckpoint(note: string): Checkpoint {
  const [, origin, size, encoded = "?", extension] =
    /^(.+)\n(0|[1-9]\d{0,14})\n(\S+)\n(.+\n)?/.exec(tidy(note)) ?? [];
  const root = fromBase64(encoded);
  if (root?.length !== HASH_BYTES) throw new ProofError("It is not a checkpoint.");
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
  throw new ProofError(`The checkpoint is of ${checkpoint.origin}, and not of ${origin}.`);
}

/** The checkpoint that was last made of this log. It is kept beside the log, so it proves nothing. */
export async function latestCheckpoint(log: AuditLog): Promise<string | undefined> {
  const bytes = await driverOf(log).cache.get(LATEST);
  return bytes && new TextDecoder().decode(bytes);
}

type Head = Pick<Checkpoint, "size" | "root">;

/** Whether a checkpoint is of the start of the entries that were pruned. Throws if that cannot be known. */
export async function isPrunedPart(
  log: AuditLog,
  checkpoint: Head,
  pruned: Head,
): Promise<boolean> {
  const answer = await extendsByTiles(driverOf(log).cache, checkpoint, pruned);
  if (answer !== undefined) return answer;
  throw new GovernanceConfigError(
    `The checkpoint covers only entries that were pruned. Check it against their archive.`,
  );
}
