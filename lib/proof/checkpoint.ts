// Checkpoints (c2sp.org/tlog-checkpoint): a signed size and root of the tree over a log's lines.
import { type Parsed, parseLine } from "../audit/line.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import type { BlobCache } from "../audit/rows.ts";
import {
  changed,
  misplaced,
  toVerdict,
  unrecordedErasure,
  type Verdict,
} from "../audit/verifier.ts";
import { GovernanceConfigError, ProofError } from "../errors.ts";
import { fromBase64 } from "../values/bytes.ts";
import { LogTree } from "./log_tree.ts";
import { HASH_BYTES, sameNode } from "./merkle.ts";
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
}

/** What a verifier requires of a checkpoint, beside its signature. */
export interface Expected {
  /** The log that it must be of. One key can sign for several. */
  origin?: string;
}

/** Where a log's cache has its latest checkpoint. */
export const LATEST = "checkpoint";

/** Reads a checkpoint without checking who signed it. */
export function parseCheckpoint(note: string): Checkpoint {
  const [, origin, size, encoded = "?"] = /^(.+)\n(0|[1-9]\d{0,14})\n(\S+)\n/.exec(tidy(note)) ??
    [];
  const root = fromBase64(encoded);
  if (root?.length !== HASH_BYTES) throw new ProofError("It is not a checkpoint.");
  return { origin, size: Number(size), root };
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

/** Compares a log with a checkpoint, by reading every entry that it covers. No HMAC key is used. */
export async function compareWithCheckpoint(
  log: AuditLog,
  { size, root }: Checkpoint,
  { cache, onProgress }: { cache?: BlobCache; onProgress?: (count: number) => void } = {},
): Promise<Verdict> {
  const grown = new LogTree(log, cache);
  const differs = toVerdict({
    at: 0,
    reason: `the first ${size} entries are not those of the checkpoint`,
  });
  const bodies = new Set<string>();
  for await (const page of log.rows(0, size)) {
    const passed: Parsed[] = [];
    for (const { text, position } of page) {
      if (!passed.length && position > grown.size) await grown.skipTo(position);
      if (position < grown.size) continue;
      const [parsed, at] = [parseLine(text), grown.size + passed.length];
      if (!parsed.header) {
        return toVerdict({ at, reason: `the entry at seq ${at} ${parsed.problem}` });
      }
      if (parsed.header.seq !== at) return toVerdict(misplaced(at));
      if (parsed.body === "changed") return toVerdict(changed(at));
      const isLeftOut = parsed.body === "withheld" && log.path !== undefined;
      if (parsed.body !== "erased") bodies.add(parsed.body);
      if (bodies.size > 1 || !(isLeftOut || await log.hasItsBody(parsed))) {
        return toVerdict(unrecordedErasure(at));
      }
      passed.push(parsed);
    }
    await grown.add(passed);
    onProgress?.(grown.size);
  }
  if (!grown.size && size) await grown.skipTo(size);
  if (grown.size > size) {
    return await isPrunedPart(log, { size, root }, grown.resumed!) ? { valid: true } : differs;
  }
  if (grown.size < size) {
    return toVerdict({
      at: grown.size,
      reason: `the checkpoint covers ${size} entries, and the log has only ${grown.size}`,
    });
  }
  if (!sameNode(grown.tree.root(), root)) return differs;
  await grown.tree.save({ edge: true });
  return { valid: true };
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

/**
 * Whether a log still starts with the entries that a checkpoint covers. This finds a cut tail, a
 * rollback and a rewrite, with only the public key. A root cannot say which entry differs, so a
 * rewrite is reported at 0.
 *
 * @param checkpoint The signed note.
 * @throws {ProofError} If the signature does not hold.
 */
export async function verifyCheckpoint(
  log: AuditLog,
  checkpoint: string,
  verifierKey: string,
  expected?: Expected,
): Promise<Verdict> {
  return await compareWithCheckpoint(log, await openCheckpoint(checkpoint, verifierKey, expected));
}
