import { isRemote, type KvSource, locate } from "../runtime/kv.ts";
import { DEFAULT_DEADLINE_MS } from "../runtime/time.ts";
import { Connection } from "./connection.ts";
import { Contention } from "./contention.ts";
import { GroupCommit } from "./group_commit.ts";
import { openStore } from "./open.ts";
import { Records } from "./records.ts";
import type { Sequence } from "./work.ts";

/** How many commits for tenants' chains may be on their way to a remote store at once. */
const LANES = 8;

/** Converts state from an older format. It does nothing if the database has the current format. */
export type Upgrade = (connection: Connection) => Promise<void>;

/** This process's handle on one database. The audit logs and the state share it. */
export class Database {
  readonly connection: Connection;
  readonly records: Records;
  readonly writer: GroupCommit;
  /**
   * Returns the database's path or URL, if known. It is a function so that printing this object
   * shows no password.
   */
  readonly location: () => string | undefined;
  /** Whether it is known to be on this machine, where a read costs nothing. */
  readonly isLocal: boolean;
  /** How often other processes write to the same tenants' chains as this process. */
  readonly contention: Contention = new Contention();
  readonly #lanes: GroupCommit[] = [];

  /** Opens nothing until first use. `secrets` encrypt the records. */
  constructor(
    source: KvSource | undefined,
    secrets: readonly string[],
    deadlineMs: number = DEFAULT_DEADLINE_MS,
    upgrade?: Upgrade,
  ) {
    const location = typeof source === "object" ? undefined : locate(source);
    this.location = () => location;
    this.isLocal = location !== undefined && !isRemote(location);
    this.connection = new Connection(() => openStore(source), deadlineMs);
    this.records = new Records(
      this.connection,
      secrets,
      upgrade && (() => upgrade(this.connection)),
    );
    this.writer = new GroupCommit(this.records);
    for (let i = 0; i < LANES && !this.isLocal; i++) {
      this.#lanes.push(new GroupCommit(this.records));
    }
  }

  /**
   * Picks the writer for a tenant's next entry. A local file syncs one commit at a time, so all
   * chains share one writer. On a remote store, a chain keeps its last lane while it has work
   * there, and otherwise takes the lane with the smallest backlog.
   */
  laneFor(sequence: Sequence, last?: GroupCommit): GroupCommit {
    if (this.isLocal) return this.writer;
    if (last?.hasWorkFor(sequence)) return last;
    const now = performance.now();
    return this.#lanes.reduce((best, lane) => lane.backlog(now) < best.backlog(now) ? lane : best);
  }

  /** Finishes the writes that wait, and closes the store unless it was passed in open. */
  async close(): Promise<void> {
    await Promise.all([this.writer, ...this.#lanes].map((writer) => writer.close()));
    await this.connection.close();
  }
}
