// Lets only one erasure, prune, recovery or HMAC key adoption run at a time, across processes. Tool
// calls never wait for this lock.
//
// The lock is a lease with fencing. The holder keeps renewing a heartbeat. A process that sees no
// heartbeat for a whole lease takes the lock over. Each commit of the holder checks that it still
// has the lock, so a process that wakes from a stall writes nothing. Clocks of different machines
// are never compared.
import { Buffer } from "node:buffer";
import { AuditUnavailableError } from "../errors.ts";
import { backOff, every } from "../runtime/time.ts";
import type { Address } from "./address.ts";
import type { Connection } from "./connection.ts";
import type { Commit, Key } from "./store.ts";
import type { Plan } from "./transaction.ts";

const HOLDER: Address = { key: ["damper.db", "maintenance", "holder"], id: "maintenance lock" };
const HEARTBEAT: Key = ["damper.db", "maintenance", "heartbeat"];
const MAX_LEASE_MS = 5000;
/** How long a command waits for a holder that is still alive. */
const MAX_WAIT_MS = 10 * 60_000;

/** Thrown by a command that stalled for so long that another command took its lock. */
export class LockLostError extends AuditUnavailableError {}

/** The lock, while it is held. */
export class MaintenanceLock {
  readonly #connection: Connection;
  readonly #check: Commit["checks"][number];

  constructor(connection: Connection, version: string) {
    this.#connection = connection;
    this.#check = { key: HOLDER.key, version };
  }

  /** A plan that fails its commit unless the lock is still held. */
  readonly fence: Plan = (tx) => {
    if (tx.snapshot(HOLDER).version !== this.#check.version) throw lockLost();
  };

  /** Wraps `plan`, so that it first checks that the lock is still held. */
  fenced(plan: Plan | undefined): Plan | undefined {
    return plan && ((tx) => (this.fence(tx), plan(tx)));
  }

  /**
   * Whether another command is known to have taken the lock. If so, no write of this command can be
   * stored any more, not even a delayed write.
   */
  async isLost(): Promise<boolean> {
    const holder = await this.#connection.get(HOLDER.key).catch(() => this.#check);
    return holder.version !== this.#check.version;
  }

  /**
   * Stores writes that are safe to repeat, only while the lock is held. If one of `checks` fails,
   * nothing is stored and nothing is thrown, so the caller must read the result back.
   */
  async write(writes: Commit["writes"], checks: Commit["checks"] = []): Promise<void> {
    if (!writes.length) return;
    await this.#connection.retry(async (store) => {
      if (await store.commit({ checks: [this.#check, ...checks], writes })) return;
      const [{ version }] = await store.get([HOLDER.key]);
      if (version !== this.#check.version) throw lockLost();
      if (!checks.length) throw new Error("the commit was refused");
    });
  }
}

function lockLost(): LockLostError {
  return new LockLostError(
    "This command stalled, and another erasure, prune, recovery or key adoption took over. Run it again.",
  );
}

/** Runs `work` once no other maintenance is running on the database. */
export async function withMaintenanceLock<T>(
  connection: Connection,
  work: (lock: MaintenanceLock) => Promise<T>,
): Promise<T> {
  const leaseMs = Math.min(MAX_LEASE_MS, connection.deadlineMs);
  const lock = new MaintenanceLock(connection, await acquire(connection, leaseMs));
  // A failed heartbeat is harmless: either the next succeeds, or the fence stops the work.
  const beat = (): Promise<void> =>
    lock.write([{ key: HEARTBEAT, value: new Uint8Array() }]).catch(() => {});
  const heartbeat = every(leaseMs / 5, "renewing the maintenance lock", beat, {
    keepsAlive: false,
  });
  try {
    const result = await work(lock);
    // Work that wrote nothing after losing the lock may still have read the new holder's changes.
    if (await lock.isLost()) throw lockLost();
    return result;
  } catch (error) {
    // A stall also causes timeouts and makes the log look broken, so report the real cause.
    throw await lock.isLost() ? lockLost() : error;
  } finally {
    await heartbeat.stop();
    await lock.write([{ key: HOLDER.key }, { key: HEARTBEAT }]).catch(() => {});
  }
}

/** Waits for the lock, and gives the version with which it is held. */
async function acquire(connection: Connection, leaseMs: number): Promise<string> {
  const own = Buffer.from(`${leaseMs} ${crypto.randomUUID()}`);
  const start = performance.now();
  let seen = { versions: "", at: start };
  for (let attempt = 1;; attempt++) {
    const readAt = performance.now();
    const [holder, heartbeat] = await connection.retry((store) =>
      store.get([HOLDER.key, HEARTBEAT])
    );
    if (holder.value && own.equals(holder.value)) return holder.version!;
    const versions = `${holder.version} ${heartbeat.version}`;
    if (versions !== seen.versions) seen = { versions, at: performance.now() };
    const theirLeaseMs = Math.min(
      MAX_LEASE_MS,
      parseFloat(Buffer.from(holder.value ?? []).toString()) || 0,
    );
    if (holder.version === null || readAt - seen.at > theirLeaseMs) {
      // The next read says whether this was stored, since a remote store's answer may not.
      const commit = { checks: [holder, heartbeat], writes: [{ key: HOLDER.key, value: own }] };
      await connection.retry((store) => store.commit(commit));
    } else if (readAt - start > MAX_WAIT_MS) {
      throw new AuditUnavailableError(
        "Nothing was done, because another erasure, prune, recovery or key adoption is still running on this database. Try again when it has finished.",
      );
    } else await backOff(attempt + 3, 250);
  }
}
