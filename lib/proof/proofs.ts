// Proofs that can be checked offline: of one entry (c2sp.org/tlog-proof), and between checkpoints.
import { Buffer } from "node:buffer";
import type { AuditEntry } from "../audit/entry.ts";
import { type Parsed, parseLine } from "../audit/line.ts";
import { type AuditLog, driverOf } from "../audit/log.ts";
import { GovernanceConfigError, ProofError } from "../errors.ts";
import { fromBase64 } from "../values/bytes.ts";
import {
  type Checkpoint,
  type Expected,
  latestCheckpoint,
  openCheckpoint,
  parseCheckpoint,
} from "./checkpoint.ts";
import { Comparison } from "./comparison.ts";
import { entryLeaf } from "./log_tree.ts";
import {
  consistencyPath,
  EMPTY_ROOT,
  inclusionPath,
  provesConsistency,
  provesInclusion,
  sameNode,
} from "./merkle.ts";
import { tidy } from "./note.ts";
import { firstOrigin } from "./restore_mark.ts";
import { TileReader } from "./tiles.ts";

const HEADER = "c2sp.org/tlog-proof@v1";

/** An entry and its path, if the log and the tiles together lead to the checkpoint's root. */
export async function includedEntry(
  log: AuditLog,
  checkpoint: Checkpoint,
  seq: number,
): Promise<{ parsed: Parsed; path: Buffer[] } | undefined> {
  const [row] = (await Array.fromAsync(log.rows(seq, seq + 1))).flat();
  const parsed = parseLine(row?.text);
  if (!parsed.header || parsed.body === "changed") return;
  const path = await new TileReader(driverOf(log).cache).roots(
    inclusionPath(seq, checkpoint.size),
  );
  return provesInclusion(checkpoint, seq, entryLeaf(parsed), path) ? { parsed, path } : undefined;
}

/** Tries with the tiles as they are, then with tiles rebuilt from the entries. */
async function withTiles<T>(
  log: AuditLog,
  checkpoint: Checkpoint,
  prove: () => Promise<T | undefined>,
): Promise<T> {
  const first = await prove();
  if (first) return first;
  const reason = (await new Comparison(log, driverOf(log).cache).compare(checkpoint))?.reason;
  const second = reason ? undefined : await prove();
  if (second) return second;
  throw new ProofError(`There is no proof: ${reason ?? "the checkpoints contradict each other"}.`);
}

async function orLatest(log: AuditLog, checkpoint: string | undefined): Promise<string> {
  const note = checkpoint ?? await latestCheckpoint(log);
  if (note !== undefined) return tidy(note);
  throw new GovernanceConfigError("The log has no checkpoint yet. `damper checkpoint` makes one.");
}

function format(head: string[], path: Buffer[], checkpoint: string): string {
  return [...head, ...path.map((node) => node.toString("base64")), "", checkpoint].join("\n");
}

/** Takes a proof apart into its header's fields, its path and its checkpoint. */
function parse(proof: string, header: RegExp): { fields: string[]; path: Buffer[]; note: string } {
  const text = tidy(proof);
  const cut = text.indexOf("\n\n") + 1;
  const match = header.exec(text.slice(0, cut));
  const path = text.slice(match?.[0].length, cut).split("\n").slice(0, -1).map(fromBase64);
  if (!match || !path.every((node) => node !== undefined)) {
    throw new ProofError("The text is not a proof.");
  }
  return { fields: match.slice(1), path, note: text.slice(cut + 1) };
}

/**
 * Proves that one entry is in the log. The proof contains that entry, and only hashes of the other
 * entries.
 *
 * @param log The audit log.
 * @param seq The entry's position in the log.
 * @param checkpoint The signed checkpoint to prove against. By default, the log's latest.
 * @param options With `body: false`, the proof leaves out the fields that an erasure would remove.
 * @returns The proof, as text for {@linkcode verifyEntryProof}.
 * @throws {ProofError} If the log does not match the checkpoint.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import {
 *   createCheckpoint,
 *   generateSigningKeys,
 *   proveEntry,
 *   verifyEntryProof,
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
 * const checkpoint = await createCheckpoint(gov.audit, { signingKey });
 *
 * const proof = await proveEntry(gov.audit, 0, checkpoint);
 * assertEquals((await verifyEntryProof(proof, verifierKey)).entry.tool, "login");
 * ```
 */
export async function proveEntry(
  log: AuditLog,
  seq: number,
  checkpoint?: string,
  { body = true }: { body?: boolean } = {},
): Promise<string> {
  const note = await orLatest(log, checkpoint);
  const head = parseCheckpoint(note);
  if (!Number.isSafeInteger(seq) || seq < 0 || seq >= head.size) {
    throw new GovernanceConfigError(
      `The checkpoint covers ${head.size} entries, and not seq ${seq}. Make a newer checkpoint first.`,
    );
  }
  const find = (): ReturnType<typeof includedEntry> => includedEntry(log, head, seq);
  const found = await find();
  const isGone = !found && !(await Array.fromAsync(log.rows(seq, seq + 1))).flat().length;
  if (isGone && seq < await log.prunedCount()) {
    throw new GovernanceConfigError(
      `Seq ${seq} was pruned. Join the archives to an export, and prove it from that file.`,
    );
  }
  const { parsed, path } = found ?? await withTiles(log, head, find);
  const line = Buffer.from(body ? parsed.line : parsed.withheldLine).toString("base64");
  return format([HEADER, `extra ${line}`, `index ${seq}`], path, note);
}

