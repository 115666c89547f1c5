import { messageOf } from "../errors.ts";
import { Batch, type Plan, Trial } from "./batch.ts";
import type { Guesses } from "./guesses.ts";
import type { Job, Queue } from "./queue.ts";
import type { Records } from "./records.ts";

/** An item, a change of state, or both together. */
export interface Work<Item> {
  item?: Item;
  plan?: Plan;
  /** It stores nothing, and only waits until items can be stored. */
  probe?: boolean;
  /** The last load that it was tried in. If that failed, its guesses have been corrected. */
  triedIn?: number;
  /** The store refused it when it was alone, so it no longer travels with others. */
  suspect?: boolean;
}

/** Whether the end of the sequence must be known first. */
export function needsHead({ item, probe }: Work<unknown>): boolean {
  return !!(item ?? probe);
}

/** What one commit is to carry. */
export interface Load<Item> {
  id: number;
  batch: Batch;
  members: [Job<Work<Item>>, Trial | undefined][];
  items: Item[];
}

/** Whether a load that has waited may still be sent: nobody has given up, and nothing has expired. */
export function isCurrent({ members, batch }: Load<unknown>): boolean {
  const now = batch.records.clock();
  return !members.some(([job]) => job.done) &&
    !batch.reads.values().some(([, { value }]) => now >= (value?.expiresAt ?? Infinity));
}

/** What the writer knows of the store. */
export interface Outlook {
  headIsStale: boolean;
  /** The store has thrown, and has taken no commit since. */
  isDown: boolean;
  /** A commit may have landed, or may yet. */
  inDoubt: boolean;
}

/** Chooses the jobs of each commit, and runs their plans. */
export class Planner<Item extends { bytes: number }> {
  readonly #records: Records;
  readonly #queue: Queue<Work<Item>>;
  readonly #guesses: Guesses;
  #loads = 0;
  #maxJobs = Infinity;
  #maxChecks = 100;

  constructor(records: Records, queue: Queue<Work<Item>>, guesses: Guesses) {
    this.#records = records;
    this.#queue = queue;
    this.#guesses = guesses;
  }

  /**
   * Takes up to `share` jobs, and answers those that need no commit. To follow a load that is still
   * on its way, it stops at the first job that reads what that one writes.
   */
  plan(share: number, outlook: Outlook, follows?: Load<Item>): Load<Item> {
    const batch = new Batch(this.#records, this.#guesses.of, this.#maxChecks);
    const load: Load<Item> = { id: ++this.#loads, batch, members: [], items: [] };
    const { members } = load;
    const maxJobs = Math.min(share, this.#maxJobs);
    for (const job of this.#queue.jobs) {
      const { item, plan, probe, triedIn, suspect } = job.work;
      if (job.done || (follows && triedIn === follows.id)) continue;
      if (needsHead(job.work) && outlook.headIsStale) continue;
      if (probe && !outlook.isDown) {
        this.#queue.succeed(job);
        continue;
      }
      const first = members[0]?.[0].work;
      if (first && (members.length >= maxJobs || suspect || first.suspect)) break;
      // A retry takes no new guesses, or a stream of wrong ones could keep it from ever landing.
      if (first?.triedIn && plan && !triedIn) break;
      const trial = plan && new Trial(batch, plan);
      if (follows && trial?.reads.some(([{ id }]) => follows.batch.writes.has(id))) break;
      const isIdle = trial && !trial.writes.length && (trial.declined || !item);
      if (isIdle && !outlook.inDoubt && this.#guesses.confirm(trial, job.since)) {
        this.#answer(job, trial);
        continue;
      }
      const stored = trial?.declined ? undefined : item;
      if (!batch.add(trial, stored?.bytes ?? 0)) break;
      if (stored) load.items.push(stored);
      members.push([job, trial]);
    }
    return load;
  }

  /** Learns from a load that is stored, and answers its jobs. */
  landed({ batch, members }: Load<Item>, versionstamp: string): void {
    this.#guesses.learn(batch, versionstamp);
    this.#maxJobs *= 2;
    for (const [job, trial] of members) this.#answer(job, trial);
  }

  /** Halves the loads after a throw, until a job that the store will never take is alone. */
  isolate({ members }: Load<Item>, error: unknown): void {
    if (/too ?many ?checks/i.test(messageOf(error))) this.#maxChecks = 10;
    this.#maxJobs = Math.max(1, members.length >> 1);
    if (members.length !== 1) return;
    const [[job]] = members;
    job.work.suspect = true;
    this.#queue.jobs = [...this.#queue.jobs.filter((other) => other !== job), job];
  }

  #answer(job: Job<Work<Item>>, trial: Trial | undefined): void {
    if (trial?.declined) this.#queue.fail(job, trial.objection);
    else this.#queue.succeed(job);
  }
}
