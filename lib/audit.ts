/**
 * The three logs, verification, checkpoints, proofs and shipping. Nothing here imports Flue.
 *
 * @module
 */
export type { BlobCache, Row, RowOptions } from "./audit/rows.ts";
export {
  type AuditEntry,
  type AuditInput,
  type AuditSink,
  type Decision,
  GENESIS_HASH,
  type Outcome,
  type Pruned,
} from "./audit/entry.ts";
export { hashEntry, type HmacKey } from "./audit/keyring.ts";
export type { Parsed } from "./audit/line.ts";
export type { EntryListener } from "./audit/listeners.ts";
export type { AuditLog, CheckOptions, LogStatus, Range } from "./audit/log.ts";
export {
  HashChainAuditLog,
  type HashChainAuditLogOptions,
  InMemoryAuditLog,
  type InMemoryAuditLogOptions,
  KvAuditLog,
  type KvAuditLogOptions,
} from "./logs.ts";
export { shipLog, type ShipOptions, type ShipReport } from "./audit/shipping/ship.ts";
export type { Shipped, ShippingNotice } from "./audit/shipping/chain_reader.ts";
export type { Cursor, Fault, Verdict } from "./audit/verifier.ts";
export { verifyChain } from "./audit/verify_list.ts";
export { ProofError } from "./errors.ts";
export type { Checkpoint, Expected } from "./proof/checkpoint.ts";
export { verifyCheckpoint, type VerifyCheckpointOptions } from "./proof/verify_checkpoint.ts";
export { generateSigningKeys, type SigningKeys } from "./proof/note.ts";
export {
  proveConsistency,
  proveEntry,
  verifyConsistencyProof,
  verifyEntryProof,
} from "./proof/proofs.ts";
export type { CheckpointSchedule } from "./proof/schedule.ts";
export { type CheckpointOptions, createCheckpoint } from "./proof/signing.ts";
