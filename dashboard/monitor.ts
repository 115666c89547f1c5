import {
  type DerivedState,
  latestCheckpoint,
  parseCheckpoint,
  parseLine,
  START,
} from "../lib/admin.ts";
import type { Cursor, Fault, LogStatus } from "../lib/audit.ts";
import type { AuditLog } from "../mod.ts";
import type { Removed } from "./search/chain_index.ts";
import { Indexer } from "./search/indexer.ts";
import type { Tallies } from "./search/tally.ts";
import { SharedTask } from "./worker.ts";

/** What the monitors of one app's chains share. */
export interface MonitorContext {
  tallies: Tallies;
  /** The longest time between full passes. */
  everyMs: number;
  /** Whether the dashboard lacks the app's HMAC key, which an empty chain cannot show. */
  lacksAppKey: boolean;
  /** Counts the requests that allow every chain a full pass, as `allowPass` does for one. */
  passesAllowed?: number;
}

interface MonitorOptions {
  /** A tenant's chain is listed with its first entry, so only the default chain may have none. */
  mayBeEmpty?: boolean;
  shared?: DerivedState;
  /** Watched this chain in the database that this one has replaced. */
  previous?: Monitor;
  /** Called whenever `current` has been set. */
  onChange?: () => void;
}

/** How far verification has come. Plain data, so that another isolate can take it up. */
interface Progress {
  version: number;
  /** The furthest point that has been verified. The log must go on from it. */
  seen: Cursor;
  /** A full pass that is under way, and the point that it must arrive at again. */
  pass?: { cursor: Cursor; goal: Cursor; isUrgent: boolean; isPatrol?: boolean };
  /** What a full pass or a page has found. It stands until a later pass gets through. */
  fault?: Fault;
  passEndedAt?: number;
}

/** What is known of the chain. */
export interface ChainState extends LogStatus {
  state: "verified" | "empty" | "verifying" | "needs_key" | "broken";
  /** The entries before this position have been checked. */
  checked: number;
  fault?: Fault;
  /** Of a broken chain, the first entry that is in doubt. */
  doubtFrom?: number;
  isKeyed: boolean;
  passEndedAt?: number;
  /** The size of the last checkpoint. */
  checkpoint?: number;
}

const earlier = (a: Fault | undefined, b: Fault | undefined): Fault | undefined =>
  a && (!b || b.needsKey || a.at <= b.at) ? a : b;

function broken(fault: Fault): Pick<ChainState, "state" | "fault" | "doubtFrom"> {
  // Either end of a broken link may be the one that was changed.
  return {
    state: "broken",
    fault,
    doubtFrom: Math.max(0, fault.at - Number(fault.kind === "link")),
  };
}

/** Verifies a chain in bounded steps: new entries as they come, and all of them now and then. */
export class Monitor {
  /** As of the last step, and of what pages have found since. */
  current: ChainState = { state: "verifying", count: 0, headHash: "", checked: 0, isKeyed: false };
  index: Indexer;
  /** Every tenant that was ever seen to have entries here. They are told if the chain is wiped. */
  readonly owners: Set<string> = new Set();
  /** Whether the database no longer lists the chain. It is still verified, until someone accepts that. */
  isUnlisted = false;
  /** The chain that this one took over from in a recovery, by its first entry. */
  recoveredFrom?: string;
  /** Set if this log took the place of another, with the point up to which that was verified. */
  readonly replaced?: { at: number; seen: Cursor };
  readonly #log: AuditLog;
  readonly #context: MonitorContext;
  readonly #shared?: DerivedState;
  readonly #mayBeEmpty?: boolean;
  readonly #onChange?: () => void;
  readonly #steps = new SharedTask((size: number, isPatrol: boolean) => this.#step(size, isPatrol));
  #progress: Progress;
  #hasReadStart = false;
  /** What pages have found since the last step. */
  #reported?: Fault;
  #wanted?: "if due" | "now";
  #passesAllowed?: number;

  constructor(log: AuditLog, context: MonitorContext, options: MonitorOptions = {}) {
    const { mayBeEmpty, shared, previous, onChange } = options;
    this.#onChange = onChange;
    this.#passesAllowed = context.passesAllowed;
    this.#log = log;
    this.#context = context;
    this.#shared = shared;
    this.#mayBeEmpty = mayBeEmpty;
    this.index = new Indexer(log, context.tallies, shared);
    this.replaced = previous && { at: Date.now(), seen: previous.seen };
    this.#progress = { version: 0, seen: this.replaced?.seen ?? START };
  }

  /** The furthest point that has been verified. */
  get seen(): Cursor {
    return this.#progress.seen;
  }

