import { Buffer } from "node:buffer";
import { delay } from "../runtime/time.ts";
import type { Commit, Item, Key, Store } from "./store.ts";

/** How long a writer loses races before it asks the others to yield. */
const PATIENCE_MS = 200;
const MAX_PAUSE_MS = 1000;

type Contended = Set<{ chain: string; isStale: boolean }>;

/**
 * Keeps a busy writer from starving the others. The last winner knows the chain's head and needs
 * one round trip, while a loser needs two. So a writer that keeps losing writes a pause and its
 * chains' names to a KV key that every commit with entries checks, and the other writers of those
 * chains wait that long. The loser sets the pause, because it may be farther from the database.
 */
export class Fairness {
  readonly key: Key = ["damper.db", "yield"];
  /** The KV key's version, or `undefined` until it is first read. */
  #version?: string | null;
  #losingSince?: number;
  #retryStart = 0;
  /** How long this writer's last retry took, from its first read to its commit's answer. */
  #retryMs = 0;

  check(): Commit["checks"][number] {
    return { key: this.key, version: this.#version ?? null };
  }

  /** Notes whether a commit won. */
  record(hasWon: boolean): void {
    const now = performance.now();
    this.#retryMs = this.#losingSince === undefined ? 0 : now - this.#retryStart;
    this.#retryStart = now;
    this.#losingSince = hasWon ? undefined : this.#losingSince ?? now;
  }

  /** Asks the others to yield, if this writer has lost for long enough. */
  async ask(store: Store, chains: Contended): Promise<void> {
    const now = this.#retryStart = performance.now();
    const pauseMs = Math.min(Math.ceil(1.5 * this.#retryMs), MAX_PAUSE_MS);
    const patience = Math.max(PATIENCE_MS, 2 * pauseMs);
    if (now - (this.#losingSince ?? Infinity) < patience) return;
    this.#losingSince = now - patience * Math.random();
    const value = Buffer.from([pauseMs, ...[...chains].map(({ chain }) => chain)].join(" "));
    this.#version = await store.commit({ checks: [], writes: [{ key: this.key, value }] });
  }

  /** Remembers the KV key's version, and pauses if another writer has asked for one of `chains`. */
  async giveWay({ version, value }: Item, chains: Contended): Promise<void> {
    const isNew = this.#version !== undefined && version !== this.#version;
    this.#version = version;
    const [wanted, ...names] = isNew ? Buffer.from(value ?? []).toString().split(" ") : [];
    const asked = [...chains].filter(({ chain }) => names.includes(chain));
    if (!asked.length) return;
    for (const chain of asked) chain.isStale = true;
    await delay(Math.min(Number(wanted) || 0, MAX_PAUSE_MS));
    this.#retryStart = performance.now();
  }
}
