// One HMAC key covers all of an app's chains. An existing chain names its HMAC key in its last
// entry. A new chain has no entries yet, so its writer checks this record instead.
import { GovernanceConfigError } from "../errors.ts";
import type { Snapshot } from "../store/record_cache.ts";
import type { Records } from "../store/records.ts";
import { defineTable, OPERATOR, type Table } from "../store/table.ts";
import type { Plan, Transaction } from "../store/transaction.ts";
import { listTenantChains } from "./directory.ts";
import type { Keyring } from "./keyring.ts";
import { lastHeader } from "./kv_layout.ts";

/** Like all state it is encrypted under the app's HMAC key, so only a process with that key can read it. */
export const appKeys: Table<{ keyId?: string; retired: string[] }, "app"> = defineTable({
  name: "key",
  key: ["app"],
  tenant: OPERATOR,
  people: "nobody",
  erase: "keep",
  expiresAt: "never",
});

/** Keeps a process that lacks the app's HMAC key from starting a chain, or changing state. */
export class AppKey {
  /** The name of the app's default chain. */
  readonly app: string;
  readonly #records: Records;
  readonly #keyring: Keyring;
  readonly #at: ReturnType<typeof appKeys.at>;

  constructor(records: Records, keyring: Keyring, app: string) {
    this.#records = records;
    this.#keyring = keyring;
    this.app = app;
    this.#at = appKeys.at({ app });
  }

  /** Reads the record, unless this process has already read and decrypted it. */
  async load(): Promise<Snapshot> {
    const cached = this.#records.cache.get(this.#at);
    return cached.value ? cached : await this.#records.snapshot(this.#at);
  }

  /** @throws {GovernanceConfigError} Unless this process has the app's HMAC key, or the app has no entries yet. */
  async require(found?: Snapshot): Promise<void> {
    found ??= await this.load();
    this.#refuseUnreadable(found);
    if (found.value) return;
    // There is no record after an upgrade or an import. The last entry of the app's first chain
    // then names the HMAC key.
    const { connection } = this.#records;
    const { value: tenantChain } = await listTenantChains(connection, this.app).next();
    const last = await lastHeader(connection, this.app) ??
      (tenantChain && await lastHeader(connection, tenantChain));
    if (!last) return;
    if (!this.#keyring.find(last.keyId)) this.#refuseUnreadable({ problem: "needs_key" });
    if (!last.keyId && this.#keyring.keys.length) {
      this.#refuseUnreadable({ problem: "unencrypted" });
    }
  }

  /**
   * Records the HMAC key if it is new to the app. It runs in a writer's first commit to a chain.
   */
  record(tx: Transaction, startsChain: boolean): void {
    const found = tx.snapshot(this.#at);
    if (startsChain) this.#refuseUnreadable(found);
    if (found.problem && found.problem !== "damaged") return;
    const { value } = found;
    const keyId = this.#keyring.current.id;
    // A process in the first step of a rotation must not bring the old HMAC key back.
    if (value && (value.keyId === keyId || value.retired.includes(keyId!))) return;
    tx.set(this.#at, {
      keyId,
      retired: [...value?.retired ?? [], ...value?.keyId ? [value.keyId] : []],
    });
  }

  /**
   * Wraps `plan`, so that it throws in a process that lacks the HMAC key. A change with no audit
   * entry needs this, because no chain checks the HMAC key for it.
   */
  guard<Veto>(plan: Plan<Veto> | undefined): Plan<Veto> | undefined {
    if (this.#records.cache.get(this.#at).value) return plan;
    return (tx) => {
      const found = tx.snapshot(this.#at);
      if (found.problem === "needs_key") this.#refuseUnreadable(found);
      return plan?.(tx);
    };
  }

  #refuseUnreadable({ problem }: Pick<Snapshot, "problem">): void {
    if (problem === "needs_key") {
      const ours = this.#keyring.keys.length ? "is not that key" : "is not set";
      throw new GovernanceConfigError(`The app's chains are keyed, and hmacKey ${ours}.`);
    }
    if (problem !== "unencrypted") return;
    throw new GovernanceConfigError(
      "hmacKey is set, but the app's chains have no HMAC key. Stop their writers, and run `damper adopt-key`.",
    );
  }
}
