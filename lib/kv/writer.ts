import type { Batch, Plan } from "./batch.ts";
import { isFinal, withFormat } from "./database.ts";
import { Guesses } from "./guesses.ts";
import { isLocked } from "./open.ts";
import { Pace, stragglers } from "./pace.ts";
import { type Load, needsHead, Planner, type Work } from "./planner.ts";
import { type LateOptions, Queue } from "./queue.ts";
import type { Records } from "./records.ts";
import { backOff, unavailable } from "./time.ts";
import { Turns } from "./turns.ts";

/** How items are appended to a sequence whose end is a `Head`. */
export interface Sequence<Head, Item> {
  /** Where writers keep their own keys. Beside the head, they share its page on disk. */
  prefix: Deno.KvKey;
  /** Reads the end, and throws a `GovernanceError` if it must not be built on. */
  readHead(kv: Deno.Kv, known: Head | undefined): Promise<Head>;
  /** Works out how the items would follow `head`, and has no other effect. */
  extend(head: Head, items: Item[]): Extension<Head>;
}

/** Items that are ready to be stored. */
export interface Extension<Head> {
  /** The end after them. It can be built on before they land. */
  expected: Head;
  /** Adds them to a commit that lands only if the end is still `head`, as it was stored. */
  put(atomic: Deno.AtomicOperation, head: Head): void;
  /** Called if that commit lands. Gives the end as it is stored. */
  landed(versionstamp: string): Head;
}

/** One try at a commit. */
interface Attempt<Head, Item> extends Load<Item> {
  extension?: Extension<Head>;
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
  readonly #planner: Planner<Item>;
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
  /** The next attempt, which was prepared while the last was on its way, and saw it land. */
  #ahead?: Attempt<Head, Item>;

  constructor(records: Records, sequence: Sequence<Head, Item>) {
    this.#records = records;
    this.#sequence = sequence;
    this.#turns = new Turns([...sequence.prefix, "turn"]);
    const key = [...sequence.prefix, "receipt", crypto.randomUUID()];
    this.#receipt = { key, versionstamp: null };
    this.#guesses = new Guesses(records);
    const inDoubt = (): boolean => this.#doubts.length > 0 && performance.now() < this.#doubtUntil;
    this.#queue = new Queue(records.database.deadlineMs, () => this.#step(), inDoubt);
    this.#planner = new Planner(records, this.#queue, this.#guesses);
  }

  /** Stores the item and the plan's changes, both or neither. Rejects with what the plan throws. */
  write(item: Item | undefined, plan?: Plan, options?: LateOptions): Promise<void> {
    return this.#queue.push({ item, plan, triedIn: 0 }, options);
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
    let attempt = this.#ahead;
    this.#ahead = undefined;
    try {
      // A job whose caller has given up is never sent.
      if (!attempt || attempt.members.some(([job]) => job.done)) {
        const share = await this.#pace.next(() => this.#queue.jobs.length);
        if (this.#failed || (this.#headIsStale && this.#needsHead())) await this.#catchUp();
        attempt = this.#prepare(share);
      }
      for (const [job] of attempt.members) job.work.triedIn = attempt.id;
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
      BigInt(id) === (receipt.value as Deno.KvU64 | null)?.value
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

  #prepare(share: number, follows?: Attempt<Head, Item>): Attempt<Head, Item> {
    const inDoubt = this.#doubts.length > 0;
    const outlook = { headIsStale: this.#headIsStale, isDown: this.#isDown, inDoubt };
    const load = this.#planner.plan(share, outlook, follows);
    const head = follows?.extension?.expected ?? this.#head!;
    const extension = load.items.length ? this.#sequence.extend(head, load.items) : undefined;
    return { ...load, extension, refused: false };
  }

  /** Under load, prepares the next attempt while the store is busy with this one. */
  async #prepareNext(current: Attempt<Head, Item>): Promise<Attempt<Head, Item> | undefined> {
    await stragglers();
    const next = this.#prepare(Math.ceil(this.#queue.jobs.length / 2), current);
    // If few are ready, or most had to stay behind, it is better to plan a larger one later.
    return next.members.length > current.members.length / 2 ? next : undefined;
  }

  async #commit(attempt: Attempt<Head, Item>): Promise<void> {
    const start = performance.now();
    this.#failed = attempt.batch;
    this.#doubts.push(attempt);
    if (attempt.members.length) this.#doubtUntil = start + DOUBT_MS;
    const answer = this.#records.database.attempt((kv) => this.#send(kv, attempt));
    const next = this.#pace.isHalf(attempt.members.length) && this.#prepareNext(attempt);
    let result, ahead;
    try {
      [result, ahead] = next ? await Promise.all([answer, next]) : [await answer];
    } catch (error) {
      if (isLocked(error)) attempt.refused = true;
      else this.#planner.isolate(attempt, error);
      this.#turns.committed(false, performance.now() - start);
      throw error;
    }
    const ms = performance.now() - start;
    this.#turns.committed(result.ok, ms);
    if (result.ok) {
      this.#pace.landed(attempt.members.length, ms);
      this.#ahead = ahead;
      return this.#settle(attempt, result.versionstamp);
    }
    attempt.refused = true;
    // The first failure is usually a wrong guess, which needs no pause.
    if (this.#failures++) await backOff(this.#failures, 20);
  }

  #send(
    kv: Deno.Kv,
    { id, batch, extension }: Attempt<Head, Item>,
  ): Promise<Deno.KvCommitResult | Deno.KvCommitError> {
    const atomic = kv.atomic().check(this.#receipt)
      .set(this.#receipt.key, new Deno.KvU64(BigInt(id)), { expireIn: RECEIPT_TTL_MS });
    if (!this.#records.database.hasFormat) withFormat(atomic);
    if (extension) {
      atomic.check({ key: this.#turns.key, versionstamp: this.#turns.versionstamp ?? null });
      extension.put(atomic, this.#head!);
    }
    batch.applyTo(atomic);
    return atomic.commit();
  }

  #settle(attempt: Attempt<Head, Item>, versionstamp: string): void {
    this.#records.database.hasFormat = true;
    this.#receipt.versionstamp = versionstamp;
    if (attempt.extension) this.#head = attempt.extension.landed(versionstamp);
    this.#doubts = [];
    this.#failed = this.#queue.fault = undefined;
    this.#failures = 0;
    this.#isDown = false;
    this.#planner.landed(attempt, versionstamp);
  }
}
