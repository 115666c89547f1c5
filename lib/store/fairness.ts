import { Buffer } from "node:buffer";
import { delay } from "../runtime/time.ts";
import type { Commit, Item, Key, Store } from "./store.ts";

/** How long a writer loses races before it asks the others to yield. */
const PATIENCE_MS = 200;

type Contended = Set<{ chain: string; isStale: boolean }>;

/**
 * Keeps a busy writer from starving the others. The last winner knows the chain's head and needs
 * one round trip, while a loser needs two. So a writer that keeps losing writes its chains' names
 * to a KV key that every commit with entries checks, and the other writers of those chains pause
 * for a few round trips.
 */
export class Fairness {
  readonly key: Key = ["damper.db", "yield"];
  /** The KV key's version, or `undefined` until it is first read. */
  #version?: string | null;
  #losingSince?: number;
  #roundTripMs = 1;

  check(): Commit["checks"][number] {
    return { key: this.key, version: this.#version ?? null };
  }

  /** Notes whether a commit won, and how long it took. */
  record(hasWon: boolean, ms: number): void {
    this.#roundTripMs += (ms - this.#roundTripMs) / 2;
    this.#losingSince = hasWon ? undefined : this.#losingSince ?? performance.now();
  }

  /** Asks the others to yield, if this writer has lost for long enough. */
  async ask(store: Store, chains: Contended): Promise<void> {
    const patience = Math.max(PATIENCE_MS, 8 * this.#roundTripMs);
    if (performance.now() - (this.#losingSince ?? Infinity) < patience) return;
    this.#losingSince = performance.now() - patience * Math.random();
    const value = Buffer.from([...chains].map(({ chain }) => chain).join(" "));
    this.#version = await store.commit({ checks: [], writes: [{ key: this.key, value }] });
  }

  /**
   * Remembers the KV key's current version, and pauses if another writer has asked for one of
   * `chains`.
   */
  async giveWay({ version, value }: Item, chains: Contended): Promise<void> {
    const isNew = this.#version !== undefined && version !== this.#version;
    this.#version = version;
    const names = isNew ? Buffer.from(value ?? []).toString().split(" ") : [];
    const asked = [...chains].filter(({ chain }) => names.includes(chain));
    for (const chain of asked) chain.isStale = true;
    if (asked.length) await delay(Math.min(3 * this.#roundTripMs, PATIENCE_MS));
  }
}