  /** Whether the index lacks entries that the log had when it was last looked at. */
  get isBehind(): boolean {
    const { state, count } = this.current;
    return this.index.count < count || (state === "verifying" && !count);
  }

  /** Whether the dashboard lacks the HMAC key of this chain, or of the app. */
  get isReadOnly(): boolean {
    const { keyId, state } = this.current;
    return this.#context.lacksAppKey || state === "needs_key" || !this.#log.hasKey(keyId);
  }

  /** Breaks the chain's state at once, for an entry that failed as it was read. */
  report(fault: Fault): void {
    if (this.current.doubtFrom! <= fault.at) return;
    this.#reported = earlier(this.#reported, fault);
    this.current = { ...this.current, ...broken(fault) };
    this.#onChange?.();
  }

  /** Has the next step start a full pass, if the last one is old. */
  allowPass(): void {
    this.#wanted ??= "if due";
  }

  /** Has the next step start a full pass. */
  requestPass(): void {
    this.#wanted = "now";
  }

  /** Whether this log took the place of one that it does not go on from, and nobody has accepted that. */
  get isUnaccepted(): boolean {
    return this.#progress.seen === this.replaced?.seen && this.current.state === "broken";
  }

  /** From now on, judges a log that replaced another by itself. */
  acceptReplacement(): void {
    this.#progress.seen = START;
  }

  /** Checks up to `size` old entries and `size` new ones, and says whether there is more to do. */
  step(size: number): Promise<boolean> {
    return this.#steps.run(size, false);
  }

  /** Checks up to `size` old entries though no pass is due, and says whether that pass goes on. */
  async patrol(size: number): Promise<boolean> {
    await this.#steps.run(size, true);
    return !!this.#progress.pass?.isPatrol;
  }

