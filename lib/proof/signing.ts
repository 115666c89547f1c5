import { Buffer } from "node:buffer";
import { matchingKey } from "../audit/chain.ts";
import { UNKEYED } from "../audit/keyring.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import { type Cursor, START } from "../audit/verifier.ts";
import { GovernanceConfigError, ProofError } from "../errors.ts";
import * as is from "../values/options.ts";
import {
  isPrunedPart,
  KEYED_LINE,
  LATEST,
  latestCheckpoint,
  openCheckpoint,
  parseCheckpoint,
} from "./checkpoint.ts";
import { LogTree } from "./log_tree.ts";
import { sameNode } from "./merkle.ts";
import { createSigner, type Signer } from "./note.ts";
import { includedEntry } from "./proofs.ts";
import { originAfter, restoreMark } from "./restore_mark.ts";
import { GrowingTree } from "./tiles.ts";

/** Options of {@linkcode createCheckpoint}. */
export interface CheckpointOptions {
  /** From `generateSigningKeys`, or `damper keygen`. */
  signingKey: string;
  /**
   * Your own copy of the last checkpoint. The copy that is stored with the log could have been
   * deleted.
   */
  previous?: string;
  /**
   * Reads only the entries after the last checkpoint. The new checkpoint still extends the last
   * one, but only `verify` will detect an edit of an older entry.
   */
  incremental?: boolean;
  /** Gets the number of entries read so far. */
  onProgress?: (count: number) => void;
}

/**
 * Verifies a log, and signs a checkpoint of it.
 *
 * @param log The audit log.
 * @param options The signing key, and your copy of the previous checkpoint.
 * @returns The signed checkpoint, as text. Store it where the app cannot write.
 * @throws {ProofError} If the log is broken or contradicts the last checkpoint. Nothing is signed.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import {
 *   createCheckpoint,
 *   generateSigningKeys,
 *   verifyCheckpoint,
 * } from "@damper/damper/audit";
 *
 * await using gov = govern({ kv: ":memory:" });
 * await gov.audit.append({
 *   actorId: "u-1",
 *   tenantId: "acme",
 *   tool: "login",
 *   decision: "allow",
 *   outcome: "success",
 *   requestedScopes: [],
 * });
 * const { signingKey, verifierKey } = generateSigningKeys("example.com/audit");
 *
 * const checkpoint = await createCheckpoint(gov.audit, { signingKey });
 * assertEquals(await verifyCheckpoint(gov.audit, checkpoint, verifierKey), { valid: true });
 * ```
 */
export async function createCheckpoint(log: AuditLog, options: CheckpointOptions): Promise<string> {
  const optional = { previous: is.text, incremental: is.flag, onProgress: is.callback };
  is.parseOptions("createCheckpoint", is.fields(optional, { signingKey: is.text }), options);
  const signer = createSigner(options.signingKey);
  const notes = [await latestCheckpoint(log), options.previous].filter((one) => one !== undefined);
  const earlier = notes.map(parseCheckpoint);
  const restored = await restoreMark(log);
  // The log's own checkpoint came from the backup, so it cannot show what the restore has lost.
  if (restored && !restored.isRecorded && options.previous === undefined) {
    throw new GovernanceConfigError(
      "Not signed: the log was restored from a backup. Run `damper record-restore` first.",
    );
  }
  const resumed = options.incremental ? await resume(log, notes, signer) : undefined;
  const grown = new LogTree(log, driverOf(log).cache, resumed?.tree);
  const cursor = resumed?.cursor ?? { ...START };

  const contradiction = (size: number): ProofError =>
    new ProofError(`Not signed: the log contradicts the checkpoint of ${size} entries.`);
  const checkEarlier = (): void => {
    for (const { size, root } of earlier) {
      if (size === grown.size && !sameNode(root, grown.tree.root())) throw contradiction(size);
    }
  };
  checkEarlier();
  let firstHash: string | undefined;
  const fault = await log.check(cursor, {
    async onPage(page) {
      firstHash ??= page[0]?.header.hash;
      await grown.add(page, checkEarlier);
      options.onProgress?.(grown.size);
    },
  });
  if (fault) {
    throw new (fault.needsKey ? GovernanceConfigError : ProofError)(`Not signed: ${fault.reason}.`);
  }
  const isKeyed = cursor.keyId !== undefined;
  if (!isKeyed && earlier.some((one) => one.isKeyed)) {
    throw new ProofError(
      "Not signed: the last checkpoint says that the chain has an HMAC key, but no entry is keyed.",
    );
  }
  const { tree, resumed: pruned } = grown;
  for (const one of earlier) {
    const isContradicted = pruned && one.size < pruned.size &&
      !await isPrunedPart(log, one, pruned);
    if (isContradicted || one.size > tree.size) throw contradiction(one.size);
  }

  await tree.save({ edge: true });
  // A log keeps its origin. A new origin includes the log's first hash, so no two logs share one.
  const known =
    earlier.findLast(({ size, origin }) => size && origin.startsWith(signer.name))?.origin ??
      [signer.name, log.chain === "default" ? undefined : log.chain, firstHash?.slice(0, 16)]
        .filter(Boolean).join("/");
  const origin = originAfter(restored, known);
  const root = tree.root().toString("base64");
  const note = await signer.sign(`${origin}\n${tree.size}\n${root}\n${isKeyed ? KEYED_LINE : ""}`);
  // Another signer may have got further in the meantime.
  const latest = await latestCheckpoint(log);
  if (!latest || parseCheckpoint(latest).size <= tree.size) {
    await driverOf(log).cache.set(LATEST, Buffer.from(note));
  }
  return note;
}

/**
 * Restores the tree and the verifier's cursor at the oldest of `notes`, if its signed root
 * authenticates both.
 */
async function resume(
  log: AuditLog,
  notes: string[],
  { verifierKey }: Signer,
): Promise<{ tree: GrowingTree; cursor: Cursor } | undefined> {
  const [note] = notes.toSorted((a, b) => parseCheckpoint(a).size - parseCheckpoint(b).size);
  if (!note) return;
  const last = await openCheckpoint(note, verifierKey).catch(() => undefined);
  if (!last?.size) return;
  const { cache, keyring } = driverOf(log);
  const tree = await GrowingTree.resume(cache, last.size);
  const parsed = (await includedEntry(log, last, last.size - 1))?.parsed;
  const key = parsed && matchingKey(parsed, keyring, UNKEYED);
  if (!key || !sameNode(tree.root(), last.root)) return;
  return { tree, cursor: { count: last.size, hash: parsed.header.hash, keyId: key.id } };
}
