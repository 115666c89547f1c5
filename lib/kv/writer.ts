import { messageOf } from "../errors.ts";
import { Batch, type Plan, Trial } from "./batch.ts";
import { isFinal, withFormat } from "./database.ts";
import { Guesses } from "./guesses.ts";
import { isLocked } from "./open.ts";
import { Pace } from "./pace.ts";
import { type Job, type LateOptions, Queue } from "./queue.ts";
import type { Records } from "./records.ts";
import { backOff, unavailable } from "./time.ts";
import { Turns } from "./turns.ts";

/** How items are appended to a sequence whose end is a `Head`. */
export interface Sequence<Head, Item> {
  /** Where writers keep their own keys. Beside the head, they share its page on disk. */
  prefix: Deno.KvKey;
  /** Reads the end, and throws a `GovernanceError` if it must not be built on. */
  readHead(kv: Deno.Kv, known: Head | undefined): Promise<Head>;
  /** Adds the items to a commit. What it returns is called if that commit lands. */
  extend(head: Head, items: Item[], atomic: Deno.AtomicOperation): (versionstamp: string) => Head;
}

/** An item, a change of state, or both together. */
interface Work<Item> {
  item?: Item;
  plan?: Plan;
  /** It stores nothing, and only waits until items can be stored. */
  probe?: boolean;
  /** It was in a batch that failed, so its guesses have been corrected. */
  tried?: boolean;
  /** The store refused it when it was alone, so it no longer travels with others. */
  suspect?: boolean;
}

const needsHead = ({ item, probe }: Work<unknown>): boolean => !!(item ?? probe);

/** One try at a commit. */
interface Attempt<Head, Item> {
  id: bigint;
  batch: Batch;
  members: [Job<Work<Item>>, Trial | undefined][];
  items: Item[];
  advance?: (versionstamp: string) => Head;
  /** The store has answered that its checks failed. */
  refused?: boolean;
}

const RECEIPT_TTL_MS = 24 * 3_600_000;
/** How long a writer that nobody waits for goes on trying to learn the fate of a commit. */
const DOUBT_MS = 5 * 60_000;

/**
 * Puts everything that waits into one atomic commit, and answers only when that is stored.
 *
 * A remote commit can land while reporting failure, or land late. So each commit checks and sets
 * this writer's receipt: at most one unanswered attempt can land, and the receipt says which.
 */
export class Writer<Head, Item extends { bytes: number }> {
  readonly #records: Records;
  readonly #sequence: Sequence<Head, Item>;
  readonly #turns: Turns;
  readonly #queue: Queue<Work<Item>>;
  readonly #guesses: Guesses;
  readonly #pace = new Pace();
  readonly #receipt: Deno.AtomicCheck;
  #head?: Head;
  #headIsStale = true;
  /** Attempts that may have landed, or may yet. */
  #doubts: Attempt<Head, Item>[] = [];
  #doubtUntil = 0;
  /** The last batch, if it is to be read again before the next. */
  #failed?: Batch;
  #failures = 0;
  /** The store has thrown, and has taken no commit since. */
  #isDown = false;
  #attempts = 0n;
  #maxJobs = Infinity;
  #maxChecks = 100;

  constructor(records: Records, sequence: Sequence<Head, Item>) {
    this.#records = records;
    this.#sequence = sequence;
    this.#turns = new Turns([...sequence.prefix, "turn"]);
    const key = [...sequence.prefix, "receipt", crypto.randomUUID()];
    this.#receipt = { key, versionstamp: null };
    this.#guesses = new Guesses(records);
    const inDoubt = (): boolean => this.#doubts.length > 0 && performance.now() < this.#doubtUntil;
    this.#queue = new Queue(records.database.deadlineMs, () => this.#step(), inDoubt);
  }

  /** Stores the item and the plan's changes, both or neither. Rejects with what the plan throws. */
  write(item: Item | undefined, plan?: Plan, options?: LateOptions): Promise<void> {
    return this.#queue.push({ item, plan }, options);
  }

  /** Nothing while the store is known to take items; else a wait until it does. */
  ready(): Promise<void> | undefined {
    const isSound = !this.#isDown && this.#head && !this.#headIsStale;
    return isSound ? undefined : this.#queue.push({ probe: true });
  }

  /** Finishes what waits. */
  close(): Promise<void> {
    return this.#queue.close();
  }

