import type { Ledger } from "../lib/calls/ledger.ts";
import { addressOf, type Stored } from "../lib/kv/address.ts";

/** Whatever is derived is worked out again after this long. */
const LIFE_MS = 7 * 24 * 3_600_000;

/**
 * Progress that one isolate leaves for the next, on Deno Deploy, where none lives long. With a key
 * it is sealed, so whoever can write the database cannot forge a verified state.
 */
export class SharedState {
  readonly #ledger: Ledger;
  readonly #chain: string;

  constructor(ledger: Ledger, chain: string) {
    this.#ledger = ledger;
    this.#chain = chain;
  }

  /** A record that cannot be read counts as absent, and the work is done again. */
  load<T extends Stored>(name: string): Promise<T | undefined> {
    return this.#ledger.records.read(addressOf<T>("dashboard", this.#chain, name)).catch(() =>
      undefined
    );
  }

  /** Saves a value if `mayReplace` holds of the stored one, and says whether it did. */
  async save<T extends Stored>(
    name: string,
    value: T,
    mayReplace: (stored: T | undefined) => boolean,
  ): Promise<boolean> {
    const { keyring } = this.#ledger.log;
    const { keyId } = await this.#ledger.log.status();
    // Without the chain's key, the dashboard writes nothing.
    if (!keyring.find(keyId)) return false;
    const address = addressOf<T>("dashboard", this.#chain, name);
    const write = await this.#ledger.records.stage(address, {
      ...value,
      expiresAt: Date.now() + LIFE_MS,
    });
    return await this.#ledger.changeIf((tx) => {
      tx.put(write);
      return mayReplace(tx.peek(address));
    });
  }
}