/**
 * Verifies a proof from {@linkcode proveEntry}, without access to the log.
 *
 * @param proof The proof's text.
 * @param verifierKey The public half of the signing key.
 * @param expected The origin that the checkpoint must have.
 * @returns The proven entry, and the checkpoint that covers it.
 * @throws {ProofError} If the proof is invalid.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import {
 *   createCheckpoint,
 *   generateSigningKeys,
 *   proveEntry,
 *   verifyEntryProof,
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
 * await createCheckpoint(gov.audit, { signingKey });
 * const proof = await proveEntry(gov.audit, 0);
 *
 * const { entry, checkpoint } = await verifyEntryProof(proof, verifierKey);
 * assertEquals(entry.actorId, "u-1");
 * assertEquals(checkpoint.size, 1);
 * ```
 */
export async function verifyEntryProof(
  proof: string,
  verifierKey: string,
  expected?: Expected,
): Promise<{ entry: AuditEntry; checkpoint: Checkpoint }> {
  const header = /^c2sp\.org\/tlog-proof@v1\nextra (\S+)\nindex (0|[1-9]\d*)\n/;
  const { fields: [extra, index], path, note } = parse(proof, header);
  const checkpoint = await openCheckpoint(note, verifierKey, expected);
  const line = fromBase64(extra)?.toString() ?? "";
  const parsed = parseLine(line);
  if (
    !parsed.header || parsed.body === "changed" ||
    !provesInclusion(checkpoint, Number(index), entryLeaf(parsed), path)
  ) {
    throw new ProofError("The entry is not in the checkpoint's tree.");
  }
  return { entry: parsed.entry, checkpoint };
}

function isExtension(older: Checkpoint, newer: Checkpoint, path: Buffer[]): boolean {
  if (older.size > 0) return provesConsistency(older, newer, path);
  return !path.length && sameNode(older.root, EMPTY_ROOT);
}

/**
 * Proves that a newer checkpoint only adds entries to an older checkpoint.
 *
 * @param log The audit log.
 * @param older The older signed checkpoint.
 * @param newer The newer signed checkpoint. By default, the log's latest.
 * @returns The proof, as text for {@linkcode verifyConsistencyProof}.
 * @throws {ProofError} If `newer` does not extend `older`.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import {
 *   createCheckpoint,
 *   generateSigningKeys,
 *   proveConsistency,
 *   verifyConsistencyProof,
 * } from "@damper/damper/audit";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const { signingKey, verifierKey } = generateSigningKeys("example.com/audit");
 * const login = { actorId: "u-1", tenantId: "acme", tool: "login", requestedScopes: [] };
 * await gov.audit.append({ ...login, decision: "deny", outcome: "denied" });
 * const older = await createCheckpoint(gov.audit, { signingKey });
 * await gov.audit.append({ ...login, decision: "allow", outcome: "success" });
 * const newer = await createCheckpoint(gov.audit, { signingKey });
 *
 * const proof = await proveConsistency(gov.audit, older, newer);
 * assertEquals((await verifyConsistencyProof(proof, older, verifierKey)).size, 2);
 * ```
 */
export async function proveConsistency(
  log: AuditLog,
  older: string,
  newer?: string,
): Promise<string> {
  const note = await orLatest(log, newer);
  const [from, to] = [older, note].map(parseCheckpoint);
  if (from.size > to.size) {
    throw new ProofError("There is no proof: the older checkpoint is longer.");
  }
  const path = await withTiles(log, to, async () => {
    const path = await new TileReader(driverOf(log).cache).roots(
      consistencyPath(from.size, to.size),
    );
    return isExtension(from, to, path) ? path : undefined;
  });
  return format([`old ${from.size}`], path, note);
}

/**
 * Verifies a proof from {@linkcode proveConsistency}, without access to the log.
 *
 * @param proof The proof's text, which contains the newer checkpoint.
 * @param older Your copy of the older checkpoint.
 * @param verifierKey The public half of the signing key.
 * @param expected The origin that the newer checkpoint must have.
 * @returns The newer checkpoint.
 * @throws {ProofError} If the proof is invalid.
 *
 * @example
 * ```ts
 * import { assertEquals } from "@std/assert";
 * import { govern } from "@damper/damper";
 * import {
 *   createCheckpoint,
 *   generateSigningKeys,
 *   proveConsistency,
 *   verifyConsistencyProof,
 * } from "@damper/damper/audit";
 *
 * await using gov = govern({ kv: ":memory:" });
 * const { signingKey, verifierKey } = generateSigningKeys("example.com/audit");
 * const older = await createCheckpoint(gov.audit, { signingKey });
 * await gov.audit.append({
 *   actorId: "u-1",
 *   tenantId: "acme",
 *   tool: "login",
 *   decision: "allow",
 *   outcome: "success",
 *   requestedScopes: [],
 * });
 * await createCheckpoint(gov.audit, { signingKey });
 * const proof = await proveConsistency(gov.audit, older);
 *
 * const newer = await verifyConsistencyProof(proof, older, verifierKey);
 * assertEquals(newer.size, 1);
 * ```
 */
export async function verifyConsistencyProof(
  proof: string,
  older: string,
  verifierKey: string,
  expected?: Expected,
): Promise<Checkpoint> {
  const { fields: [size], path, note } = parse(proof, /^old (0|[1-9]\d*)\n/);
  const from = await openCheckpoint(older, verifierKey);
  const to = await openCheckpoint(note, verifierKey, expected);
  // An empty log has no first hash to put in its origin.
  const isSameLog = from.size
    ? firstOrigin(from.origin) === firstOrigin(to.origin)
    : to.origin.startsWith(from.origin);
  if (isSameLog && from.size === Number(size) && isExtension(from, to, path)) return to;
  throw new ProofError("The newer checkpoint is not shown to extend the older.");
}