  async #step(size: number, isPatrol: boolean): Promise<boolean> {
    const stored = await this.#shared?.load<Progress>("progress");
    if (stored && stored.version > this.#progress.version) this.#progress = stored;
    const progress = this.#progress;
    const before = this.#shared && JSON.stringify(progress);
    this.#startPass(isPatrol);
    if (isPatrol || !progress.pass?.isPatrol) await this.#continuePass(size);

    // Read first, so that "verified" is never said of an entry that came after the check.
    const [status, note] = await Promise.all([this.#log.status(), latestCheckpoint(this.#log)]);
    const found = await this.#follow(size, status);
    const { index } = this;
    if (status.count && !this.#hasReadStart) await this.#readStart();
    for (const owner of index.owners()) this.owners.add(owner);
    const isBehind = index.count < status.count;
    const checkpoint = checkpointSize(note);
    const newFault = found ?? (isBehind ? undefined : this.#compareWithPast(status, checkpoint));
    if (!isBehind && !newFault && status.count) {
      progress.seen = index.cursor;
      progress.passEndedAt ??= Date.now();
    }

    const { pass, passEndedAt } = progress;
    const fault = earlier(earlier(progress.fault, this.#reported), newFault);
    const isVerifying = isBehind || pass?.isUrgent || this.#wanted === "now";
    this.current = {
      ...status,
      state: fault ? "needs_key" : isVerifying ? "verifying" : status.count ? "verified" : "empty",
      checked: Math.min(fault?.at ?? Infinity, (pass?.isUrgent ? pass : index).cursor.count),
      fault,
      ...fault && !fault.needsKey && broken(fault),
      isKeyed: (status.keyId ?? index.cursor.keyId) !== undefined,
      passEndedAt,
      checkpoint,
    };
    this.#onChange?.();
    if (this.#shared && JSON.stringify(progress) !== before) await this.#publish();
    return isBehind || (!!pass && !pass.isPatrol) || this.#wanted === "now";
  }

  async #readStart(): Promise<void> {
    const [row] = (await Array.fromAsync(this.#log.rows(0, 1, { cutLarge: true }))).flat();
    const parsed = parseLine(row?.text);
    const isRecovery = parsed.header && parsed.header.tool === "damper.recover" &&
      this.#log.matchesHash(parsed, true);
    const { from } = Object(isRecovery && parsed.entry.args);
    if (typeof from === "string") this.recoveredFrom = from;
    this.#hasReadStart = true;
  }

  /** Starts the index over, without what `removed` names. */
  #dropIndex(removed?: Removed): void {
    this.index = new Indexer(this.#log, this.#context.tallies, this.#shared, removed);
    this.#context.tallies.clear();
  }

  /** Has the index take in new entries, and gives the fault that they have. */
  async #follow(size: number, status: LogStatus): Promise<Fault | undefined> {
    const { count } = status;
    // The calls of a chain that is archived or wiped are no longer there to be found.
    if (!count && this.index.count) this.#dropIndex();
    const { cursor } = this.index;
    let fault;
    if (this.index.count > cursor.count) {
      fault = await this.#log.check({ ...cursor }, { until: cursor.count + 1 });
      // What was read past a break that has been mended was never verified.
      if (!fault) this.#dropIndex();
    }
    if (!fault && await this.index.load(count)) return;
    fault ??= await this.index.verify(size);
    if (fault && this.index.count < count) await this.index.readUnverified(fault, size, count);
    // It reads to the end first, so that many removal records cost one rebuild.
    if (!this.index.isOutdated || this.index.count < count) return fault;
    this.#dropIndex(this.index.removed);
    return await this.#follow(size, status);
  }

  /** What is wrong with a log that is whole in itself, given what was known of it before. */
  #compareWithPast({ count, headHash }: LogStatus, checkpoint = 0): Fault | undefined {
    const { index } = this;
    const { seen } = this.#progress;
    if (
      seen.count > index.count ||
      (seen.count && index.confirms(seen.count - 1, seen.hash) === false)
    ) {
      const reason =
        `the log does not go on from the ${seen.count} entries that were verified before`;
      return { at: 0, kind: "history", reason };
    }
    if (!count && !this.#mayBeEmpty) {
      return { at: 0, kind: "end", reason: "all its entries are gone" };
    }
    if (count && index.confirms(count - 1, headHash) === false) {
      return {
        at: count - 1,
        kind: "end",
        reason: `seq ${count - 1} has changed since it was verified`,
      };
    }
    if (checkpoint > index.count) {
      const reason =
        `the last checkpoint covers ${checkpoint} entries, and the log has ${index.count}`;
      return { at: index.count, kind: "end", reason };
    }
  }

  #startPass(isPatrol: boolean): void {
    const progress = this.#progress;
    const age = Date.now() - (progress.passEndedAt ?? Infinity);
    const isNow = this.#wanted === "now";
    // A pass that began before a page found its fault may have gone by it.
    if (this.#reported) {
      Object.assign(progress, { fault: earlier(progress.fault, this.#reported), pass: undefined });
    }
    // The index may have taken in a forged entry, which only the link after it gave away.
    if (isNow && this.current.state === "broken") this.#dropIndex();
    const { everyMs, passesAllowed } = this.#context;
    if (passesAllowed !== this.#passesAllowed) this.allowPass();
    this.#passesAllowed = passesAllowed;
    const isDue = !!this.#reported || (!!this.#wanted && age >= everyMs);
    const { pass } = progress;
    // An urgent pass is never started over, or asking often would keep it from ending.
    const isWanted = isNow ? !pass?.isUrgent : isDue && (!pass || !!pass.isPatrol);
    if (isWanted || (isPatrol && !pass && !this.isBehind && progress.passEndedAt)) {
      progress.pass = {
        cursor: { ...START },
        goal: this.index.cursor.count ? this.index.cursor : progress.seen,
        // A routine pass leaves the state as it is. After a long silence, nothing is taken on trust.
        isUrgent: isWanted && (isNow || age >= 2 * everyMs),
        isPatrol: !isWanted,
      };
    }
    this.#wanted = this.#reported = undefined;
  }

  async #continuePass(size: number): Promise<void> {
    const progress = this.#progress;
    if (!progress.pass) return;
    const { cursor, goal } = progress.pass;
    const until = Math.min(cursor.count + size, goal.count);
    let fault = until ? await this.#log.check(cursor, { until }) : undefined;
    if (!fault && cursor.count >= until && cursor.count < goal.count) return;
    if (!fault && cursor.count <= goal.count && cursor.hash !== goal.hash) {
      const at = cursor.count < goal.count ? cursor.count : 0;
      fault = {
        at,
        kind: "history",
        reason: `the first ${goal.count} entries are not those that were verified before`,
      };
    }
    Object.assign(progress, { pass: undefined, fault, passEndedAt: Date.now() });
  }

  async #publish(): Promise<void> {
    const { version, fault } = this.#progress;
    const next = structuredClone({ ...this.#progress, version: version + 1 });
    const isLatest = (stored?: Progress): boolean => (stored?.version ?? 0) <= version;
    if (await this.#shared!.save("progress", next, isLatest)) this.#progress.version++;
    else if (fault && !this.isReadOnly) {
      // Another isolate was first. What this one found must not be lost to that.
      const stored = await this.#shared!.load<Progress>("progress");
      if (!stored || stored.version <= version) return;
      this.#progress = { ...stored, fault };
      await this.#publish();
    }
  }
}

function checkpointSize(checkpoint: string | undefined): number | undefined {
  try {
    return checkpoint === undefined ? undefined : parseCheckpoint(checkpoint).size;
  } catch {
    return undefined;
  }
}