  async #step(): Promise<void> {
    const share = await this.#pace.next(() => this.#queue.jobs.length);
    try {
      if (this.#failed || (this.#headIsStale && this.#needsHead())) await this.#catchUp();
      const attempt = this.#plan(Math.min(share, this.#maxJobs));
      const writes = attempt.items.length + attempt.batch.writes.size;
      // With doubts, even an empty commit is of use: it moves the receipt, which settles them.
      if (writes || this.#doubts.length || (this.#isDown && attempt.members.length)) {
        await this.#commit(attempt);
      } else if (attempt.members.length) this.#failed = attempt.batch;
    } catch (error) {
      this.#queue.fault = error;
      this.#isDown ||= !isLocked(error);
      if (isFinal(error)) {
        for (const job of this.#queue.jobs) this.#queue.fail(job, unavailable(error));
        this.#doubtUntil = 0;
      } else await backOff(++this.#failures, isLocked(error) ? 20 : 250);
    }
  }

  #needsHead(): boolean {
    return this.#queue.jobs.some(({ work }) => needsHead(work));
  }

  /** Learns, in one round trip, whether a commit landed and what the writer had guessed wrongly. */
  async #catchUp(): Promise<void> {
    const { database } = this.#records;
    const turns = this.#needsHead() ? this.#turns : undefined;
    if (turns && this.#failed) await database.attempt((kv) => turns.askIfStarved(kv));
    const [[receipt, turn], head] = await database.attempt((kv) =>
      Promise.all([
        kv.getMany([this.#receipt.key, ...turns ? [turns.key] : []]),
        turns && this.#sequence.readHead(kv, this.#head).then(
          (value) => ({ value }),
          (error) => isFinal(error) ? { error } : Promise.reject(error),
        ),
        this.#failed && this.#guesses.correct(kv, this.#failed),
      ])
    );
    this.#failed = undefined;
    this.#receipt.versionstamp = receipt.versionstamp;
    const landed = this.#doubts.find(({ id }) =>
      id === (receipt.value as Deno.KvU64 | null)?.value
    );
    if (landed) return this.#settle(landed, receipt.versionstamp!);
    this.#doubts = this.#doubts.filter(({ refused }) => !refused);
    if (!head) return;
    if ("error" in head) {
      for (const job of this.#queue.jobs) {
        if (needsHead(job.work)) this.#queue.fail(job, head.error);
      }
      this.#headIsStale = true;
    } else {
      this.#head = head.value;
      this.#headIsStale = await turns!.giveWay(turn.versionstamp);
    }
  }

  #plan(maxJobs: number): Attempt<Head, Item> {
    const batch = new Batch(this.#records, this.#guesses.of, this.#maxChecks);
    const attempt: Attempt<Head, Item> = { id: ++this.#attempts, batch, members: [], items: [] };
    const { members } = attempt;
    for (const job of this.#queue.jobs) {
      if (job.done) continue;
      const { item, plan, probe, tried, suspect } = job.work;
      if (needsHead(job.work) && this.#headIsStale) continue;
      if (probe && !this.#isDown) {
        this.#queue.succeed(job);
        continue;
      }
      const first = members[0]?.[0].work;
      if (first && (members.length >= maxJobs || suspect || first.suspect)) break;
      // A retry takes no new guesses, or a stream of wrong ones could keep it from ever landing.
      if (first?.tried && plan && !tried) break;
      const trial = plan && new Trial(batch, plan);
      const isIdle = trial && !trial.writes.length && (trial.declined || !item);
      if (isIdle && !this.#doubts.length && this.#guesses.confirm(trial, job.since)) {
        this.#answer(job, trial);
        continue;
      }
      const stored = trial?.declined ? undefined : item;
      if (!batch.add(trial, stored?.bytes ?? 0)) break;
      if (stored) attempt.items.push(stored);
      members.push([job, trial]);
    }
    for (const [job] of members) job.work.tried = true;
    return attempt;
  }

  async #commit(attempt: Attempt<Head, Item>): Promise<void> {
    const { database } = this.#records;
    const { batch, items } = attempt;
    const start = performance.now();
    this.#failed = batch;
    this.#doubts.push(attempt);
    if (attempt.members.length) this.#doubtUntil = start + DOUBT_MS;
    const result = await database.attempt((kv) => {
      const atomic = kv.atomic().check(this.#receipt)
        .set(this.#receipt.key, new Deno.KvU64(attempt.id), { expireIn: RECEIPT_TTL_MS });
      if (!database.hasFormat) withFormat(atomic);
      if (items.length) {
        atomic.check({ key: this.#turns.key, versionstamp: this.#turns.versionstamp ?? null });
        attempt.advance = this.#sequence.extend(this.#head!, items, atomic);
      }
      batch.applyTo(atomic);
      return atomic.commit();
    }).catch((error) => {
      if (isLocked(error)) attempt.refused = true;
      else this.#isolate(attempt, error);
      this.#turns.committed(false, performance.now() - start);
      throw error;
    });
    const ms = performance.now() - start;
    this.#turns.committed(result.ok, ms);
    if (result.ok) {
      this.#pace.landed(attempt.members.length, ms);
      return this.#settle(attempt, result.versionstamp);
    }
    attempt.refused = true;
    // The first failure is usually a wrong guess, which needs no pause.
    if (this.#failures++) await backOff(this.#failures, 20);
  }

  /** Halves the batch after a throw, until a job that the store will never take is alone. */
  #isolate({ members }: Attempt<Head, Item>, error: unknown): void {
    if (/too ?many ?checks/i.test(messageOf(error))) this.#maxChecks = 10;
    this.#maxJobs = Math.max(1, members.length >> 1);
    if (members.length !== 1) return;
    const [[job]] = members;
    job.work.suspect = true;
    this.#queue.jobs = [...this.#queue.jobs.filter((other) => other !== job), job];
  }

  #settle({ batch, members, advance }: Attempt<Head, Item>, versionstamp: string): void {
    this.#records.database.hasFormat = true;
    this.#receipt.versionstamp = versionstamp;
    this.#guesses.learn(batch, versionstamp);
    if (advance) this.#head = advance(versionstamp);
    this.#doubts = [];
    this.#failed = this.#queue.fault = undefined;
    this.#failures = 0;
    this.#isDown = false;
    this.#maxJobs *= 2;
    for (const [job, trial] of members) this.#answer(job, trial);
  }

  #answer(job: Job<Work<Item>>, trial: Trial | undefined): void {
    if (trial?.declined) this.#queue.fail(job, trial.objection);
    else this.#queue.succeed(job);
  }
}
