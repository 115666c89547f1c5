import type { SwitchSelector } from "../limits/switches.ts";

/** What an erasure found in a tenant's chain. */
export interface ChainErasure {
  /** The seqs of the entries whose bodies are erased. */
  seqs: number[];
  /** The entries that fail their hash, and are kept. */
  broken: number[];
  /** Other people's entries that still hold the erased actor's id. Absent if there are none. */
  mentions?: number[];
}

/** What an erasure removed, or would remove. */
export interface EraseReport {
  /** The seqs of the entries whose bodies are erased. */
  seqs: number[];
  /** The seqs of the erased entries in the access chain, which records who viewed stored values. */
  accessSeqs: number[];
  /** How many of the erased entries are of other people's calls, which the erased actor approved. */
  approvedForOthers: number;
  /** How many results, idempotency keys, requests, bindings, budgets and other records are erased. */
  records: number;
  /** How many of the erased approval requests were open, and so are cancelled. */
  cancelled: number;
  /** The seqs of the erasure records. */
  recordedAt: number[];
  /** What was found in each tenant's chain where anything matched. */
  chains?: Record<string, ChainErasure>;
  /** Set if the erasure could not search everywhere, as when the log masks the selected text. It says what to do. */
  warning?: string;
  /** What is still there. */
  kept: {
    /** Entries of format 1, which cannot be erased, only pruned. */
    format1: number[];
    /** Entries that fail their hash. They are kept as evidence of tampering. */
    broken: number[];
    /**
     * Other people's entries that hold the erased actor's id, as a whole value or a whole scope segment,
     * and the records of that actor's own erasures and prunes. The selector `mentions` erases them.
     */
    mentions: number[];
    /** The same three lists for the access chain. */
    access: { format1: number[]; broken: number[]; mentions: number[] };
    /** How many of other people's records hold that id in the same way, such as stored results. `mentions` erases them too. */
    records: number;
    /** The switches that name the erased actor. They stay off. */
    switches: SwitchSelector[];
    /** How many calls are under way, or began in the last 24 hours and have no outcome. Erase again when they have ended. */
    running: number;
  };
}
