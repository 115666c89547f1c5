import { OPERATOR } from "../store/table.ts";
import type { Json } from "../values/json.ts";
import type { Facts } from "./facts.ts";

/** The `prevHash` of the first entry. */
export const GENESIS_HASH = "0000000000000000000000000000000000000000000000000000000000000000";

/** Whether a call was let through, refused, or put off until someone approves. */
export type Decision = "allow" | "deny" | "defer";

/** What came of a call. `executing` is a side effect's intent, written before its handler runs. */
export type Outcome = "executing" | "success" | "error" | "denied" | "pending" | "replayed";

/** What each of a tool's observed gates said. `error` and `timeout` would have refused the call too. */
export type Observed = Partial<
  Record<
    "requireRoles" | "scope" | "authorize" | "approval",
    "allow" | "deny" | "ask" | "error" | "timeout"
  >
>;

/** What a log is asked to append. The log adds the position, the links and the hash. */
export interface AuditInput {
  /** When it happened, in ISO 8601. By default, now. */
  ts?: string;
  /** Who called, or `"unknown"` for a call without an identity. */
  actorId: string;
  /** The caller's tenant, or `"unknown"`. */
  tenantId: string;
  /** The tool. Damper's own acts have names that start with `damper.`. */
  tool: string;
  /** Random, and shared by a side effect's intent and outcome. */
  callId?: string;
  /** Whether the call was let through. */
  decision: Decision;
  /** What came of it. */
  outcome: Outcome;
  /** The scopes that the call needed. Not redacted. */
  requestedScopes: readonly string[];
  /** Marks a shell, raw SQL or the like, whose arguments do not show what it touches. */
  kind?: "primitive";
  /** The context's `requestId`. */
  requestId?: string;
  /** The conversation, as `agent/id`. */
  conversation?: string;
  /** The call's idempotency key. Not redacted. */
  idempotencyKey?: string;
  /** The approval request that the entry belongs to. */
  approvalRef?: string;
  /** Who approved or rejected. */
  approver?: string;
  /** The earlier call that this one replays, takes over, resumes, decides or settles. */
  origin?: string;
  /** The step that refused or threw. */
  gate?: string;
  /** How long the handler took. */
  durationMs?: number;
  /** The arguments, redacted. */
  args?: unknown;
  /** The result, redacted. */
  result?: unknown;
  /** A refusal's code, or the redacted message of a handler's error. */
  error?: string;
  /** Why, in words. Redacted. */
  detail?: string;
  /** The reason as structured fields, which never hold arguments or results. */
  facts?: Facts;
  /**
   * `exposed` if the conversation first read untrusted text here. `held` if containment required
   * confirmation, and `would_hold` if it would have in enforce mode.
   */
  containment?: "exposed" | "held" | "would_hold";
  /** The verdicts of the tool's `observe` gates, which were not enforced. */
  observed?: Observed;
  /** The fields of a refusal that were too large, each with the size and SHA-256 of its JSON. */
  cut?: Record<string, { bytes: number; sha256: string }>;
}

/** What is kept of pruned entries. */
export interface Pruned {
  /** How many there were. */
  count: number;
  /** The hash of the last. */
  hash: string;
  /** The unfinished tile of each level of their Merkle tree, in base64. */
  edge: string[];
}

/** A stored entry. */
export interface AuditEntry extends AuditInput {
  /** The entry's position, counted from 0 without gaps. */
  seq: number;
  /** When it happened, in ISO 8601. */
  ts: string;
  /** The `hash` of the entry before. */
  prevHash: string;
  /** Identifies the HMAC key, without revealing it. */
  keyId?: string;
  /**
   * When the HMAC key changes: proof, made with the old HMAC key, that the new one may take over.
   */
  handover?: string;
  /** The arguments, redacted. */
  args?: Json;
  /** The result, redacted. */
  result?: Json;
  /** In a KV log, the SHA-256 of the erasable fields, which `hash` covers in their place. */
  bodyHash?: string;
  /** Random, and erased with those fields, so that `bodyHash` gives away nothing of them. */
  salt?: string;
  /** If those fields are gone, the seq of the erasure record. */
  erased?: number;
  /** On an erasure record, the ranges of seqs that were erased, as `[first, last]`. */
  erases?: [number, number][];
  /** On a prune record, a summary of the entries that were removed from the start of the log. */
  prunes?: Pruned;
  /** SHA-256, or HMAC-SHA256, of the canonical text of the other fields, in hex. */
  hash: string;
}

/** The least that `govern({ audit })` needs of a log. */
export interface AuditSink {
  /** Stores an entry durably, or rejects. */
  append(input: AuditInput): unknown;
  /** Every entry, oldest first. */
  entries(): Promise<readonly AuditEntry[]> | readonly AuditEntry[];
}

/** The `tool` of the entry that adds or changes the HMAC key. */
export const KEY_TOOL = "damper.key";

/** The fields of an entry for something that Damper did to the log itself. */
export function upkeep(tool: string, args: Json): AuditInput {
  return {
    ts: new Date().toISOString(),
    callId: crypto.randomUUID(),
    actorId: "damper",
    tenantId: OPERATOR,
    tool,
    decision: "allow",
    outcome: "success",
    requestedScopes: [],
    args,
  };
}
