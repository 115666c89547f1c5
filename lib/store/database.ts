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

/** Converts the state of an older format. It does nothing to a database of the present one. */
export type Upgrade = (connection: Connection) => Promise<void>;

/** One database, as this process has it open. The logs and the state are its users. */
export class Database {
  readonly connection: Connection;
  readonly records: Records;
  readonly writer: GroupCommit;
  /** Gives its path or URL, if it was opened by one. It is no field, so that printing shows no password. */
  readonly location: () => string | undefined;
  /** Whether it is known to be on this machine, where a read costs nothing. */
  readonly isLocal: boolean;
  /** How often other processes write to the tenants' chains that this one does. */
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
   * The writer for a tenant's next entry. A local file syncs one commit at a time, so there all share one.
   * Elsewhere a chain keeps its last lane while it has work there, and else takes the least delayed.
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
