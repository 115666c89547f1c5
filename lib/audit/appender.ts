import { Buffer } from "node:buffer";
import { type Draft, type Link, link, type Tip, tipAfter } from "./chain.ts";
import type { BlobCache } from "./driver.ts";
import { isDigest, type Key, type Keyring } from "./keyring.ts";
import { Listeners } from "./listeners.ts";

const RETIRED = "damper retired";

/** How entries are chained, whichever driver stores them. */
export class Appender {
  readonly keyring: Keyring;
  readonly listeners: Listeners;
  readonly #chain?: string;
  /** The hash of the unkeyed entry that an operator has chosen to put under the key. */
  adopted?: string;
  /** The chain has left this writer's first key for another of its keys. */
  #isOutdated = false;

  constructor(keyring: Keyring, chain?: string, listeners: Listeners = new Listeners()) {
    this.#chain = chain;
    this.listeners = listeners;
    this.keyring = keyring;
  }

  /**
   * The tip after the last line. Throws unless this log may build on it.
   *
   * A key that the chain has left never comes back, or two deploys would take turns. So the writer
   * that retires a key notes that in `cache`, under that key's own MAC.
   */
  async tipAfter(line: string | undefined, cache: BlobCache): Promise<Tip> {
    const tip = tipAfter(line, this.keyring, this.adopted);
    const { current } = this.keyring;
    if (!tip.key.id || tip.key.id === current.id || this.#isOutdated) return tip;
    const note = await cache.get(`retired-${current.id}`);
    this.#isOutdated = isDigest(current, RETIRED, Buffer.from(note ?? []).toString());
    if (!this.#isOutdated) {
      await cache.set(`retired-${tip.key.id}`, Buffer.from(tip.key.digest(RETIRED)));
    }
    return tip;
  }

  link<D extends Draft>(tip: Tip, drafts: readonly D[]): { links: Link<D>[]; tip: Tip } {
    const key: Key = this.#isOutdated ? tip.key : this.keyring.current;
    return link(tip, drafts, key);
  }

  /** Notes that entries are durable. */
  stored(links: readonly Link[]): void {
    for (const { draft, line } of links) this.listeners.tell(draft.line = line, this.#chain);
  }
}
