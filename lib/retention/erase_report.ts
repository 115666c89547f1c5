import type { SwitchSelector } from "../limits/switches.ts";

/** What an erasure found in a tenant's chain. */
export interface ChainErasure {
  /** The entries whose bodies are gone. */
  seqs: number[];
  /** The entries that fail their hash, and are kept. */
  broken: number[];
  /** Other people's entries that still hold the erased actor's id. Absent if there are none. */
  mentions?: number[];
}

/** What an erasure removed, or would remove. */
export interface EraseReport {
  /** The entries whose bodies are gone. */
  seqs: number[];
  /** The same, in the access chain. */
  accessSeqs: number[];
  /** How many of the erased entries are of other people's calls, which the erased actor approved. */
  approvedForOthers: number;
  /** How many results, idempotency keys, requests, bindings, budgets and other records are erased. */
  records: number;
  /** How many of those requests were open, and so are cancelled. */
  cancelled: number;
  /** The entries that record the erasure. */
  recordedAt: number[];
  /** The same for each tenant's chain in which anything matched. */
  chains?: Record<string, ChainErasure>;
  /** Set if the erasure could not search everywhere, as when the log masks the selected text. It says what to do. */
  warning?: string;
  /** What is still there. */
  kept: {
    /** Entries of format 1, which can only be pruned. */
    format1: number[];
    /** Entries that fail their hash, and are evidence. */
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
